/* How a kernel says that an address is a PC. */
#include <elf.h>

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

struct label {
	const char *phrase;
	uint16_t machine; /* if it is a line of a dump of registers, and only one machine has it */
};

/* The first that fits counts. */
static const struct label labels[] = {
	{ "rip: 0023:", EM_386 },
	{ "rip:", EM_X86_64 },
	{ "eip:", EM_386 },
	{ "pc :", EM_AARCH64 },
	{ "nip ", EM_PPC64 },
	{ "nip:", EM_PPC64 },
	{ "rip " },
	{ "ip:" },
	{ "eip is at" },
	{ "pc is at" },
	{ "pc:" },
	{ "epc " },
	{ "epc:" },
	{ "era:" },
	{ "tpc:" },
	{ "psw :" },
	{ "interrupt:" },
	{ "idling at" },
	{ "warning: cpu:" },
	{ "warning: at" },
	{ "kernel bug at" },
	{ "cfi failure at" },
	{ "faulting instruction address:" },
	/* KFENCE finds these by a page fault. Its other reports, like KASAN's, come from a call. */
	{ "kfence: out-of-bounds" },
	{ "kfence: use-after-free" },
	{ "kfence: invalid read" },
	{ "kfence: invalid write" },
};

static const struct label *find_label(struct span text)
{
	for (size_t at = 0; at < text.size; at++) {
		if (at > 0 && is_module_byte(text.data[at - 1]))
			continue;
		for (const struct label *label = labels; label < labels + ARRAY_SIZE(labels); label++)
			if ((text.data[at] | 0x20) == label->phrase[0] &&
			    starts_with_phrase(span_after(text, at), label->phrase))
				return label;
	}
	return NULL;
}

void kernel_read_pc_label(struct span before, struct log_frame *frame)
{
	const struct label *label = find_label(before);
	/* Recent kernels: "WARNING: file.c:12 at". In lower case the word alone could be a syslog level. */
	frame->exact |= label || contains(before, "WARNING:");
	frame->machine = label ? label->machine : EM_NONE;
	if (frame->machine == EM_AARCH64 && frame->kind == LOG_FRAME_ADDRESS && frame->address <= UINT32_MAX)
		frame->machine = EM_ARM;
}
