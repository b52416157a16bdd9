#include "kernel/format/contents.h"

#define TEXT_ROW_COLUMN UINT32_MAX

static void append_string(struct buffer *out, const char *string)
{
	buffer_text(out, string);
	buffer_u8(out, '\0');
}

void bpf_lines_begin(struct bpf_lines_writer *writer, const char *function)
{
	append_string(&writer->out, function);
}

void bpf_lines_append(struct bpf_lines_writer *writer, const struct bpf_line *row)
{
	if (row->text && row->text[0] && row->file[0]) {
		buffer_uleb(&writer->out, row->offset);
		buffer_uleb(&writer->out, 0);
		buffer_uleb(&writer->out, TEXT_ROW_COLUMN);
		append_string(&writer->out, row->text);
		writer->last_file = NULL;
	}
	buffer_uleb(&writer->out, row->offset);
	/* Without a file of its own the row would inherit one, so it must not claim a line there. */
	buffer_uleb(&writer->out, row->file[0] ? row->line : 0);
	buffer_uleb(&writer->out, row->column);
	append_string(&writer->out, writer->last_file && strcmp(writer->last_file, row->file) == 0 ? "" : row->file);
	writer->last_file = row->file;
}

struct bpf_lines_reader bpf_lines_read(struct span bytes)
{
	struct bpf_lines_reader reader = { .cursor = cursor_over(bytes) };
	reader.function = cursor_string(&reader.cursor);
	return reader;
}

bool bpf_lines_next(struct bpf_lines_reader *reader, struct bpf_line *ret)
{
	const char *file = NULL;
	do {
		ret->text = file;
		ret->offset = cursor_uleb(&reader->cursor);
		ret->line = (uint32_t)cursor_uleb(&reader->cursor);
		ret->column = (uint32_t)cursor_uleb(&reader->cursor);
		file = cursor_string(&reader->cursor);
	} while (ret->column == TEXT_ROW_COLUMN && !cursor_failed(&reader->cursor));
	if (file[0])
		reader->last_file = file;
	ret->file = reader->last_file;
	return !cursor_failed(&reader->cursor);
}

uint8_t *text_pieces_append(struct buffer *out, uint64_t address, size_t size)
{
	buffer_u64(out, address);
	buffer_u64(out, size);
	uint8_t *room = buffer_room(out, size);
	if (room)
		out->size += size;
	return room;
}

bool text_pieces_next(struct cursor *cursor, struct text_piece *ret)
{
	ret->address = cursor_u64(cursor);
	ret->bytes = cursor_take(cursor, cursor_u64(cursor));
	return !cursor_failed(cursor);
}
