#include "log/dialects/dialects.h"

#include "base/scope.h"
#include "log/dialects/readers.h"

struct dialect {
	frame_finder *next_frame;
	frame_reader *read_frame;
	facts_reader *read_facts;
};

/* The first that reads a line has it, so those with the least shape come last. */
static const struct dialect dialects[] = {
	{ .next_frame = kernel_next_frame, .read_facts = kernel_read_facts },
	{ .read_frame = android_read_frame },
	{ .read_frame = systemd_read_frame, .read_facts = systemd_read_facts },
	{ .read_frame = jvm_read_frame, .read_facts = jvm_read_facts },
	{ .read_frame = llvm_read_frame },
	{ .next_frame = glibc_next_frame },
	{ .next_frame = sanitizer_next_frame, .read_facts = sanitizer_read_facts },
	{ .next_frame = kernel_next_address },
	{ .read_frame = segfault_read_frame },
	{ .read_frame = kernel_read_bare_pc },
	{ .read_frame = llvm_read_plain_frame },
	{ .read_frame = tracer_read_frame },
};

bool log_next_frame(struct log_frames *frames, struct log_frame *ret)
{
	/* A line is of one dialect. Staying with it keeps a long line from being searched for the others. */
	if (frames->started)
		return frames->rest.size && dialects[frames->dialect].next_frame(&frames->rest, ret);
	frames->started = true;
	for (frames->dialect = 0; frames->dialect < ARRAY_SIZE(dialects); frames->dialect++) {
		const struct dialect *dialect = &dialects[frames->dialect];
		if (dialect->next_frame && dialect->next_frame(&frames->rest, ret))
			return true;
		if (dialect->read_frame && dialect->read_frame(frames->rest, ret))
			break;
	}
	frames->rest = (struct span){ 0 };
	return frames->dialect < ARRAY_SIZE(dialects);
}

bool log_line_facts(struct span line, struct log_facts *ret)
{
	*ret = (struct log_facts){ 0 };
	for (const struct dialect *dialect = dialects; dialect < dialects + ARRAY_SIZE(dialects); dialect++)
		if (dialect->read_facts && dialect->read_facts(line, ret))
			return true;
	return false;
}
