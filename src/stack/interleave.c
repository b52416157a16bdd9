/*
 * Puts interpreted frames among the native ones. Those that one native call of the interpreter's loop runs stand as its
 * callers, so a stack's first frame is still the sampled instruction.
 */
#include "stack/unwinder.h"

struct interleaving {
	struct unwinder *unwinder;
	const struct interpreter *interpreter;
	const struct sample *sample;
	uint32_t leaf; /* the first user frame */
	uint32_t depth;
};

static bool is_truncated(const struct interleaving *self)
{
	return self->sample->head.flags & SAMPLE_TRUNCATED;
}

static uint64_t address_of(const struct interleaving *self, uint32_t index)
{
	struct frame frame = self->sample->frames[index];
	return frame.value - frame_is_return(frame);
}

static bool is_loop(const struct interleaving *self, uint32_t index)
{
	const struct interpreter *interpreter = self->interpreter;
	return address_of(self, index) - interpreter->facts.bias - interpreter->loop_start < interpreter->loop_size;
}

/* Nothing says where the last frame of a walk ends. */
static bool holds(const struct interleaving *self, uint32_t index, uint64_t anchor)
{
	const uint64_t *starts = self->unwinder->stack_pointers;
	return index + 1 < self->sample->depth && anchor >= starts[index] && anchor < starts[index + 1];
}

static bool is_beyond_walk(const struct interleaving *self, uint64_t anchor)
{
	return is_truncated(self) && anchor >= self->unwinder->stack_pointers[self->sample->depth - 1];
}

static enum anchor_place locate(const struct interpreted_stack *stack, uint64_t anchor)
{
	struct unwinder *unwinder = container_of(stack, struct unwinder, interpreted);
	const struct interleaving *self = unwinder->interleaving;
	uint32_t count = self->sample->depth - self->leaf;
	/* Anchors are asked for in order. */
	for (uint32_t tried = 0; tried < count; tried++, unwinder->last_holder++) {
		uint32_t index = self->leaf + unwinder->last_holder % count;
		if (!holds(self, index, anchor))
			continue;
		if (!interpreter_holds(self->interpreter, address_of(self, index)))
			return ANCHOR_ELSEWHERE;
		return index == self->leaf ? ANCHOR_IN_LEAF : ANCHOR_IN_CALLER;
	}
	return is_beyond_walk(self, anchor) ? ANCHOR_UNKNOWN : ANCHOR_ELSEWHERE;
}

static void add(struct interleaving *self, const struct frame *frames, uint32_t count)
{
	for (uint32_t i = 0; i < count && self->depth < SAMPLE_DEPTH_LIMIT; i++)
		self->unwinder->mixed_frames[self->depth++] = frames[i];
}

static void add_marker(struct interleaving *self, enum marker marker)
{
	struct frame frame = frame_of_marker(marker);
	add(self, &frame, 1);
}

static bool runs(const struct interleaving *self, uint32_t index, const struct loop_call *call)
{
	/* Without an anchor it is the next call of the loop, unless that may not have begun its frames. */
	if (!call->anchor)
		return is_loop(self, index) && (index > self->leaf || call == self->unwinder->interpreted.calls.items);
	if (index + 1 == self->sample->depth)
		return index > self->leaf && is_loop(self, index) && is_beyond_walk(self, call->anchor);
	return holds(self, index, call->anchor) && interpreter_holds(self->interpreter, address_of(self, index));
}

/* Gives why the stack ends early, or zero. */
static enum truncation merge(struct interleaving *self, const struct interpreted_stack *stack, bool was_read)
{
	size_t call = 0, done = 0;
	bool lacks_frames = false;
	for (uint32_t i = self->leaf; i < self->sample->depth; i++) {
		add(self, &self->sample->frames[i], 1);
		if (call < stack->calls.count && runs(self, i, &stack->calls.items[call])) {
			uint32_t count = stack->calls.items[call++].frame_count;
			add(self, count ? &stack->frames.items[done] : NULL, count);
			done += count;
			lacks_frames = false;
			if (call == stack->calls.count && stack->ending && done)
				return stack->ending;
			if (call == stack->calls.count && stack->ending) {
				add_marker(self, MARKER_NO_PYTHON);
				lacks_frames = true;
			}
		} else if (is_loop(self, i) && !lacks_frames && (i > self->leaf || !was_read)) {
			/* Only the sampled call can be at its start or its end, where it has no frames. */
			add_marker(self, MARKER_NO_PYTHON);
			lacks_frames = true;
		}
	}
	if (done < stack->frames.count && is_beyond_walk(self, stack->calls.items[call].anchor)) {
		add_marker(self, MARKER_NO_NATIVE);
		add(self, &stack->frames.items[done], (uint32_t)(stack->frames.count - done));
	}
	return self->depth == SAMPLE_DEPTH_LIMIT ? TRUNCATION_UNWIND_LIMIT : 0;
}

void unwinder_interleave(struct unwinder *unwinder, const struct interpreted_thread *thread, struct sample *sample)
{
	struct interleaving self = { .unwinder = unwinder,
				     .interpreter = &thread->interpreter,
				     .sample = sample,
				     .leaf = sample_kernel_depth(sample) };
	if (self.leaf == sample->depth || sample->frames != unwinder->frames)
		return;
	struct interpreted_stack *stack = &unwinder->interpreted;
	stack->functions = &unwinder->functions;
	stack->locate = locate;
	stack->frames.count = stack->calls.count = 0;
	stack->ending = 0;
	unwinder->interleaving = &self;
	unwinder->last_holder = 0;
	if (thread->state)
		thread->interpreter.ops->read_stack(&thread->interpreter, thread->memory, thread->state, stack);
	unwinder->interleaving = NULL;
	add(&self, sample->frames, self.leaf);
	enum truncation ending = merge(&self, stack, stack->calls.count > 0);
	if (ending)
		sample_mark_truncated(sample, ending);
	sample->frames = unwinder->mixed_frames;
	sample->depth = self.depth;
}
