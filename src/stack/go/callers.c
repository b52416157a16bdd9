#include "stack/go/callers.h"

enum {
	FRAME_SIZE_LIMIT = 1 << 30,
	VALUE_TABLE_SIZE_LIMIT = 1 << 20,
	CALL_OPCODE = 0xe8,
	CALL_SIZE = 5,
	LEA_SIZE = 7,
	CLOSURE_SETUP_SIZE = 128,
	NEWSTACK_FRAME_LIMIT = 1024,
	SWITCHER_LIMIT = 4,
};

bool go_function_is(const struct go_table *table, const struct go_function *function, const char *name)
{
	const char *spelled = span_string_at(table->function_names, function->name);
	return spelled && strcmp(spelled, name) == 0;
}

int32_t go_frame_size(const struct go_table *table, const struct go_function *function, elf_vaddr address)
{
	struct go_values sizes = go_values_at(table, function->frame_sizes);
	while (cursor_offset(&sizes.encoded) < VALUE_TABLE_SIZE_LIMIT && go_values_next(&sizes)) {
		if (address.value - function->start.value < sizes.end)
			return sizes.value < FRAME_SIZE_LIMIT ? sizes.value : -1;
	}
	return -1;
}

bool go_has_frame(const struct go_table *table, const struct go_function *function)
{
	struct go_values sizes = go_values_at(table, function->frame_sizes);
	while (cursor_offset(&sizes.encoded) < VALUE_TABLE_SIZE_LIMIT && go_values_next(&sizes)) {
		if (sizes.value > 0)
			return true;
	}
	return false;
}

/* For an instruction that ends in a 32-bit distance. */
static elf_vaddr target_of(struct span code, size_t end, elf_vaddr start)
{
	struct cursor c = cursor_over(span_after(code, end - sizeof(int32_t)));
	return (elf_vaddr){ start.value + end + (uint64_t)(int64_t)(int32_t)cursor_u32(&c) };
}

static bool function_starting_at(const struct go_table *table, elf_vaddr address, struct go_function *ret)
{
	return go_function_at(table, address, ret) && ret->start.value == address.value;
}

/* False unless a direct call precedes the address. */
static bool find_called(const struct go_table *table, elf_vaddr return_address, struct go_function *ret)
{
	elf_vaddr call = { return_address.value - CALL_SIZE };
	struct span code = elf_bytes_at(table->elf, call);
	return code.size >= CALL_SIZE && code.data[0] == CALL_OPCODE &&
	       function_starting_at(table, target_of(code, CALL_SIZE, call), ret);
}

static struct span code_of(const struct go_table *table, const struct go_function *function)
{
	return span_head(elf_bytes_at(table->elf, function->start), (size_t)function->room);
}

/* Moves to the end of the next call instruction, or of bytes that look like one. */
static bool next_call(struct span code, size_t *end)
{
	for (size_t at = *end ? *end - CALL_SIZE + 1 : 0; at + CALL_SIZE <= code.size; at++) {
		if (code.data[at] == CALL_OPCODE) {
			*end = at + CALL_SIZE;
			return true;
		}
	}
	return false;
}

/* The last function whose address the code takes, by a lea, between two offsets. */
static elf_vaddr find_closure(const struct go_table *table, struct span code, elf_vaddr start, size_t from, size_t end)
{
	for (; end >= from + LEA_SIZE; end--) {
		const uint8_t *lea = code.data + end - LEA_SIZE;
		struct go_function closure;
		if ((lea[0] & 0xfb) == 0x48 && lea[1] == 0x8d && (lea[2] & 0xc7) == 5 &&
		    function_starting_at(table, target_of(code, end, start), &closure))
			return closure.start;
	}
	return (elf_vaddr){ 0 };
}

static void add_calls(struct go_program *go, const struct go_function *function, const elf_vaddr *switchers,
		      size_t switcher_count)
{
	struct span code = code_of(&go->table, function);
	for (size_t end = 0, last_end = 0; next_call(code, &end) && go->call_count < GO_SWITCH_CALL_LIMIT;) {
		elf_vaddr target = target_of(code, end, function->start);
		for (size_t i = 0; i < switcher_count; i++) {
			if (switchers[i].value != target.value)
				continue;
			size_t from = MAX(last_end, end - MIN(end, CLOSURE_SETUP_SIZE));
			go->calls[go->call_count++] = (struct go_switch_call){
				.return_address = { function->start.value + end },
				.caller = function->start,
				.target = target,
				.closure = find_closure(&go->table, code, function->start, from, end),
			};
			last_end = end;
			break;
		}
	}
}

static bool is_in_runtime(const struct go_table *table, const struct go_function *function)
{
	return span_starts_with(span_after(table->function_names, function->name), "runtime.");
}

