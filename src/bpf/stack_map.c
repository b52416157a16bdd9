#include "bpf/stack_map.h"

#include "base/cursor.h"
#include "base/io/text.h"

enum {
	ENTRY_SIZE = sizeof(struct bpf_stack_build_id)
};

struct parser {
	const char *name;
	struct span input;
	struct bpf_stacks *result;
	ARRAY(struct bpf_stack_build_id) frames; /* of the stack that is being read */
	struct buffer key, value;                /* of the dump's element that is being read */
	bool has_value;
};

static void parser_release(struct parser *parser)
{
	free(parser->frames.items);
	buffer_release(&parser->key);
	buffer_release(&parser->value);
}

void bpf_stacks_release(struct bpf_stacks *stacks)
{
	free(stacks->stacks.items);
	symv_error_destroy(stacks->damage);
	arena_release(&stacks->arena);
}

static void note_damage(struct parser *parser, const uint8_t *where, const char *what)
{
	if (!parser->result->damage)
		parser->result->damage =
			error_corrupt(parser->name, (uint64_t)(where - parser->input.data), "%s", what);
}

static struct symv_error *end_stack(struct parser *parser, uint64_t id)
{
	if (parser->frames.count == 0)
		return NULL;
	struct symv_bpf_stack stack = {
		.frames = arena_copy(&parser->result->arena, parser->frames.items, parser->frames.count * ENTRY_SIZE),
		.frame_count = parser->frames.count,
		.id = id,
	};
	parser->frames.count = 0;
	return stack.frames && array_append(&parser->result->stacks, stack) ? NULL : error_no_memory();
}

/* A status is 0, 1 or 2 in four bytes, which gives away the byte order of the machine that wrote it. */
static bool read_entry(struct cursor *c, struct bpf_stack_build_id *ret)
{
	uint32_t status = cursor_u32(c);
	cursor_copy(c, ret->build_id, sizeof(ret->build_id));
	ret->offset = cursor_u64(c);
	if (status > BPF_STACK_BUILD_ID_IP) {
		status = __builtin_bswap32(status);
		ret->offset = __builtin_bswap64(ret->offset);
	}
	ret->status = (int32_t)status;
	return !cursor_failed(c) && status <= BPF_STACK_BUILD_ID_IP;
}

bool bpf_stacks_look_raw(struct span bytes)
{
	struct cursor c = cursor_over(bytes);
	uint32_t status = cursor_u32(&c);
	return !cursor_failed(&c) && MIN(status, __builtin_bswap32(status)) <= BPF_STACK_BUILD_ID_IP;
}

/* Empty entries, which pad each value of a map, separate the stacks. */
static struct symv_error *parse_raw(struct parser *parser)
{
	struct cursor c = cursor_over(parser->input);
	while (cursor_remaining(&c)) {
		const uint8_t *start = c.next;
		struct bpf_stack_build_id entry;
		if (!read_entry(&c, &entry)) {
			note_damage(parser, start,
				    cursor_failed(&c) ? "cut inside an entry" : "an entry has no valid status");
			break;
		}
		if (entry.status == BPF_STACK_BUILD_ID_EMPTY)
			TRY(end_stack(parser, parser->result->stacks.count));
		else if (!array_append(&parser->frames, entry))
			return error_no_memory();
	}
	return end_stack(parser, parser->result->stacks.count);
}

/* One element of a dump. Whatever follows an empty entry is left over from an earlier, deeper stack. */
static struct symv_error *end_element(struct parser *parser, const uint8_t *where)
{
	TRY(buffer_check(&parser->key));
	TRY(buffer_check(&parser->value));
	struct cursor key = cursor_over(buffer_span(&parser->key)), value = cursor_over(buffer_span(&parser->value));
	uint64_t id = cursor_uint(&key, parser->key.size);
	parser->key.size = parser->value.size = 0;

	bool valid = parser->has_value && cursor_remaining(&value) % ENTRY_SIZE == 0;
	parser->has_value = false;
	struct bpf_stack_build_id entry;
	while (valid && cursor_remaining(&value) && (valid = read_entry(&value, &entry)) &&
	       entry.status != BPF_STACK_BUILD_ID_EMPTY) {
		if (!array_append(&parser->frames, entry))
			return error_no_memory();
	}
	if (!valid) {
		parser->frames.count = 0;
		note_damage(parser, where,
			    "not an array of struct bpf_stack_build_id (use BPF_F_STACK_BUILD_ID): the value");
	}
	return end_stack(parser, cursor_failed(&key) ? parser->result->stacks.count : id);
}

