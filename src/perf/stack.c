#include "perf/stack.h"

static enum frame_kind kind_of_cpu_mode(uint16_t misc)
{
	switch (misc & PERF_RECORD_MISC_CPUMODE_MASK) {
	case PERF_RECORD_MISC_KERNEL:
		return FRAME_KERNEL;
	case PERF_RECORD_MISC_HYPERVISOR:
	case PERF_RECORD_MISC_GUEST_KERNEL:
		return FRAME_GUEST_KERNEL;
	case PERF_RECORD_MISC_GUEST_USER:
		return FRAME_GUEST_USER;
	default:
		return FRAME_USER;
	}
}

/* A context that is not known gets no names from the host. */
static enum frame_kind kind_of_marker(uint64_t marker)
{
	switch (marker) {
	case PERF_CONTEXT_KERNEL:
		return FRAME_KERNEL;
	case PERF_CONTEXT_USER:
		return FRAME_USER;
	case PERF_CONTEXT_HV:
	case PERF_CONTEXT_GUEST_KERNEL:
		return FRAME_GUEST_KERNEL;
	default:
		return FRAME_GUEST_USER;
	}
}

/* The first address of each context is where it was stopped; the others are return addresses. */
static void add_call_chain(struct perf_stack *stack, struct span call_chain, bool big_endian, enum frame_kind kind)
{
	uint32_t depth = stack->sample.depth;
	call_chain = span_head(call_chain, (PERF_STACK_DEPTH_LIMIT - depth) * sizeof(uint64_t));
	struct cursor c = cursor_over_endian(call_chain, big_endian);
	for (bool is_return = false; cursor_remaining(&c) >= sizeof(uint64_t);) {
		uint64_t word = cursor_u64(&c);
		if (likely(word < PERF_CONTEXT_MAX)) {
			stack->frames[depth++] = frame_at(kind, word, is_return);
			is_return = true;
		} else if (word == PERF_MARKER_USER_DEFERRED) {
			stack->deferred_cookie = cursor_u64(&c);
		} else {
			kind = kind_of_marker(word);
			is_return = false;
		}
	}
	stack->sample.depth = depth;
}

static void add_user_state(struct perf_stack *stack, const struct perf_layout *layout, const struct perf_sample *sample)
{
	struct cursor c = cursor_over_endian(sample->user_registers, layout->big_endian);
	for (size_t i = 0; cursor_remaining(&c); i++)
		stack->registers[i] = cursor_u64(&c);
	stack->user = (struct user_state){
		.register_mask = layout->user_register_mask,
		.registers = stack->registers,
		.is_32_bit = sample->is_32_bit,
		.stack = sample->user_stack,
		.is_for_chain = !(layout->sample_type & PERF_SAMPLE_STACK_USER),
	};
	stack->sample.user = &stack->user;
}

void perf_stack_fill(struct perf_stack *stack, const struct perf_layout *layout, const struct perf_record *record)
{
	const struct perf_origin *origin = &record->origin;
	stack->deferred_cookie = 0;
	stack->sample = (struct sample){
		.head = { .time_ns = origin->time_ns,
			  .period = record->sample.period,
			  .pid = origin->pid,
			  .tid = origin->tid,
			  .cpu = origin->cpu },
		.frames = stack->frames,
		.has_raw_chain = layout->sample_type & PERF_SAMPLE_CALLCHAIN,
	};
	enum frame_kind kind = kind_of_cpu_mode(record->header.misc);
	/* The call chain of a guest's sample is the host's own, if there is one at all. */
	if (!frame_kind_is_guest(kind))
		add_call_chain(stack, record->sample.call_chain, layout->big_endian, kind);
	if (stack->sample.depth == 0 && (layout->sample_type & PERF_SAMPLE_IP)) {
		stack->frames[0] = frame_at(kind, record->sample.ip, false);
		stack->sample.depth = 1;
	}
	if (record->sample.user_registers.size &&
	    (layout->sample_type & (PERF_SAMPLE_STACK_USER | PERF_SAMPLE_CALLCHAIN)) && !frame_kind_is_guest(kind))
		add_user_state(stack, layout, &record->sample);
}

void perf_stack_add_deferred(struct perf_stack *stack, const struct perf_layout *layout, struct span call_chain)
{
	struct sample *sample = &stack->sample;
	/* The one user address that stood in for the missing chain is that chain's first. */
	if (call_chain.size && sample->depth == 1 && !frame_kind_is_kernel(stack->frames[0].kind))
		sample->depth = 0;
	add_call_chain(stack, call_chain, layout->big_endian, FRAME_USER);
	stack->deferred_cookie = 0;
}
