#include <stdio.h>

#include "base/io/text.h"
#include "elf/symbols.h"
#include "stack/python/python.h"
#include "stack/python/reader.h"

#define RUNTIME_SECTION ".PyRuntime"

enum {
	OLDEST_MINOR = 10,
	FIRST_SELF_DESCRIBING_MINOR = 13,
	FIRST_MINOR_WITH_BYTE_OF_INTERNING = 14,
	DESCRIPTION_SIZE = 2048,
	DESCRIBED_VERSION_AT = 8, /* the next word says whether it has no GIL */
	CANDIDATE_LEVEL = 0xc,    /* structures still change before a version's first release candidate */
	GLIBC_X86_TID = 720,
	GLIBC_ARM64_TID = 208,
	/* What a string that is not ASCII has more: its UTF-8 form and that form's length, and at first its wide
	 * length. */
	COMPACT_EXTRA = 16,
	LAST_MINOR_WITH_WIDE_TEXT = 11,
	WORD = sizeof(uint64_t),
};

struct layout_row {
	unsigned int minor;
	struct python_layout at; /* from 3.13, where the build's description has each offset */
};

static const struct layout_row layouts[] = {
#include "stack/python/layouts.inc"
};

struct exports {
	struct elf_symbol version;
	struct elf_symbol loop;
	struct elf_symbol code_type;
	bool is_3_10_or_later;
	bool traces_references; /* which makes every object larger */
};

static struct exports find_exports(const struct elf *elf)
{
	struct exports exports = { 0 };
	struct elf_symbols table = elf_dynamic_symbols(elf);
	for (size_t i = 0; i < table.count; i++) {
		struct elf_symbol symbol = elf_symbol_at(&table, i);
		const char *name = symbol.defined ? elf_symbol_name(&table, &symbol) : "";
		if (strcmp(name, "Py_Version") == 0)
			exports.version = symbol;
		else if (strcmp(name, "_PyEval_EvalFrameDefault") == 0)
			exports.loop = symbol;
		else if (strcmp(name, "PyCode_Type") == 0)
			exports.code_type = symbol;
		exports.is_3_10_or_later |= strcmp(name, "PyIter_Send") == 0;
		exports.traces_references |= strcmp(name, "_Py_ForgetReference") == 0;
	}
	return exports;
}

static bool is_in_file(const struct elf *elf)
{
	return elf_section_has_bytes(elf_section_named(elf, RUNTIME_SECTION));
}

static struct span version_bytes(const struct elf *elf, const struct exports *exports)
{
	return exports->version.defined ? span_head(elf_bytes_at(elf, (elf_vaddr){ exports->version.value }), WORD)
					: span_of(NULL, 0);
}

static struct span description(const struct elf *elf)
{
	return span_head(elf_section_raw(elf, elf_section_named(elf, RUNTIME_SECTION)), DESCRIPTION_SIZE);
}

static struct symv_error *visit_needed_ranges(const struct elf *elf, unwind_range_visitor *visit, void *context)
{
	const struct elf_section *symbols = elf_section_of_type(elf, SHT_DYNSYM);
	if (!symbols || symbols->link >= elf->section_count)
		return NULL;
	TRY(unwind_visit_bytes(elf, elf_section_raw(elf, symbols), visit, context));
	TRY(unwind_visit_bytes(elf, elf_section_raw(elf, &elf->sections[symbols->link]), visit, context));
	struct exports exports = find_exports(elf);
	TRY(unwind_visit_bytes(elf, version_bytes(elf, &exports), visit, context));
	return unwind_visit_bytes(elf, description(elf), visit, context);
}

static uint64_t word_at(struct span bytes, size_t offset)
{
	struct cursor c = cursor_over(span_after(bytes, offset));
	return cursor_u64(&c);
}

/* Turns the places of the offsets into the offsets. */
static bool take_description(struct span described, uint64_t version, struct python_layout *layout)
{
	uint16_t members[sizeof(*layout) / sizeof(uint16_t)];
	memcpy(members, layout, sizeof(members));
	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		if (members[i] == PYTHON_ABSENT)
			continue;
		uint64_t offset = word_at(described, members[i]);
		if (offset >= PYTHON_ABSENT)
			return false;
		members[i] = (uint16_t)offset;
	}
	memcpy(layout, members, sizeof(members));
	if (!layout->code_copies)
		layout->code_copies = layout->frame_copy = PYTHON_ABSENT;
	return word_at(described, DESCRIBED_VERSION_AT) == version;
}

