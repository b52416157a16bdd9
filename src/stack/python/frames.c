/*
 * A sample can fall between any two of the stores that link a frame or a call. So the frames of a native call count
 * only if they lead to what marks that call, and to the frame that its caller runs.
 */
#include "stack/python/reader.h"

static void begin(struct python_reader *reader, const struct interpreter *interpreter, struct process_view *view,
		  struct interpreted_stack *stack)
{
	*reader = (struct python_reader){
		.interpreter = interpreter, .view = view, .stack = stack, .steps_left = INTERPRETER_STEP_LIMIT
	};
	memcpy(&reader->facts, interpreter->facts.words, sizeof(reader->facts));
	reader->code_type = reader->facts.code_type + interpreter->facts.bias;
}

/* A state that another thread is preparing, or that belongs to an idle interpreter, can have the same tid. */
static bool runs_thread(const struct python_reader *reader, uint64_t state, uint32_t tid)
{
	const struct python_layout *at = &reader->facts.at;
	uint64_t owner = at->thread_tid != PYTHON_ABSENT
				 ? python_read_pointer(reader, state, at->thread_tid)
				 : python_read_member(reader, python_read_pointer(reader, state, at->thread_handle),
						      reader->facts.handle_tid, sizeof(uint32_t));
	if (!state || owner != tid)
		return false;
	if (at->thread_frame == PYTHON_ABSENT)
		return python_read_pointer(reader, python_read_pointer(reader, state, at->thread_call),
					   at->call_previous);
	uint64_t frame = python_read_pointer(reader, state, at->thread_frame);
	return at->frame_owner == PYTHON_ABSENT ? frame : python_read_pointer(reader, frame, at->frame_previous);
}

uint64_t python_find_thread(const struct interpreter *interpreter, struct process_view *view, uint32_t tid,
			    uint64_t hint)
{
	struct python_reader reader;
	begin(&reader, interpreter, view, NULL);
	const struct python_layout *at = &reader.facts.at;
	if (runs_thread(&reader, hint, tid))
		return hint;
	uint64_t next =
		python_read_pointer(&reader, reader.facts.runtime + interpreter->facts.bias, at->runtime_interpreters);
	uint64_t state = 0;
	for (int i = 0; i < PYTHON_THREAD_LIMIT && (state || next); i++) {
		if (runs_thread(&reader, state, tid))
			return state;
		if (state) {
			state = python_read_pointer(&reader, state, at->thread_next);
		} else {
			state = python_read_pointer(&reader, next, at->interpreter_threads);
			next = python_read_pointer(&reader, next, at->interpreter_next);
		}
	}
	return 0;
}

/* Follows a list, and notices when it comes back to an address. */
struct chain {
	uint64_t address;
	uint64_t remembered;
	uint32_t length;
};

enum step {
	STEP_TAKEN,
	STEP_DAMAGED,
	STEP_AT_LIMIT,
};

static enum step read_link(struct python_reader *reader, struct chain *chain, size_t size, uint16_t next,
			   struct python_head *ret)
{
	if (chain->address == chain->remembered || !python_read_head(reader, chain->address, size, ret))
		return STEP_DAMAGED;
	if (!reader->steps_left)
		return STEP_AT_LIMIT;
	reader->steps_left--;
	chain->length++;
	if (!(chain->length & (chain->length - 1)))
		chain->remembered = chain->address;
	chain->address = python_pointer(ret, next);
	return STEP_TAKEN;
}

/* The frames of one native call, which are at the end of the stack's. */
struct run {
	enum step step;  /* the last */
	uint64_t marker; /* from 3.12, the frame that marks the call */
	size_t start;    /* of its frames */
	bool is_cut;     /* the frames end at one that could not be named */
};

static struct run read_run(struct python_reader *reader, struct chain *frames)
{
	const struct python_layout *at = &reader->facts.at;
	struct run run = { .start = reader->stack->frames.count };
	for (struct python_head frame;;) {
		uint64_t address = frames->address;
		run.step = read_link(reader, frames, reader->facts.frame_size, at->frame_previous, &frame);
		if (run.step != STEP_TAKEN)
			return run;
		if (python_member(&frame, at->frame_owner, 1) >= PYTHON_OWNED_BY_LOOP) {
			run.marker = address;
			return run;
		}
		run.is_cut = run.is_cut || !python_add_frame(reader, &frame);
		if (python_member(&frame, at->frame_is_entry, 1))
			return run;
	}
}

/* False if the stack ends with it. */
static bool add_call(struct python_reader *reader, const struct run *run, uint64_t anchor)
{
	struct interpreted_stack *stack = reader->stack;
	struct loop_call call = { anchor, (uint32_t)(stack->frames.count - run->start) };
	if (run->step == STEP_DAMAGED || !array_append(&stack->calls, call)) {
		stack->frames.count = run->start;
		stack->ending = TRUNCATION_INTERPRETER;
	} else if (run->is_cut) {
		stack->ending = TRUNCATION_INTERPRETER;
	} else if (run->step == STEP_AT_LIMIT) {
		stack->ending = TRUNCATION_UNWIND_LIMIT;
	}
	return !stack->ending;
}

