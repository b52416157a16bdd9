#include "symbols/symbol_table.h"

#include "base/containers/search.h"
#include "base/containers/sort.h"
#include "elf/compression.h"
#include "elf/symbols.h"
#include "symbols/function_bounds.h"
#include "symbols/plt.h"

enum {
	/* Sorting a table costs about as much as ten scans, so the first few small batches scan it instead. */
	SCAN_LIMIT = 4,
	SCAN_BATCH_LIMIT = 32,
	SOURCE_LIMIT = 3,
};

struct source {
	struct elf_symbols symbols;
	bool lists_locals;  /* so what follows a symbol without a size is its own code, not a stripped function */
	size_t filed_count; /* up to here, a local symbol is from the file that was named last */
};

struct symbol_table {
	const struct elf *elf;
	const struct elf *code;
	struct notices *notices;
	struct arena arena;

	bool opened;
	struct elf *mini_debug_info;
	struct source sources[SOURCE_LIMIT];
	size_t source_count;
	struct function_bounds bounds;
	const struct elf_section *descriptors;

	unsigned int scans;
	bool flattened;
	range_list ranges;
};

/* The symbols that can decide the names of a few addresses: those that come within reach of one. */
struct window {
	uint64_t addresses[SCAN_BATCH_LIMIT];
	size_t count;
};

struct symv_error *symbol_table_create(const struct elf *elf, const struct elf *code, struct notices *notices,
				       struct symbol_table **ret)
{
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_no_memory();
	**ret = (struct symbol_table){ .elf = elf, .code = code, .notices = notices };
	return NULL;
}

void symbol_table_destroy(struct symbol_table *table)
{
	if (!table)
		return;
	elf_unref(table->mini_debug_info);
	arena_release(&table->arena);
	free(table->ranges.items);
	free(table);
}

bool elf_has_function_descriptors(const struct elf *elf)
{
	return elf->machine == EM_PPC64 && elf->type != ET_REL && elf_section_named(elf, ".opd");
}

static bool lists_local_code(const struct elf_symbols *symbols)
{
	for (size_t i = 1; i < symbols->count; i++) {
		struct elf_symbol symbol = elf_symbol_at(symbols, i);
		if (symbol.binding == STB_LOCAL && (symbol.type == STT_FUNC || symbol.type == STT_FILE))
			return true;
	}
	return false;
}

/* After the last file's own symbols, gold lists those that it made local, with nothing in between. */
static size_t count_filed(const struct elf_symbols *symbols)
{
	size_t count = symbols->count;
	if (elf_is_from_gold(symbols->elf))
		while (count && elf_symbol_at(symbols, count).type != STT_FILE)
			count--;
	return count;
}

static void add_symtab(struct symbol_table *table, const struct elf *elf)
{
	const struct elf_section *section = elf_section_of_type(elf, SHT_SYMTAB);
	struct elf_symbols symbols = elf_symbols_in(elf, section);
	if (elf_section_has_bytes(section) && (!symbols.count || !symbols.names.size))
		notice_warn(table->notices, "%s: the symbol table is damaged, and is left unused", elf->name);
	else if (symbols.count)
		table->sources[table->source_count++] =
			(struct source){ symbols, elf == table->elf && lists_local_code(&symbols),
					 count_filed(&symbols) };
}

static struct symv_error *add_mini_debug_info(struct symbol_table *table)
{
	struct span packed = elf_section_raw(table->elf, elf_section_named(table->elf, ".gnu_debugdata"));
	if (!packed.size)
		return NULL;
	auto_blob struct blob *blob = NULL;
	struct symv_error *err = inflate_file(packed, &blob);
	if (err)
		err = error_context(err, "%s: section .gnu_debugdata", table->elf->name);
	else
		err = elf_create(blob, table->elf->name, &table->mini_debug_info);
	if (err && symv_error_code(err) == SYMV_ERROR_NO_MEMORY)
		return err;
	notice_error(table->notices, err);
	if (table->mini_debug_info)
		add_symtab(table, table->mini_debug_info);
	return NULL;
}

static struct symv_error *open_sources(struct symbol_table *table)
{
	if (table->opened)
		return NULL;
	table->source_count = 0;
	add_symtab(table, table->elf);
	if (!table->source_count)
		TRY(add_mini_debug_info(table));
	table->sources[table->source_count++] = (struct source){ elf_dynamic_symbols(table->elf), false };
	table->bounds = function_bounds_of(table->elf);
	if (table->code && elf_has_function_descriptors(table->code))
		table->descriptors = elf_section_named(table->code, ".opd");
	table->opened = true;
	return NULL;
}

