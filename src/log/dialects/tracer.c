/* The stacks of bpftrace, bcc and perf script. */
#include "log/dialects/readers.h"

enum {
	SHORTEST_ADDRESS = 6, /* digits */
	SHORTEST_BARE_ADDRESS = 8,
	SHORTEST_BUILD_ID = 16,
};

static bool parse_offset(struct span text, uint64_t *ret)
{
	return span_starts_with(text, "0x") ? text_parse_hex(text, ret) : text_parse_decimal(text, ret);
}

static bool parse_address(struct span word, uint64_t *ret)
{
	size_t shortest = span_starts_with(word, "0x") ? strlen("0x") + SHORTEST_ADDRESS : SHORTEST_BARE_ADDRESS;
	return word.size >= shortest && text_parse_hex(word, ret);
}

static bool is_build_id(struct span word)
{
	struct span rest = word;
	return take_while(&rest, is_hex_digit).size == word.size && word.size % 2 == 0 && word.size > SHORTEST_BUILD_ID;
}

static bool is_not_blank(uint8_t byte)
{
	return byte > ' ';
}

static struct span take_last_word(struct span *line)
{
	*line = text_trim(*line);
	struct span word = trailing(*line, is_not_blank);
	line->size -= word.size;
	return word;
}

/* Only quoting, or the end of a log's own prefix, may stand before a frame that has so little shape. */
static bool is_only_prefix(struct span before)
{
	before = text_trim(before);
	/* After "[<address>]" the kernel prints a size too, so a frame without one was cut. */
	if (span_ends_with(before, ">]"))
		return false;
	return before.size == 0 || span_ends_with(before, ">") || span_ends_with(before, "]") ||
	       span_ends_with(before, "]:") || span_ends_with(before, "kernel:") || span_is(before, "-");
}

/* bpftrace puts the object in parentheses, and bcc in brackets. */
static struct span take_tracer_object(struct span *line)
{
	struct span rest = *line;
	struct span word = take_last_word(&rest);
	bool wrapped = false;
	while (word.size >= 2 && (word.data[0] == '(' || word.data[0] == '[') &&
	       word.data[word.size - 1] == (word.data[0] == '(' ? ')' : ']')) {
		word = span_of(word.data + 1, word.size - 2);
		wrapped = true;
	}
	if (!wrapped)
		return (struct span){ 0 };
	*line = rest;
	return span_is(word, "unknown") ? (struct span){ 0 } : word;
}

/* A line that holds one frame and nothing else, as bpftrace and bcc print them. */
bool tracer_read_frame(struct span line, struct log_frame *ret)
{
	*ret = (struct log_frame){ .leads_stack = true, .object = take_tracer_object(&line) };
	struct span word = take_last_word(&line);
	if (span_starts_with(word, "b'") && word.size > 3 && span_ends_with(word, "'"))
		word = span_of(word.data + 2, word.size - 3);
	struct span earlier = line;
	struct span previous = take_last_word(&earlier);
	const uint8_t *plus = word.size ? memrchr(word.data, '+', word.size) : NULL;
	if (plus) {
		struct span name = span_head(word, (size_t)(plus - word.data));
		struct span offset = span_after(word, name.size + 1);
		ret->kind = is_build_id(name) ? LOG_FRAME_BUILD_ID : LOG_FRAME_SYMBOL;
		*(ret->kind == LOG_FRAME_BUILD_ID ? &ret->build_id : &ret->symbol) = name;
		bool has_address = parse_address(previous, &ret->address);
		if (!has_address)
			ret->address = 0;
		return name.size && is_only_prefix(has_address ? earlier : line) &&
		       (ret->build_id.size ? text_parse_hex : parse_offset)(offset, &ret->offset);
	}
	if (is_build_id(previous)) {
		ret->kind = LOG_FRAME_BUILD_ID;
		ret->build_id = previous;
		return text_parse_hex(word, &ret->offset) && is_only_prefix(earlier);
	}
	ret->kind = LOG_FRAME_ADDRESS;
	if (!parse_address(word, &ret->address))
		return false;
	uint64_t first;
	bool repeated = text_parse_hex(previous, &first) && first == ret->address;
	return is_only_prefix(repeated ? earlier : line);
}
