#include "input/core/signal.h"

#include <inttypes.h>

#include "base/cursor.h"

enum {
	SIGNAL_ILL = 4,
	SIGNAL_BUS = 7,
	SIGNAL_FPE = 8,
	SIGNAL_SEGV = 11,
	SIGNAL_SYS = 31,
	/* Values of si_code. */
	SENT_BY_KILL = 0,
	SENT_BY_QUEUE = -1,
	SENT_BY_TKILL = -6,
	SENT_BY_KERNEL = 0x80,
	SENT_BY_SECCOMP = 1,
	INFO_FIELDS_OFFSET = 16,
};

/* The faults that come with an address. */
static const struct {
	uint16_t signal;
	int32_t code;
	const char *what;
} faults[] = {
	{ SIGNAL_SEGV, 1, "nothing is mapped" },
	{ SIGNAL_SEGV, 2, "the access is not permitted" },
	{ SIGNAL_SEGV, 4, "a protection key forbids the access" },
	{ SIGNAL_SEGV, 9, "the memory's tag differs" },
	{ SIGNAL_BUS, 1, "a misaligned access" },
	{ SIGNAL_BUS, 2, "the mapped file has no data" },
	{ SIGNAL_BUS, 4, "the memory has failed" },
	{ SIGNAL_FPE, 1, "an integer division by zero, or its overflow," },
	{ SIGNAL_FPE, 3, "a floating-point division by zero" },
	{ SIGNAL_ILL, 1, "an illegal instruction" },
	{ SIGNAL_ILL, 2, "an illegal instruction" },
};

void core_signal_format_cause(struct buffer *out, uint16_t number, struct span info, uint32_t own_pid)
{
	struct cursor c = cursor_over(info);
	uint32_t signal = cursor_u32(&c);
	cursor_skip(&c, sizeof(uint32_t)); /* si_errno */
	int32_t code = (int32_t)cursor_u32(&c);
	cursor_seek(&c, INFO_FIELDS_OFFSET);
	uint64_t address = cursor_u64(&c);
	uint32_t system_call = cursor_u32(&c);
	if (cursor_failed(&c) || signal != number)
		return;
	if (code == SENT_BY_KILL || code == SENT_BY_QUEUE || code == SENT_BY_TKILL) {
		uint32_t sender = (uint32_t)address;
		if (sender == own_pid)
			buffer_text(out, "sent by the process itself");
		else if (sender)
			buffer_printf(out, "sent by process %" PRIu32, sender);
	} else if (code == SENT_BY_KERNEL) {
		buffer_text(out, "sent by the kernel");
	} else if (number == SIGNAL_SYS && code == SENT_BY_SECCOMP) {
		buffer_printf(out, "seccomp forbids system call %" PRIu32, system_call);
	}
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		if (faults[i].signal == number && faults[i].code == code)
			buffer_printf(out, "%s at 0x%" PRIx64, faults[i].what, address);
}
