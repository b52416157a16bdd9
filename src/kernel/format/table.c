#include "kernel/format/table.h"

#include "base/containers/sort.h"
#include "kernel/format/kallsyms.h"
#include "kernel/format/layout.h"

enum {
	MOST_ALIASES = 32,
	/* So many bisections cost about as much as indexing a kernel's table. */
	MOST_BISECTIONS = 2048,
};

void kallsyms_table_release(struct kallsyms_table *table)
{
	free(table->entries.items);
}

static bool is_landmark(struct span name)
{
	return kernel_landmark(&(struct kernel_landmarks){ 0 }, name);
}

/* Absolute symbols are numbers, such as checksums, that can fall inside any function. _etext is sometimes one. */
static inline bool marks_a_place(const struct kallsyms_line *line)
{
	uint8_t type = line->type | 0x20;
	if (unlikely(type == 'a' || type == 'n' || type == 'u'))
		return is_landmark(line->name);
	return !kallsyms_is_mapping_symbol(line->name);
}

static struct keyed entry_for(const struct kallsyms_table *table, const struct kallsyms_line *line)
{
	return (struct keyed){ line->address, (uint64_t)(line->text.data - table->lines.data) };
}

static struct symv_error *index_everything(struct kallsyms_table *table)
{
	if (table->indexed)
		return NULL;
	table->entries.count = 0;
	bool sorted = true;
	uint64_t previous = 0;
	struct kallsyms_reader reader = { .rest = table->lines };
	for (struct kallsyms_line line; kallsyms_next(&reader, &line);) {
		if (!marks_a_place(&line))
			continue;
		if (!array_append(&table->entries, entry_for(table, &line)))
			return error_no_memory();
		sorted &= previous <= line.address;
		previous = line.address;
	}
	if (!sorted && !sort_keyed(table->entries.items, table->entries.count))
		return error_no_memory();
	table->indexed = true;
	return NULL;
}

/* Bisects sorted lines, and leaves out a first part that cannot hold the address's symbol or an alias of it. */
static struct span skip_towards(struct span lines, uint64_t address)
{
	size_t skipped = 0, low = 0, high = lines.size;
	for (uint64_t low_address = 0; low < high;) {
		size_t middle = low + (high - low) / 2;
		const uint8_t *newline = memchr(lines.data + middle, '\n', high - middle);
		size_t start = newline ? (size_t)(newline + 1 - lines.data) : lines.size;
		struct kallsyms_reader reader = { .rest = span_after(lines, start) };
		struct kallsyms_line line;
		if (!kallsyms_next(&reader, &line) || line.address > address || !marks_a_place(&line)) {
			high = middle;
			continue;
		}
		if (line.address > low_address)
			skipped = low;
		low = start;
		low_address = line.address;
	}
	return span_after(lines, skipped);
}

/* Only the symbols on either side of one address: a single pass that touches no new memory. */
static struct symv_error *index_neighbours(struct kallsyms_table *table, uint64_t address)
{
	uint64_t below = 0;
	table->entries.count = 0;
	struct keyed above = { .key = UINT64_MAX };
	struct kallsyms_reader reader = { .rest = table->sorted ? skip_towards(table->lines, address) : table->lines };
	for (struct kallsyms_line line; kallsyms_next(&reader, &line);) {
		if (line.address < below || line.address >= above.key || !marks_a_place(&line))
			continue;
		if (line.address > address) {
			above = entry_for(table, &line);
			if (table->sorted)
				break;
			continue;
		}
		if (line.address > below)
			table->entries.count = 0;
		below = line.address;
		if (!array_append(&table->entries, entry_for(table, &line)))
			return error_no_memory();
	}
	table->searches++;
	return above.key == UINT64_MAX || array_append(&table->entries, above) ? NULL : error_no_memory();
}

static size_t entries_at_most(const struct kallsyms_table *table, uint64_t address)
{
	return keyed_count_at_most(table->entries.items, table->entries.count, address);
}