/* After the opening quote. */
static struct span read_string(struct cursor *c)
{
	const uint8_t *start = c->next;
	for (uint8_t byte = 0; byte != '"' && !cursor_failed(c);) {
		byte = cursor_u8(c);
		if (byte == '\\')
			cursor_skip(c, 1);
	}
	return span_of(start, cursor_failed(c) ? 0 : (size_t)(c->next - 1 - start));
}

/* What a string inside an element means depends on the member that holds it: "key" and "value" are lists of bytes. */
static void add_byte(struct parser *parser, struct span member, struct span text)
{
	struct buffer *list = span_is(member, "key") ? &parser->key : span_is(member, "value") ? &parser->value : NULL;
	uint64_t byte;
	if (list && text_parse_hex(text, &byte) && byte <= UINT8_MAX)
		buffer_u8(list, (uint8_t)byte);
	else if (list)
		note_damage(parser, text.data, "not a byte in hex");
}

/*
 * [{"key":["0x07",...],"value":["0x01",...]},...], or one such object from `map lookup`. Nested objects are skipped:
 * they hold the error for an unused slot, or the same value formatted by BTF. Only nesting matters, so nothing
 * recurses.
 */
static struct symv_error *parse_json(struct parser *parser, struct span text)
{
	struct cursor c = cursor_over(text);
	size_t objects = 0, arrays = 0;
	struct span member = { 0 }, last_string = { 0 };
	while (cursor_remaining(&c) && !parser->result->damage) {
		uint8_t byte = cursor_u8(&c);
		if (byte == '"') {
			last_string = read_string(&c);
			if (objects == 1 && !cursor_failed(&c))
				add_byte(parser, member, last_string);
		} else if (byte == ':' && objects == 1) {
			member = last_string;
			parser->has_value |= span_is(member, "value");
			if (arrays == 0 && span_is(member, "error"))
				note_damage(parser, member.data,
					    "bpftool wrote an error in place of the map: the message");
		} else if (byte == '[' || byte == '{') {
			*(byte == '[' ? &arrays : &objects) += 1;
		} else if (byte == ']' || byte == '}') {
			size_t *depth = byte == ']' ? &arrays : &objects;
			if (*depth == 0)
				note_damage(parser, c.next - 1, "unbalanced JSON");
			else if (--*depth == 0 && byte == '}')
				TRY(end_element(parser, c.next - 1));
			if (objects <= 1)
				member = (struct span){ 0 };
		}
	}
	if (objects || arrays)
		note_damage(parser, text.data + text.size, "the JSON is cut");
	return NULL;
}

/* Passes over a pasted shell prompt and the command after it. */
static struct span find_json(struct span text)
{
	for (struct span rest = text, line; text_next_line(&rest, &line);) {
		line = text_trim(line);
		struct span second = span_head(text_trim(span_after(line, 1)), 1);
		if ((span_starts_with(line, "[") && (!second.size || span_is(second, "{") || span_is(second, "]"))) ||
		    span_starts_with(line, "{"))
			return span_after(text, (size_t)(line.data - text.data));
	}
	return (struct span){ 0 };
}

/* The prompt that follows a pasted dump can hold brackets too. */
static struct span without_trailing_prompt(struct span json)
{
	for (struct span rest = json, line; text_next_line(&rest, &line);) {
		line = text_trim(line);
		if (span_ends_with(line, "$") || span_ends_with(line, "#"))
			return span_head(json, (size_t)(line.data - json.data));
	}
	return json;
}

struct symv_error *bpf_stacks_parse(struct span bytes, const char *name, struct bpf_stacks *ret)
{
	scoped(parser_release) struct parser parser = { .name = name, .input = bytes, .result = ret };
	if (bytes.size == 0)
		return error_new(SYMV_ERROR_INVALID, "%s: the file is empty", name);
	if (bpf_stacks_look_raw(bytes)) {
		TRY(parse_raw(&parser));
	} else {
		struct span json = find_json(bytes);
		if (json.size == 0)
			return error_new(SYMV_ERROR_INVALID,
					 "%s: not BPF stacks; give raw bpf_stack_build_id entries, or the output of "
					 "`bpftool map dump -j`",
					 name);
		TRY(parse_json(&parser, without_trailing_prompt(json)));
	}
	return ret->stacks.count ? NULL : take_ptr(ret->damage);
}
