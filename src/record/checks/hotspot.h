/*
 * Java's compiled methods. The JVM patches them while they live, and two of them can have the same bytes, so bytes do
 * not tell when one is replaced. The number in each one's header does, and the JVM says for debuggers where that is.
 */
#pragma once

#include "record/checks/file_changes.h"

/* Offsets from the start of a block in the code cache. All zeros if the process is no known JVM. */
struct hotspot_layout {
	uint32_t used_at;
	uint32_t blob_at;
	uint32_t size_at;
	uint32_t header_size_at;
	uint32_t compile_id_at;
};

struct hotspot_method {
	uint64_t start;
	uint64_t end;
	uint32_t compile_id;
};

typedef ARRAY(struct hotspot_method) hotspot_methods;

bool hotspot_is_library(const struct code_range *range);
struct hotspot_layout hotspot_read_layout(struct examination *examination, uint32_t tid,
					  const struct code_range *library);

struct hotspot_page {
	uint32_t tid;
	uint64_t address;
	const uint8_t *bytes;
	uint64_t likely_start; /* of the method that reaches into it from an earlier page; zero if unknown */
	uint64_t least_start;  /* where the search for that one ends */
};

/* Appends the methods that have a part in the page, by address. */
void hotspot_list_methods(const struct hotspot_layout *layout, const struct hotspot_page *page, hotspot_methods *ret);
bool hotspot_methods_have(const hotspot_methods *methods, const struct hotspot_method *method);