static struct kallsyms_line line_of(const struct kallsyms_table *table, size_t entry)
{
	struct kallsyms_reader reader = { .rest = span_after(table->lines, table->entries.items[entry].value) };
	struct kallsyms_line line = { 0 };
	kallsyms_next(&reader, &line);
	return line;
}

/* What follows the end of a part of the kernel's text is padding. */
static bool ends_a_region(struct span name)
{
	return span_is(name, "_etext") || span_is(name, "_einittext") || span_is(name, "_end") ||
	       span_is(name, "__entry_trampoline_end") || span_is(name, "__indirect_thunk_end") ||
	       (span_starts_with(name, "__") && span_ends_with(name, "text_end"));
}

/* A label for whatever starts here, rather than that code's own name. */
static bool is_label(struct span name)
{
	return is_landmark(name) || span_is(name, "_sinittext") || span_is(name, "__entry_trampoline_start") ||
	       span_is(name, "init_module") || span_is(name, "cleanup_module") || span_starts_with(name, "__pfx_") ||
	       span_starts_with(name, "__cfi_") ||
	       (span_starts_with(name, "__") && (span_ends_with(name, "text_start") || span_ends_with(name, "_begin")));
}

/* Lower is better: code, a name of its own, global before weak before local, and the fewest leading underscores. */
static uint64_t rank(const struct kallsyms_line *line)
{
	uint64_t underscores = 0;
	while (underscores < MIN(line->name.size, UINT8_MAX) && line->name.data[underscores] == '_')
		underscores++;
	uint64_t binding = (line->type | 0x20) == 'w' ? 1 : line->type >= 'A' && line->type <= 'Z' ? 0 : 2;
	return (uint64_t)!kallsyms_type_is_code(line->type) << 24 | (uint64_t)is_label(line->name) << 16 |
	       binding << 8 | underscores;
}

static bool is_better(const struct kallsyms_line *a, const struct kallsyms_line *b)
{
	if (rank(a) != rank(b))
		return rank(a) < rank(b);
	if (a->name.size != b->name.size)
		return a->name.size < b->name.size;
	return memcmp(a->name.data, b->name.data, a->name.size) < 0;
}

/* `after` is the first entry above the address. Zero if nothing bounds it. */
static uint64_t size_from(const struct kallsyms_table *table, uint64_t address, size_t after, bool is_code)
{
	uint64_t next = after < table->entries.count ? table->entries.items[after].key : 0;
	if (is_code && address < table->end)
		return (next ? MIN(next, table->end) : table->end) - address;
	return next ? next - address : 0;
}

/* The symbols at one address. */
struct group {
	size_t first;
	size_t after;
	struct kallsyms_line best; /* without a name if they name nothing */
};

static struct group group_before(const struct kallsyms_table *table, size_t after)
{
	uint64_t address = table->entries.items[after - 1].key;
	struct group group = { .first = address ? entries_at_most(table, address - 1) : 0, .after = after };
	bool region_ends = false;
	for (size_t i = group.first; i < after; i++) {
		struct kallsyms_line line = line_of(table, i);
		if (ends_a_region(line.name))
			region_ends = true;
		else if (line.name.size && (!group.best.name.size || is_better(&line, &group.best)))
			group.best = line;
	}
	if (region_ends && !kallsyms_type_is_code(group.best.type))
		group.best.name.size = 0;
	return group;
}

static struct symv_error *list_aliases(const struct kallsyms_table *table, const struct group *group,
				       struct arena *arena, struct naming *ret)
{
	size_t most = MIN(group->after - group->first - 1, MOST_ALIASES);
	if (most == 0)
		return NULL;
	const char **aliases = arena_array(arena, most, sizeof(*aliases));
	if (!aliases)
		return error_no_memory();
	for (size_t i = group->first; i < group->after && ret->alias_count < most; i++) {
		struct kallsyms_line line = line_of(table, i);
		if (!line.name.size || span_equal(line.name, group->best.name) || !kallsyms_type_is_code(line.type) ||
		    is_label(line.name) || ends_a_region(line.name))
			continue;
		aliases[ret->alias_count] = arena_string(arena, line.name);
		if (!aliases[ret->alias_count++])
			return error_no_memory();
	}
	ret->aliases = aliases;
	return NULL;
}

