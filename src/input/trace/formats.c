#include "input/trace/formats.h"

#include "base/io/text.h"

void trace_formats_release(struct trace_formats *formats)
{
	free(formats->formats.items);
	map_release(&formats->indexes);
	arena_release(&formats->arena);
}

/* What follows the first `marker`; empty if there is none. */
static struct span after_marker(struct span text, const char *marker)
{
	const uint8_t *found = text.size ? memmem(text.data, text.size, marker, strlen(marker)) : NULL;
	return span_after(text, found ? (size_t)(found - text.data) + strlen(marker) : text.size);
}

static struct span up_to(struct span text, char end)
{
	const uint8_t *found = text.size ? memchr(text.data, end, text.size) : NULL;
	return found ? span_head(text, (size_t)(found - text.data)) : text;
}

static bool get_number(struct span text, const char *marker, char end, uint32_t *ret)
{
	uint64_t value = 0;
	bool found = text_parse_decimal(text_trim(up_to(after_marker(text, marker), end)), &value);
	*ret = (uint32_t)value;
	return found && value <= UINT32_MAX;
}

void trace_formats_read_start(struct trace_formats *formats, struct cursor *c)
{
	if (!span_is(cursor_take(c, strlen(TRACING_MAGIC)), TRACING_MAGIC))
		cursor_fail(c);
	formats->version = cursor_string(c);
	formats->big_endian = cursor_u8(c) != 0;
	c->swap = cursor_over_endian(span_of(NULL, 0), formats->big_endian).swap;
	formats->long_size = cursor_u8(c);
	formats->page_size = cursor_u32(c);
}

static struct span take_header(struct cursor *c, const char *name)
{
	if (strcmp(cursor_string(c), name) != 0)
		cursor_fail(c);
	return cursor_take(c, cursor_u64(c));
}

void trace_formats_read_headers(struct trace_formats *formats, struct cursor *c)
{
	formats->header_page = take_header(c, "header_page");
	take_header(c, "header_event");
	/* The start gives user space's size of a long. Events have the kernel's. */
	uint32_t commit_size = trace_find_field(formats->header_page, "commit").size;
	if (commit_size == sizeof(uint32_t) || commit_size == sizeof(uint64_t))
		formats->long_size = (uint8_t)commit_size;
	if (formats->long_size != sizeof(uint32_t) && formats->long_size != sizeof(uint64_t))
		cursor_fail(c);
}

/* A format without a name or an id is left out, and so are its events. */
static struct symv_error *add_format(struct trace_formats *formats, const char *system, struct span text)
{
	struct trace_format format = { .system = system, .text = text };
	struct span name = text_trim(up_to(after_marker(text, "name:"), '\n'));
	if (!name.size || !get_number(text, "ID:", '\n', &format.id) || trace_format_by_id(formats, format.id))
		return NULL;
	format.name = arena_string(&formats->arena, name);
	if (!format.name || !array_append(&formats->formats, format) ||
	    !map_put(&formats->indexes, format.id, formats->formats.count - 1))
		return error_no_memory();
	return NULL;
}

struct symv_error *trace_formats_read_system(struct trace_formats *formats, struct cursor *c, const char *system)
{
	for (uint32_t count = cursor_u32(c); count && !cursor_failed(c); count--)
		TRY(add_format(formats, system, cursor_take(c, cursor_u64(c))));
	return NULL;
}

struct symv_error *trace_formats_read_systems(struct trace_formats *formats, struct cursor *c)
{
	for (uint32_t count = cursor_u32(c); count && !cursor_failed(c); count--)
		TRY(trace_formats_read_system(formats, c, cursor_string(c)));
	return NULL;
}

struct symv_error *trace_formats_read_all(struct trace_formats *formats, struct cursor *c)
{
	trace_formats_read_headers(formats, c);
	TRY(trace_formats_read_system(formats, c, "ftrace"));
	TRY(trace_formats_read_systems(formats, c));
	formats->kallsyms = cursor_take(c, cursor_u32(c));
	formats->printk_formats = cursor_take(c, cursor_u32(c));
	return NULL;
}

const struct trace_format *trace_format_by_id(const struct trace_formats *formats, uint64_t id)
{
	uint64_t index = map_get(&formats->indexes, id);
	return index == MAP_ABSENT ? NULL : &formats->formats.items[index];
}

const struct trace_format *trace_format_of(const struct trace_formats *formats, struct span record)
{
	struct cursor c = cursor_over_endian(record, formats->big_endian);
	uint16_t id = cursor_u16(&c);
	return cursor_failed(&c) ? NULL : trace_format_by_id(formats, id);
}

bool trace_format_is_multiline(const struct trace_format *format)
{
	struct span print_format = after_marker(format->text, "print fmt:");
	return strcmp(format->system, "ftrace") == 0 || after_marker(print_format, "\\n").size > 0;
}

/* "unsigned long caller[8]", or "__data_loc char[] name". */
static void split_declaration(struct span declaration, struct trace_field *field)
{
	field->is_array = span_ends_with(declaration, "]");
	const uint8_t *bracket = field->is_array ? memrchr(declaration.data, '[', declaration.size) : NULL;
	if (bracket)
		declaration = span_head(declaration, (size_t)(bracket - declaration.data));
	size_t start = declaration.size;
	while (start && declaration.data[start - 1] != ' ' && declaration.data[start - 1] != '*')
		start--;
	field->type = span_head(declaration, start);
	field->name = span_after(declaration, start);
}

bool trace_next_field(struct span *rest, struct trace_field *ret)
{
	for (struct span line; text_next_line(rest, &line);) {
		line = text_trim(line);
		if (!span_starts_with(line, "field:") || !get_number(line, "offset:", ';', &ret->offset) ||
		    !get_number(line, "\tsize:", ';', &ret->size))
			continue;
		ret->is_signed = span_starts_with(after_marker(line, "\tsigned:"), "1");
		split_declaration(text_trim(up_to(after_marker(line, "field:"), ';')), ret);
		return true;
	}
	return false;
}

struct trace_field trace_find_field(struct span text, const char *name)
{
	for (struct trace_field field; trace_next_field(&text, &field);) {
		if (span_is(field.name, name))
			return field;
	}
	return (struct trace_field){ 0 };
}

uint64_t trace_field_value(const struct trace_field *field, struct span record, bool big_endian)
{
	struct cursor c = cursor_over_endian(record, big_endian);
	cursor_seek(&c, field->offset);
	return cursor_uint(&c, field->size);
}
