#include "record/sources/stacks.h"

struct process_space {
	struct unwind_space space;
	const struct process *process;
};

static struct code_place find_code(struct unwind_space *space, uint64_t address)
{
	const struct process *process = container_of(space, struct process_space, space)->process;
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

static uint32_t kernel_depth(const struct sample *sample)
{
	uint32_t depth = 0;
	while (depth < sample->depth && frame_kind_is_kernel(sample->frames[depth].kind))
		depth++;
	return depth;
}

static void truncate_stack(struct sample *sample, enum truncation why)
{
	sample->head.flags |= SAMPLE_TRUNCATED;
	sample->head.truncation = (uint8_t)why;
}

/* Until an exec returns, the user registers are the old program's, and the new one's mappings must not name them. */
static bool is_inside_exec(struct process *process, const struct sample *sample)
{
	uint32_t depth = kernel_depth(sample);
	if (process && depth == 0)
		process->exec_phase = EXEC_DONE;
	if (!process || process->exec_phase == EXEC_DONE || depth == sample->depth)
		return false;
	uint64_t address = sample->frames[depth].value;
	return process->exec_phase == EXEC_MAPPING || code_ranges_find(&process->ranges_before_exec, address) ||
	       !code_ranges_find(&process->ranges, address);
}

struct sample stack_complete(struct unwinder *unwinder, struct process *process, const struct queued_sample *queued,
			     uint32_t depth_limit)
{
	struct sample sample = queued->sample;
	struct process_space space = { { find_code }, process };
	if (sample.user) {
		unwinder_unwind(unwinder, &space.space, &sample);
	} else {
		unwinder_check_chain(unwinder, &space.space, &sample);
		/* Unless the check has found a better reason, and cut the chain there. */
		if (sample.depth >= depth_limit && depth_limit)
			truncate_stack(&sample, TRUNCATION_DEPTH_LIMIT);
	}
	if (queued->lost_its_stack && (sample.head.flags & SAMPLE_TRUNCATED))
		truncate_stack(&sample, TRUNCATION_FELL_BEHIND);
	if (is_inside_exec(process, &sample)) {
		sample.depth = kernel_depth(&sample);
		truncate_stack(&sample, TRUNCATION_EXEC);
	}
	return sample;
}