/* The answer for the group's first byte, and how many bytes share it. */
static struct symv_error *name_group(const struct kallsyms_table *table, size_t after, struct arena *arena,
				     struct naming *ret, uint64_t *ret_reach)
{
	struct group group = group_before(table, after);
	*ret = (struct naming){ 0 };
	*ret_reach = 0;
	if (group.best.name.size == 0)
		return NULL;
	bool is_code = kallsyms_type_is_code(group.best.type);
	if (is_code && group.best.address >= table->end)
		return NULL;
	ret->symbol = arena_string(arena, group.best.name);
	if (!ret->symbol)
		return error_no_memory();
	ret->symbol_size = is_code ? size_from(table, group.best.address, after, true) : 0;
	*ret_reach = MAX(ret->symbol_size, 1);
	return list_aliases(table, &group, arena, ret);
}

static struct symv_error *name_from_entries(const struct kallsyms_table *table, uint64_t base,
					    const object_offset *offsets, size_t count, struct arena *arena,
					    struct naming *ret)
{
	size_t named_group = 0;
	struct naming naming = { 0 };
	uint64_t reach = 0;
	for (size_t i = 0; i < count; i++) {
		uint64_t address = base + offsets[i].value;
		size_t after = entries_at_most(table, address);
		if (after == 0)
			continue;
		if (after != named_group)
			TRY(name_group(table, after, arena, &naming, &reach));
		named_group = after;
		naming.symbol_offset = address - table->entries.items[after - 1].key;
		if (naming.symbol_offset < reach)
			ret[i] = naming;
	}
	return NULL;
}

struct symv_error *kallsyms_table_name(struct kallsyms_table *table, uint64_t base, const object_offset *offsets,
				       size_t count, struct arena *arena, struct naming *ret)
{
	if (table->indexed || table->searches + count > (table->sorted ? MOST_BISECTIONS : 1)) {
		TRY(index_everything(table));
		return name_from_entries(table, base, offsets, count, arena, ret);
	}
	for (size_t i = 0; i < count; i++) {
		TRY(index_neighbours(table, base + offsets[i].value));
		TRY(name_from_entries(table, base, &offsets[i], 1, arena, &ret[i]));
	}
	return NULL;
}

static struct symv_error *visit_line(struct kallsyms_table *table, uint64_t base, const struct kallsyms_line *line,
				     name_match_visitor *visit, void *context)
{
	auto_free char *symbol = strndup((const char *)line->name.data, line->name.size);
	if (!symbol)
		return error_no_memory();
	struct name_match match = { .symbol = symbol, .position = line->address - base };
	if (line->address && kallsyms_type_is_code(line->type) && line->address < table->end &&
	    !ends_a_region(line->name)) {
		TRY(index_everything(table));
		match.size = size_from(table, line->address, entries_at_most(table, line->address), true);
	}
	return visit(context, &match);
}

struct symv_error *kallsyms_table_find(struct kallsyms_table *table, uint64_t base, struct span name,
				       name_match_visitor *visit, void *context)
{
	struct span rest = table->lines;
	for (const uint8_t *hit;
	     name.size && rest.size && (hit = memmem(rest.data, rest.size, name.data, name.size));) {
		const uint8_t *start = hit;
		while (start > rest.data && start[-1] != '\n' && start[-1] != '\r')
			start--;
		struct kallsyms_reader reader = { .rest = span_after(rest, (size_t)(start - rest.data)) };
		struct kallsyms_line line;
		if (!kallsyms_next(&reader, &line))
			break;
		/* On ppc64 ELFv1 the function f is a descriptor, and its code is .f */
		struct span plain = span_after(line.name, span_starts_with(line.name, ".") && name.data[0] != '.');
		if (symbol_is_variant_of(plain, name))
			TRY(visit_line(table, base, &line, visit, context));
		rest = reader.rest;
	}
	return NULL;
}
