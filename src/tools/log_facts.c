#include "tools/log_parse.h"
#include "tools/log_scan.h"

enum {
	KERNEL_BUILD_ID_DIGITS = 40
};

static bool looks_like_release(struct span word)
{
	return take_while(&word, is_decimal_digit).size && take_text(&word, ".") &&
	       take_while(&word, is_decimal_digit).size;
}

/* The release is the word before the build's number: "Not tainted 6.1.0-59-amd64 #1", or lockdep's "6.1.0 #1 Not". */
static void read_release(struct span line, struct log_facts *ret)
{
	struct span previous = { 0 };
	for (struct span word; (word = text_next_word(&line)).size; previous = word) {
		struct span digits = word;
		if (!ret->release.size && word.data[0] == '#' && looks_like_release(previous))
			ret->release = previous;
		else if (ret->release.size && take_while(&digits, is_hex_digit).size == KERNEL_BUILD_ID_DIGITS &&
			 digits.size == 0)
			ret->build_id = word;
	}
}

static bool starts_report(struct span line)
{
	return contains(line, "[ cut here ]") || contains(line, "BUG: ") || contains(line, "Unable to handle kernel") ||
	       contains(line, "INFO: task ") || contains(line, "WARNING: possible ");
}

bool log_line_facts(struct span line, struct log_facts *ret)
{
	*ret = (struct log_facts){ .starts_report = starts_report(line) };
	struct span rest = line;
	if (take_through(&rest, "Linux version ", NULL)) {
		struct span word = text_next_word(&rest);
		ret->starts_boot = looks_like_release(word);
		ret->release = ret->starts_boot ? word : ret->release;
	} else if (contains(line, "Not tainted") || contains(line, "Tainted:")) {
		read_release(line, ret);
	} else if (take_through(&rest, "Kernel Offset: ", NULL)) {
		ret->has_slide = take_text(&rest, "disabled") || take_hex(&rest, &ret->slide);
	} else if (take_through(&rest, "==", NULL)) {
		struct span digits = take_while(&rest, is_decimal_digit);
		ret->pid = take_text(&rest, "==") ? pid_from(digits) : 0;
	}
	return ret->starts_report || ret->release.size || ret->has_slide || ret->pid;
}
