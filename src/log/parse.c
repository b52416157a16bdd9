/* Frames are found by their own shape, never by their column, so any prefix or quoting may come before them. */
#include "log/parse.h"

#include "base/scope.h"
#include "log/scan.h"

#define ESCAPE "\x1b["
#define NO_BREAK_SPACE "\xc2\xa0"

enum {
	SHORTEST_ADDRESS = 6, /* digits */
	SHORTEST_BARE_ADDRESS = 8,
	SHORTEST_BUILD_ID = 16,
	LONGEST_MODULE_NAME = 64,
	LONGEST_MODULE_TAG = 128, /* with a build ID */
	LOWEST_CODE_ADDRESS = 0x8000,
};

static bool is_colour_parameter(uint8_t byte)
{
	return is_decimal_digit(byte) || byte == ';' || byte == ':';
}

static void take_plain_text(struct span *line, struct buffer *out)
{
	if (take_text(line, ESCAPE)) {
		take_while(line, is_colour_parameter);
		*line = span_after(*line, 1);
	} else if (take_text(line, NO_BREAK_SPACE)) {
		buffer_u8(out, ' ');
	} else if (take_text(line, "+0X")) {
		buffer_text(out, "+0x");
	} else if (take_text(line, "/0X")) {
		buffer_text(out, "/0x");
	} else {
		buffer_u8(out, line->data[0]);
		*line = span_after(*line, 1);
	}
}

struct span log_plain_line(struct span line, struct buffer *scratch)
{
	if (!contains(line, ESCAPE) && !contains(line, NO_BREAK_SPACE) && !contains(line, "+0X"))
		return line;
	scratch->size = 0;
	while (line.size)
		take_plain_text(&line, scratch);
	return buffer_span(scratch);
}

static bool is_module_byte(uint8_t byte)
{
	return is_symbol_byte(byte) || byte == '-';
}

static bool is_path_byte(uint8_t byte)
{
	return byte > ' ' && byte != '(' && byte != ')' && byte != '"' && byte != '\'' && byte != '>' && byte != '[' &&
	       byte != ']';
}

/* In either case, and with any run of blanks for a space. The phrase is in lower case. */
static bool starts_with_phrase(struct span text, const char *phrase)
{
	for (; *phrase; phrase++) {
		if (text.size == 0 || (text.data[0] == '\t' ? ' ' : text.data[0] | 0x20) != *phrase)
			return false;
		text = span_after(text, 1);
		if (*phrase == ' ')
			take_blanks(&text);
	}
	return true;
}

/* What each architecture prints before the address at which it stopped. */
static bool announces_pc(struct span before)
{
	static const char *const markers[] = {
		"rip:", "rip ", "ip:",  "eip:", "eip is at", "pc is at",   "pc :",          "nip ",        "nip:",
		"epc ", "epc:", "era:", "tpc:", "psw :",     "interrupt:", "warning: cpu:", "warning: at",
	};
	for (size_t at = 0; at < before.size; at++) {
		bool starts_word = at == 0 || !is_module_byte(before.data[at - 1]);
		for (size_t i = 0; starts_word && i < ARRAY_SIZE(markers); i++) {
			if (starts_with_phrase(span_after(before, at), markers[i]))
				return true;
		}
	}
	/* Recent kernels: "WARNING: file.c:12 at". In lower case the word alone could be a syslog level. */
	return contains(before, "WARNING:");
}

/* "[module]" or "[module BUILDID]" */
static void take_module(struct span *rest, struct log_frame *ret)
{
	struct span after = *rest;
	take_blanks(&after);
	if (!take_text(&after, "["))
		return;
	struct span name = take_while(&after, is_module_byte);
	take_blanks(&after);
	struct span build_id = take_while(&after, is_hex_digit);
	uint64_t number;
	/* On a line that was joined from several, the next frame's address or time stamp comes here. */
	bool is_number = contains(name, ".");
	is_number |= name.size >= SHORTEST_BARE_ADDRESS && text_parse_hex(name, &number);
	if (!take_text(&after, "]") || name.size == 0 || name.size > LONGEST_MODULE_NAME || is_number)
		return;
	ret->object = name;
	ret->build_id = build_id;
	*rest = after;
}

/* The line ends inside "[module]". */
static bool is_cut_module(struct span rest)
{
	take_blanks(&rest);
	return take_text(&rest, "[") && !span_starts_with(rest, "<") && rest.size < LONGEST_MODULE_TAG &&
	       !contains(rest, "]");
}