struct go_program *go_program_open(const struct elf *elf)
{
	struct go_table table;
	struct go_function function;
	elf_vaddr switchers[SWITCHER_LIMIT];
	size_t count = 0;
	go_table_of(elf, &table);
	for (size_t i = 0; elf->machine == EM_X86_64 && i < table.function_count && count < SWITCHER_LIMIT; i++) {
		if (go_function_by_index(&table, i, &function) &&
		    (go_function_is(&table, &function, "runtime.systemstack") ||
		     go_function_is(&table, &function, "runtime.asmcgocall")) &&
		    !go_has_frame(&table, &function))
			switchers[count++] = function.start;
	}
	struct go_program *go = malloc(sizeof(*go) + (count ? GO_SWITCH_CALL_LIMIT : 0) * sizeof(go->calls[0]));
	if (!go)
		return NULL;
	*go = (struct go_program){ table };
	/* Functions that overlap, in a damaged table, must not multiply the work. */
	uint64_t done = 0;
	for (size_t i = 0; count && i < table.function_count; i++) {
		if (!go_function_by_index(&table, i, &function) || function.start.value < done ||
		    !is_in_runtime(&table, &function))
			continue;
		add_calls(go, &function, switchers, count);
		done = function.start.value + function.room;
	}
	return go;
}

static bool function_of_frame(const struct go_table *table, const struct stack_switch *at, size_t from_end,
			      struct go_function *ret)
{
	if (from_end >= at->depth)
		return false;
	struct frame frame = at->frames[at->depth - 1 - from_end];
	return go_function_at(table, (elf_vaddr){ frame.value - frame_is_return(frame) - at->bias }, ret);
}

/* The one call that fits both the closure that is running and the function that the next frame called. */
static enum hidden_callers find_switch_call(const struct go_program *go, const struct go_function *switcher,
					    struct stack_switch *at)
{
	struct go_function caller, closure;
	bool knows_caller = find_called(&go->table, (elf_vaddr){ at->next_return_address - at->bias }, &caller);
	bool knows_closure = function_of_frame(&go->table, at, 1, &closure);
	size_t best_score = 0, best_count = 0;
	for (const struct go_switch_call *call = go->calls; call < go->calls + go->call_count; call++) {
		bool has_caller = knows_caller && call->caller.value == caller.start.value;
		bool has_closure = knows_closure && call->closure.value == closure.start.value;
		if (call->target.value != switcher->start.value || (knows_caller && !has_caller) ||
		    (knows_closure && call->closure.value && !has_closure))
			continue;
		size_t score = (size_t)has_caller + has_closure;
		if (score > best_score) {
			best_score = score;
			best_count = 0;
			at->hidden[0] = call->return_address.value + at->bias;
		}
		best_count += score == best_score;
	}
	at->hidden_count = 1;
	return best_score && best_count == 1 ? HIDDEN_CALLERS_FOUND : HIDDEN_CALLERS_UNKNOWN;
}

/* The return address of a function's call for more stack. */
static bool find_growth_call(const struct go_table *table, const struct go_function *function, elf_vaddr *ret)
{
	struct span code = code_of(table, function);
	struct go_function called;
	for (size_t end = 0; next_call(code, &end);) {
		*ret = (elf_vaddr){ function->start.value + end };
		if (find_called(table, *ret, &called) && (go_function_is(table, &called, "runtime.morestack") ||
							  go_function_is(table, &called, "runtime.morestack_noctxt")))
			return true;
	}
	return false;
}

/*
 * morestack is called before its caller has a frame, so two functions are hidden. While newstack copies the stack, its
 * own frame holds the outer one's stack pointer and return address, which must agree with the frame pointer.
 */
static enum hidden_callers find_growing_function(const struct go_table *table, struct stack_switch *at)
{
	struct go_function function;
	if (!function_of_frame(table, at, 2, &function))
		return HIDDEN_CALLERS_UNKNOWN;
	/* The goroutine has been put aside, and may be running elsewhere. */
	if (go_function_is(table, &function, "runtime.gopreempt_m") ||
	    go_function_is(table, &function, "runtime.goschedImpl") ||
	    go_function_is(table, &function, "runtime.preemptPark"))
		return HIDDEN_CALLERS_NONE;
	for (uint64_t slot = at->stack_pointer - 2 * WORD_SIZE; at->stack_pointer - slot < NEWSTACK_FRAME_LIMIT;
	     slot -= WORD_SIZE) {
		uint64_t stack_pointer, address;
		if (!stack_read(at->stack, slot, WORD_SIZE, &stack_pointer) ||
		    !stack_read(at->stack, slot + WORD_SIZE, WORD_SIZE, &address))
			break;
		elf_vaddr outer = { address - at->bias }, inner;
		if (at->frame_pointer - stack_pointer < FRAME_SIZE_LIMIT && go_function_at(table, outer, &function) &&
		    stack_pointer + (uint64_t)go_frame_size(table, &function, outer) - WORD_SIZE == at->frame_pointer &&
		    find_called(table, outer, &function) && find_growth_call(table, &function, &inner)) {
			at->hidden[0] = inner.value + at->bias;
			at->hidden[1] = address;
			at->hidden_count = 2;
			return HIDDEN_CALLERS_FOUND;
		}
	}
	return HIDDEN_CALLERS_UNKNOWN;
}

enum hidden_callers go_find_hidden_callers(const void *opened, struct stack_switch *at)
{
	const struct go_program *go = opened;
	struct go_function switcher;
	if (go->table.elf->machine != EM_X86_64 || !function_of_frame(&go->table, at, 0, &switcher))
		return HIDDEN_CALLERS_UNKNOWN;
	if (go_function_is(&go->table, &switcher, "runtime.morestack"))
		return find_growing_function(&go->table, at);
	return find_switch_call(go, &switcher, at);
}
