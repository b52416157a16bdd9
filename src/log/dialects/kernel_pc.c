/* How a kernel says that an address is a PC. */
#include "log/dialects/readers.h"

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
bool kernel_announces_pc(struct span before)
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