static bool is_address_punctuation(uint8_t byte)
{
	return byte == ' ' || byte == '>' || byte == ']' || byte == '(' || byte == '?';
}

/* The address that older kernels print just before the symbol, or zero. */
static uint64_t address_before(struct span before)
{
	before.size -= trailing(before, is_address_punctuation).size;
	struct span digits = trailing(before, is_hex_digit);
	uint64_t address;
	bool whole = digits.size == 2 * sizeof(uint32_t) || digits.size == 2 * sizeof(uint64_t);
	return whole && text_parse_hex(digits, &address) ? address : 0;
}

static bool next_kernel_frame(struct span *line, struct log_frame *ret)
{
	struct span rest = *line;
	for (struct span piece; take_through(&rest, "+0x", &piece);) {
		*ret = (struct log_frame){ .kind = LOG_FRAME_KERNEL, .symbol = trailing(piece, is_symbol_byte) };
		if (!ret->symbol.size || !take_hex(&rest, &ret->offset) || !take_text(&rest, "/0x") ||
		    !take_hex(&rest, &ret->size))
			continue;
		struct span before = span_head(*line, (size_t)(ret->symbol.data - line->data));
		ret->exact = ret->offset == 0 || announces_pc(before);
		ret->unreliable = span_ends_with(text_trim(before), "?");
		ret->address = address_before(before);
		take_module(&rest, ret);
		if (!ret->object.size && is_cut_module(rest))
			return false;
		/* arm64 marks a PC that it took from saved registers. */
		ret->exact |= take_text(&rest, " (P)");
		*line = rest;
		return true;
	}
	return false;
}

/* What is left of "name+0x10/0x40" on a line that was cut, or ARM's "(name)", but not the label of another field. */
static bool starts_with_name(struct span rest)
{
	take_text(&rest, "? ");
	struct span name = take_while(&rest, is_symbol_byte);
	if (name.size == 0)
		return span_starts_with(rest, "(");
	take_blanks(&rest);
	return rest.size == 0 || rest.data[0] == '+' || rest.data[0] == '>' ||
	       (rest.data[0] == '[' && !span_starts_with(rest, "[<"));
}

/* "[<ffffffff81000000>]", from a kernel without kallsyms. */
static bool next_bracketed_address(struct span *line, struct log_frame *ret)
{
	struct span rest = *line;
	while (take_through(&rest, "[<", NULL)) {
		*ret = (struct log_frame){ .kind = LOG_FRAME_ADDRESS };
		struct span before = span_head(*line, line->size - rest.size);
		if (!take_hex(&rest, &ret->address) || !take_text(&rest, ">]"))
			continue;
		take_blanks(&rest);
		/* /proc/PID/stack hides the first and, where it has no symbol, prints the address again. */
		if (span_starts_with(rest, "0x"))
			take_hex(&rest, &ret->address);
		if (ret->address == 0 || starts_with_name(rest))
			continue;
		ret->exact = announces_pc(before);
		*line = rest;
		return true;
	}
	return false;
}

/* "path(symbol+0x15)[0x401165]", where the symbol, the offset or the parentheses can be missing. */
static bool read_glibc_place(struct span before, struct log_frame *ret)
{
	before.size -= span_ends_with(before, " ");
	if (span_ends_with(before, ")")) {
		before.size--;
		struct span place = trailing(before, is_path_byte);
		before.size -= place.size;
		if (!span_ends_with(before, "("))
			return false;
		before.size--;
		if (place.size && (!take_through(&place, "+", &ret->symbol) || !take_hex(&place, &ret->offset)))
			return false;
	}
	ret->object = trailing(before, is_path_byte);
	if (ret->object.size == 0 || span_ends_with(ret->object, ":"))
		*ret = (struct log_frame){ .kind = LOG_FRAME_ADDRESS, .address = ret->address };
	else if (!ret->symbol.size && !ret->offset)
		ret->offset = ret->address; /* it was not relocated */
	return true;
}

/* A boot log has "acpi_id[0xff]" and "address[0xfec00000] gsi_base[0]", which are not "app[0x401165]". */
static bool has_glibc_shape(struct span before, const struct log_frame *frame, struct span after)
{
	if (frame->address < LOWEST_CODE_ADDRESS)
		return false;
	return frame->kind == LOG_FRAME_ADDRESS || contains(frame->object, "/") ||
	       span_ends_with(text_trim(before), ")") || text_trim(after).size == 0;
}

