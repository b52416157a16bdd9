/* Copies all that frames.c and objects.c will read of a thread, in pieces that start where their reads do. */
#pragma once

#include "stack/interpreter.bpf.h"
#include "stack/python/layout.h"

/* What the writer's state holds. */
enum {
	PYTHON_NEXT_INTERPRETER,
	PYTHON_THREAD,
	PYTHON_NEXT_FRAME,
	PYTHON_NEXT_CALL,
	PYTHON_CODE_TYPE,
};

struct python_copier {
	struct piece_writer *writer;
	const struct python_facts *facts;
	__u32 tid;
};

VERIFIED_ONCE __u64 python_word(__u64 address, __u32 offset)
{
	return address && offset != PYTHON_ABSENT ? user_word(address + offset) : 0;
}

VERIFIED_ONCE int python_runs_thread(const struct python_facts *facts, __u64 state, __u32 tid)
{
	if (!facts)
		return false;
	const struct python_layout *at = &facts->at;
	__u64 owner = at->thread_tid != PYTHON_ABSENT
			      ? python_word(state, at->thread_tid)
			      : python_word(python_word(state, at->thread_handle), facts->handle_tid);
	if ((__u32)owner != tid)
		return false;
	if (at->thread_frame == PYTHON_ABSENT)
		return python_word(python_word(state, at->thread_call), at->call_previous) != 0;
	__u64 frame = python_word(state, at->thread_frame);
	return (at->frame_owner == PYTHON_ABSENT ? frame : python_word(frame, at->frame_previous)) != 0;
}

/* These steps give 1 to end their loop. */
VERIFIED_ONCE int python_seek_step(struct piece_writer *writer, const struct python_facts *facts, __u32 tid)
{
	if (!writer || !facts)
		return 1;
	const struct python_layout *at = &facts->at;
	__u64 *state = writer->state;
	if (state[PYTHON_THREAD] && python_runs_thread(facts, state[PYTHON_THREAD], tid))
		return 1;
	if (state[PYTHON_THREAD]) {
		state[PYTHON_THREAD] = python_word(state[PYTHON_THREAD], at->thread_next);
	} else {
		state[PYTHON_THREAD] = python_word(state[PYTHON_NEXT_INTERPRETER], at->interpreter_threads);
		state[PYTHON_NEXT_INTERPRETER] = python_word(state[PYTHON_NEXT_INTERPRETER], at->interpreter_next);
	}
	return !state[PYTHON_THREAD] && !state[PYTHON_NEXT_INTERPRETER];
}

static __always_inline __u64 python_copy_word(struct piece_writer *writer, __u64 address, __u32 offset)
{
	return offset == PYTHON_ABSENT ? 0 : piece_word(writer, copy_piece(writer, address + offset, sizeof(__u64)), 0);
}

VERIFIED_ONCE int python_copy_text(struct piece_writer *writer, const struct python_facts *facts, __u64 address)
{
	if (!facts)
		return 0;
	__u64 head = copy_piece(writer, address, facts->at.text_ascii_end);
	__u64 state = (__u32)piece_word(writer, head, facts->at.text_state) >> (facts->text_kind_shift & 31);
	__u64 size = piece_word(writer, head, facts->at.text_length) * (state & PYTHON_TEXT_KIND);
	if (!size || size > PYTHON_TEXT_LIMIT)
		return 0;
	__u64 data = !(state & PYTHON_TEXT_COMPACT) ? python_copy_word(writer, address, facts->text_compact_end)
		     : state & PYTHON_TEXT_ASCII    ? address + facts->at.text_ascii_end
						    : address + facts->text_compact_end;
	copy_piece(writer, data, size);
	return 0;
}

VERIFIED_ONCE int python_copy_code(struct piece_writer *writer, const struct python_facts *facts, __u64 address)
{
	if (!writer || !facts)
		return 0;
	const struct python_layout *at = &facts->at;
	__u64 head = copy_piece(writer, address, facts->code_size);
	__u64 type = piece_word(writer, head, at->object_type), name = piece_word(writer, head, at->code_name);
	__u64 file = piece_word(writer, head, at->code_file), lines = piece_word(writer, head, at->code_lines);
	if (!type)
		return 0;
	if (type != writer->state[PYTHON_CODE_TYPE]) {
		copy_piece(writer, python_copy_word(writer, type, at->type_name), PYTHON_TYPE_NAME_SIZE);
		writer->state[PYTHON_CODE_TYPE] = type;
	}
	if (!was_seen(writer, file))
		python_copy_text(writer, facts, file);
	python_copy_text(writer, facts, name);
	__u64 size = piece_word(writer, copy_piece(writer, lines, at->bytes_data), at->object_count);
	if (size)
		copy_piece(writer, lines + at->bytes_data, size < PYTHON_LINES_LIMIT ? size : PYTHON_LINES_LIMIT);
	return 0;
}

