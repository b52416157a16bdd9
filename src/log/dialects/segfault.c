/* The kernel's line on a crashed process. */
#include <elf.h>

#include "log/dialects/readers.h"

/* "app[812]: segfault at 0 ip 55d0c0a01165 sp ... in app[55d0c0a01000+2000]". Since 6.9 the file offset comes first. */
bool segfault_read_frame(struct span line, struct log_frame *ret)
{
	*ret = (struct log_frame){ .kind = LOG_FRAME_FAULT, .exact = true };
	struct span head, process;
	if ((!take_through(&line, " ip ", &head) && !take_through(&line, " ip:", &head)) ||
	    !take_hex(&line, &ret->address) || !take_text(&line, " sp"))
		return false;
	uint64_t stack_pointer;
	line = span_after(line, 1);
	ret->machine = take_hex(&line, &stack_pointer) && stack_pointer <= UINT32_MAX ? EM_386 : EM_X86_64;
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
