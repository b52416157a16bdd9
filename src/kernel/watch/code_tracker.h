/* Turns what is known of BPF code and stubs into mappings, so that no address outlives its occupant or overlaps
 * another.
 */
#pragma once

#include "kernel/live/output.h"

struct occupant {
	uint64_t start;
	uint64_t size;
	object_id object;
	/* Bytes that count only once it is known that the occupant was still there when they were read. */
	struct blob *code;
	uint64_t code_read_ns;
	bool fills_up; /* a kprobe page */
	/* The kernel reports a trampoline before it writes the code. Until then it has this name, and no object. */
	char *awaited;
	uint64_t added_ns;
};

/* Start with all zeros but the first three. */
struct code_tracker {
	struct kernel_output *output;
	enum symv_evidence bpf_evidence;
	enum symv_evidence stub_evidence;
	ARRAY(struct occupant) occupants; /* by address */
	bool has_unconfirmed_code;
	uint64_t look_again_ns; /* when to look at the awaited trampolines; zero if there are none */
};

/* Forgets all occupants, and maps these at a time. Of two that overlap, the first wins. */
must_check struct symv_error *code_tracker_begin(struct code_tracker *tracker, const struct code_symbols *symbols,
						 uint64_t time_ns);
must_check struct symv_error *code_tracker_apply(struct code_tracker *tracker, const struct kernel_change *change);
/* Describes the trampolines that have been written by now; with `is_last`, the others too. */
must_check struct symv_error *code_tracker_look_again(struct code_tracker *tracker, bool is_last);
/* Call it once every change up to the time was applied. */
must_check struct symv_error *code_tracker_confirm_code(struct code_tracker *tracker, uint64_t time_ns);
/* In place of code_tracker_apply(), where the mappings are to stay as they are. */
void code_tracker_doubt_code(struct code_tracker *tracker, const struct kernel_change *change);
/* Reads the pages again that have been filled since they were added. */
must_check struct symv_error *code_tracker_refresh_code(struct code_tracker *tracker);
void code_tracker_release(struct code_tracker *tracker);
