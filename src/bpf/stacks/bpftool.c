/* Dumps of maps: a stack map's bytes, and the records of a map with BTF, whose members say what they are. */
#include "base/cursor.h"
#include "base/io/text.h"
#include "bpf/stacks/parser.h"

static void add_byte(struct stack_parser *parser, struct span text, struct buffer *list)
{
	uint64_t byte;
	if (text_parse_hex(text, &byte) && byte <= UINT8_MAX)
		buffer_u8(list, (uint8_t)byte);
	else
		stack_parser_note_damage(parser, text.data, "not a byte in hex");
}

static struct symv_error *end_element(struct stack_parser *parser, const uint8_t *where)
{
	TRY(buffer_check(&parser->key));
	TRY(buffer_check(&parser->value));
	struct cursor key = cursor_over(buffer_span(&parser->key));
	uint64_t id = cursor_uint(&key, parser->key.size);
	struct span value = buffer_span(&parser->value);
	parser->key.size = parser->value.size = 0;
	return stack_parser_add_value(parser, value, cursor_failed(&key) ? parser->result->stacks.count : id, where);
}

/* "key:", "value:" and their bytes, on one line or on several. */
struct symv_error *bpftool_read_text(struct stack_parser *parser, struct span *rest)
{
	const uint8_t *where = text_next_word(rest).data;
	struct buffer *list = &parser->key;
	for (struct span ahead = *rest, word; (word = text_next_word(&ahead)).size; *rest = ahead) {
		uint8_t byte;
		if (span_is(word, "value:"))
			list = &parser->value;
		else if (word.size == 2 && text_parse_hex_bytes(word, &byte))
			buffer_u8(list, byte);
		else
			break;
	}
	struct span next = text_trim(span_head(*rest, strlen("\r\n<no entry>")));
	if (next.size == 0 && !rest->size)
		stack_parser_note_damage(parser, rest->data, "the dump is cut");
	else if (parser->value.size || !span_starts_with(next, "<"))
		return end_element(parser, where);
	parser->key.size = parser->value.size = 0;
	return NULL;
}

static void read_bytes(struct stack_parser *parser, struct json_item array, struct buffer *list)
{
	for (struct json_item byte; array.kind == JSON_ARRAY && json_next(&array.text, &byte);)
		add_byte(parser, byte.text, list);
}

static bool is_stack_id(struct span name)
{
	return span_ends_with(name, "stack_id") || span_ends_with(name, "stackid");
}

/* Numbers or hex strings, up to the first zero. */
static struct symv_error *add_addresses(struct stack_parser *parser, struct span list,
					const struct symv_bpf_stack *origin)
{
	for (struct json_item item; json_next(&list, &item);) {
		uint64_t address;
		if (!(item.kind == JSON_STRING ? text_parse_hex : text_parse_decimal)(item.text, &address)) {
			stack_parser_note_damage(parser, item.text.data, "not an address");
			parser->frames.count = 0;
			break;
		}
		if (address == 0)
			break;
		struct bpf_stack_build_id frame = { .status = BPF_STACK_BUILD_ID_IP, .ip = address };
		if (!array_append(&parser->frames, frame))
			return error_no_memory();
	}
	return stack_parser_end_stack(parser, origin);
}

/* Returns through `*ret_found` whether a member is a stack, even an empty one. */
static struct symv_error *add_stacks(struct stack_parser *parser, struct json_item record,
				     const struct symv_bpf_stack *origin, bool *ret_found)
{
	struct json_item member;
	for (struct span name; record.kind == JSON_OBJECT && json_next_member(&record.text, &name, &member);) {
		struct stack_reference reference = { .origin = *origin, .where = member.text.data };
		bool is_list = member.kind == JSON_ARRAY && span_ends_with(name, "stack");
		*ret_found |= is_list || is_stack_id(name);
		if (is_list)
			TRY(add_addresses(parser, member.text, origin));
		/* An error, such as for a kernel thread's user stack, is negative, even if its type is unsigned. */
		if (is_stack_id(name) && text_parse_decimal(member.text, &reference.key) &&
		    reference.key <= INT32_MAX && !array_append(&parser->references, reference))
			return error_no_memory();
	}
	return NULL;
}

