#include "kernel/live/code_inventory.h"

/* After this many passes a line is missing only if every one of them dropped it. */
#define PASS_LIMIT 4

struct symv_error *code_census_list_programs(struct code_census *census, struct bpf_reader *reader)
{
	bpf_functions_release(&census->functions);
	map_release(&census->function_at);
	TRY(bpf_read_programs(reader, &census->functions, &census->listed));
	for (size_t i = 0; i < census->functions.count; i++)
		if (!map_put(&census->function_at, census->functions.items[i].start, i))
			return error_no_memory();
	return NULL;
}

struct symv_error *code_census_add_change(struct code_census *census, struct kernel_change *change)
{
	size_t index = census->changes.count;
	if (!array_append(&census->changes, *change))
		return error_no_memory();
	change->name = NULL;
	change->functions = (struct bpf_functions){ 0 };
	if (change->kind == CHANGE_PROGRAM_LOADED)
		return NULL;
	if (map_get(&census->first_change_at, change->start) == MAP_ABSENT &&
	    !map_put(&census->first_change_at, change->start, index))
		return error_no_memory();
	return map_put(&census->last_change_at, change->start, index) ? NULL : error_no_memory();
}

void code_census_forget_changes(struct code_census *census)
{
	census->watched = false;
	kernel_changes_release(&census->changes);
	map_release(&census->first_change_at);
	map_release(&census->last_change_at);
}

static const struct kernel_change *change_at(const struct code_census *census, const struct map *map, uint64_t address)
{
	uint64_t index = map_get(map, address);
	return index == MAP_ABSENT ? NULL : &census->changes.items[index];
}

static bool is_program(struct span name)
{
	return span_starts_with(name, BPF_PROGRAM_PREFIX);
}

static bool is_listed(const struct code_census *census, uint64_t address)
{
	return map_get(&census->function_at, address) != MAP_ABSENT;
}

static enum code_fate fate_of(const void *context, const struct kallsyms_line *line)
{
	const struct code_census *census = context;
	if (!census->watched || line->address == 0)
		return FATE_UNKNOWN;
	const struct kernel_change *first = change_at(census, &census->first_change_at, line->address);
	if (first)
		return first->kind == CHANGE_CODE_ADDED ? FATE_CAME : FATE_WENT;
	/* A program can stay in kallsyms for a while after its removal was reported. */
	return is_program(line->name) && !is_listed(census, line->address) ? FATE_UNKNOWN : FATE_STAYED;
}

struct symv_error *code_census_add_pass(struct code_census *census, const struct kallsyms_pass *pass)
{
	return loose_lines_add_pass(&census->loose, pass, fate_of, census);
}

bool code_census_is_done(const struct code_census *census)
{
	return loose_lines_are_whole(&census->loose) || census->loose.passes >= PASS_LIMIT;
}

void code_census_release(struct code_census *census)
{
	bpf_functions_release(&census->functions);
	code_census_forget_changes(census);
	loose_lines_release(&census->loose);
	map_release(&census->function_at);
	*census = (struct code_census){ 0 };
}

struct code_symbol code_symbol_of(const struct kernel_change *change)
{
	struct span name = span_of_string(change->name);
	enum loose_list list = change->is_bpf                     ? LOOSE_BPF
			       : span_starts_with(name, "kprobe") ? LOOSE_KPROBES
								  : LOOSE_FTRACE;
	return (struct code_symbol){ name, list, change->start, change->size };
}

static struct code_symbol symbol_of_function(const struct bpf_function *function)
{
	return (struct code_symbol){ span_of_string(function->symbol), LOOSE_BPF, function->start, function->size,
				     function };
}

/* Whether no change contradicts that the code is at the address now. */
static bool may_remain(const struct code_census *census, uint64_t address, struct span name)
{
	const struct kernel_change *last = change_at(census, &census->last_change_at, address);
	return !last || (last->kind == CHANGE_CODE_ADDED && span_is(name, last->name));
}

