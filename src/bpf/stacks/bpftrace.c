/*
 * `bpftrace -f json`. A map's key is one string, with commas between its fields. A stack is a field that starts with a
 * line break and has a line for each frame. Nothing says what the other fields are, so the caller names them.
 */
#include "base/io/text.h"
#include "bpf/stacks/parser.h"

static const char line_break[] = "\\n";

static struct span take_until(struct span *rest, const char *separator)
{
	const uint8_t *found = rest->size ? memmem(rest->data, rest->size, separator, strlen(separator)) : NULL;
	struct span taken = found ? span_head(*rest, (size_t)(found - rest->data)) : *rest;
	*rest = span_after(*rest, taken.size + strlen(separator));
	return taken;
}

/* The symbols in a stack can have commas. */
static struct span next_field(struct span *rest)
{
	*rest = text_trim(*rest);
	bool is_stack = span_starts_with(*rest, line_break);
	struct span field = take_until(rest, is_stack ? "\\n," : ",");
	return is_stack && field.size == 0 ? span_of(field.data, strlen(line_break)) : field;
}

/* "BUILDID 0x1165". In a key, bpftrace from 0.24 leaves out every space. */
static bool parse_build_id_frame(struct span line, struct bpf_stack_build_id *ret)
{
	const size_t digits = 2 * sizeof(ret->build_id);
	struct span offset = text_trim(span_after(line, digits));
	uint64_t value;
	if (!span_starts_with(offset, "0x") || !text_parse_hex(offset, &value) ||
	    !text_parse_hex_bytes(span_head(line, digits), ret->build_id))
		return false;
	ret->status = BPF_STACK_BUILD_ID_VALID;
	ret->offset = value;
	return true;
}

/* "ffffffff81000123" in the mode raw, and "\tffffffff81000123 name+35" in the mode perf. */
static bool parse_address_frame(struct span line, struct bpf_stack_build_id *ret)
{
	bool is_perf = span_starts_with(line, "\\t");
	struct span rest = is_perf ? span_after(line, strlen("\\t")) : line;
	uint64_t address;
	if (!text_parse_hex(text_next_word(&rest), &address) || (!is_perf && text_trim(rest).size))
		return false;
	*ret = (struct bpf_stack_build_id){ .status = BPF_STACK_BUILD_ID_IP, .ip = address };
	return true;
}

static struct symv_error *add_stack(struct stack_parser *parser, struct span field, const struct symv_bpf_stack *origin)
{
	if (!span_starts_with(field, line_break))
		return NULL;
	while (field.size) {
		struct span line = text_trim(take_until(&field, line_break));
		/* An inlined function repeats the address of its frame. */
		if (line.size == 0 || span_ends_with(line, " (inlined)"))
			continue;
		struct bpf_stack_build_id frame;
		if (!parse_build_id_frame(line, &frame) && !parse_address_frame(line, &frame)) {
			stack_parser_note_damage(parser, line.data,
						 "bpftrace printed no address, so use kstack(raw) and ustack(raw), "
						 "or before version 0.18 kstack(perf) and ustack(perf): the frame");
			parser->frames.count = 0;
			return NULL;
		}
		if (!array_append(&parser->frames, frame))
			return error_no_memory();
	}
	return stack_parser_end_stack(parser, origin);
}

static size_t count_fields(struct span text)
{
	size_t count = 1 + span_ends_with(text_trim(text), ",");
	for (next_field(&text); text.size; next_field(&text))
		count++;
	return count;
}

/* A string, such as a process's name, can have commas too. Then only the fields before the first such one are known. */
static void read_key(const struct stack_parser *parser, struct span key, struct symv_bpf_stack *origin)
{
	bool lines_up = count_fields(key) == count_fields(parser->key_fields);
	for (struct span names = parser->key_fields; names.size;) {
		struct span name = text_trim(next_field(&names)), field = text_trim(next_field(&key));
		if (!stack_origin_set(origin, name, field) && !lines_up && !span_starts_with(field, line_break))
			return;
	}
}

/* A stack, or a tuple that may hold some. */
static struct symv_error *add_value(struct stack_parser *parser, struct json_item value,
				    const struct symv_bpf_stack *origin)
{
	if (value.kind == JSON_STRING)
		return add_stack(parser, value.text, origin);
	for (struct json_item field; value.kind == JSON_ARRAY && json_next(&value.text, &field);)
		if (field.kind == JSON_STRING)
			TRY(add_stack(parser, field.text, origin));
	return NULL;
}

static struct symv_error *read_entry(struct stack_parser *parser, struct span key, struct json_item value)
{
	struct symv_bpf_stack origin = { .id = parser->record_count };
	size_t known = parser->result->stacks.count;
	if (value.kind == JSON_WORD)
		text_parse_decimal(value.text, &origin.count);
	read_key(parser, key, &origin);
	/* A tuple that stands alone has the fields in place of a key. */
	struct span names = key.size ? (struct span){ 0 } : parser->key_fields, tuple = value.text;
	for (struct json_item field; value.kind == JSON_ARRAY && names.size && json_next(&tuple, &field);)
		stack_origin_set(&origin, text_trim(next_field(&names)), field.text);
	while (key.size)
		TRY(add_stack(parser, next_field(&key), &origin));
	TRY(add_value(parser, value, &origin));
	parser->record_count += parser->result->stacks.count > known;
	return NULL;
}

static struct symv_error *read_map(struct stack_parser *parser, struct json_item map)
{
	if (map.kind != JSON_OBJECT)
		return map.is_cut ? NULL : read_entry(parser, (struct span){ 0 }, map);
	struct json_item value;
	/* A number at the very end of a cut map may have lost digits. */
	for (struct span key; json_next_member(&map.text, &key, &value) && (map.text.size || !map.is_cut);)
		TRY(read_entry(parser, key, value));
	return NULL;
}

struct symv_error *bpftrace_read_message(struct stack_parser *parser, struct span type, struct json_item data)
{
	if (span_is(type, "value"))
		return data.is_cut ? NULL : read_entry(parser, (struct span){ 0 }, data);
	if (!span_is(type, "map") && !span_is(type, "hist") && !span_is(type, "stats"))
		return NULL;
	struct json_item map;
	for (struct span name; data.kind == JSON_OBJECT && json_next_member(&data.text, &name, &map);)
		TRY(read_map(parser, map));
	return NULL;
}
