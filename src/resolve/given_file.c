/* What a capture of one ELF file says about that file. */
#include "base/io/text.h"
#include "resolve/capture.h"
#include "resolve/object_files.h"

#define BUILD_ID_PREFIX "BUILDID:"

struct symv_error *given_file_open(struct store *store, const char *name, struct store_file *ret)
{
	if (!span_starts_with(span_of_string(name), BUILD_ID_PREFIX))
		return store_open_file(store, name, ret);
	const char *hex = name + strlen(BUILD_ID_PREFIX);
	auto_free uint8_t *bytes = malloc(strlen(hex) + 1);
	if (!bytes)
		return error_no_memory();
	if (!*hex || !text_parse_hex_bytes(span_of_string(hex), bytes))
		return error_new(SYMV_ERROR_INVALID, "'%s' is not a build ID, which is pairs of hex digits", hex);
	struct file_search search = { .build_id = span_of(bytes, strlen(hex) / 2) };
	auto_found_file struct found_file found = { 0 };
	TRY(store_find_debug_file(store, &search, &found));
	if (found.reason == SYMV_REASON_NO_OBJECT)
		TRY(store_find_code_file(store, &search, &found));
	if (!found.file.elf)
		return error_new(SYMV_ERROR_INVALID, "no file is known for build ID %s; 'symvault store add' keeps one",
				 hex);
	*ret = store_file_take(&found.file);
	return NULL;
}

uint64_t given_file_base(const struct elf *elf)
{
	for (size_t i = 0; elf->type == ET_REL && i < elf->section_count; i++)
		if ((elf->sections[i].flags & SHF_EXECINSTR) && elf->sections[i].size)
			return elf->sections[i].address;
	return 0;
}

size_t symv_capture_address_size(const struct symv_capture *capture)
{
	return capture->given ? elf_word_size(capture->given_file.elf) : sizeof(uint64_t);
}

static struct symv_error *need_file(const struct symv_capture *capture)
{
	return capture->given ? NULL : error_new(SYMV_ERROR_INVALID, "the capture is not one of an ELF file alone");
}

struct symv_error *symv_capture_find_section(const struct symv_capture *capture, const char *name,
					     uint64_t *ret_address, uint64_t *ret_size)
{
	TRY(need_file(capture));
	const struct elf *elf = capture->given_file.elf;
	const struct elf_section *section = elf_section_named(elf, name);
	if (!section)
		return error_new(SYMV_ERROR_INVALID, "%s has no section %s", elf->name, name);
	bool has_address = section->flags & SHF_ALLOC;
	*ret_address = has_address ? section->address - given_file_base(elf) : 0;
	*ret_size = has_address ? section->size : 0;
	return NULL;
}

struct exact_matches {
	const char *name;
	struct name_match last;
	size_t count;
};

static struct symv_error *count_exact(void *context, const struct name_match *match)
{
	struct exact_matches *matches = context;
	if (span_is(span_of(match->symbol, strcspn(match->symbol, "@")), matches->name) ||
	    strcmp(match->symbol, matches->name) == 0) {
		matches->last = *match;
		matches->count++;
	}
	return NULL;
}

struct symv_error *symv_capture_find_symbol(const struct symv_capture *capture, const char *name, uint64_t *ret_address,
					    uint64_t *ret_size)
{
	TRY(need_file(capture));
	struct exact_matches matches = { name };
	TRY(object_find(capture->given, span_of_string(name), count_exact, &matches));
	if (matches.count != 1)
		return error_new(SYMV_ERROR_INVALID, "%s has %s of that name", capture->given_file.elf->name,
				 matches.count ? "several symbols" : "no symbol");
	*ret_address = matches.last.position;
	*ret_size = matches.last.size;
	return NULL;
}

struct symv_error *symv_capture_visit_variables(const struct symv_capture *capture, uint64_t address,
						enum symv_variable_kind kind, symv_variable_visitor *visit,
						void *context)
{
	TRY(need_file(capture));
	if (kind != SYMV_VARIABLES_GLOBAL && kind != SYMV_VARIABLES_LOCAL)
		return error_new(SYMV_ERROR_UNSUPPORTED, "this version of symvault has no variables of kind %d", kind);
	struct file_place place;
	TRY(object_place(capture->given, (object_offset){ address }, &place));
	return place.names ? names_visit_variables(place.names, place.address, kind, visit, context) : NULL;
}
