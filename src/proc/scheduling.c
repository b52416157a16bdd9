#include "proc/scheduling.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/io/text.h"
#include "kernel/live/files.h"

#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

/* Only a whole process can be looked up across namespaces, so its threads are searched. */
static int find_in_process(const struct live_procfs *procfs, uint32_t pid, uint32_t tid)
{
	auto_close int process = live_task_open(procfs, pid);
	return process < 0 ? process : live_process_find_thread(procfs, process, tid);
}

int live_thread_open(const struct live_procfs *procfs, uint32_t pid, uint32_t tid)
{
	if (procfs->depth)
		return find_in_process(procfs, pid, tid);
	char path[48];
	snprintf(path, sizeof(path), "/proc/%u/task/%u", pid, tid);
	int fd = open(path, FOLDER_FLAGS);
	return fd < 0 ? -errno : fd;
}

int live_run_times_open(int thread)
{
	return openat(thread, "schedstat", O_RDONLY | O_CLOEXEC);
}

bool live_run_times_read(int fd, struct live_run_times *ret)
{
	char room[80];
	ssize_t size = pread(fd, room, sizeof(room), 0);
	struct span words = span_of(room, size < 0 ? 0 : (size_t)size);
	return text_parse_decimal(text_next_word(&words), &ret->running_ns) &&
	       text_parse_decimal(text_next_word(&words), &ret->runnable_ns) &&
	       text_parse_decimal(text_next_word(&words), &ret->runs);
}

bool live_has_run_times(void)
{
	auto_close int fd = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
	struct live_run_times ours;
	return live_run_times_read(fd, &ours) && ours.runs != 0;
}

char live_read_state(int thread)
{
	char room[128]; /* for the number, the name and the state */
	struct span state = live_stat_field(live_read_short_file(thread, "stat", room, sizeof(room)), STAT_STATE);
	return state.size ? (char)state.data[0] : '\0';
}

int live_place_open(int thread)
{
	return openat(thread, "stat", O_RDONLY | O_CLOEXEC);
}

bool live_is_runnable_on(int fd, uint32_t cpu)
{
	char room[1024];
	ssize_t size = pread(fd, room, sizeof(room), 0);
	struct span text = span_of(room, size > 0 ? (size_t)size : 0);
	uint64_t number;
	return span_is(live_stat_field(text, STAT_STATE), "R") &&
	       text_parse_decimal(live_stat_field(text, STAT_CPU), &number) && number == cpu;
}

int live_read_stop(int thread, struct live_stop *ret)
{
	char room[256];
	auto_close int fd = openat(thread, "syscall", O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? -1 : read(fd, room, sizeof(room));
	if (size < 0)
		return errno;
	/* It is "running", or the call's number, its arguments unless that is -1, and the two registers. */
	struct span words = span_of(room, (size_t)size);
	*ret = (struct live_stop){ .is_in_system_call = !span_starts_with(text_next_word(&words), "-") };
	for (size_t i = 0; ret->is_in_system_call && i < SYSTEM_CALL_ARGUMENT_COUNT; i++)
		text_parse_hex(text_next_word(&words), &ret->arguments[i]);
	bool is_blocked = text_parse_hex(text_next_word(&words), &ret->stack_pointer) &&
			  text_parse_hex(text_next_word(&words), &ret->program_counter);
	return is_blocked ? 0 : EAGAIN;
}
