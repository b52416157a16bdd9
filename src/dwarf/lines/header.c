#include "dwarf/lines/header.h"

enum {
	/* Far above PATH_MAX. Many files can share one long directory, and each gets a copy of it. */
	PATH_PART_LIMIT = 16 << 10,
};

void line_header_release(struct line_header *header)
{
	free(header->directories.items);
	free(header->files.items);
	intern_release(&header->paths);
	buffer_release(&header->scratch);
}

static struct value inline_string(const char *string)
{
	return (struct value){ .string = string, .kind = VALUE_INLINE_STRING };
}

bool line_header_add_file(struct line_header *header, const char *name, struct cursor *c)
{
	uint64_t directory = cursor_uleb(c);
	cursor_uleb(c); /* its time */
	cursor_uleb(c); /* its size */
	return array_append(&header->files, (struct line_file){ inline_string(name), directory });
}

/* Both lists count from one. */
static bool read_old_lists(struct line_header *header, struct cursor *c)
{
	if (!array_append(&header->directories, (struct line_file){ inline_string("") }) ||
	    !array_append(&header->files, (struct line_file){ 0 }))
		return false;
	for (const char *name; *(name = cursor_string(c));)
		if (!array_append(&header->directories, (struct line_file){ inline_string(name) }))
			return false;
	for (const char *name; *(name = cursor_string(c));)
		if (!line_header_add_file(header, name, c))
			return false;
	return true;
}

static bool read_list(struct cursor *c, const struct form_table *forms, line_file_array *ret)
{
	struct {
		uint64_t content;
		struct form form;
	} fields[UINT8_MAX];
	size_t field_count = cursor_u8(c);
	for (size_t i = 0; i < field_count; i++) {
		fields[i].content = cursor_uleb(c);
		fields[i].form = form_of(forms, cursor_uleb(c));
	}
	uint64_t count = cursor_uleb(c);
	if (!cursor_need(c, count))
		return true;
	if (!array_reserve(ret, (size_t)count))
		return false;
	for (; ret->count < count; ret->count++) {
		struct line_file *entry = &ret->items[ret->count];
		*entry = (struct line_file){ 0 };
		for (size_t i = 0; i < field_count; i++) {
			if (fields[i].content == DW_LNCT_MD5 && fields[i].form.storage == DWARF_MD5_SIZE) {
				entry->md5 = cursor_take(c, DWARF_MD5_SIZE).data;
				continue;
			}
			struct value value = form_read(c, forms, fields[i].form);
			if (fields[i].content == DW_LNCT_path)
				entry->name = value;
			else if (fields[i].content == DW_LNCT_directory_index)
				entry->directory = value.number;
			else if (fields[i].content == DW_LNCT_LLVM_source)
				entry->text = value;
		}
	}
	return true;
}

static bool read_lists(struct line_header *header, struct cursor *c, struct encoding encoding)
{
	if (header->version < 5)
		return read_old_lists(header, c);
	struct form_table forms;
	form_table_init(&forms, encoding);
	return read_list(c, &forms, &header->directories) && read_list(c, &forms, &header->files);
}

static struct symv_error *parse(struct line_header *header, const struct unit *unit)
{
	struct encoding encoding = unit->header.encoding;
	struct cursor section = debug_file_cursor(unit->file, SECTION_LINE, die_number(&unit->root, SLOT_LINE_TABLE));
	struct cursor table = cursor_split(&section, read_initial_length(&section, &encoding.offset_size));
	header->size = cursor_remaining(&table);
	header->version = cursor_u16(&table);
	if (header->version >= 5)
		cursor_skip(&table, 2); /* the sizes of an address and a segment */
	struct cursor c = cursor_split(&table, cursor_uint(&table, encoding.offset_size));
	header->instruction_size = cursor_u8(&c);
	if (header->version >= 4)
		cursor_u8(&c); /* operations in an instruction */
	cursor_u8(&c);         /* whether rows start as statements */
	header->line_base = (int8_t)cursor_u8(&c);
	header->line_range = cursor_u8(&c);
	header->opcode_base = cursor_u8(&c);
	header->operand_counts = cursor_take(&c, header->opcode_base - UINT64_C(1));
	if (header->version < 2 || header->version > 5 || !header->line_range ||
	    header->opcode_base <= DW_LNS_fixed_advance_pc)
		cursor_fail(&c);
	if (!read_lists(header, &c, encoding))
		return error_no_memory();
	if (cursor_failed(&c))
		return damage("a bad line table header");
	TRY(die_string(unit, &unit->root, SLOT_DIRECTORY, &header->compilation_directory));
	header->program = table;
	return NULL;
}

struct symv_error *line_header_read(struct line_header *header, const struct unit *unit)
{
	header->unit = unit;
	header->program = cursor_over(span_of(NULL, 0));
	header->size = header->directories.count = header->files.count = 0;
	struct symv_error *err = unit && die_has(&unit->root, SLOT_LINE_TABLE) ? parse(header, unit) : NULL;
	if (err)
		header->files.count = 0;
	return err;
}

/* Code that was built on Windows has its paths. */
static bool is_absolute(const char *path)
{
	bool has_drive = path[0] && path[1] == ':' && (path[2] == '\\' || path[2] == '/');
	return path[0] == '/' || has_drive || (path[0] == '\\' && path[1] == '\\');
}

static void append_part(struct buffer *path, const char *part)
{
	if (!part || !*part)
		return;
	if (path->size && path->data[path->size - 1] != '/')
		buffer_u8(path, '/');
	buffer_append(path, span_of(part, strnlen(part, PATH_PART_LIMIT)));
}

/* The parts are joined as they are, as LLVM does: tidying ".." away would be wrong behind a symbolic link. */
struct symv_error *line_header_make_path(struct line_header *header, struct line_file *file)
{
	const char *name = NULL;
	if (file->name.kind != VALUE_OTHER)
		TRY(unit_string(header->unit, file->name, &name));
	if (!name)
		return NULL;
	struct buffer *path = &header->scratch;
	path->size = 0;
	if (!is_absolute(name)) {
		const char *directory = NULL;
		if (file->directory < header->directories.count)
			TRY(unit_string(header->unit, header->directories.items[file->directory].name, &directory));
		bool is_compilation_directory = header->version >= 5 && file->directory == 0;
		if (!is_compilation_directory && !(directory && is_absolute(directory)))
			append_part(path, header->compilation_directory);
		append_part(path, directory);
	}
	append_part(path, name);
	TRY(buffer_check(path));
	uint32_t number = intern(&header->paths, buffer_span(path));
	if (number == INTERN_NONE)
		return error_no_memory();
	file->path = intern_string(&header->paths, number);
	return NULL;
}
