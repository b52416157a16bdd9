/*
 * Joins modules' lives, which tracepoints give without addresses, with their tables, which kallsyms gives later and
 * without times.
 */
#pragma once

#include "kernel/live/module_record.h"

struct tracked_module {
	struct module_record record;
	uint64_t loaded_ns;
	uint64_t freed_ns; /* zero while it is loaded */
	/* The record is of this load of the module only if that was not freed before this time. */
	uint64_t read_ns;
	/* Nothing reports that init code is freed, so it is mapped only for as long as it was seen to be running. */
	uint64_t seen_starting_ns;
	bool starting;
	bool start_is_open; /* it started during the recording, and the end of that is still to be sent */
	bool described;
};

/* Start with all zeros but the first two. */
struct module_tracker {
	const struct kernel_output *output;
	enum symv_evidence evidence;
	ARRAY(struct tracked_module) modules;
	size_t unread_count; /* of modules that went, or were given up, without a table */
};

/* Takes the loaded modules to have been there since a time. After lost events, `lost_ns` is when the loss began. */
must_check struct symv_error *module_tracker_scan(struct module_tracker *tracker, uint64_t lost_ns, uint64_t since_ns);
must_check struct symv_error *module_tracker_apply(struct module_tracker *tracker, const struct kernel_change *change);
/* After the changes up to the pass's end. */
must_check struct symv_error *module_tracker_add_pass(struct module_tracker *tracker, const struct kallsyms_pass *pass);
/* Sends what is known once every change up to the time was applied. */
must_check struct symv_error *module_tracker_settle(struct module_tracker *tracker, uint64_t time_ns);
/* Gives up on the tables that are still missing. */
must_check struct symv_error *module_tracker_finish(struct module_tracker *tracker, uint64_t time_ns);
void module_tracker_release(struct module_tracker *tracker);

bool module_tracker_wants_pass(const struct module_tracker *tracker);
/* When module_tracker_settle() has work to do even without a change; UINT64_MAX if never. */
uint64_t module_tracker_due_ns(const struct module_tracker *tracker);
