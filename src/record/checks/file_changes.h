/* Finding out what a page that failed its check has lost: nothing, some functions, or all of its code. */
#pragma once

#include "proc/image.h"
#include "record/processes/processes.h"

struct address_range {
	uint64_t start;
	uint64_t end;
};

typedef ARRAY(struct address_range) address_ranges;

/* What has been opened and read for one process's pages so far. */
struct examination {
	int process;
	int pagemap;
	bool has_mappings;
	ARRAY(struct live_mapping) mappings; /* without their paths */
	const struct tracked_file *file;     /* the last one that was needed */
	int fd;
	uint64_t file_size;
	struct live_image image;
};

void examination_release(struct examination *examination);

/* The run-time address of a symbol that the range's file exports, or zero. */
uint64_t examination_find_export(struct examination *examination, const struct code_range *range, const char *name);

/*
 * Appends the code that is no longer the file's. `bytes` is NULL if the page could not be read. False if nothing can
 * be said, as when the page is no longer mapped as code.
 */
bool examine_page(struct examination *examination, const struct code_range *range, uint64_t address,
		  const uint8_t *bytes, address_ranges *changed);
