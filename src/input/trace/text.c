#include "input/trace/text.h"

#include "base/io/format.h"
#include "base/io/text.h"
#include "input/trace/library.h"

void trace_text_release(struct trace_text *text)
{
	buffer_release(&text->bytes);
	free(text->addresses.items);
}

void trace_text_clear(struct trace_text *text)
{
	text->bytes.size = text->addresses.count = 0;
}

void trace_text_address(struct trace_text *text, uint64_t address, uint32_t flags)
{
	if (address && !text->is_foreign) {
		struct text_address place = { .address = address,
					      .position = (uint32_t)text->bytes.size,
					      .flags = flags };
		text->bytes.failed |= !array_append(&text->addresses, place);
		return;
	}
	buffer_text(&text->bytes, flags & TEXT_ADDRESS_BARE ? "" : "0x");
	format_hex(&text->bytes, address);
}

struct symv_error *trace_text_give(const struct trace_text *text, struct sample *sample)
{
	sample->text = buffer_span(&text->bytes);
	sample->text_addresses = text->addresses.items;
	sample->text_address_count = (uint32_t)text->addresses.count;
	return buffer_check(&text->bytes);
}

void trace_text_add_marked(struct trace_text *text, struct span marked)
{
	struct buffer *out = &text->bytes;
	const size_t mark_size = strlen(TRACE_ADDRESS_MARK);
	if (span_ends_with(marked, "\n"))
		marked.size--;
	while (marked.size) {
		const uint8_t *mark = memmem(marked.data, marked.size, TRACE_ADDRESS_MARK, mark_size);
		if (!mark)
			break;
		struct span before = span_head(marked, (size_t)(mark - marked.data));
		buffer_append(out, before);
		marked = span_after(marked, before.size + mark_size);
		uint64_t address;
		if (!text_parse_hex(span_head(marked, TRACE_ADDRESS_DIGITS), &address)) {
			buffer_text(out, TRACE_ADDRESS_MARK);
			continue;
		}
		marked = span_after(marked, TRACE_ADDRESS_DIGITS);
		bool with_offset = span_starts_with(marked, TRACE_OFFSET_MARK);
		marked = span_after(marked, with_offset ? strlen(TRACE_OFFSET_MARK) : 0);
		trace_text_address(text, address, with_offset ? TEXT_ADDRESS_WITH_OFFSET : 0);
	}
	buffer_append(out, marked);
}

static bool mentions(struct span text, const char *word)
{
	return text.size && memmem(text.data, text.size, word, strlen(word));
}

static void put_integer(struct buffer *out, const struct trace_field *field, uint64_t value)
{
	uint64_t sign = UINT64_C(1) << (field->size * 8 - 1);
	if (field->is_signed && (value & sign)) {
		buffer_u8(out, '-');
		format_decimal(out, (2 * sign - value));
	} else if (mentions(field->type, "*") || value > UINT32_MAX) {
		buffer_text(out, "0x");
		format_hex(out, value);
	} else {
		format_decimal(out, value);
	}
}

static void put_value(struct buffer *out, const struct trace_field *field, struct span record, bool big_endian)
{
	enum {
		LOCATION_BITS = 16
	};
	uint64_t value = trace_field_value(field, record, big_endian);
	bool is_relative = span_starts_with(field->type, "__rel_loc");
	struct span bytes = span_after(record, field->offset);
	if (is_relative || span_starts_with(field->type, "__data_loc")) {
		size_t offset = (value & UINT16_MAX) + (is_relative ? (size_t)field->offset + field->size : 0);
		bytes = span_head(span_after(record, offset), value >> LOCATION_BITS & UINT16_MAX);
	} else if (!field->is_array && field->size && field->size <= sizeof(value)) {
		put_integer(out, field, value);
		return;
	} else if (field->size) {
		bytes = span_head(bytes, field->size);
	}
	if (mentions(field->type, "char") && bytes.size)
		buffer_append(out, span_head(bytes, strnlen((const char *)bytes.data, bytes.size)));
	else
		format_hex_bytes(out, bytes);
}

void trace_text_fields(struct buffer *out, const struct trace_formats *formats, const struct trace_format *format,
		       struct span record)
{
	/* No kernel's format comes near this size, and the text is walked again for each record. */
	struct span rest = span_head(format->text, 16 << 10);
	const char *separator = "";
	for (struct trace_field field; trace_next_field(&rest, &field);) {
		if (span_starts_with(field.name, "common_"))
			continue;
		buffer_text(out, separator);
		buffer_append(out, field.name);
		buffer_u8(out, '=');
		put_value(out, &field, record, formats->big_endian);
		separator = " ";
	}
}

static void put_duration(struct buffer *out, uint64_t duration_ns)
{
	enum {
		WIDTH = 7,
		NS_PER_US = 1000
	};
	static const struct {
		uint64_t above_ns;
		uint8_t sign;
	} signs[] = { { 1000000000, '$' }, { 1000000, '#' }, { 100000, '!' }, { 10000, '+' } };
	size_t rank = 0;
	while (rank < ARRAY_SIZE(signs) && duration_ns <= signs[rank].above_ns)
		rank++;
	buffer_u8(out, rank < ARRAY_SIZE(signs) ? signs[rank].sign : ' ');
	buffer_u8(out, ' ');
	size_t start = out->size;
	format_decimal(out, duration_ns / NS_PER_US);
	if (out->size - start < WIDTH) {
		buffer_u8(out, '.');
		format_decimal_padded(out, duration_ns % NS_PER_US, 3, '0');
	}
	size_t size = out->size - start;
	buffer_text(out, " us ");
	buffer_fill(out, ' ', size < WIDTH ? WIDTH - size : 0);
}

void trace_text_graph_margin(struct buffer *out, uint64_t duration_ns, uint64_t depth)
{
	enum {
		DURATION_COLUMNS = 13,
		INDENT = 2,
		DEEPEST = 512
	};
	if (duration_ns == TRACE_NO_DURATION)
		buffer_fill(out, ' ', DURATION_COLUMNS);
	else
		put_duration(out, duration_ns);
	buffer_text(out, "|  ");
	buffer_fill(out, ' ', depth <= DEEPEST ? (size_t)depth * INDENT : 0);
}

void trace_text_return_value(struct buffer *out, const struct trace_graph_exit *exit)
{
	enum {
		LARGEST_ERRNO = 4095
	};
	if (!exit->has_value)
		return;
	if (exit->value && -exit->value <= LARGEST_ERRNO) {
		buffer_text(out, " (ret=-");
		format_decimal(out, -exit->value);
	} else {
		buffer_text(out, " (ret=0x");
		format_hex(out, exit->value);
	}
	buffer_u8(out, ')');
}
