#include "kernel/live/code_inventory.h"

/* After this many passes a line is missing only if every one of them dropped it. */
#define PASS_LIMIT 4

struct symv_error *code_inventory_list_programs(struct code_inventory *inventory, struct bpf_reader *reader)
{
	bpf_functions_release(&inventory->functions);
	map_release(&inventory->function_at);
	TRY(bpf_read_programs(reader, &inventory->functions, &inventory->listed));
	for (size_t i = 0; i < inventory->functions.count; i++)
		if (!map_put(&inventory->function_at, inventory->functions.items[i].start, i))
			return error_no_memory();
	return NULL;
}

struct symv_error *code_inventory_add_change(struct code_inventory *inventory, struct kernel_change *change)
{
	size_t index = inventory->changes.count;
	if (!array_append(&inventory->changes, *change))
		return error_no_memory();
	change->name = NULL;
	change->functions = (struct bpf_functions){ 0 };
	if (change->kind == CHANGE_PROGRAM_LOADED)
		return NULL;
	if (map_get(&inventory->first_change_at, change->start) == MAP_ABSENT &&
	    !map_put(&inventory->first_change_at, change->start, index))
		return error_no_memory();
	return map_put(&inventory->last_change_at, change->start, index) ? NULL : error_no_memory();
}

void code_inventory_forget_changes(struct code_inventory *inventory)
{
	inventory->watched = false;
	kernel_changes_release(&inventory->changes);
	map_release(&inventory->first_change_at);
	map_release(&inventory->last_change_at);
}

static const struct kernel_change *change_at(const struct code_inventory *inventory, const struct map *map,
					     uint64_t address)
{
	uint64_t index = map_get(map, address);
	return index == MAP_ABSENT ? NULL : &inventory->changes.items[index];
}

static bool is_program(struct span name)
{
	return span_starts_with(name, BPF_PROGRAM_PREFIX);
}

static bool is_listed(const struct code_inventory *inventory, uint64_t address)
{
	return map_get(&inventory->function_at, address) != MAP_ABSENT;
}

static enum code_history history_of(const void *context, const struct kallsyms_line *line)
{
	const struct code_inventory *inventory = context;
	if (!inventory->watched || line->address == 0)
		return CODE_HISTORY_UNKNOWN;
	const struct kernel_change *first = change_at(inventory, &inventory->first_change_at, line->address);
	if (first)
		return first->kind == CHANGE_CODE_ADDED ? CODE_HISTORY_CAME : CODE_HISTORY_WENT;
	/* A program can stay in kallsyms for a while after its removal was reported. */
	return is_program(line->name) && !is_listed(inventory, line->address) ? CODE_HISTORY_UNKNOWN
									      : CODE_HISTORY_STAYED;
}

struct symv_error *code_inventory_add_pass(struct code_inventory *inventory, const struct kallsyms_pass *pass)
{
	return generated_lines_add_pass(&inventory->generated, pass, history_of, inventory);
}

bool code_inventory_is_done(const struct code_inventory *inventory)
{
	return generated_lines_are_whole(&inventory->generated) || inventory->generated.passes >= PASS_LIMIT;
}

void code_inventory_release(struct code_inventory *inventory)
{
	bpf_functions_release(&inventory->functions);
	code_inventory_forget_changes(inventory);
	generated_lines_release(&inventory->generated);
	map_release(&inventory->function_at);
	*inventory = (struct code_inventory){ 0 };
}

struct code_symbol code_symbol_of(const struct kernel_change *change)
{
	struct span name = span_of_string(change->name);
	enum generated_list list = change->is_bpf                     ? GENERATED_BPF
				   : span_starts_with(name, "kprobe") ? GENERATED_KPROBES
								      : GENERATED_FTRACE;
	return (struct code_symbol){ name, list, change->start, change->size };
}

static struct code_symbol symbol_of_function(const struct bpf_function *function)
{
	return (struct code_symbol){ span_of_string(function->symbol), GENERATED_BPF, function->start, function->size,
				     function };
}

/* Whether no change contradicts that the code is at the address now. */
static bool may_remain(const struct code_inventory *inventory, uint64_t address, struct span name)
{
	const struct kernel_change *last = change_at(inventory, &inventory->last_change_at, address);
	return !last || (last->kind == CHANGE_CODE_ADDED && span_is(name, last->name));
}

