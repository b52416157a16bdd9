#include "model/truncation.h"

#define DEEP_RECORDING "a plain `symvault record` as root, while no kprobe or tracepoint has a BPF program"

struct truncation_advice truncation_advice(enum truncation why)
{
	static const struct truncation_advice advice[TRUNCATION_COUNT] = {
		[TRUNCATION_UNKNOWN] = { "before the thread's first function", "record with --call-graph dwarf" },
		[TRUNCATION_DEPTH_LIMIT] = { "at the depth limit",
					     "raise kernel.perf_event_max_stack, or record with --call-graph dwarf" },
		[TRUNCATION_STACK_BYTES] = { "where the copy of the stack ends",
					     "copy more with --call-graph dwarf,65528, or all of it "
					     "with " DEEP_RECORDING },
		[TRUNCATION_NO_FRAME_POINTERS] = { "in code without frame pointers", "record with --call-graph dwarf" },
		[TRUNCATION_NO_TABLES] = { "in code with neither unwind tables nor frame pointers",
					   "build it with -fasynchronous-unwind-tables; for a JIT's code, have it keep "
					   "frame pointers and use `symvault record`" },
		[TRUNCATION_NO_FILE] = { "in a file that is missing, or of another build",
					 "add it with `symvault store add` or --sysroot" },
		[TRUNCATION_CORRUPT] = { "at a damaged stack or unwind table" },
		[TRUNCATION_FELL_BEHIND] = { "because unwinding fell behind",
					     "lower -F, or record with --call-graph fp" },
		[TRUNCATION_EXEC] = { "because exec was replacing the stack" },
		[TRUNCATION_UNSUPPORTED] = { "because only x86-64 and arm64 code is unwound",
					     "record with --call-graph fp" },
		[TRUNCATION_OTHER_STACK] = { "where they go on in memory that could not be copied" },
		[TRUNCATION_COPY_LIMIT] = { "where the kernel would copy no more",
					    "copy all of it with " DEEP_RECORDING },
		[TRUNCATION_UNWIND_LIMIT] = { "at the depth limit of 4,096 frames" },
		[TRUNCATION_NO_MAPPING] = { "at an address where no code is known" },
		[TRUNCATION_32_BIT] = { "in 32-bit code, which only frame pointers get through",
					"build it with -fno-omit-frame-pointer, and give perf -g" },
		[TRUNCATION_NOT_DUMPED] = { "where they go on in memory that the core lacks" },
		[TRUNCATION_INTERPRETER] = { "at a Python frame that could not be read" },
	};
	return advice[why < TRUNCATION_COUNT ? why : TRUNCATION_UNKNOWN];
}
