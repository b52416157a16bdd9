#include "log/kernel/patches.h"

#include "elf/symbols.h"

enum {
	LONGEST_SITE = UINT8_MAX,
	X86_JUMP_SIZE = 5,
	/* KASLR moves an x86 kernel by a multiple of this. */
	X86_SLIDE_UNIT = 2 << 20,
	CHECKED_ENTRIES = 16,
};

/* An entry of a table starts with the 32-bit distance to its site, and holds the site's length at some place. */
struct table_layout {
	size_t entry_size;
	size_t length_at;
};

/* x86 has changed its alternatives twice. arm64's are like the first. */
static const struct table_layout alternative_layouts[] = { { 12, 10 }, { 13, 10 }, { 14, 12 }, { 0 } };
static const struct table_layout paravirt_layouts[] = { { 16, 9 }, { 0 } };

static bool add_site(struct patch_sites *sites, uint64_t start, uint64_t size)
{
	return array_append(&sites->ranges, (struct keyed){ start, start + size });
}

static bool is_code(const struct elf *image, uint64_t address)
{
	const struct elf_section *section = elf_section_at(image, (elf_vaddr){ address });
	return section && (section->flags & SHF_EXECINSTR);
}

static uint64_t site_of_entry(const struct elf *image, const struct elf_section *table, size_t offset)
{
	struct cursor c = elf_cursor(image, span_after(elf_section_raw(image, table), offset));
	return table->address + offset + (uint64_t)(int64_t)(int32_t)cursor_u32(&c);
}

static bool has_layout(const struct elf *image, const struct elf_section *table, const struct table_layout *layout)
{
	size_t size = elf_section_raw(image, table).size;
	for (size_t i = 0; i < MIN(size / layout->entry_size, CHECKED_ENTRIES); i++)
		if (!is_code(image, site_of_entry(image, table, i * layout->entry_size)))
			return false;
	return size % layout->entry_size == 0;
}

/* Of a constant that is set at boot. arm64 builds a pointer in four instructions. */
static size_t constant_size(const struct elf *image, const struct elf_section *table)
{
	bool is_pointer = span_starts_with(span_of_string(table->name), "runtime_ptr_");
	if (image->machine == EM_AARCH64)
		return (is_pointer ? 4 : 1) * sizeof(uint32_t);
	return is_pointer ? elf_word_size(image) : 1;
}

static bool add_linked_table(const struct elf *image, const struct elf_section *table, struct patch_sites *sites)
{
	struct span bytes = elf_section_raw(image, table);
	bool added = true;
	if (span_starts_with(span_of_string(table->name), "runtime_"))
		for (size_t at = 0; at + sizeof(int32_t) <= bytes.size; at += sizeof(int32_t))
			added = added && add_site(sites, site_of_entry(image, table, at), constant_size(image, table));
	if (strcmp(table->name, ".altinstructions") != 0)
		return added;
	const struct table_layout *layout = alternative_layouts;
	while (layout->entry_size && !has_layout(image, table, layout))
		layout++;
	for (size_t at = 0; layout->entry_size && at < bytes.size; at += layout->entry_size)
		added = added && add_site(sites, site_of_entry(image, table, at), bytes.data[at + layout->length_at]);
	return added;
}

/* In a module the sites of a table are its relocations: two for each alternative, and one for each paravirt call. */
static bool add_module_table(const struct elf *image, const struct elf_section *relocations,
			     const struct table_layout *layout, size_t per_entry, struct patch_sites *sites)
{
	struct span bytes = elf_section_raw(image, &image->sections[relocations->info]);
	size_t entries = relocations->entry_size ? relocations->size / relocations->entry_size / per_entry : 0;
	while (layout->entry_size && layout->entry_size * entries < bytes.size)
		layout++;
	struct elf_symbols symbols = elf_symbols_in(image, elf_section_of_type(image, SHT_SYMTAB));
	struct cursor c = elf_cursor(image, elf_section_raw(image, relocations));
	for (struct elf_relocation entry; layout->entry_size && elf_next_relocation(image, relocations, &c, &entry);) {
		struct span length;
		if (entry.offset % layout->entry_size == 0 &&
		    span_slice(bytes, entry.offset + layout->length_at, 1, &length) &&
		    !add_site(sites, elf_symbol_at(&symbols, entry.symbol).value + entry.addend, length.data[0]))
			return false;
	}
	return true;
}

