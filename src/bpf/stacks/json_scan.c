#include "bpf/stacks/json_scan.h"

static bool separates(uint8_t byte)
{
	return byte <= ' ' || byte == ',' || byte == ':';
}

/* The position of the quote or bracket that closes the first byte, or the size if there is none. */
static size_t find_close(struct span text)
{
	bool in_string = false;
	size_t depth = 0;
	for (size_t i = 0; i < text.size; i++) {
		uint8_t byte = text.data[i];
		if (byte == '"')
			in_string = !in_string;
		else if (in_string)
			i += byte == '\\';
		else if (byte == '[' || byte == '{')
			depth++;
		else if (byte == ']' || byte == '}')
			depth--;
		if (!in_string && depth == 0)
			return i;
	}
	return text.size;
}

bool json_next(struct span *rest, struct json_item *ret)
{
	while (rest->size && separates(rest->data[0]))
		*rest = span_after(*rest, 1);
	*ret = (struct json_item){ .text = *rest };
	if (rest->size == 0)
		return false;
	uint8_t first = rest->data[0];
	ret->kind = first == '"' ? JSON_STRING : first == '[' ? JSON_ARRAY : first == '{' ? JSON_OBJECT : JSON_WORD;
	size_t end = ret->kind == JSON_WORD ? 1 : find_close(*rest);
	while (ret->kind == JSON_WORD && end < rest->size && !separates(rest->data[end]))
		end++;
	ret->text = span_after(span_head(*rest, end), ret->kind != JSON_WORD);
	ret->is_cut = ret->kind != JSON_WORD && end == rest->size;
	*rest = span_after(*rest, end + 1);
	return true;
}

bool json_next_member(struct span *rest, struct span *ret_name, struct json_item *ret)
{
	if (!json_next(rest, ret))
		return false;
	*ret_name = ret->text;
	return json_next(rest, ret);
}

struct json_item json_member(struct json_item object, const char *name)
{
	struct json_item member;
	for (struct span found; object.kind == JSON_OBJECT && json_next_member(&object.text, &found, &member);)
		if (span_is(found, name))
			return member;
	return (struct json_item){ .text = span_head(object.text, 0) };
}
