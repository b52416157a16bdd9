/* Private to the checks: what is known of each page. */
#pragma once

#include "record/checks/checks.h"
#include "record/checks/reading.h"

struct watched_page {
	uint64_t address;
	/* The mapping that the rest is about. */
	const struct tracked_file *file;
	uint64_t mapped_ns;
	uint64_t remapped_pages;

	uint64_t checked_ns; /* zero if it never was */
	uint64_t waiting_ns; /* the time of its first sample since then; zero if it is not among the waiting ones */
	uint64_t offset;     /* in the file */
	uint64_t hash;       /* while it differs from the file's, and in a JVM */
	uint32_t leaves;     /* the samples since then that ended in it */
	bool is_sampled;
	bool is_changed;
	bool has_been_changed; /* under any mapping */
	bool is_origin_sought;

	uint8_t *copy; /* of generated code, under any mapping */
	hotspot_methods methods;
	uint64_t copied_ns;
	uint64_t listed_size; /* of the perf map at that time */
};

struct watched_code {
	struct map index_of_address;
	ARRAY(struct watched_page) pages;
	ARRAY(uint32_t) waiting;   /* indexes of pages */
	ARRAY(uint32_t) generated; /* likewise: those that have a copy */
	size_t next_generated;
	uint32_t tid;
	struct hotspot_layout hotspot;
	uint8_t hotspot_tries;
	bool is_being_read;
	bool is_denied;
	bool is_hurried;
	bool is_listed;      /* in a perf map */
	bool is_active;      /* its pid is among the checks' active ones */
	uint64_t reading_ns; /* the earliest sample that the running reading is for */
	uint64_t sampled_ns;
	uint64_t replaced_ns; /* when generated code was last seen to be */
	uint64_t swept_ns;
	uint64_t swept_cpu_ns;
};

struct checks {
	struct checks_options options;
	struct pool pool;
	struct reading *readings;
	struct id_list active; /* the pids that may have pages to read */
	size_t copy_count;
	uint64_t replaced_ns; /* the latest of any process */
	uint64_t sweep_ns;    /* when the next one is affordable */
	size_t sweep_slot;
	struct first_error failure;
};

/* The page's state under this mapping, which starts anew if it was another one. NULL without memory. */
struct watched_page *watched_page_in(struct checks *checks, struct process *process, const struct code_range *range,
				     uint64_t address);

void verdicts_send(struct checks *checks, struct process *process, struct reading *reading);
/* For a page whose mapping has gone. */
void verdicts_send_unchecked(struct checks *checks, const struct process *process, const struct watched_page *page);