static bool is_function(const struct elf_symbol *entry)
{
	return entry->type == STT_FUNC || entry->type == STT_GNU_IFUNC;
}

/* Moves a function's symbol to where its code is. */
static void find_code(const struct symbol_table *table, const struct elf *elf, struct elf_symbol *entry)
{
	entry->value = elf_code_address(elf, entry->value);
	if (table->descriptors && entry->value - table->descriptors->address < table->descriptors->size) {
		struct cursor c = elf_cursor(table->code, elf_section_raw(table->code, table->descriptors));
		cursor_skip(&c, entry->value - table->descriptors->address);
		entry->value = cursor_u64(&c);
		const struct elf_section *section = elf_section_at(elf, (elf_vaddr){ entry->value });
		entry->section = section ? (uint32_t)(section - elf->sections) : 0;
	}
}

static bool is_near(const struct window *window, const struct elf_symbol *entry)
{
	uint64_t low = entry->value - MIN(entry->value, UNSIZED_SYMBOL_REACH + 1);
	size_t below = low ? count_at_most(window->addresses, window->count, low - 1) : 0;
	if (below == window->count)
		return false;
	uint64_t address = window->addresses[below];
	return address <= entry->value || address - entry->value <= UNSIZED_SYMBOL_REACH ||
	       address - entry->value - UNSIZED_SYMBOL_REACH < entry->size;
}

/* Mapping symbols such as $x, which mold gives a type, and the assembler's own labels. */
static bool is_marker(const char *name)
{
	return name[0] == '$' || (name[0] == '.' && name[1] == 'L');
}

/* False for an entry that names no code or variable. */
static bool convert(const struct symbol_table *table, const struct source *source, const struct elf_symbol *entry,
		    struct symbol *ret)
{
	const struct elf *elf = source->symbols.elf;
	uint64_t room = UINT64_MAX - entry->value;
	bool in_code = is_function(entry);
	if (elf->section_count) {
		const struct elf_section *section = &elf->sections[entry->section];
		if (!(section->flags & SHF_ALLOC) || entry->value - section->address >= section->size)
			return false;
		room = MIN(room, section->size - (entry->value - section->address));
		in_code = section->flags & SHF_EXECINSTR;
	}
	if (!room || (!entry->size && !in_code) || !entry->name || entry->name >= source->symbols.names.size)
		return false;
	*ret = (struct symbol){
		.name = elf_symbol_name(&source->symbols, entry),
		.start = entry->value,
		.binding = entry->binding == STB_LOCAL  ? BINDING_LOCAL
			   : entry->binding == STB_WEAK ? BINDING_WEAK
							: BINDING_GLOBAL,
		.sized = entry->size,
		.typed = entry->type != STT_NOTYPE,
	};
	if (!(ret->typed && ret->sized) && is_marker(ret->name))
		return false;
	uint64_t size = entry->size;
	if (!size)
		size = source->lists_locals ? room : function_size_at(&table->bounds, entry->value) ?: 1;
	ret->end = ret->start + MIN(size, room);
	return true;
}

/* A quick first sieve, for the usual kind of table: passes over entries that are far from all of the window. */
static size_t skip_far_entries(const struct elf_symbols *symbols, const struct window *window, size_t index)
{
	const uint64_t first = window->addresses[0], last = window->addresses[window->count - 1];
	const uint64_t margin = UNSIZED_SYMBOL_REACH + 2;
	const uint64_t low = first - MIN(first, margin), high = last + MIN(UINT64_MAX - last, margin);
	for (; index < symbols->count; index++) {
		Elf64_Sym entry;
		memcpy(&entry, symbols->entries.data + index * sizeof(entry), sizeof(entry));
		bool is_far =
			(entry.st_value > high) | ((entry.st_value < low) & (low - entry.st_value > entry.st_size));
		if (!is_far | (ELF64_ST_TYPE(entry.st_info) == STT_FILE))
			break;
	}
	return index;
}

