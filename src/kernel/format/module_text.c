/* Where a module's code ends. Neither kallsyms nor /proc/modules says, so each gives only bounds. */
#include "base/containers/sort.h"
#include "kernel/format/kallsyms.h"
#include "kernel/format/layout.h"
#include "kernel/format/modules.h"

/* Two functions further apart than this are in different allocations, such as the module's text and its init code. */
#define LARGEST_FUNCTION (UINT64_C(256) << 10)

/* Keys are addresses, and values are type letters. */
typedef ARRAY(struct keyed) symbol_list;

/* Consecutive code symbols. */
struct run {
	size_t first;
	size_t count;
};

static bool is_code(struct keyed symbol)
{
	return kallsyms_type_is_code((uint8_t)symbol.value);
}

static struct symv_error *read_symbols(struct span lines, symbol_list *ret)
{
	struct kallsyms_reader reader = { .rest = lines };
	for (struct kallsyms_line line; kallsyms_next(&reader, &line);) {
		if (line.address && (line.type | 0x20) != 'a' && !kallsyms_is_mapping_symbol(line.name) &&
		    !array_append(ret, (struct keyed){ line.address, line.type }))
			return error_no_memory();
	}
	return sort_keyed(ret->items, ret->count) ? NULL : error_no_memory();
}

static struct run run_from(const symbol_list *symbols, size_t first, uint64_t limit)
{
	size_t end = first;
	while (end < symbols->count && is_code(symbols->items[end]) && symbols->items[end].key < limit &&
	       (end == first || symbols->items[end].key - symbols->items[end - 1].key <= LARGEST_FUNCTION))
		end++;
	return (struct run){ first, end - first };
}

static struct run longest_run(const symbol_list *symbols)
{
	struct run longest = { 0 };
	for (size_t first = 0; first < symbols->count;) {
		struct run run = run_from(symbols, first, UINT64_MAX);
		if (run.count > longest.count)
			longest = run;
		first += MAX(run.count, 1);
	}
	return longest;
}

/* The lowest section above the address, among those that are freed after loading or among the others. */
static uint64_t next_section(const struct kernel_module *module, uint64_t address, bool init)
{
	uint64_t next = UINT64_MAX;
	struct span rest = blob_bytes(module->sections);
	for (struct module_section section; module_sections_next(&rest, &section);) {
		if (section.address > address && module_section_is_init(section.name) == init)
			next = MIN(next, section.address);
	}
	return next;
}

static struct run run_at_base(const struct kernel_module *module, const symbol_list *symbols)
{
	uint64_t limit = next_section(module, module->base, true);
	if (module->total_size && module->total_size < limit - module->base)
		limit = module->base + module->total_size;
	size_t first = 0;
	while (first < symbols->count && symbols->items[first].key < module->base)
		first++;
	return run_from(symbols, first, limit);
}

/* Before Linux 6.4 a module is one block: code, then constants, then variables. */
static bool is_one_block(const struct kernel_module *module, const symbol_list *symbols)
{
	struct keyed highest = symbols->items[symbols->count - 1];
	return symbols->items[0].key >= module->base && highest.key - module->base < module->total_size &&
	       (highest.value | 0x20) != 'r';
}

struct symv_error *kernel_module_place(struct kernel_module *module)
{
	module->text_size = 0;
	auto_array symbol_list symbols = { 0 };
	TRY(read_symbols(blob_bytes(module->lines), &symbols));
	struct run run = module->base ? run_at_base(module, &symbols) : longest_run(&symbols);
	if (run.count == 0)
		return NULL;
	if (module->base == 0)
		module->base = kernel_page_start(symbols.items[run.first].key);

	size_t after = run.first + run.count;
	uint64_t last = symbols.items[after - 1].key;
	uint64_t end = kernel_page_end(last);
	if (after < symbols.count && symbols.items[after].key > last) {
		uint64_t next = symbols.items[after].key;
		end = is_one_block(module, &symbols) && next >= end ? kernel_page_start(next) : MIN(end, next);
	}
	module->text_size = MIN(end, next_section(module, last, false)) - module->base;
	return NULL;
}
