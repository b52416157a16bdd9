#include "kernel/format/image.h"

#include "base/io/text.h"
#include "elf/symbols.h"
#include "kernel/format/kallsyms.h"
#include "kernel/format/modules.h"

enum {
	SAMPLED_FUNCTIONS = 256,
	LONGEST_RELEASE = 64,
	LONGEST_BANNER = 1024,
};

static struct elf_symbols symbols_of(const struct elf *image)
{
	return elf_symbols_in(image, elf_section_of_type(image, SHT_SYMTAB));
}

struct kernel_landmarks kernel_image_landmarks(const struct elf *vmlinux)
{
	struct kernel_landmarks landmarks = { 0 };
	struct elf_symbols symbols = symbols_of(vmlinux);
	for (size_t i = 0; i < symbols.count; i++) {
		struct elf_symbol symbol = elf_symbol_at(&symbols, i);
		const char *name = symbol.defined && symbol.size == 0 ? elf_symbol_name(&symbols, &symbol) : "";
		uint64_t *landmark = name[0] == '_' ? kernel_landmark(&landmarks, span_of_string(name)) : NULL;
		if (landmark)
			*landmark = symbol.value;
	}
	return landmarks;
}

uint64_t kernel_image_code_end(const struct elf *vmlinux)
{
	const struct elf_section *text = elf_section_named(vmlinux, ".text");
	return text ? text->address + text->size : 0;
}

static struct span word_after(struct span bytes, const char *key)
{
	const uint8_t *found = bytes.size ? memmem(bytes.data, bytes.size, key, strlen(key)) : NULL;
	if (!found)
		return (struct span){ 0 };
	struct span rest = span_head(span_after(bytes, (size_t)(found - bytes.data) + strlen(key)), LONGEST_RELEASE);
	rest.size = strnlen((const char *)rest.data, rest.size);
	return text_next_word(&rest);
}

struct span kernel_image_banner(const struct elf *vmlinux)
{
	struct elf_symbol symbol;
	if (!elf_find_symbol(vmlinux, "linux_banner", &symbol))
		return (struct span){ 0 };
	struct span banner = span_head(elf_bytes_at(vmlinux, (elf_vaddr){ symbol.value }), LONGEST_BANNER);
	return span_head(banner, banner.size ? strnlen((const char *)banner.data, banner.size) : 0);
}

struct span kernel_image_release(const struct elf *image)
{
	if (image->type == ET_REL)
		return word_after(elf_section_raw(image, elf_section_named(image, ".modinfo")), "vermagic=");
	return word_after(kernel_image_banner(image), "Linux version ");
}

/* Functions of a file, by name. */
struct function_index {
	struct intern_table names;
	ARRAY(struct elf_symbol) symbols; /* numbered like the names. A name that repeats has no section. */
};

static void function_index_release(struct function_index *index)
{
	intern_release(&index->names);
	free(index->symbols.items);
}

static struct symv_error *function_index_add(struct function_index *index, const char *name, struct elf_symbol symbol)
{
	uint32_t number = intern(&index->names, span_of_string(name));
	if (number == INTERN_NONE)
		return error_no_memory();
	if (number == index->symbols.count)
		return array_append(&index->symbols, symbol) ? NULL : error_no_memory();
	index->symbols.items[number].section = 0;
	return NULL;
}

static const struct elf_symbol *function_index_find(const struct function_index *index, struct span name)
{
	uint32_t number = intern_find(&index->names, name);
	return number == INTERN_NONE ? NULL : &index->symbols.items[number];
}

struct symv_error *kernel_image_agrees(const struct elf *vmlinux, struct span lines, uint64_t slide, bool *ret)
{
	scoped(function_index_release) struct function_index sample = { 0 };
	struct elf_symbols symbols = symbols_of(vmlinux);
	/* The sample is of global functions, whose names do not repeat. They come last. */
	const struct elf_section *table = elf_section_of_type(vmlinux, SHT_SYMTAB);
	size_t first = table ? MIN(table->info, symbols.count) : 0;
	for (size_t i = first; i < symbols.count; i += 1 + (symbols.count - first) / SAMPLED_FUNCTIONS) {
		struct elf_symbol symbol = elf_symbol_at(&symbols, i);
		if (symbol.binding == STB_GLOBAL && symbol.section &&
		    vmlinux->sections[symbol.section].flags & SHF_EXECINSTR)
			TRY(function_index_add(&sample, elf_symbol_name(&symbols, &symbol), symbol));
	}
	struct kernel_landmarks landmarks = kernel_image_landmarks(vmlinux);
	*ret = true;
	struct kallsyms_reader reader = { .rest = lines };
	for (struct kallsyms_line line; *ret && kallsyms_next(&reader, &line);) {
		const uint64_t *landmark = kernel_landmark(&landmarks, line.name);
		const struct elf_symbol *function = line.type == 'T' ? function_index_find(&sample, line.name) : NULL;
		uint64_t linked = landmark ? *landmark : function ? function->value : 0;
		*ret = linked == 0 || line.address == linked + slide;
	}
	return NULL;
}

