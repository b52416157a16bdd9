#include <elf.h>

#include "base/cursor.h"
#include "base/io/text.h"
#include "bpf/stacks/parser.h"

static void parser_release(struct stack_parser *parser)
{
	free(parser->frames.items);
	free(parser->references.items);
	buffer_release(&parser->key);
	buffer_release(&parser->value);
}

void bpf_stacks_release(struct bpf_stacks *stacks)
{
	free(stacks->stacks.items);
	symv_error_destroy(stacks->damage);
	arena_release(&stacks->arena);
}

void stack_parser_note_damage(struct stack_parser *parser, const uint8_t *where, const char *what)
{
	if (!parser->result->damage)
		parser->result->damage =
			error_corrupt(parser->name, (uint64_t)(where - parser->input.data), "%s", what);
}

struct symv_error *stack_parser_end_stack(struct stack_parser *parser, const struct symv_bpf_stack *origin)
{
	if (parser->frames.count == 0)
		return NULL;
	struct symv_bpf_stack stack = *origin;
	stack.frame_count = parser->frames.count;
	stack.frames =
		arena_copy(&parser->result->arena, parser->frames.items, stack.frame_count * sizeof(*stack.frames));
	parser->frames.count = 0;
	return stack.frames && array_append(&parser->result->stacks, stack) ? NULL : error_no_memory();
}

static bool is_one_of(struct span name, const char *const *names)
{
	while (*names && !span_is(name, *names))
		names++;
	return *names != NULL;
}

bool stack_origin_set(struct symv_bpf_stack *origin, struct span name, struct span text)
{
	static const char *const monotonic[] = { "time", "time_ns", "timestamp", "ts", "nsecs(monotonic)", NULL };
	static const char *const since_boot[] = { "nsecs", "nsecs(boot)", "boottime", NULL };
	uint64_t number = 0;
	bool is_whole = text_parse_decimal(text, &number);
	/* Beside a "tgid", a "pid" is the thread's. */
	if (span_is(name, "tgid") || (span_is(name, "pid") && !origin->pid)) {
		origin->pid = is_whole && number <= UINT32_MAX ? (uint32_t)number : 0;
		return true;
	}
	if (!is_one_of(name, monotonic) && !is_one_of(name, since_boot))
		return false;
	origin->time_ns = is_whole || text_parse_seconds(text, &number) ? number : 0;
	origin->flags = origin->time_ns && is_one_of(name, since_boot) ? SYMV_BPF_STACK_BOOTTIME : 0;
	return true;
}

struct value_form {
	size_t entry_size; /* zero if the bytes hold no stack */
	bool big_endian;
};

/* Code lies at an address whose high bits repeat, and only return addresses are signed there. */
static bool can_be_code(uint64_t address)
{
	return address >> 48 == 0 || address >> 48 == UINT16_MAX;
}

/* By the first entry that is not empty. A status, in its first four bytes, is no part of a likely address. */
static struct value_form form_of(struct span bytes)
{
	struct cursor c = cursor_over(bytes);
	uint64_t word = 0;
	size_t position = 0;
	for (; cursor_remaining(&c) >= sizeof(word) && (word = cursor_u64(&c)) == 0; position += sizeof(word))
		continue;
	uint32_t status = (uint32_t)word, swapped = __builtin_bswap32(status);
	bool has_status = status && MIN(status, swapped) <= BPF_STACK_BUILD_ID_IP;
	if (has_status && position % sizeof(struct bpf_stack_build_id) == 0)
		return (struct value_form){ sizeof(struct bpf_stack_build_id), swapped < status };
	if (bytes.size >= sizeof(word) && (can_be_code(word) || can_be_code(__builtin_bswap64(word))))
		return (struct value_form){ sizeof(word), !can_be_code(word) || (word && !status) };
	return (struct value_form){ 0 };
}

bool bpf_stacks_look_raw(struct span bytes)
{
	enum {
		BYTES_LOOKED_AT = 4096
	};
	struct value_form form = form_of(bytes);
	if (form.entry_size != sizeof(uint64_t))
		return form.entry_size != 0;
	/* Other files can start like an address too. A walk can end in data, but most words are code or zero. */
	struct cursor c = cursor_over_endian(span_head(bytes, BYTES_LOOKED_AT), form.big_endian);
	int lead = 0;
	while (cursor_remaining(&c) >= sizeof(uint64_t)) {
		uint64_t word = cursor_u64(&c), top_byte = word >> 56;
		bool is_utf32 = (word >> 32) - 1 < INT8_MAX && (uint32_t)word - 1 < INT8_MAX;
		lead += (top_byte == 0 && !is_utf32) || top_byte == UINT8_MAX ? 1 : -1;
	}
	return lead > 0 && !span_starts_with(bytes, ELFMAG);
}

static bool read_entry(struct cursor *c, struct value_form form, struct bpf_stack_build_id *ret)
{
	*ret = (struct bpf_stack_build_id){ 0 };
	if (form.entry_size == sizeof(*ret)) {
		ret->status = (int32_t)cursor_u32(c);
		cursor_copy(c, ret->build_id, sizeof(ret->build_id));
	}
	ret->offset = cursor_u64(c);
	if (form.entry_size != sizeof(*ret) && ret->ip)
		ret->status = BPF_STACK_BUILD_ID_IP;
	return !cursor_failed(c) && (uint32_t)ret->status <= BPF_STACK_BUILD_ID_IP;
}

