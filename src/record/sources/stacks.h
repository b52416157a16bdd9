/* The recorder's view of a process, for stack_complete(): the files that it has mapped at a sample's time. */
#pragma once

#include "record/processes/processes.h"
#include "record/sources/sampler.h"
#include "stack/unwind.h"

/* `process` may be NULL. The frames last until the unwinder's next call, or the sample's pop. */
struct sample queued_sample_complete(struct unwinder *unwinder, struct process *process,
				     const struct queued_sample *queued, uint32_t depth_limit);
