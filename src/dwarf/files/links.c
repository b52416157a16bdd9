#include "dwarf/files/links.h"

#include "dwarf/files/package.h"

struct supplement_link {
	const char *path;
	struct span checksum;
	bool is_supplement;
};

static bool read_debug_sup(const struct elf *elf, struct supplement_link *ret)
{
	struct span bytes;
	auto_error struct symv_error *err = elf_section_data(elf, elf_section_named(elf, ".debug_sup"), &bytes);
	struct cursor c = elf_cursor(elf, bytes);
	cursor_u16(&c); /* the version */
	ret->is_supplement = cursor_u8(&c);
	ret->path = cursor_string(&c);
	ret->checksum = cursor_take(&c, cursor_uleb(&c));
	return !err && !cursor_failed(&c);
}

static struct symv_error *find_file(struct dwarf *dwarf, const struct dwarf_wanted *wanted, struct debug_file **ret)
{
	auto_elf struct elf *elf = NULL;
	if (dwarf->options.find)
		TRY(dwarf->options.find(dwarf->options.context, wanted, &elf));
	if (!elf)
		return NULL;
	auto_debug_file struct debug_file *file = NULL;
	TRY(debug_file_create(elf, wanted->kind != DWARF_FILE_SUPPLEMENT, &dwarf->losses, &file));
	TRY(debug_file_load(file, ALL_SECTIONS, 1));
	dwarf_allow_for(dwarf, file);
	*ret = take_ptr(file);
	return NULL;
}

static struct symv_error *note_missing(struct dwarf *dwarf, uint64_t position, const char *what, const char *path)
{
	return loss_note(&dwarf->losses, position,
			 error_new(SYMV_ERROR_MISMATCH, "%s: its %s %s is missing or of another build",
				   dwarf->options.name, what, path));
}

static struct symv_error *seek_supplement(struct dwarf *dwarf)
{
	struct dwarf_wanted wanted = { DWARF_FILE_SUPPLEMENT };
	struct supplement_link link;
	if (read_debug_sup(dwarf->elf, &link)) {
		wanted.path = link.path;
		wanted.id = link.checksum;
	} else if (!elf_debugaltlink(dwarf->elf, &wanted.path, &wanted.id)) {
		return damage("a reference to a shared debug file that is not named");
	}
	TRY(find_file(dwarf, &wanted, &dwarf->supplement.file));
	return dwarf->supplement.file ? NULL : note_missing(dwarf, 0, "shared debug file", wanted.path);
}

struct symv_error *find_supplement(struct dwarf *dwarf, struct debug_file **ret)
{
	if (!dwarf->supplement.sought) {
		hold_lock(&dwarf->link_lock);
		if (!dwarf->supplement.sought)
			TRY(seek_supplement(dwarf));
		dwarf->supplement.sought = true;
	}
	*ret = dwarf->supplement.file;
	return NULL;
}

/* Leaves ret->file NULL if the file lacks the unit. */
static struct symv_error *open_unit_with_id(struct dwarf *dwarf, struct debug_file *file, uint64_t id,
					    struct abbrev_table *abbrevs, struct unit *ret)
{
	TRY(debug_file_list_units(file));
	for (size_t i = 0; i < file->unit_offsets.count; i++) {
		struct unit_header header;
		TRY(unit_read_header(file, file->unit_offsets.items[i], &header));
		if (unit_holds_types(&header))
			continue;
		TRY(unit_open(dwarf, file, header.offset, UNIT_ALL_ENTRIES, abbrevs, ret));
		if (unit_split_id(ret) == id)
			return NULL;
	}
	ret->file = NULL;
	return NULL;
}

static struct symv_error *seek_split_file(const struct unit *skeleton, struct debug_file **ret)
{
	struct dwarf *dwarf = skeleton->dwarf;
	struct dwarf_wanted wanted = { DWARF_FILE_SPLIT, .split_id = unit_split_id(skeleton) };
	TRY(die_string(skeleton, &skeleton->root, SLOT_SPLIT_NAME, &wanted.path));
	TRY(die_string(skeleton, &skeleton->root, SLOT_DIRECTORY, &wanted.directory));

	hold_lock(&dwarf->link_lock);
	if (!dwarf->package.sought)
		TRY(find_file(dwarf, &(struct dwarf_wanted){ DWARF_FILE_PACKAGE }, &dwarf->package.file));
	dwarf->package.sought = true;
	if (dwarf->package.file)
		TRY(package_extract(dwarf->package.file, wanted.split_id, ret));
	if (!*ret && wanted.path)
		TRY(find_file(dwarf, &wanted, ret));
	if (*ret || !wanted.path)
		return NULL;
	return note_missing(dwarf, skeleton->header.offset + 1, "split debug file", wanted.path);
}

struct symv_error *open_split_unit(const struct unit *skeleton, struct linked_file *link, struct abbrev_table *abbrevs,
				   struct unit *ret)
{
	ret->file = NULL;
	if (!link->sought)
		TRY(seek_split_file(skeleton, &link->file));
	link->sought = true;
	if (!link->file)
		return NULL;
	TRY(open_unit_with_id(skeleton->dwarf, link->file, unit_split_id(skeleton), abbrevs, ret));
	if (!ret->file)
		return damage("its split debug file lacks it");
	unit_inherit(ret, skeleton);
	return NULL;
}

static bool holds_split_unit(struct elf *elf, uint64_t id)
{
	struct dwarf alone = { .elf = elf, .allowance = BASE_ALLOWANCE };
	scoped(abbrev_table_release) struct abbrev_table abbrevs = { 0 };
	struct unit unit;
	auto_error struct symv_error *err = debug_file_create(elf, true, &alone.losses, &alone.file);
	if (!err)
		err = debug_file_load(alone.file, ALL_SECTIONS, 1)
			      ?: open_unit_with_id(&alone, alone.file, id, &abbrevs, &unit);
	bool holds = !err && unit.file;
	debug_file_destroy(alone.file);
	symv_error_destroy(alone.losses.first);
	return holds;
}

bool dwarf_is_wanted(const struct dwarf_wanted *wanted, struct elf *candidate)
{
	/* Each unit of a package is checked by its own ID, since a program can have units that its package lacks. */
	if (wanted->kind == DWARF_FILE_PACKAGE)
		return is_package(candidate);
	if (wanted->kind == DWARF_FILE_SPLIT)
		return holds_split_unit(candidate, wanted->split_id);
	struct supplement_link link;
	if (read_debug_sup(candidate, &link))
		return link.is_supplement && span_equal(link.checksum, wanted->id);
	return wanted->id.size && span_equal(candidate->build_id, wanted->id);
}