/* Whether only this line can place its code. */
static bool is_sole_source(const struct code_inventory *inventory, const struct generated_line *generated)
{
	const struct kallsyms_line *line = &generated->line;
	if (!line->address || !kallsyms_owner_is_generated(line->owner) ||
	    !generated_line_copies(&inventory->generated, generated))
		return false;
	if (is_program(line->name) && inventory->listed)
		return false;
	/* A line that the last pass lacks was either dropped or removed, and only events can tell which. */
	return generated->last_pass == inventory->generated.passes ||
	       history_of(inventory, line) == CODE_HISTORY_STAYED;
}

static struct symv_error *add_line(const struct generated_line *generated, struct code_symbols *ret)
{
	struct code_symbol symbol = { generated->line.name, generated->list, generated->line.address };
	return array_append(ret, symbol) ? NULL : error_no_memory();
}

struct symv_error *code_inventory_symbols_before(const struct code_inventory *inventory, struct code_symbols *ret)
{
	const struct map *first_changes = &inventory->first_change_at;
	for (size_t i = 0; i < inventory->changes.count; i++) {
		const struct kernel_change *change = &inventory->changes.items[i];
		if (change->kind != CHANGE_CODE_REMOVED || change != change_at(inventory, first_changes, change->start))
			continue;
		struct code_symbol symbol = code_symbol_of(change);
		uint64_t index = map_get(&inventory->function_at, change->start);
		if (index != MAP_ABSENT && span_is(symbol.name, inventory->functions.items[index].symbol))
			symbol.function = &inventory->functions.items[index];
		if (!array_append(ret, symbol))
			return error_no_memory();
	}
	for (size_t i = 0; i < inventory->functions.count; i++) {
		const struct bpf_function *function = &inventory->functions.items[i];
		if (!change_at(inventory, first_changes, function->start) &&
		    !array_append(ret, symbol_of_function(function)))
			return error_no_memory();
	}
	for (size_t i = 0; i < inventory->generated.lines.count; i++) {
		const struct generated_line *generated = &inventory->generated.lines.items[i];
		if (is_sole_source(inventory, generated) &&
		    !change_at(inventory, first_changes, generated->line.address))
			TRY(add_line(generated, ret));
	}
	return NULL;
}

struct symv_error *code_inventory_symbols_after(const struct code_inventory *inventory, struct code_symbols *ret)
{
	for (size_t i = inventory->functions.count; i-- > 0;)
		if (!array_append(ret, symbol_of_function(&inventory->functions.items[i])))
			return error_no_memory();
	for (size_t i = 0; i < inventory->generated.lines.count; i++) {
		const struct generated_line *generated = &inventory->generated.lines.items[i];
		if (is_sole_source(inventory, generated) &&
		    may_remain(inventory, generated->line.address, generated->line.name))
			TRY(add_line(generated, ret));
	}
	return NULL;
}

static void format_programs(const struct code_inventory *inventory, uint8_t digits, struct buffer *out)
{
	for (size_t i = 0; i < inventory->functions.count; i++) {
		const struct bpf_function *function = &inventory->functions.items[i];
		struct kallsyms_line line = {
			.address = function->start,
			.type = 't',
			.digits = digits,
			.name = span_of_string(function->symbol),
			.owner = span_of_string(KALLSYMS_OWNER_BPF),
		};
		size_t start = out->size;
		kallsyms_format(out, &line);
		uint32_t number = intern_find(&inventory->generated.texts, span_after(buffer_span(out), start));
		if (number != INTERN_NONE &&
		    inventory->generated.lines.items[number].last_pass == inventory->generated.passes)
			out->size = start;
	}
}

static unsigned int copies_to_format(const struct code_inventory *inventory, const struct generated_line *generated)
{
	const struct kallsyms_line *line = &generated->line;
	bool is_stale = generated->last_pass < inventory->generated.passes;
	if (is_program(line->name) && line->address && inventory->listed && is_stale)
		return 0; /* the list has it, if it still exists */
	if (!is_listed(inventory, line->address) && !may_remain(inventory, line->address, line->name))
		return 0;
	return generated_line_copies(&inventory->generated, generated);
}

void code_inventory_format(const struct code_inventory *inventory, uint8_t digits, struct buffer *out)
{
	for (enum generated_list list = 0; list < GENERATED_LIST_COUNT; list++) {
		for (size_t i = 0; i < inventory->generated.lines.count; i++) {
			const struct generated_line *generated = &inventory->generated.lines.items[i];
			for (unsigned int n = generated->list == list ? copies_to_format(inventory, generated) : 0;
			     n > 0; n--)
				buffer_append(out, generated->line.text);
		}
		if (list == GENERATED_BPF)
			format_programs(inventory, digits, out);
	}
}