static bool next_glibc_frame(struct span *line, struct log_frame *ret)
{
	struct span rest = *line;
	for (struct span before; take_through(&rest, "[0x", &before);) {
		*ret = (struct log_frame){ .kind = LOG_FRAME_FILE };
		if (take_hex(&rest, &ret->address) && take_text(&rest, "]") && read_glibc_place(before, ret) &&
		    has_glibc_shape(before, ret, rest)) {
			*line = rest;
			return true;
		}
	}
	return false;
}

/* "#0 0x55d0c0a01165 in run (/usr/bin/app+0x1165) (BuildId: 9f3c)". A sanitizer steps back into the call itself. */
static bool next_sanitizer_frame(struct span *line, struct log_frame *ret)
{
	struct span rest = *line;
	for (struct span before; take_through(&rest, "+0x", &before);) {
		*ret = (struct log_frame){ .kind = LOG_FRAME_FILE, .exact = true };
		const uint8_t *open = before.size ? memrchr(before.data, '(', before.size) : NULL;
		if (!open || !take_hex(&rest, &ret->offset) || !take_text(&rest, ")"))
			continue;
		ret->object = span_after(before, (size_t)(open - before.data) + 1);
		take_blanks(&rest);
		if (take_text(&rest, "(BuildId: "))
			ret->build_id = take_while(&rest, is_hex_digit);
		bool numbered = take_through(&before, "#", NULL);
		if (numbered && take_through(&before, " 0x", NULL))
			take_hex(&before, &ret->address);
		if (ret->object.size && (numbered || ret->build_id.size || contains(ret->object, "/"))) {
			*line = rest;
			return true;
		}
	}
	return false;
}

/* "app[812]: segfault at 0 ip 55d0c0a01165 sp ... in app[55d0c0a01000+2000]". Since 6.9 the file offset comes first. */
static bool read_fault(struct span line, struct log_frame *ret)
{
	*ret = (struct log_frame){ .kind = LOG_FRAME_FAULT, .exact = true };
	struct span head, process;
	if ((!take_through(&line, " ip ", &head) && !take_through(&line, " ip:", &head)) ||
	    !take_hex(&line, &ret->address) || !span_starts_with(line, " sp"))
		return false;
	while (take_through(&head, "]", &process))
		ret->pid = pid_from(trailing(process, is_decimal_digit));
	if (!take_through(&line, " in ", NULL) || !take_through(&line, "[", &ret->object) ||
	    !take_hex(&line, &ret->mapping_start)) {
		ret->kind = LOG_FRAME_ADDRESS;
		return true;
	}
	if (take_text(&line, ",")) {
		ret->offset = ret->mapping_start;
		take_hex(&line, &ret->mapping_start);
	}
	return take_text(&line, "+") && take_hex(&line, &ret->size) && take_text(&line, "]");
}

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
static bool read_tracer_frame(struct span line, struct log_frame *ret)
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

/* "RIP: 0010:0xffffffffc0170c48", from code that has no symbol. */
static bool read_bare_pc(struct span line, struct log_frame *ret)
{
	*ret = (struct log_frame){ .kind = LOG_FRAME_ADDRESS, .exact = true };
	struct span before;
	return take_through(&line, "0x", &before) && announces_pc(before) && !contains(before, "WARNING:") &&
	       !span_ends_with(before, "+") && take_hex(&line, &ret->address) && text_trim(line).size == 0;
}

bool log_next_frame(struct log_frames *frames, struct log_frame *ret)
{
	/* A line holds one kind of frame. Staying with it keeps a long line from being searched for the others. */
	static bool (*const readers[])(struct span *, struct log_frame *) = {
		next_kernel_frame,
		next_glibc_frame,
		next_sanitizer_frame,
		next_bracketed_address,
	};
	if (frames->started)
		return frames->rest.size && readers[frames->reader](&frames->rest, ret);
	frames->started = true;
	for (frames->reader = 0; frames->reader < ARRAY_SIZE(readers); frames->reader++) {
		if (readers[frames->reader](&frames->rest, ret))
			return true;
	}
	struct span line = frames->rest;
	frames->rest = (struct span){ 0 };
	return read_fault(line, ret) || read_bare_pc(line, ret) || read_tracer_frame(line, ret);
}
