#include "proc/program.h"

#include "base/io/file.h"
#include "base/io/text.h"
#include "proc/procfs.h"

enum {
	FIELDS_BEFORE_FLAGS = 6, /* in /proc/PID/stat, counted from the one after the name */
	PF_FORKNOEXEC = 0x40,
	PF_RANDOMIZE = 0x400000,
};

struct live_program live_program_of(uint32_t pid)
{
	struct live_procfs procfs;
	scoped(buffer_release) struct buffer text = { 0 };
	auto_error struct symv_error *failure = live_procfs_probe(&procfs);
	auto_close int task = failure ? -1 : live_process_open(&procfs, pid);
	if (task < 0 || (failure = file_read(task, "stat", &text)) || text.size == 0)
		return (struct live_program){ 0 };
	const uint8_t *name_end = memrchr(text.data, ')', text.size);
	struct span fields = span_after(buffer_span(&text), name_end ? (size_t)(name_end + 1 - text.data) : text.size);
	for (size_t i = 0; i < FIELDS_BEFORE_FLAGS; i++)
		text_next_word(&fields);
	uint64_t flags = 0;
	text_parse_decimal(text_next_word(&fields), &flags);
	return (struct live_program){ .is_first = flags & PF_FORKNOEXEC, .is_randomized = flags & PF_RANDOMIZE };
}