/* Without a window, every symbol. */
static bool collect_from(const struct symbol_table *table, const struct source *source, const struct window *window,
			 symbol_list *ret)
{
	/* Local copies let the compiler keep the table's layout in registers. */
	const struct elf_symbols symbols = source->symbols;
	if (!window && !array_reserve(ret, ret->count + symbols.count))
		return false;
	uint32_t file = 0;
	bool has_plain_values = symbols.elf->is_64 && !elf_cursor(symbols.elf, symbols.entries).swap &&
				symbols.elf->type != ET_REL && !table->descriptors;
	for (size_t i = 1; i < symbols.count; i++) {
		if (window && has_plain_values && (i = skip_far_entries(&symbols, window, i)) == symbols.count)
			break;
		struct elf_symbol entry = elf_symbol_at(&symbols, i);
		if (entry.type == STT_FILE)
			file = entry.name;
		if (is_function(&entry))
			find_code(table, symbols.elf, &entry);
		else if (entry.type != STT_OBJECT && entry.type != STT_NOTYPE)
			continue;
		struct symbol symbol;
		if ((window && !is_near(window, &entry)) || !entry.defined || !convert(table, source, &entry, &symbol))
			continue;
		const char *file_name = entry.binding == STB_LOCAL && i < source->filed_count
						? span_string_at(symbols.names, file)
						: NULL;
		symbol.file = file_name && *file_name ? file_name : NULL;
		if (!array_append(ret, symbol))
			return false;
	}
	return true;
}

static bool touches_plt(const struct elf *elf, const struct window *window)
{
	for (size_t i = 0; i < window->count; i++) {
		const struct elf_section *section = elf_section_at(elf, (elf_vaddr){ window->addresses[i] });
		if (section && elf_section_is_plt(section))
			return true;
	}
	return false;
}

static struct symv_error *collect(struct symbol_table *table, const struct window *window, symbol_list *ret)
{
	TRY(open_sources(table));
	for (size_t i = 0; i < table->source_count; i++)
		if (!collect_from(table, &table->sources[i], window, ret))
			return error_no_memory();
	return !window || touches_plt(table->elf, window) ? plt_symbols(table->elf, &table->arena, ret) : NULL;
}

static struct symv_error *flatten(struct symbol_table *table, const struct window *window, range_list *ret)
{
	auto_array symbol_list symbols = { 0 };
	ret->count = 0;
	TRY(collect(table, window, &symbols));
	return symbols_flatten(&symbols, &table->arena, ret);
}

struct symv_error *symbol_table_ranges(struct symbol_table *table, const range_list **ret)
{
	if (!table->flattened)
		TRY(flatten(table, NULL, &table->ranges));
	table->flattened = true;
	*ret = &table->ranges;
	return NULL;
}

/* The first range from `low` on that ends after the address. It gallops, so a dense batch takes a step or two each. */
static size_t seek_range(const range_list *ranges, size_t low, uint64_t address)
{
	size_t high = low;
	for (size_t step = 1; high < ranges->count && ranges->items[high].end <= address; step *= 2) {
		low = high + 1;
		high += step;
	}
	return partition_point(i, low, MIN(high, ranges->count), ranges->items[i].end <= address);
}

static void name_from(const range_list *ranges, const elf_vaddr *addresses, size_t count, struct naming *ret)
{
	for (size_t i = 0, next = 0; i < count; i++) {
		next = seek_range(ranges, next, addresses[i].value);
		if (next == ranges->count)
			return;
		const struct symbol_range *range = &ranges->items[next];
		if (!ret[i].symbol && addresses[i].value >= range->start)
			symbol_range_name(range, addresses[i].value, &ret[i]);
	}
}

struct symv_error *symbol_table_name(struct symbol_table *table, const elf_vaddr *addresses, size_t count,
				     struct naming *ret)
{
	struct window window = { .count = 0 };
	size_t unnamed = 0;
	for (size_t i = 0; i < count && unnamed <= SCAN_BATCH_LIMIT; i++)
		if (!ret[i].symbol && unnamed++ < SCAN_BATCH_LIMIT)
			window.addresses[window.count++] = addresses[i].value;
	if (!unnamed)
		return NULL;

	auto_array range_list nearby = { 0 };
	const range_list *ranges = &nearby;
	if (table->flattened || unnamed > SCAN_BATCH_LIMIT || table->scans++ >= SCAN_LIMIT)
		TRY(symbol_table_ranges(table, &ranges));
	else
		TRY(flatten(table, &window, &nearby));
	name_from(ranges, addresses, count, ret);
	return NULL;
}

struct symv_error *symbol_table_find(struct symbol_table *table, struct span name, symbol_list *ret)
{
	auto_array symbol_list symbols = { 0 };
	TRY(collect(table, NULL, &symbols));
	for (size_t i = 0; i < symbols.count; i++) {
		struct span spelled = span_of(symbols.items[i].name, strnlen(symbols.items[i].name, name.size + 1));
		bool versioned = spelled.size > name.size && spelled.data[name.size] == '@' &&
				 strcmp(symbols.items[i].name + name.size, "@plt") != 0;
		if (symbol_is_variant_of(versioned ? span_head(spelled, name.size) : spelled, name) &&
		    !array_append(ret, symbols.items[i]))
			return error_no_memory();
	}
	return NULL;
}
