/* What a kernel says of itself: its banner, the header of a report, and its offset. */
#include "log/dialects/readers.h"

enum {
	KERNEL_BUILD_ID_DIGITS = 40
};

/* How many numbers, with dots between them, the word starts with. */
static size_t leading_numbers(struct span word)
{
	size_t count = 0;
	while ((count == 0 || take_text(&word, ".")) && take_while(&word, is_decimal_digit).size)
		count++;
	return count;
}

static bool is_build_number(struct span word)
{
	return take_text(&word, "#") && take_while(&word, is_decimal_digit).size;
}

static bool is_build_id(struct span word)
{
	return take_while(&word, is_hex_digit).size == KERNEL_BUILD_ID_DIGITS && word.size == 0;
}

static bool is_time_of_day(struct span word)
{
	return word.size == strlen("09:00:01") && is_decimal_digit(word.data[0]) && word.data[2] == ':' &&
	       word.data[5] == ':';
}

struct log_build log_build_in(struct span text)
{
	struct log_build build = { 0 };
	struct span word, previous = { 0 }, earlier = { 0 };
	for (; (word = text_next_word(&text)).size; earlier = previous, previous = word) {
		if (!build.number.size && is_build_number(word))
			build.number = word;
		else if (build.number.size && span_is(previous, "Debian") && leading_numbers(word) >= 2)
			build.package = word;
		else if (build.number.size && !build.date.size && is_time_of_day(word) && earlier.size)
			build.date = span_of(earlier.data, (size_t)(word.data - earlier.data) + word.size);
	}
	return build;
}

/* The letters of "Tainted: G W" are capitals, and the release may be a bare word, such as "syzkaller". */
static bool can_be_release(struct span word)
{
	for (size_t i = 0; i < word.size; i++)
		if (word.data[i] < 'A' || word.data[i] > 'Z')
			return !span_is(word, "tainted") && !span_is(word, "Tainted:");
	return false;
}

static bool starts_with_taint(struct span text)
{
	take_blanks(&text);
	return span_starts_with(text, "Not tainted") || span_starts_with(text, "Tainted:");
}

/*
 * The release is the word before the build's number: "Not tainted 6.1.0-59-amd64 #1", lockdep's "6.1.0 #1 Not", or
 * uname's. A mail program can wrap the line on either side of it.
 */
static void read_release(struct span line, bool tells_taint, struct log_facts *ret)
{
	struct span previous = { 0 };
	bool follows_taint = false;
	for (struct span word; (word = text_next_word(&line)).size; previous = word) {
		size_t numbers = leading_numbers(previous);
		if (!ret->release.size && is_build_number(word) &&
		    (numbers >= (tells_taint ? 2 : 3) ||
		     ((follows_taint || starts_with_taint(line)) && can_be_release(previous)))) {
			ret->release = previous;
			ret->build = span_of(word.data, word.size + line.size);
		} else if (ret->release.size && is_build_id(word)) {
			ret->build_id = word;
		}
		follows_taint |= span_is(word, "tainted") || span_is(word, "Tainted:");
	}
	if (!ret->release.size && tells_taint && leading_numbers(previous) >= 3)
		ret->release = previous;
}

static bool starts_report(struct span line)
{
	return contains(line, "[ cut here ]") || contains(line, "BUG: ") || contains(line, "Unable to handle kernel") ||
	       contains(line, "INFO: task ") || contains(line, "WARNING: possible ");
}

bool kernel_read_facts(struct span line, struct log_facts *ret)
{
	*ret = (struct log_facts){ .starts_report = starts_report(line) };
	struct span rest = line;
	if (take_through(&rest, "Linux version ", NULL)) {
		struct span word = text_next_word(&rest);
		ret->starts_boot =
			leading_numbers(word) >= 2 || (span_starts_with(rest, " (") && contains(rest, ") #"));
		ret->release = ret->starts_boot ? word : ret->release;
		ret->build = rest;
	} else if (contains(line, "Not tainted") || contains(line, "Tainted:")) {
		read_release(line, true, ret);
	} else if (take_through(&rest, "Kernel Offset: ", NULL)) {
		ret->has_slide = take_text(&rest, "disabled") || take_hex(&rest, &ret->slide);
	} else if (contains(line, " #")) {
		read_release(line, false, ret);
	}
	return ret->starts_report || ret->release.size || ret->has_slide;
}
