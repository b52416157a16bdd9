#include "record/sources/stacks.h"

struct recorded_process {
	struct process_view view;
	const struct process *process;
};

static struct code_place find_code(struct process_view *view, uint64_t address)
{
	const struct process *process = container_of(view, struct recorded_process, view)->process;
	const struct code_range *range = process ? code_ranges_find(&process->ranges, address) : NULL;
	if (!range || !range->file)
		return (struct code_place){ range ? CODE_ANONYMOUS : CODE_UNMAPPED };
	const struct tracked_file *file = range->file;
	if (!file->settled || !file->tables)
		return (struct code_place){ CODE_MISSING_FILE };
	return (struct code_place){ CODE_IN_FILE,
				    file->tables,
				    { range->offset + (address - range->start) - file->embedded_at.value } };
}

/* Until an exec returns, the user registers are the old program's, and the new one's mappings must not name them. */
static bool is_inside_exec(struct process *process, const struct sample *sample, bool is_wait)
{
	uint32_t depth = sample_kernel_depth(sample);
	if (process && depth == 0 && sample->depth && !is_wait)
		process->exec_phase = EXEC_DONE;
	if (!process || process->exec_phase == EXEC_DONE || depth == sample->depth)
		return false;
	uint64_t address = sample->frames[depth].value;
	return process->exec_phase == EXEC_MAPPING || code_ranges_find(&process->ranges_before_exec, address) ||
	       !code_ranges_find(&process->ranges, address);
}

struct sample queued_sample_complete(struct unwinder *unwinder, struct process *process,
				     const struct queued_sample *queued, uint32_t depth_limit)
{
	struct sample sample = queued->sample;
	/* A wait that was not seen to end can be due when its process runs another program. */
	if (process && sample.head.time_ns < process->started_ns && queued->due_ns > sample.head.time_ns &&
	    stack_is_raw(&sample)) {
		sample.user = NULL;
		sample.has_raw_chain = false;
		sample.depth = sample_kernel_depth(&sample);
		sample_mark_truncated(&sample, TRUNCATION_EXEC);
	}
	struct recorded_process recorded = { { find_code }, process };
	stack_complete(unwinder, &recorded.view, &sample);
	/* Unless the check of the chain has found a better reason, and cut it there. */
	if (!queued->sample.user && sample.depth >= depth_limit && depth_limit)
		sample_mark_truncated(&sample, TRUNCATION_DEPTH_LIMIT);
	if (queued->lost_its_stack && (sample.head.flags & SAMPLE_TRUNCATED))
		sample_mark_truncated(&sample, TRUNCATION_FELL_BEHIND);
	if (is_inside_exec(process, &sample, queued->due_ns > sample.head.time_ns)) {
		sample.depth = sample_kernel_depth(&sample);
		sample_mark_truncated(&sample, TRUNCATION_EXEC);
	}
	return sample;
}