/* Whether only this line can place its code. */
static bool is_sole_source(const struct code_census *census, const struct loose_line *loose)
{
	const struct kallsyms_line *line = &loose->line;
	if (!line->address || !kallsyms_owner_is_generated(line->owner) || !loose_line_copies(&census->loose, loose))
		return false;
	if (is_program(line->name) && census->listed)
		return false;
	/* A line that the last pass lacks was either dropped or removed, and only events can tell which. */
	return loose->last_pass == census->loose.passes || fate_of(census, line) == FATE_STAYED;
}

static struct symv_error *add_line(const struct loose_line *loose, struct code_symbols *ret)
{
	struct code_symbol symbol = { loose->line.name, loose->list, loose->line.address };
	return array_append(ret, symbol) ? NULL : error_no_memory();
}

struct symv_error *code_census_symbols_before(const struct code_census *census, struct code_symbols *ret)
{
	const struct map *first_changes = &census->first_change_at;
	for (size_t i = 0; i < census->changes.count; i++) {
		const struct kernel_change *change = &census->changes.items[i];
		if (change->kind != CHANGE_CODE_REMOVED || change != change_at(census, first_changes, change->start))
			continue;
		struct code_symbol symbol = code_symbol_of(change);
		uint64_t index = map_get(&census->function_at, change->start);
		if (index != MAP_ABSENT && span_is(symbol.name, census->functions.items[index].symbol))
			symbol.function = &census->functions.items[index];
		if (!array_append(ret, symbol))
			return error_no_memory();
	}
	for (size_t i = 0; i < census->functions.count; i++) {
		const struct bpf_function *function = &census->functions.items[i];
		if (!change_at(census, first_changes, function->start) &&
		    !array_append(ret, symbol_of_function(function)))
			return error_no_memory();
	}
	for (size_t i = 0; i < census->loose.lines.count; i++) {
		const struct loose_line *loose = &census->loose.lines.items[i];
		if (is_sole_source(census, loose) && !change_at(census, first_changes, loose->line.address))
			TRY(add_line(loose, ret));
	}
	return NULL;
}

struct symv_error *code_census_symbols_after(const struct code_census *census, struct code_symbols *ret)
{
	for (size_t i = census->functions.count; i-- > 0;)
		if (!array_append(ret, symbol_of_function(&census->functions.items[i])))
			return error_no_memory();
	for (size_t i = 0; i < census->loose.lines.count; i++) {
		const struct loose_line *loose = &census->loose.lines.items[i];
		if (is_sole_source(census, loose) && may_remain(census, loose->line.address, loose->line.name))
			TRY(add_line(loose, ret));
	}
	return NULL;
}

static void format_programs(const struct code_census *census, uint8_t digits, struct buffer *out)
{
	for (size_t i = 0; i < census->functions.count; i++) {
		const struct bpf_function *function = &census->functions.items[i];
		struct kallsyms_line line = {
			.address = function->start,
			.type = 't',
			.digits = digits,
			.name = span_of_string(function->symbol),
			.owner = span_of_string(KALLSYMS_OWNER_BPF),
		};
		size_t start = out->size;
		kallsyms_format(out, &line);
		uint32_t number = intern_find(&census->loose.texts, span_after(buffer_span(out), start));
		if (number != INTERN_NONE && census->loose.lines.items[number].last_pass == census->loose.passes)
			out->size = start;
	}
}

static unsigned int copies_to_format(const struct code_census *census, const struct loose_line *loose)
{
	const struct kallsyms_line *line = &loose->line;
	bool is_stale = loose->last_pass < census->loose.passes;
	if (is_program(line->name) && line->address && census->listed && is_stale)
		return 0; /* the list has it, if it still exists */
	if (!is_listed(census, line->address) && !may_remain(census, line->address, line->name))
		return 0;
	return loose_line_copies(&census->loose, loose);
}

void code_census_format(const struct code_census *census, uint8_t digits, struct buffer *out)
{
	for (enum loose_list list = 0; list < LOOSE_LIST_COUNT; list++) {
		for (size_t i = 0; i < census->loose.lines.count; i++) {
			const struct loose_line *loose = &census->loose.lines.items[i];
			for (unsigned int n = loose->list == list ? copies_to_format(census, loose) : 0; n > 0; n--)
				buffer_append(out, loose->line.text);
		}
		if (list == LOOSE_BPF)
			format_programs(census, digits, out);
	}
}
