/* From a name to its addresses, in every object of a capture. */
#pragma once

#include "resolve/capture.h"

/* "NAME", "NAME+OFFSET", or "NAME+OFFSET/SIZE [MODULE]" as an oops has it. */
struct lookup_query {
	struct span name;
	uint64_t offset;
	uint64_t size;     /* zero is any */
	struct span owner; /* a module, "kernel", "bpf" or a file's name; empty is any */
	/* f.cold and f.isra.0 match f if nothing else does. With this they always match. */
	bool variants;
	bool returns; /* the offset is of a return address, so it may equal the size */
};

/* Numbers are decimal, or hex after 0x. False without a name. */
bool lookup_parse(struct span text, struct lookup_query *ret);

struct lookup_match {
	const char *symbol;
	uint64_t size; /* zero if unknown */
	/* Of the symbol plus the offset. Its reason is `restricted` or `unmapped` if the address is not known. */
	struct symv_location location;
	uint32_t pid; /* zero for the kernel, and for a file alone */
};

/* Set the first three, and zero the rest. */
struct lookup {
	const struct symv_capture *capture;
	uint32_t pid;     /* PID_ANY for all */
	uint64_t time_ns; /* TIME_ANY for all */

	ARRAY(struct lookup_match) matches; /* of the last query */
	struct arena arena;
	ARRAY(struct timeline_extent) extents; /* by object */
	bool listed;
};

void lookup_release(struct lookup *lookup);
must_check struct symv_error *lookup_run(struct lookup *lookup, const struct lookup_query *query);
