#include "record/sources/stacks.h"

#include <sys/uio.h>

#include "base/time.h"
#include "record/interpreters/holder.h"
#include "record/sources/deep/reach.h"
#include "record/sources/deep/stacks.h"

/* An exec whose last step has begun is over by then. */
#define LONGEST_EXEC_NS (100 * NS_PER_MS)
#define LEAST_PAGE_SIZE 4096

struct recorded_process {
	struct process_view view;
	const struct process *process;
	uint32_t tid;
	struct deep_reader deep;
	const struct interpreter *interpreter;
	const struct queued_sample *queued;
	struct copied_memory *interpreted;
};

void stack_completer_release(struct stack_completer *completer)
{
	unwinder_destroy(completer->unwinder);
	copied_memory_release(&completer->interpreted);
}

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

static bool read_memory(struct process_view *view, uint64_t address, void *ret, size_t size)
{
	struct deep_reader *reader = &container_of(view, struct recorded_process, view)->deep;
	return reader->deep && deep_reader_read(reader, address, ret, size);
}

/* From the live process, moments after the sample. A read that spans pages is split, since the second may be missing.
 */
static size_t read_code(struct process_view *view, uint64_t address, void *ret, size_t size)
{
	const struct recorded_process *recorded = container_of(view, struct recorded_process, view);
	if (find_code(view, address).kind == CODE_UNMAPPED)
		return 0;
	size_t head = MIN(size, LEAST_PAGE_SIZE - address % LEAST_PAGE_SIZE);
	struct iovec ours = { ret, size };
	struct iovec theirs[] = { { (void *)(uintptr_t)address, head },
				  { (void *)(uintptr_t)(address + head), size - head } };
	ssize_t count = process_vm_readv((pid_t)recorded->process->pid, &ours, 1, theirs, ARRAY_SIZE(theirs), 0);
	if (count < 0) /* its first thread may have exited */
		count = process_vm_readv((pid_t)recorded->tid, &ours, 1, theirs, ARRAY_SIZE(theirs), 0);
	return (size_t)MAX(count, 0);
}

static bool find_interpreter(struct process_view *view, const struct sample *sample, struct interpreted_thread *ret)
{
	struct recorded_process *recorded = container_of(view, struct recorded_process, view);
	const struct queued_sample *queued = recorded->queued;
	struct span pieces = queued->deep     ? deep_reader_pieces(&recorded->deep)
			     : queued->holder ? holder_pieces(queued->holder, &sample->head)
					      : queued->pieces;
	*ret = (struct interpreted_thread){ .interpreter = *recorded->interpreter,
					    .memory = &recorded->interpreted->view,
					    .state = copied_memory_open(recorded->interpreted, pieces, recorded->tid) };
	return true;
}

/* A chain of frame pointers can lead into data, which must not reach the capture. */
static void drop_data(struct process_view *view, struct sample *sample)
{
	for (uint32_t i = sample_kernel_depth(sample) + 1; i < sample->depth; i++) {
		if (find_code(view, sample->frames[i].value - 1).kind != CODE_UNMAPPED)
			continue;
		sample->depth = i;
		if (!(sample->head.flags & SAMPLE_TRUNCATED))
			sample_mark_truncated(sample, TRUNCATION_NO_MAPPING);
	}
}

/* Until an exec returns, the user registers are the old program's, and the new one's mappings must not name them. */
static bool is_inside_exec(struct process *process, const struct sample *sample, bool is_wait)
{
	uint32_t depth = sample_kernel_depth(sample);
	if (process && depth == 0 && sample->depth && !is_wait)
		process->exec_phase = EXEC_DONE;
	if (!process || process->exec_phase == EXEC_DONE || depth == sample->depth)
		return false;
	/* A stack that an exec is still filling has no callers on it. Without PIE, both programs have the same
	 * addresses. */
	if (process->exec_phase == EXEC_ENDING &&
	    (sample->depth > depth + 1 || sample->head.time_ns > process->started_ns + LONGEST_EXEC_NS)) {
		process->exec_phase = EXEC_DONE;
		return false;
	}
	uint64_t address = sample->frames[depth].value;
	return process->exec_phase == EXEC_MAPPING || code_ranges_find(&process->ranges_before_exec, address) ||
	       !code_ranges_find(&process->ranges, address);
}

struct sample queued_sample_complete(struct stack_completer *completer, struct process *process,
				     const struct interpreter *interpreter, const struct queued_sample *queued)
{
	struct unwinder *unwinder = completer->unwinder;
	struct sample sample = queued->sample;
	/* A wait that was not seen to end can be due when its process runs another program. */
	if (process && sample.head.time_ns < process->started_ns && queued->due_ns > sample.head.time_ns &&
	    stack_is_raw(&sample)) {
		sample.user = NULL;
		sample.has_raw_chain = false;
		sample.depth = sample_kernel_depth(&sample);
		sample_mark_truncated(&sample, TRUNCATION_EXEC);
	}
	struct recorded_process recorded = {
		.view = { .find_code = find_code,
			  .time_ns = sample.head.time_ns,
			  .read_memory = read_memory,
			  .read_code = read_code,
			  .find_interpreter = interpreter ? find_interpreter : NULL,
			  .address_space = process ? process->serial : 0 },
		.process = process,
		.tid = sample.head.tid,
		.interpreter = interpreter,
		.queued = queued,
		.interpreted = &completer->interpreted,
		.deep = { .deep = queued->deep,
			  .head = &sample.head,
			  .stack_pointer = unwinder_stack_pointer(unwinder, sample.user) },
	};
	bool is_chain = sample.has_raw_chain && (!sample.user || sample.user->is_32_bit);
	stack_complete(unwinder, &recorded.view, &sample);
	if (is_chain)
		drop_data(&recorded.view, &sample);
	if (queued->deep)
		deep_reader_finish(&recorded.deep);
	/* No other way of recording would have copied more. */
	if (queued->deep &&
	    (sample.head.truncation == TRUNCATION_STACK_BYTES || sample.head.truncation == TRUNCATION_COPY_LIMIT))
		sample_mark_truncated(&sample, TRUNCATION_OTHER_STACK);
	/* Unless the check of the chain has found a better reason, and cut it there. */
	if (is_chain && sample.depth >= completer->depth_limit && completer->depth_limit)
		sample_mark_truncated(&sample, TRUNCATION_DEPTH_LIMIT);
	if (queued->lost_its_stack && (sample.head.flags & SAMPLE_TRUNCATED))
		sample_mark_truncated(&sample, TRUNCATION_FELL_BEHIND);
	if (is_inside_exec(process, &sample, queued->due_ns > sample.head.time_ns)) {
		sample.depth = sample_kernel_depth(&sample);
		sample_mark_truncated(&sample, TRUNCATION_EXEC);
	}
	if (queued->reach)
		stack_reach_note_end(queued->reach, sample.head.truncation);
	return sample;
}