/* From 3.13: one list, in which a marker ends the frames of each call. */
static void read_marked_frames(struct python_reader *reader, uint64_t first)
{
	for (struct chain frames = { first }; frames.address;) {
		struct run run = read_run(reader, &frames);
		if (!add_call(reader, &run, run.marker))
			return;
	}
}

/* 3.11 and 3.12: each call has a record, which points to its innermost frame. The last record is no call's. */
static void read_calls_with_frames(struct python_reader *reader, uint64_t first)
{
	const struct python_facts *facts = &reader->facts;
	struct interpreted_stack *stack = reader->stack;
	struct python_head call;
	for (struct chain calls = { first };;) {
		uint64_t anchor = calls.address;
		enum step step = read_link(reader, &calls, facts->call_size, facts->at.call_previous, &call);
		if (step != STEP_TAKEN)
			stack->ending = step == STEP_DAMAGED ? TRUNCATION_INTERPRETER : TRUNCATION_UNWIND_LIMIT;
		if (step != STEP_TAKEN || !calls.address)
			return;
		struct chain frames = { python_pointer(&call, facts->at.call_frame) };
		/* A greenlet starts with a record that has no frames. */
		if (!frames.address)
			continue;
		struct run run = read_run(reader, &frames);
		if (run.step == STEP_TAKEN &&
		    frames.address != python_read_pointer(reader, calls.address, facts->at.call_frame))
			run.step = STEP_DAMAGED;
		/* A call links its record before it fills it in. */
		if (anchor == first && (run.step == STEP_DAMAGED || (run.is_cut && stack->frames.count == 0)))
			stack->frames.count = 0;
		else if (!add_call(reader, &run, anchor))
			return;
	}
}

/* Leaves the records that are in the interpreter's own native frames. False if the list has no sound end. */
static bool list_calls(struct python_reader *reader, uint64_t state, uint64_t first)
{
	struct interpreted_stack *stack = reader->stack;
	struct python_head call;
	for (struct chain calls = { first };;) {
		uint64_t anchor = calls.address;
		if (anchor - state < PYTHON_3_10_THREAD_SIZE)
			return true;
		if (read_link(reader, &calls, reader->facts.call_size, reader->facts.at.call_previous, &call) !=
		    STEP_TAKEN)
			return false;
		if (!calls.address)
			return true;
		if ((!stack->locate || stack->locate(stack, anchor) != ANCHOR_ELSEWHERE) &&
		    !array_append(&stack->calls, (struct loop_call){ anchor, 1 }))
			return false;
	}
}

/* Makes the calls as many as the frames. A call links its record before its frame, and unlinks it before too. */
static bool pair_calls(struct interpreted_stack *stack, size_t frame_count)
{
	size_t count = stack->calls.count;
	if (count == frame_count || !stack->locate)
		return true;
	if (count == frame_count + 1 && stack->locate(stack, stack->calls.items[0].anchor) == ANCHOR_IN_LEAF &&
	    stack->locate(stack, stack->calls.items[count - 1].anchor) != ANCHOR_UNKNOWN) {
		stack->calls.items[0].frame_count = 0;
		return true;
	}
	if (count + 1 != frame_count || !stack->frames.count)
		return false;
	stack->frames.count--;
	memmove(stack->frames.items, stack->frames.items + 1, stack->frames.count * sizeof(*stack->frames.items));
	return true;
}

/* 3.10: each call runs one frame, and there is a list of each. */
static void read_frames_and_calls(struct python_reader *reader, uint64_t state, uint64_t first_frame,
				  uint64_t first_call)
{
	struct interpreted_stack *stack = reader->stack;
	struct chain frames = { first_frame };
	bool is_cut = false, is_whole = true;
	for (struct python_head frame; frames.address && is_whole;) {
		is_whole = read_link(reader, &frames, reader->facts.frame_size, reader->facts.at.frame_previous,
				     &frame) == STEP_TAKEN;
		is_cut = is_cut || !is_whole || !python_add_frame(reader, &frame) || reader->code.is_internal;
	}
	if (!is_whole || !list_calls(reader, state, first_call) || !pair_calls(stack, frames.length)) {
		stack->calls.count = stack->frames.count = 0;
	} else if (is_cut) {
		size_t idle = stack->calls.count && !stack->calls.items[0].frame_count;
		stack->calls.count = MIN(stack->calls.count, stack->frames.count + idle);
		stack->ending = TRUNCATION_INTERPRETER;
	}
}

void python_read_stack(const struct interpreter *interpreter, struct process_view *view, uint64_t state,
		       struct interpreted_stack *stack)
{
	struct python_reader reader;
	begin(&reader, interpreter, view, stack);
	const struct python_layout *at = &reader.facts.at;
	stack->frames.count = stack->calls.count = 0;
	stack->ending = 0;
	uint64_t frame = python_read_pointer(&reader, state, at->thread_frame);
	uint64_t call = python_read_pointer(&reader, state, at->thread_call);
	if (at->thread_call == PYTHON_ABSENT)
		read_marked_frames(&reader, frame);
	else if (at->thread_frame == PYTHON_ABSENT)
		read_calls_with_frames(&reader, call);
	else
		read_frames_and_calls(&reader, state, frame, call);
}
