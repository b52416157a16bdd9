#include "live/fuse.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/text.h"

#define SILENCE_LIMIT_MS 2000
#define CHUNK_SIZE (128 << 10)

/* The child reports after each chunk, and in the end with zero or an errno. */
#define REPORT_PROGRESS (-1)

enum child_descriptor {
	CHILD_SOURCE,
	CHILD_COPY,
	CHILD_REPORTS,
	CHILD_DESCRIPTOR_COUNT
};

/* Lines are "ID PARENT MAJOR:MINOR ... - TYPE ...". */
static bool table_has_fuse(int dir, const char *path, const char *device)
{
	scoped(buffer_release) struct buffer text = { 0 };
	auto_error struct symv_error *err = file_read(dir, path, &text);
	for (struct span rest = buffer_span(&text), line; !err && text_next_line(&rest, &line);) {
		text_next_word(&line);
		text_next_word(&line);
		if (span_is(text_next_word(&line), device))
			return memmem(line.data, line.size, " - fuse", strlen(" - fuse")) != NULL;
	}
	return false;
}

bool fuse_serves(uint64_t device, int process)
{
	if (major(device) != 0)
		return false;
	char name[32];
	snprintf(name, sizeof(name), "0:%u", minor(device));
	return (process >= 0 && table_has_fuse(process, "mountinfo", name)) ||
	       table_has_fuse(AT_FDCWD, "/proc/self/mountinfo", name);
}

/* A child that hangs must not keep the parent's pipes and perf events open. */
static bool keep_only(const int *descriptors, int open_limit)
{
	int moved[CHILD_DESCRIPTOR_COUNT];
	for (int i = 0; i < CHILD_DESCRIPTOR_COUNT; i++)
		moved[i] = fcntl(descriptors[i], F_DUPFD, CHILD_DESCRIPTOR_COUNT);
	for (int i = 0; i < CHILD_DESCRIPTOR_COUNT; i++)
		if (dup2(moved[i], i) < 0)
			return false;
	if (syscall(SYS_close_range, CHILD_DESCRIPTOR_COUNT, ~0U, 0))
		for (int fd = CHILD_DESCRIPTOR_COUNT; fd < open_limit; fd++)
			close(fd);
	return true;
}

static bool report(int value)
{
	return write(CHILD_REPORTS, &value, sizeof(value)) == sizeof(value);
}

/* A server can go on answering for ever, whatever size it gave. */
static int copy_in_child(uint64_t left)
{
	int source = open("/proc/self/fd/0", O_RDONLY | O_NONBLOCK | O_NOCTTY);
	if (source < 0)
		return errno;
	for (uint8_t chunk[CHUNK_SIZE];;) {
		ssize_t size = left ? read(source, chunk, (size_t)MIN(left, sizeof(chunk))) : 0;
		if (size <= 0)
			return size ? errno : 0;
		if (write(CHILD_COPY, chunk, (size_t)size) != size || !report(REPORT_PROGRESS))
			return ENOSPC;
		left -= (uint64_t)size;
	}
}

static int await_child(int reports)
{
	int value = REPORT_PROGRESS;
	while (value == REPORT_PROGRESS) {
		if (TEMP_FAILURE_RETRY(
			    poll(&(struct pollfd){ .fd = reports, .events = POLLIN }, 1, SILENCE_LIMIT_MS)) <= 0)
			return ETIMEDOUT;
		if (read(reports, &value, sizeof(value)) != sizeof(value))
			return EIO;
	}
	return value;
}

static void *reap(void *child)
{
	TEMP_FAILURE_RETRY(waitpid((pid_t)(intptr_t)child, NULL, 0));
	return NULL;
}

/* One that is stuck in a request dies only when its server answers or ends, so a thread waits for that. */
static void reap_in_background(pid_t child)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pthread_t thread;
	if (pthread_create(&thread, NULL, reap, (void *)(intptr_t)child) == 0)
		pthread_detach(thread);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

struct symv_error *fuse_fetch(int handle, uint64_t size, int *ret)
{
	auto_close int copy = -1;
	TRY(file_open_scratch(&copy));
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return error_os(errno, "it cannot be fetched");
	auto_close int reports = ends[0];
	int open_limit = (int)sysconf(_SC_OPEN_MAX);
	pid_t child = fork();
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		_exit(!keep_only((int[]){ handle, copy, ends[1] }, open_limit) || !report(copy_in_child(size)));
	}
	int failure = child < 0 ? errno : 0;
	close(ends[1]);
	if (child > 0) {
		failure = await_child(reports);
		kill(child, SIGKILL);
		if (failure == ETIMEDOUT)
			reap_in_background(child);
		else
			reap((void *)(intptr_t)child);
	}
	if (failure == ETIMEDOUT)
		return error_new(SYMV_ERROR_LIMIT, "its FUSE server did not answer");
	if (failure)
		return error_os(failure, "it cannot be fetched from its FUSE server");
	*ret = take_fd(&copy);
	return NULL;
}