static bool add_relocations(const struct elf *image, const struct elf_section *relocations, struct patch_sites *sites)
{
	if ((relocations->type != SHT_RELA && relocations->type != SHT_REL) ||
	    relocations->info >= image->section_count)
		return true;
	const struct elf_section *target = &image->sections[relocations->info];
	if (strcmp(target->name, ".altinstructions") == 0)
		return add_module_table(image, relocations, alternative_layouts, 2, sites);
	if (strcmp(target->name, ".parainstructions") == 0)
		return add_module_table(image, relocations, paravirt_layouts, 1, sites);
	struct cursor c = elf_cursor(image, elf_section_raw(image, relocations));
	for (struct elf_relocation entry;
	     (target->flags & SHF_EXECINSTR) && elf_next_relocation(image, relocations, &c, &entry);)
		if (!add_site(sites, target->address + entry.offset,
			      image->machine == EM_X86_64 && entry.type == R_X86_64_64 ? sizeof(uint64_t)
										       : sizeof(uint32_t)))
			return false;
	return true;
}

static struct symv_error *list_sites(const struct elf *image, struct patch_sites *sites)
{
	sites->ranges.count = 0;
	for (size_t i = 0; i < image->section_count; i++)
		if (!(image->type == ET_REL ? add_relocations : add_linked_table)(image, &image->sections[i], sites))
			return error_no_memory();
	sites->listed = sort_keyed(sites->ranges.items, sites->ranges.count);
	return sites->listed ? NULL : error_no_memory();
}

static bool is_in_site(const struct patch_sites *sites, uint64_t address)
{
	const struct keyed *ranges = sites->ranges.items;
	for (size_t i = keyed_count_at_most(ranges, sites->ranges.count, address);
	     i-- > 0 && ranges[i].key + LONGEST_SITE > address;)
		if (ranges[i].value > address)
			return true;
	return false;
}

static uint32_t word_at(struct span bytes, size_t offset)
{
	struct cursor c = cursor_over_endian(span_after(bytes, offset), false);
	return cursor_u32(&c);
}

/* Whether each byte that differs is in the upper half of an address that KASLR moved. */
static bool differs_by_slide(struct span own, struct span running, bool is_relative)
{
	for (size_t i = 0; i < own.size; i++) {
		bool explained = own.data[i] == running.data[i];
		for (size_t back = 2; back <= 3 && !explained; back++) {
			if (i <= back || i - back + sizeof(uint32_t) > own.size)
				continue;
			uint32_t linked = word_at(own, i - back);
			explained = (is_relative || linked > INT32_MAX) &&
				    (word_at(running, i - back) - linked) % X86_SLIDE_UNIT == 0;
		}
		if (!explained)
			return false;
	}
	return true;
}

/* "movabs $imm64, %reg", whose constant can be an address plus any number. */
static bool is_moved_constant(struct span own, struct span running)
{
	return own.size == 2 + sizeof(uint64_t) && (own.data[0] & 0xfe) == 0x48 && (own.data[1] & 0xf8) == 0xb8 &&
	       span_equal(span_head(own, 2), span_head(running, 2)) && word_at(own, 2) != word_at(running, 2) &&
	       (word_at(running, 2) - word_at(own, 2)) % X86_SLIDE_UNIT == 0;
}

/* One instruction of the file, and what ran in its place. */
struct pair {
	struct instruction own;
	struct instruction running;
	struct span own_bytes;
	struct span running_bytes; /* as many */
	bool leaves_function;
};

static bool differs_only_in_sites(const struct patch_sites *sites, uint64_t address, const struct pair *pair)
{
	for (size_t i = 0; i < pair->own_bytes.size; i++)
		if (pair->own_bytes.data[i] != pair->running_bytes.data[i] && !is_in_site(sites, address + i))
			return false;
	return true;
}

