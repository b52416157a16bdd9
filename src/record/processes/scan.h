/*
 * Reading processes from /proc while their changes are being watched. A scan takes time, and shows the end of that
 * time. It is dated back to where the watching began, without whatever a change in between could have put there.
 */
#pragma once

#include "record/processes/change.h"

struct scanned_process {
	struct change_list changes; /* from its EVENT_SCAN on */
	uint64_t from_ns;
	uint64_t read_ns; /* when the reading ended */
};

/* All zeros is an empty one. */
struct scan {
	ARRAY(struct scanned_process) processes;
};

void scan_release(struct scan *scan);

/* `from_ns` is since when the process has been watched. The error has an errno if the process cannot be read. */
must_check struct symv_error *scan_add_process(struct scan *scan, struct fetcher *fetcher, uint32_t pid,
					       uint64_t from_ns);
/* Moves the scan to its place among the changes, which must reach to after its last process was read. */
must_check struct symv_error *scan_merge(struct scan *scan, struct change_list *changes);
