/* The stack of each thread of a core dump: the one that took the signal first, and equal stacks once. */
#include <inttypes.h>

#include "base/containers/map.h"
#include "base/io/format.h"
#include "output/location.h"
#include "output/output.h"
#include "profile/query/labels.h"

enum {
	ADDRESS_WIDTH = 16,
	LONGEST_CYCLE = 32,
	/* A recursion is shortened once it goes round this often. */
	LEAST_ROUNDS = 4,
};

/* The threads that have one stack. */
struct thread_group {
	uint32_t stack;
	size_t count;
	struct buffer tids;
};

struct thread_listing {
	const struct profile *profile;
	struct writer *writer;
	bool has_begun;

	/* Of the core that is being listed. */
	uint32_t process;
	struct map seen;     /* its threads */
	struct map by_stack; /* to a group */
	ARRAY(struct thread_group) groups;
};

static void forget_core(struct thread_listing *self)
{
	for (size_t i = 0; i < self->groups.count; i++)
		buffer_release(&self->groups.items[i].tids);
	free(self->groups.items);
	map_release(&self->seen);
	map_release(&self->by_stack);
	*self = (struct thread_listing){ .profile = self->profile, .writer = self->writer, .has_begun = true };
}

static void format_frame(struct buffer *out, const struct symv_result *result, size_t index, size_t number)
{
	buffer_printf(out, "  #%-3zu ", number);
	if (result->flags & SYMV_RESULT_NO_ADDRESS)
		buffer_fill(out, ' ', strlen("0x ") + ADDRESS_WIDTH);
	else
		buffer_printf(out, "0x%0*" PRIx64 " ", ADDRESS_WIDTH, result->address);
	if (index + 1 < result->frame_count) {
		format_name(out, result->frames[index].function ?: "??");
		location_format_place(out, &result->frames[index]);
		buffer_text(out, " (inlined)\n");
		return;
	}
	if (result->frame_count) {
		location_format_function(out, result);
		location_format_place(out, &result->frames[index]);
	} else {
		buffer_text(out, "??");
	}
	if (result->object) {
		buffer_text(out, " in ");
		format_name(out, object_short_name(result->object));
	}
	if (!result->frame_count && result->object && result->flags & SYMV_RESULT_HAS_OFFSET)
		buffer_printf(out, "+0x%" PRIx64, result->offset);
	if (!result->frame_count)
		buffer_printf(out, " (%s)", symv_reason_name(result->reason) ?: "no-symbol");
	buffer_u8(out, '\n');
}

/* Gives the number of the next frame. */
static size_t format_locations(struct buffer *out, const struct profile *profile, const uint32_t *locations,
			       size_t count, size_t number)
{
	for (size_t i = 0; i < count; i++) {
		const struct symv_result *result = profile->locations[locations[i]].result;
		for (size_t j = 0; j < MAX(result->frame_count, 1); j++)
			format_frame(out, result, j, number++);
	}
	return number;
}

struct recursion {
	size_t length;
	size_t rounds;
};

/* The one that begins at the first location; or else that location, once. */
static struct recursion find_recursion(const uint32_t *locations, size_t count)
{
	for (size_t length = 1; length <= LONGEST_CYCLE; length++) {
		size_t end = length;
		while (end < count && locations[end] == locations[end - length])
			end++;
		if (end / length >= LEAST_ROUNDS)
			return (struct recursion){ length, end / length };
	}
	return (struct recursion){ 1, 1 };
}

static void format_stack(struct buffer *out, const struct profile *profile, const struct profile_stack *stack)
{
	for (size_t i = 0, number = 0; i < stack->depth;) {
		struct recursion recursion = find_recursion(stack->locations + i, stack->depth - i);
		size_t frames = format_locations(out, profile, stack->locations + i, recursion.length, number) - number;
		if (recursion.rounds > 1 && frames == 1)
			buffer_printf(out, "       (#%zu repeats %zu more times)\n", number, recursion.rounds - 1);
		else if (recursion.rounds > 1)
			buffer_printf(out, "       (#%zu to #%zu repeat %zu more times)\n", number, number + frames - 1,
				      recursion.rounds - 1);
		number += frames * recursion.rounds;
		i += recursion.length * recursion.rounds;
	}
	if (stack->truncated)
		buffer_text(out, "       " LABEL_TRUNCATED_NAME "\n");
}

static struct symv_error *write_groups(struct thread_listing *self)
{
	struct buffer *out = &self->writer->out;
	for (size_t i = 0; i < self->groups.count; i++) {
		const struct thread_group *group = &self->groups.items[i];
		TRY(buffer_check(&group->tids));
		if (group->count == 1)
			buffer_printf(out, "\nThread %.*s\n", SPAN_ARGS(buffer_span(&group->tids)));
		else
			buffer_printf(out, "\n%zu threads: %.*s\n", group->count, SPAN_ARGS(buffer_span(&group->tids)));
		format_stack(out, self->profile, &self->profile->stacks[group->stack]);
		TRY(writer_pace(self->writer));
	}
	return NULL;
}

static struct symv_error *begin_core(struct thread_listing *self, const struct profile_sample *sample)
{
	struct buffer *out = &self->writer->out;
	TRY(write_groups(self));
	if (self->has_begun)
		buffer_u8(out, '\n');
	forget_core(self);
	self->process = self->profile->threads[sample->thread].process;
	const struct profile_process *process = &self->profile->processes[self->process];
	buffer_printf(out, "Process %" PRIu32 " (", process->pid);
	format_name(out, process->comm);
	buffer_u8(out, ')');
	if (sample->head.signal)
		buffer_printf(out, " got %s%s", signal_name(sample->head.signal), sample->text.size ? ": " : "");
	format_text(out, sample->text);
	buffer_u8(out, '\n');
	return NULL;
}

static struct symv_error *add_thread(void *context, const struct profile_sample *sample)
{
	struct thread_listing *self = context;
	if (!self->has_begun || sample->head.signal ||
	    self->profile->threads[sample->thread].process != self->process ||
	    map_get(&self->seen, sample->thread) != MAP_ABSENT)
		TRY(begin_core(self, sample));
	uint64_t index = map_get(&self->by_stack, sample->stack);
	if (index == MAP_ABSENT) {
		index = self->groups.count;
		/* The thread that took the signal stands alone. */
		if (!array_append(&self->groups, (struct thread_group){ .stack = sample->stack }) ||
		    (!sample->head.signal && !map_put(&self->by_stack, sample->stack, index)))
			return error_no_memory();
	}
	struct thread_group *group = &self->groups.items[index];
	buffer_printf(&group->tids, "%s%" PRIu32, group->count++ ? ", " : "", sample->head.tid);
	if (sample->head.signal)
		buffer_printf(&group->tids, ", which took %s", signal_name(sample->head.signal));
	return map_put(&self->seen, sample->thread, 0) ? NULL : error_no_memory();
}

struct symv_error *output_threads(const struct output_request *request, struct writer *writer)
{
	const struct profile *profile = request->result->profiles[SIDE_NEW];
	for (size_t i = 0; i < profile->recording_count; i++)
		if (profile->recordings[i]->format != RECORDING_CORE)
			return error_new(SYMV_ERROR_INVALID, "%s: the format threads is for core dumps; use script",
					 profile->recordings[i]->name);
	scoped(forget_core) struct thread_listing self = { .profile = profile, .writer = writer };
	TRY(profile->replay(profile, add_thread, &self));
	return write_groups(&self);
}