/* ftrace, static keys, static calls, paravirt calls, and the thunks that guard against speculation. */
static bool is_patched_branch(const struct pair *pair)
{
	return pair->own.kind == INSTRUCTION_NOP || pair->own.kind == INSTRUCTION_CALL ||
	       pair->running.kind == INSTRUCTION_NOP || (pair->own.kind == INSTRUCTION_JUMP && pair->leaves_function);
}

static bool is_x86_patch(const struct pair *pair)
{
	struct span own = pair->own_bytes, running = pair->running_bytes;
	bool is_breakpoint = running.data[0] == 0xcc;
	bool is_unlocked = own.size > 1 && memchr(own.data, 0xf0, 2) && memchr(running.data, 0x3e, 2);
	bool is_endbr = span_starts_with(own, "\xf3\x0f\x1e");
	/* kCFI's check before an indirect call, "mov $hash, %r10d; add -15(%r11), %r10d; je; ud2", is set at boot. */
	bool is_type_check = span_starts_with(own, "\x41\xba") || span_starts_with(own, "\x45\x03\x53") ||
			     span_is(own, "\x74\x02") || span_is(own, "\x0f\x0b");
	return is_breakpoint || is_unlocked || is_endbr || is_type_check || is_moved_constant(own, running) ||
	       differs_by_slide(own, running, pair->own.has_reference);
}

static bool is_arm64_patch(const struct pair *pair)
{
	/* The hints that sign a return address can become pushes and pops of a shadow stack. */
	bool is_hint = (word_at(pair->own_bytes, 0) & 0xfffff01f) == 0xd503201f;
	bool is_breakpoint = (word_at(pair->running_bytes, 0) & 0xffe0001f) == 0xd4200000;
	return is_hint || is_breakpoint;
}

/* Whether an optimized kprobe's jump, which leaves the function, covers the place. It can begin before the bytes. */
static bool is_under_kprobe(const struct running_code *running, uint64_t jump_end, uint64_t address)
{
	return address < jump_end || address < running->start.value + X86_JUMP_SIZE - 1;
}

struct symv_error *patches_compare(const struct elf *image, struct patch_sites *sites, struct disasm *disasm,
				   const struct running_code *running, enum identity *ret)
{
	*ret = IDENTITY_UNKNOWN;
	bool is_x86 = image->machine == EM_X86_64 || image->machine == EM_386;
	struct span code = span_head(elf_bytes_at(image, running->function), running->function_size);
	if ((!is_x86 && image->machine != EM_AARCH64) || code.size == 0)
		return NULL;
	if (!sites->listed)
		TRY(list_sites(image, sites));
	uint64_t end = running->start.value + running->bytes.size, jump_end = 0;
	struct pair pair;
	for (uint64_t address = running->function.value; code.size && address < end;
	     address += pair.own.size, code = span_after(code, pair.own.size)) {
		disasm_decode(disasm, code, address, &pair.own);
		/* Data among x86 code hides where the next instruction starts. */
		if (is_x86 && pair.own.kind == INSTRUCTION_BYTES)
			break;
		pair.own_bytes = span_head(code, pair.own.size);
		if (!span_slice(running->bytes, address - running->start.value, pair.own.size, &pair.running_bytes))
			continue;
		if (span_equal(pair.own_bytes, pair.running_bytes)) {
			*ret = IDENTITY_SAME;
			continue;
		}
		disasm_decode(disasm, span_after(running->bytes, address - running->start.value), address,
			      &pair.running);
		/* A module leaves the target of such a jump to a relocation. */
		pair.leaves_function = is_in_site(sites, address + pair.own.size - 1) || !pair.own.has_target ||
				       pair.own.target - running->function.value >= running->function_size;
		if (pair.running.has_target && pair.running.size == X86_JUMP_SIZE &&
		    pair.running.kind == INSTRUCTION_JUMP &&
		    pair.running.target - running->function.value >= running->function_size)
			jump_end = address + X86_JUMP_SIZE;
		if (differs_only_in_sites(sites, address, &pair) || is_patched_branch(&pair) ||
		    (is_x86 ? is_under_kprobe(running, jump_end, address) || is_x86_patch(&pair)
			    : is_arm64_patch(&pair)))
			continue;
		*ret = IDENTITY_DIFFERENT;
		break;
	}
	return NULL;
}
