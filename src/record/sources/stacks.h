/* The recorder's view of a process, for stack_complete(): the files that it has mapped at a sample's time. */
#pragma once

#include "record/interpreters/copy.h"
#include "record/processes/processes.h"
#include "record/sources/sampler.h"

struct stack_completer {
	struct unwinder *unwinder;
	uint32_t depth_limit; /* of the kernel's call chains */
	struct copied_memory interpreted;
};

void stack_completer_release(struct stack_completer *completer);

/* `process` may be NULL, and so may its `interpreter`. The frames last until the next call, or the sample's pop. */
struct sample queued_sample_complete(struct stack_completer *completer, struct process *process,
				     const struct interpreter *interpreter, const struct queued_sample *queued);