static uint16_t end_of_words(const uint16_t *offsets, size_t count)
{
	unsigned int end = 0;
	for (size_t i = 0; i < count; i++)
		if (offsets[i] != PYTHON_ABSENT)
			end = MAX(end, offsets[i] / WORD * WORD + (unsigned int)WORD);
	return (uint16_t)MIN(end, UINT16_MAX);
}

#define END_OF_WORDS(...) \
	end_of_words((const uint16_t[]){ __VA_ARGS__ }, sizeof((const uint16_t[]){ __VA_ARGS__ }) / sizeof(uint16_t))

/* False if a structure is larger than any that is known. */
static bool measure(struct python_facts *facts, unsigned int minor)
{
	const struct python_layout *at = &facts->at;
	facts->frame_size = END_OF_WORDS(at->frame_previous, at->frame_code, at->frame_instruction, at->frame_owner,
					 at->frame_is_entry, at->frame_copy);
	facts->code_size = END_OF_WORDS(at->object_type, at->object_count, at->code_name, at->code_file, at->code_lines,
					at->code_first_line, at->code_copies);
	facts->call_size = END_OF_WORDS(at->call_previous, at->call_frame);
	facts->text_compact_end =
		(uint16_t)(at->text_ascii_end + COMPACT_EXTRA + (minor <= LAST_MINOR_WITH_WIDE_TEXT ? WORD : 0));
	return END_OF_WORDS(facts->frame_size, facts->code_size, at->text_ascii_end, at->bytes_data) <=
	       PYTHON_HEAD_LIMIT;
}

static bool refuse(char refusal[INTERPRETER_REFUSAL_SIZE], const char *build, unsigned int minor)
{
	snprintf(refusal, INTERPRETER_REFUSAL_SIZE, "%sPython 3.%u", build, minor);
	return false;
}

static bool describe(const struct elf *elf, struct interpreter *ret, char refusal[INTERPRETER_REFUSAL_SIZE])
{
	struct exports exports = find_exports(elf);
	if (!exports.loop.size || !exports.is_3_10_or_later || !elf->is_64 || elf->big_endian) {
		snprintf(refusal, INTERPRETER_REFUSAL_SIZE, "a Python that has not 64 bits, or exports no symbols");
		return false;
	}
	uint64_t version = word_at(version_bytes(elf, &exports), 0);
	unsigned int minor = exports.version.defined ? (uint8_t)(version >> 16) : OLDEST_MINOR;
	const struct layout_row *row = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++)
		row = layouts[i].minor == minor ? &layouts[i] : row;
	if (!row)
		return refuse(refusal, "", minor);
	if (exports.version.defined && (version >> 24 != 3 || (version >> 4 & 0xf) < CANDIDATE_LEVEL))
		return refuse(refusal, "an alpha or beta of ", minor);

	struct python_facts facts = {
		.runtime = elf_section_named(elf, RUNTIME_SECTION)->address,
		.code_type = exports.code_type.value,
		.at = row->at,
		.text_kind_shift = 2,
		.handle_tid = elf->machine == EM_X86_64 ? GLIBC_X86_TID : GLIBC_ARM64_TID,
	};
	bool is_known = minor >= FIRST_SELF_DESCRIBING_MINOR ? take_description(description(elf), version, &facts.at)
							     : !exports.traces_references;
	if (!is_known || !measure(&facts, minor))
		return refuse(refusal, "an unusual build of ", minor);
	if (minor >= FIRST_MINOR_WITH_BYTE_OF_INTERNING && word_at(description(elf), DESCRIBED_VERSION_AT + WORD))
		facts.text_kind_shift = 8;
	memcpy(ret->facts.words, &facts, sizeof(facts));
	ret->loop_start = exports.loop.value;
	ret->loop_size = exports.loop.size;
	return true;
}

/* Such as python2.7 and libpython3.9.so.1.0. */
static bool is_too_old(const char *path, char refusal[INTERPRETER_REFUSAL_SIZE])
{
	const char *name = path_basename(path);
	name += span_starts_with(span_of_string(name), "lib") ? strlen("lib") : 0;
	if (!span_starts_with(span_of_string(name), "python2.") && !span_starts_with(span_of_string(name), "python3."))
		return false;
	const char *version = name + strlen("python");
	if (strspn(version + 2, "0123456789") != 1)
		return false;
	snprintf(refusal, INTERPRETER_REFUSAL_SIZE, "Python %.3s", version);
	return true;
}

const struct interpreter_ops python_interpreter = {
	.language = INTERPRETER_PYTHON,
	.name_part = "python",
	.is_in_file = is_in_file,
	.visit_needed_ranges = visit_needed_ranges,
	.describe = describe,
	.is_too_old = is_too_old,
	.find_thread = python_find_thread,
	.read_stack = python_read_stack,
};
