#include "stack/python/reader.h"

enum {
	INSTRUCTION_SIZE = 2,
	REPLACEMENT_CHARACTER = 0xfffd,
	FIRST_SURROGATE = 0xd800,
	LAST_SURROGATE = 0xdfff,
	LAST_CHARACTER = 0x10ffff,
	/* Python keeps a file name's bytes that are not UTF-8 as these. */
	FIRST_ESCAPED_BYTE = 0xdc80,
	LAST_ESCAPED_BYTE = 0xdcff,
};

/* The objects that are built into the interpreter's file never change, and nothing may have touched their pages yet. */
static bool read_immutable(const struct python_reader *reader, uint64_t address, void *ret, size_t size)
{
	struct process_view *view = reader->view;
	return size == 0 || view->read_memory(view, address, ret, size) ||
	       (view->read_constant && interpreter_holds(reader->interpreter, address) &&
		view->read_constant(view, address, ret, size));
}

static void append_character(struct buffer *out, uint32_t character)
{
	if (character >= FIRST_ESCAPED_BYTE && character <= LAST_ESCAPED_BYTE) {
		buffer_u8(out, (uint8_t)character);
		return;
	}
	if (!character || character > LAST_CHARACTER || (character >= FIRST_SURROGATE && character <= LAST_SURROGATE))
		character = REPLACEMENT_CHARACTER;
	static const uint8_t first_bits[] = { 0, 0xc0, 0xe0, 0xf0 };
	int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
	buffer_u8(out, (uint8_t)(first_bits[more] | character >> 6 * more));
	while (more--)
		buffer_u8(out, 0x80 | (character >> 6 * more & 0x3f));
}

/* Appends it to the stack's scratch, as UTF-8. */
static bool read_text(const struct python_reader *reader, uint64_t address)
{
	const struct python_facts *facts = &reader->facts;
	struct python_head head = { .size = facts->at.text_ascii_end };
	if (!read_immutable(reader, address, head.bytes, head.size))
		return false;
	uint64_t state = python_member(&head, facts->at.text_state, sizeof(uint32_t)) >> facts->text_kind_shift;
	uint64_t length = python_pointer(&head, facts->at.text_length);
	size_t width = state & PYTHON_TEXT_KIND;
	if ((width != 1 && width != 2 && width != 4) || length > PYTHON_TEXT_LIMIT / width)
		return false;
	uint64_t data = !(state & PYTHON_TEXT_COMPACT) ? python_read_pointer(reader, address, facts->text_compact_end)
			: state & PYTHON_TEXT_ASCII    ? address + facts->at.text_ascii_end
						       : address + facts->text_compact_end;
	uint8_t bytes[PYTHON_TEXT_LIMIT];
	struct span text = span_of(bytes, (size_t)length * width);
	if (!read_immutable(reader, data, bytes, text.size))
		return false;
	struct buffer *out = &reader->stack->scratch;
	if (state & PYTHON_TEXT_ASCII && width == 1 && !memchr(bytes, 0, text.size))
		buffer_append(out, text);
	else
		for (struct cursor c = cursor_over(text); cursor_remaining(&c);)
			append_character(out, (uint32_t)cursor_uint(&c, width));
	return !out->failed;
}

/* Appends it likewise. Without it, a frame only lacks its line. */
static struct span read_line_table(const struct python_reader *reader, uint64_t address)
{
	const struct python_layout *at = &reader->facts.at;
	struct python_head head = { .size = at->bytes_data };
	if (!read_immutable(reader, address, head.bytes, head.size))
		return span_of(NULL, 0);
	size_t size = (size_t)MIN(python_pointer(&head, at->object_count), PYTHON_LINES_LIMIT);
	uint8_t *room = buffer_room(&reader->stack->scratch, size);
	return span_of(room, room && read_immutable(reader, address + at->bytes_data, room, size) ? size : 0);
}

/* A program that is linked with the interpreter's library can have the type's one live copy itself. */
static bool is_code_type(struct python_reader *reader, uint64_t type)
{
	if (type == reader->code_type)
		return true;
	char name[PYTHON_TYPE_NAME_SIZE];
	if (!read_immutable(reader, python_read_pointer(reader, type, reader->facts.at.type_name), name,
			    sizeof(name)) ||
	    memcmp(name, "code", sizeof(name)) != 0)
		return false;
	reader->code_type = type;
	return true;
}

static uint32_t first_line(const struct python_reader *reader)
{
	return (uint32_t)python_member(&reader->code.head, reader->facts.at.code_first_line, sizeof(uint32_t));
}

static bool read_code(struct python_reader *reader, uint64_t address)
{
	const struct python_layout *at = &reader->facts.at;
	struct python_code *code = &reader->code;
	struct buffer *scratch = &reader->stack->scratch;
	if (address && address == code->address)
		return true;
	code->address = 0;
	if (!python_read_head(reader, address, reader->facts.code_size, &code->head) ||
	    !is_code_type(reader, python_pointer(&code->head, at->object_type)))
		return false;
	uint64_t file = python_pointer(&code->head, at->code_file), name = python_pointer(&code->head, at->code_name);
	if (!file || file != code->file_address) {
		code->file_address = scratch->size = 0;
		if (!read_text(reader, file))
			return false;
		code->file_address = file;
		code->file_size = scratch->size;
	}
	scratch->size = code->file_size;
	if (!read_text(reader, name))
		return false;
	/* The frame that checks what __init__ returns is like this. */
	code->is_internal = name == file && first_line(reader) == 0;
	struct span texts = buffer_span(scratch);
	if (reader->stack->functions &&
	    !(code->function = source_functions_add(reader->stack->functions, span_after(texts, code->file_size),
						    span_head(texts, code->file_size), first_line(reader))))
		return false;
	code->lines = read_line_table(reader, python_pointer(&code->head, at->code_lines));
	code->address = address;
	return true;
}

/* False if the instruction is not one of the code's, as in a frame that is only half made. */
static bool find_instruction(const struct python_reader *reader, const struct python_head *frame, int64_t *ret)
{
	const struct python_layout *at = &reader->facts.at;
	const struct python_code *code = &reader->code;
	if (at->code_instructions == PYTHON_ABSENT) {
		*ret = (int32_t)python_member(frame, at->frame_instruction, sizeof(int32_t));
		return *ret >= -1;
	}
	uint64_t start = code->address + at->code_instructions;
	uint64_t copy = python_member(frame, at->frame_copy, sizeof(uint32_t));
	/* The array of copies starts with its length. */
	if (copy)
		start = python_read_pointer(reader, python_pointer(&code->head, at->code_copies) + copy * sizeof(start),
					    sizeof(start));
	*ret = (int64_t)(python_pointer(frame, at->frame_instruction) - start) / INSTRUCTION_SIZE;
	return *ret >= -1 && *ret < (int64_t)python_pointer(&code->head, at->object_count);
}

bool python_add_frame(struct python_reader *reader, const struct python_head *frame)
{
	const struct python_layout *at = &reader->facts.at;
	const struct python_code *code = &reader->code;
	int64_t index;
	if (!read_code(reader, python_pointer(frame, at->frame_code) & ~(uint64_t)PYTHON_REFERENCE_TAGS))
		return false;
	if (code->is_internal)
		return true;
	if (!find_instruction(reader, frame, &index))
		return false;
	uint32_t line = 0;
	if (reader->stack->functions)
		line = (at->code_instructions == PYTHON_ABSENT ? python_line_of_3_10
							       : python_line)(code->lines, first_line(reader), index);
	return array_append(&reader->stack->frames, frame_of_python(code->function, line));
}
