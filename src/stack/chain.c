#include "stack/tables.h"
#include "stack/unwinder.h"

enum {
	/* The default of kernel.perf_event_max_stack, which counts kernel and user frames together. */
	KERNEL_CHAIN_LIMIT = 127
};

static const struct rule *rule_of(struct unwinder *unwinder, struct process_view *view, struct frame frame)
{
	return rule_cache_find(&unwinder->rules, view, frame.value, frame_is_return(frame));
}

/* Whether the function has put nothing on the stack. */
static bool has_no_frame(const struct machine *machine, const struct rule *rule)
{
	return rule->kind == RULE_STEP && rule->cfa.kind == RECOVER_REGISTER &&
	       rule->cfa.source == machine->stack_pointer &&
	       rule->cfa.operand <= (machine_has_link_register(machine) ? 0 : machine->word_size);
}

/* A function that has made a call has a frame. Without one, the address is a pointer to a function or the like. */
static bool cannot_follow_call(struct unwinder *unwinder, struct process_view *view, uint64_t address)
{
	const struct rule *rule = rule_cache_find(&unwinder->rules, view, address, false);
	return !(rule->flags & RULE_SIGNAL_FRAME) && has_no_frame(unwinder->rules.machine, rule);
}

/* A function that saves the frame pointer, and makes no record, may keep anything in it. */
static bool reuses_frame_pointer(const struct machine *machine, const struct rule *rule)
{
	return !(rule->flags & RULE_SIGNAL_FRAME) && !has_no_frame(machine, rule) &&
	       rule_recovery_of(rule, machine->frame_pointer);
}

/* On arm64 the caller of a function without a record is in the link register, which perf samples with the chain. */
static bool insert_link_register(struct unwinder *unwinder, struct process_view *view, struct sample *sample,
				 uint32_t first)
{
	const struct machine *machine = unwinder->rules.machine;
	struct registers registers = machine_registers(machine, sample->user);
	const struct rule *rule = rule_of(unwinder, view, sample->frames[first]);
	uint64_t link;
	if (!machine_has_link_register(machine) || !register_get(&registers, machine->return_address, &link) ||
	    rule->kind != RULE_STEP || rule_recovery_of(rule, machine->return_address) ||
	    rule_recovery_of(rule, machine->frame_pointer) || sample->depth >= UNWIND_DEPTH_LIMIT)
		return false;
	struct frame *frames = unwinder->frames;
	memcpy(frames, sample->frames, (first + 1) * sizeof(*frames));
	memcpy(frames + first + 2, sample->frames + first + 1, (sample->depth - first - 1) * sizeof(*frames));
	frames[first + 1] = frame_at(FRAME_USER, address_without_signature(machine, view, link), true);
	sample->frames = frames;
	sample->depth++;
	return true;
}

/* A 64-bit kernel runs 32-bit programs too, and a recording that was cut short names no machine. */
static const struct machine *machine_of_chain(struct unwinder *unwinder, struct process_view *view,
					      const struct sample *sample, uint32_t first)
{
	const struct machine *machine = unwinder->rules.machine = unwinder->machine;
	if (machine && rule_of(unwinder, view, sample->frames[first])->kind != RULE_NO_TABLES)
		return machine;
	struct code_place place = view->find_code(view, sample->frames[first].value);
	return place.kind == CODE_IN_FILE ? unwind_tables_machine(place.tables) ?: machine : machine;
}

void unwinder_check_chain(struct unwinder *unwinder, struct process_view *view, struct sample *sample)
{
	uint32_t first = sample_kernel_depth(sample);
	if (first == sample->depth)
		return;
	const struct machine *machine = unwinder->rules.machine = machine_of_chain(unwinder, view, sample, first);
	if (!machine)
		return;
	bool is_cut_off = sample->depth == KERNEL_CHAIN_LIMIT || sample->head.flags & SAMPLE_TRUNCATED;
	bool has_link = sample->user && insert_link_register(unwinder, view, sample, first);
	uint32_t sure_depth = 0; /* up to the first function without a record */
	uint32_t mapped_depth = 0;
	enum rule_kind last_mapped = RULE_UNMAPPED;
	bool last_has_record = false;
	for (uint32_t i = first; i < sample->depth; i++) {
		if (sure_depth && cannot_follow_call(unwinder, view, sample->frames[i].value))
			break;
		const struct rule *rule = rule_of(unwinder, view, sample->frames[i]);
		if (rule->kind == RULE_UNMAPPED && sure_depth)
			break;
		if (rule->kind == RULE_UNMAPPED)
			continue;
		mapped_depth = i + 1;
		last_mapped = rule->kind;
		last_has_record = rule->flags & RULE_FRAME_RECORD;
		bool skips_caller = (rule->kind == RULE_STEP || rule->kind == RULE_SWITCHES_STACK) &&
				    !last_has_record && !(has_link && i == first);
		if (skips_caller && !sure_depth)
			sure_depth = i + 1;
		if (rule->kind == RULE_OUTERMOST || (skips_caller && reuses_frame_pointer(machine, rule)))
			break;
	}
	is_cut_off &= mapped_depth == sample->depth;
	/* A true record leads on to another frame. If the chain ends at one, the skipped caller led it astray. */
	if (sure_depth && last_has_record && !is_cut_off)
		mapped_depth = sure_depth;
	/* What follows the last address of any code is stack data. */
	sample->depth = mapped_depth ?: sample->depth;
	if (sure_depth)
		sample_mark_truncated(sample, machine->word_size == WORD_SIZE ? TRUNCATION_NO_FRAME_POINTERS
									      : TRUNCATION_32_BIT);
	else if (last_mapped != RULE_OUTERMOST && is_cut_off)
		sample_mark_truncated(sample, TRUNCATION_DEPTH_LIMIT);
	else if (last_mapped == RULE_STEP || last_mapped == RULE_UNCOVERED || last_mapped == RULE_GENERATED ||
		 last_mapped == RULE_SWITCHES_STACK)
		sample_mark_truncated(sample, TRUNCATION_UNKNOWN);
}