static __always_inline void python_copy_frame(struct piece_writer *writer, const struct python_facts *facts)
{
	const struct python_layout *at = &facts->at;
	__u64 head = copy_piece(writer, writer->state[PYTHON_NEXT_FRAME], facts->frame_size);
	__u64 code = piece_word(writer, head, at->frame_code) & ~(__u64)PYTHON_REFERENCE_TAGS;
	__u32 copy = (__u32)piece_word(writer, head, at->frame_copy);
	bool is_marker = (__u8)piece_word(writer, head, at->frame_owner) >= PYTHON_OWNED_BY_LOOP;
	/* Where calls point to their frames, the next call's are found through its record. */
	bool ends_call =
		at->call_frame != PYTHON_ABSENT && (is_marker || (__u8)piece_word(writer, head, at->frame_is_entry));
	writer->state[PYTHON_NEXT_FRAME] = ends_call ? 0 : piece_word(writer, head, at->frame_previous);
	if (is_marker || !code)
		return;
	if (!was_seen(writer, code))
		python_copy_code(writer, facts, code);
	if (copy)
		copy_piece(writer, python_word(code, at->code_copies) + (copy + 1ULL) * sizeof(code), sizeof(code));
}

VERIFIED_ONCE int python_copy_step(struct piece_writer *writer, const struct python_facts *facts)
{
	if (!writer || !facts)
		return 1;
	__u64 call = writer->state[PYTHON_NEXT_CALL];
	if (writer->state[PYTHON_NEXT_FRAME]) {
		python_copy_frame(writer, facts);
		return 0;
	}
	if (!call ||
	    (facts->at.call_frame == PYTHON_ABSENT && call - writer->state[PYTHON_THREAD] < PYTHON_3_10_THREAD_SIZE))
		return 1;
	__u64 head = copy_piece(writer, call, facts->call_size);
	writer->state[PYTHON_NEXT_CALL] = piece_word(writer, head, facts->at.call_previous);
	writer->state[PYTHON_NEXT_FRAME] = python_copy_word(writer, call, facts->at.call_frame);
	return 0;
}

static long python_seek_turn(__u32 index, struct python_copier *copier)
{
	(void)index;
	return python_seek_step(copier->writer, copier->facts, copier->tid) ? 1 : 0;
}

static long python_copy_turn(__u32 index, struct python_copier *copier)
{
	(void)index;
	return python_copy_step(copier->writer, copier->facts) ? 1 : 0;
}

/* Gives the thread's state, or zero if it runs no Python. `hint` is an earlier answer. */
static __always_inline __u64 python_copy(struct piece_writer *writer, const struct interpreter_facts *interpreter,
					 __u32 tid, __u64 hint)
{
	const struct python_facts *facts = (const void *)interpreter->words;
	struct python_copier copier = { writer, facts, tid };
	__u64 state = hint;
	if (!python_runs_thread(facts, state, tid)) {
		writer->state[PYTHON_THREAD] = 0;
		writer->state[PYTHON_NEXT_INTERPRETER] =
			python_word(facts->runtime + interpreter->bias, facts->at.runtime_interpreters);
		if (bpf_loop(PYTHON_THREAD_LIMIT, python_seek_turn, &copier, 0) == PYTHON_THREAD_LIMIT)
			return 0;
		state = writer->state[PYTHON_THREAD];
	}
	if (!state)
		return 0;
	copy_piece(writer, state, 0);
	writer->state[PYTHON_THREAD] = state;
	writer->state[PYTHON_CODE_TYPE] = facts->code_type + interpreter->bias;
	writer->state[PYTHON_NEXT_FRAME] = python_copy_word(writer, state, facts->at.thread_frame);
	writer->state[PYTHON_NEXT_CALL] = python_copy_word(writer, state, facts->at.thread_call);
	/* One more, so that the reader comes to its limit first. */
	bpf_loop(INTERPRETER_STEP_LIMIT + 1, python_copy_turn, &copier, 0);
	return state;
}