static bool is_resident_code(const struct elf_section *section)
{
	return (section->flags & (SHF_ALLOC | SHF_EXECINSTR)) == (SHF_ALLOC | SHF_EXECINSTR) &&
	       !module_section_is_init(span_of_string(section->name));
}

static void place_by_listing(const struct elf *image, struct span sections, uint64_t *addresses)
{
	for (struct module_section listed; module_sections_next(&sections, &listed);) {
		for (size_t i = 1; i < image->section_count; i++) {
			if (is_resident_code(&image->sections[i]) && span_is(listed.name, image->sections[i].name))
				addresses[i] = listed.address;
		}
	}
}

static struct symv_error *place_by_symbols(const struct elf *image, struct span lines, uint64_t *addresses,
					   struct placement *ret)
{
	scoped(function_index_release) struct function_index index = { 0 };
	struct elf_symbols symbols = symbols_of(image);
	for (size_t i = 0; i < symbols.count; i++) {
		struct elf_symbol symbol = elf_symbol_at(&symbols, i);
		if (symbol.section && image->sections[symbol.section].flags & SHF_EXECINSTR)
			TRY(function_index_add(&index, elf_symbol_name(&symbols, &symbol), symbol));
	}
	struct kallsyms_reader reader = { .rest = lines };
	for (struct kallsyms_line line; kallsyms_next(&reader, &line);) {
		if ((line.type | 0x20) != 't' || line.name.size == 0 || kallsyms_is_mapping_symbol(line.name))
			continue;
		const struct elf_symbol *function = function_index_find(&index, line.name);
		if (!function) {
			ret->disagreeing++;
		} else if (function->section && is_resident_code(&image->sections[function->section])) {
			uint64_t start = line.address - (function->value - image->sections[function->section].address);
			if (addresses[function->section] == 0)
				addresses[function->section] = start;
			*(addresses[function->section] == start ? &ret->agreeing : &ret->disagreeing) += 1;
		}
	}
	return NULL;
}

/* The loader grows a PLT and may drop exit code, so what follows either cannot be worked out. */
static bool has_fixed_size(const struct elf_section *section)
{
	struct span name = span_of_string(section->name);
	return !span_starts_with(name, ".exit") && !span_ends_with(name, ".plt") && !span_is(name, ".stubs") &&
	       !span_ends_with(name, "ftrace_trampoline");
}

static void place_by_order(const struct elf *image, uint64_t next, uint64_t *addresses)
{
	for (size_t i = 1; i < image->section_count; i++) {
		const struct elf_section *section = &image->sections[i];
		if (!is_resident_code(section))
			continue;
		if (!has_fixed_size(section))
			return;
		uint64_t alignment = MAX(section->alignment, 1);
		addresses[i] = (next + alignment - 1) / alignment * alignment;
		next = addresses[i] + section->size;
	}
}

static int compare_pieces(const void *left, const void *right)
{
	const struct placed_code *a = left, *b = right;
	return COMPARE(a->start.value, b->start.value);
}

struct symv_error *module_image_place(const struct elf *image, const struct loaded_module *module,
				      struct placement *ret)
{
	auto_free uint64_t *addresses = calloc(image->section_count + 1, sizeof(*addresses));
	if (!addresses)
		return error_no_memory();
	place_by_listing(image, module->sections, addresses);
	if (module->lines.size)
		TRY(place_by_symbols(image, module->lines, addresses, ret));
	else if (module->sections.size == 0)
		place_by_order(image, module->base, addresses);

	for (size_t i = 1; i < image->section_count; i++) {
		const struct elf_section *section = &image->sections[i];
		struct placed_code piece = { { addresses[i] - module->base }, { section->address }, section->size };
		if (addresses[i] && addresses[i] >= module->base && section->size && !array_append(&ret->pieces, piece))
			return error_no_memory();
	}
	array_sort(ret->pieces.items, ret->pieces.count, sizeof(*ret->pieces.items), compare_pieces);
	return NULL;
}