static void read_origin(struct json_item record, struct symv_bpf_stack *origin)
{
	struct json_item member;
	for (struct span name; record.kind == JSON_OBJECT && json_next_member(&record.text, &name, &member);)
		if (!stack_origin_set(origin, name, member.text) && span_is(name, "count"))
			text_parse_decimal(member.text, &origin->count);
}

static struct symv_error *read_record(struct stack_parser *parser, struct json_item key, struct json_item value,
				      bool *ret_found)
{
	struct symv_bpf_stack origin = { .id = parser->record_count };
	if (value.kind == JSON_WORD)
		text_parse_decimal(value.text, &origin.count);
	read_origin(key, &origin);
	read_origin(value, &origin);
	TRY(add_stacks(parser, key, &origin, ret_found));
	TRY(add_stacks(parser, value, &origin, ret_found));
	parser->record_count += *ret_found;
	return NULL;
}

struct symv_error *bpftool_read_object(struct stack_parser *parser, struct json_item object)
{
	struct json_item key = { 0 }, value = { 0 }, formatted = { 0 }, member;
	for (struct span rest = object.text, name; json_next_member(&rest, &name, &member);) {
		if (span_is(name, "error")) {
			stack_parser_note_damage(parser, name.data,
						 "bpftool wrote an error in place of the map: the message");
			return NULL;
		}
		if (span_is(name, "key"))
			key = member;
		else if (span_is(name, "value"))
			value = member;
		else if (span_is(name, "formatted"))
			formatted = member;
	}
	/* An unused slot. */
	if (json_member(value, "error").kind)
		return NULL;
	/* With -j the members come beside the bytes, and without it in their place. */
	bool is_record = false;
	if (formatted.kind)
		TRY(read_record(parser, json_member(formatted, "key"), json_member(formatted, "value"), &is_record));
	else
		TRY(read_record(parser, value.kind ? key : object, value, &is_record));
	if (is_record)
		return NULL;
	read_bytes(parser, key, &parser->key);
	read_bytes(parser, value, &parser->value);
	return end_element(parser, object.text.data);
}

struct symv_error *bpftool_follow_references(struct stack_parser *parser)
{
	if (parser->references.count == 0)
		return NULL;
	struct bpf_stacks *result = parser->result;
	scoped(map_release) struct map stack_with_key = { 0 };
	for (size_t i = 0; i < result->stacks.count; i++) {
		uint64_t key = result->stacks.items[i].id;
		if (map_get(&stack_with_key, key) != MAP_ABSENT)
			return error_new(
				SYMV_ERROR_INVALID,
				"%s: two stacks have the key %llu; give one stack map, and the maps that refer to it",
				parser->name, (unsigned long long)key);
		if (!map_put(&stack_with_key, key, i))
			return error_no_memory();
	}
	auto_free struct symv_bpf_stack *listed = result->stacks.items;
	memset(&result->stacks, 0, sizeof(result->stacks));
	for (size_t i = 0; i < parser->references.count; i++) {
		const struct stack_reference *reference = &parser->references.items[i];
		uint64_t index = map_get(&stack_with_key, reference->key);
		if (index == MAP_ABSENT) {
			stack_parser_note_damage(parser, reference->where,
						 "no stack has this ID, so dump the stack map after its records, into "
						 "the same file: the ID");
			continue;
		}
		struct symv_bpf_stack stack = reference->origin;
		stack.frames = listed[index].frames;
		stack.frame_count = listed[index].frame_count;
		if (!array_append(&result->stacks, stack))
			return error_no_memory();
	}
	return NULL;
}
