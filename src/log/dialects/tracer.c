/* The stacks of bpftrace, bcc and perf script. */
#include "log/dialects/readers.h"

enum {
	SHORTEST_ADDRESS = 6, /* digits */
	SHORTEST_BARE_ADDRESS = 8,
	SHORTEST_BUILD_ID = 16,
};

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

/* bcc prints Python's bytes, with or without the tag inside the quotes. Gives what stood before them. */
static struct span take_quotes(struct span *line)
{
	struct span rest = text_trim(*line), before;
	if (!span_ends_with(rest, "'") || !take_through(&rest, "b'", &before) || rest.size == 0)
		return (struct span){ 0 };
	*line = span_head(rest, rest.size - 1);
	return before;
}

static enum log_side side_of(struct span object, uint64_t address)
{
	if (span_is(object, "kernel") || span_is(object, "kernel.kallsyms") || log_is_kernel_address(address))
		return LOG_SIDE_KERNEL;
	return contains(object, "/") || contains(object, ".so") ? LOG_SIDE_USER : LOG_SIDE_EITHER;
}

/* `before` ends with the address, where there is one. */
static bool read_named(struct span before, struct span name, struct span offset, struct log_frame *ret)
{
	ret->kind = is_build_id(name) ? LOG_FRAME_BUILD_ID : LOG_FRAME_SYMBOL;
	*(ret->kind == LOG_FRAME_BUILD_ID ? &ret->build_id : &ret->symbol) = name;
	if (name.size == 0 || !(ret->build_id.size ? text_parse_hex : parse_offset)(offset, &ret->offset))
		return false;
	struct span earlier = before, previous = take_last_word(&earlier);
	uint64_t address;
	if (parse_address(previous, &address)) {
		ret->address = address;
		before = earlier;
	} else if (ret->object.size && text_parse_hex(previous, &address)) {
		/* perf gives a process's addresses as offsets in their files. */
		before = earlier;
	}
	ret->side = side_of(ret->object, ret->address);
	if (is_only_prefix(before))
		return true;
	/* The end of a C++ name with spaces. */
	*ret = (struct log_frame){ .kind = LOG_FRAME_OPAQUE, .side = LOG_SIDE_USER, .traced = true };
	return span_ends_with(name, ")") || span_is(name, "const") || contains(name, "::") || contains(name, ">");
}

/* A line that holds one frame and nothing else. */
bool tracer_read_frame(struct span line, struct log_frame *ret)
{
	*ret = (struct log_frame){ .traced = true };
	struct span whole = text_trim(line), tag = take_tracer_object(&line), before_quotes = take_quotes(&line);
	ret->object = tag.size ? tag : take_tracer_object(&line);
	struct span word = take_last_word(&line), offset;
	if (before_quotes.size && text_trim(line).size == 0)
		line = before_quotes;
	if (take_last(&word, '+', &offset))
		return read_named(line, word, offset, ret);
	struct span earlier = line, previous = take_last_word(&earlier);
	if (is_build_id(previous)) {
		ret->kind = LOG_FRAME_BUILD_ID;
		ret->build_id = previous;
		return text_parse_hex(word, &ret->offset) && is_only_prefix(earlier);
	}
	uint64_t number;
	if (parse_address(word, &ret->address)) {
		ret->kind = LOG_FRAME_ADDRESS;
		bool repeated = text_parse_hex(previous, &number) && number == ret->address;
		return is_only_prefix(repeated ? earlier : line);
	}
	*ret = (struct log_frame){ .kind = LOG_FRAME_OPAQUE, .traced = true };
	bool is_small_address = span_starts_with(word, "0x") && text_parse_hex(word, &number) && is_only_prefix(line);
	return is_small_address || contains(whole, "[unknown]");
}
