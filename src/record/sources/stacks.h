/* Completing a sample's stack, with the files that its process has mapped at that time. */
#pragma once

#include "record/processes/processes.h"
#include "record/sources/sampler.h"
#include "stack/unwind.h"

/* `process` may be NULL. The frames last until the unwinder's next call, or the sample's pop. */
struct sample stack_complete(struct unwinder *unwinder, struct process *process, const struct queued_sample *queued,
			     uint32_t depth_limit);
