/* Prints the stacks of `resolve --bpf-stacks`. */
#pragma once

#include "base/io/writer.h"
#include "symvault.bpf.h"

struct bpf_stack_printer {
	struct symv_capture *capture;
	struct symv_batch *batch;
	struct symv_query query; /* the pid and time of the stacks that have none of their own */
	bool at_calls;
	bool as_json;
	struct writer *writer;
};

/* It also says on standard error what would name the frames that lack a pid or a time. */
must_check struct symv_error *print_bpf_stacks(const struct bpf_stack_printer *printer,
					       const struct symv_bpf_stacks *stacks);