/* Empty entries, which pad each value of a map, separate the stacks. */
static struct symv_error *parse_raw(struct stack_parser *parser)
{
	struct value_form form = form_of(parser->input);
	struct cursor c = cursor_over_endian(parser->input, form.big_endian);
	while (cursor_remaining(&c)) {
		const uint8_t *start = c.next;
		struct bpf_stack_build_id entry;
		if (!read_entry(&c, form, &entry)) {
			stack_parser_note_damage(parser, start,
						 cursor_failed(&c) ? "cut inside an entry"
								   : "an entry has no valid status");
			break;
		}
		if (entry.status == BPF_STACK_BUILD_ID_EMPTY)
			TRY(stack_parser_end_stack(parser,
						   &(struct symv_bpf_stack){ .id = parser->result->stacks.count }));
		else if (!array_append(&parser->frames, entry))
			return error_no_memory();
	}
	return stack_parser_end_stack(parser, &(struct symv_bpf_stack){ .id = parser->result->stacks.count });
}

struct symv_error *stack_parser_add_value(struct stack_parser *parser, struct span value, uint64_t id,
					  const uint8_t *where)
{
	struct value_form form = form_of(value);
	struct cursor c = cursor_over_endian(value, form.big_endian);
	/* A value of one word is a count. */
	bool valid = form.entry_size && value.size % form.entry_size == 0 && value.size > sizeof(uint64_t);
	struct bpf_stack_build_id entry;
	while (valid && cursor_remaining(&c) && (valid = read_entry(&c, form, &entry)) &&
	       entry.status != BPF_STACK_BUILD_ID_EMPTY)
		if (!array_append(&parser->frames, entry))
			return error_no_memory();
	if (!valid) {
		parser->frames.count = 0;
		stack_parser_note_damage(parser, where,
					 "neither addresses nor struct bpf_stack_build_id (BPF_F_STACK_BUILD_ID), and "
					 "not described by BTF: the value");
	}
	return stack_parser_end_stack(parser, &(struct symv_bpf_stack){ .id = id });
}

static struct symv_error *parse_object(struct stack_parser *parser, struct json_item object)
{
	struct json_item type = json_member(object, "type");
	struct json_item data = type.kind == JSON_STRING ? json_member(object, "data") : type;
	if (type.kind == JSON_STRING && data.kind)
		return bpftrace_read_message(parser, type.text, data);
	return object.is_cut ? NULL : bpftool_read_object(parser, object);
}

static struct symv_error *parse_json(struct stack_parser *parser, struct json_item whole)
{
	if (whole.is_cut)
		stack_parser_note_damage(parser, whole.text.data + whole.text.size, "the JSON is cut");
	if (whole.kind == JSON_OBJECT)
		return parse_object(parser, whole);
	for (struct json_item element; json_next(&whole.text, &element);) {
		if (element.kind == JSON_OBJECT)
			TRY(parse_object(parser, element));
		else
			stack_parser_note_damage(parser, element.text.data, "not an element of a map: the JSON");
	}
	return NULL;
}

/* A shell's prompt can start with a bracket too. */
static bool starts_json(struct span line)
{
	struct span second = span_head(text_trim(span_after(line, 1)), 1);
	return span_starts_with(line, "{") ||
	       (span_starts_with(line, "[") && (!second.size || span_is(second, "{") || span_is(second, "]")));
}

/* The outputs of any number of commands. Other lines, such as pasted prompts, are passed over. */
static struct symv_error *parse_text(struct stack_parser *parser)
{
	const uint8_t *end = parser->input.data + parser->input.size;
	bool found = false;
	for (struct span rest = parser->input, line; text_next_line(&rest, &line);) {
		line = text_trim(line);
		if (starts_json(line)) {
			struct json_item whole;
			rest = span_of(line.data, (size_t)(end - line.data));
			json_next(&rest, &whole);
			TRY(parse_json(parser, whole));
			found = true;
		} else if (span_starts_with(line, "key:")) {
			rest = span_of(line.data, (size_t)(end - line.data));
			TRY(bpftool_read_text(parser, &rest));
			found = true;
		} else {
			found |= span_is(line, "Found 0 elements");
		}
	}
	if (found)
		return bpftool_follow_references(parser);
	return error_new(SYMV_ERROR_INVALID,
			 "%s: not BPF stacks; give a stack map's raw values, or the output of `bpftool map dump` or of "
			 "`bpftrace -f json`. `symvault log` reads bpftrace's text",
			 parser->name);
}

struct symv_error *bpf_stacks_parse(struct span bytes, const char *name, const char *key, struct bpf_stacks *ret)
{
	scoped(parser_release) struct stack_parser parser = {
		.name = name,
		.input = bytes,
		.key_fields = span_of_string(key),
		.result = ret,
	};
	if (bytes.size == 0)
		return error_new(SYMV_ERROR_INVALID, "%s: the file is empty", name);
	TRY(bpf_stacks_look_raw(bytes) ? parse_raw(&parser) : parse_text(&parser));
	return ret->stacks.count ? NULL : take_ptr(ret->damage);
}
