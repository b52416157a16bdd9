#include "proc/program.h"

#include "base/io/file.h"
#include "base/io/text.h"
#include "proc/procfs.h"

enum {
	PF_FORKNOEXEC = 0x40,
	PF_RANDOMIZE = 0x400000,
};

struct live_program live_program_of(uint32_t pid)
{
	struct live_procfs procfs;
	scoped(buffer_release) struct buffer text = { 0 };
	auto_error struct symv_error *failure = live_procfs_probe(&procfs);
	auto_close int task = failure ? -1 : live_process_open(&procfs, pid);
	if (task < 0 || (failure = file_read(task, "stat", &text)))
		return (struct live_program){ 0 };
	uint64_t flags = 0;
	text_parse_decimal(live_stat_field(buffer_span(&text), STAT_FLAGS), &flags);
	return (struct live_program){ .is_first = flags & PF_FORKNOEXEC, .is_randomized = flags & PF_RANDOMIZE };
}
