#include "proc/fuse.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "base/io/file.h"
#include "base/io/text.h"

#define SILENCE_LIMIT_MS 2000
#define CHUNK_SIZE (128 << 10)
/* Of the filesystems without a disk, only FUSE and NFS are here under their device numbers. */
#define BACKING_DEVICES "/sys/class/bdi/"

/* The child reports after each chunk, and in the end with zero or an errno. */
#define REPORT_PROGRESS (-1)

enum child_descriptor {
	CHILD_SOURCE,
	CHILD_RESULT, /* the copy, or a socket for the handle */
	CHILD_REPORTS,
	CHILD_DESCRIPTOR_COUNT
};

/* Lines are "ID PARENT MAJOR:MINOR ... - TYPE ...". False if the table lacks the device. */
static bool find_mount(int dir, const char *path, const char *device, bool *ret_is_fuse)
{
	scoped(buffer_release) struct buffer text = { 0 };
	auto_error struct symv_error *err = file_read(dir, path, &text);
	for (struct span rest = buffer_span(&text), line; !err && text_next_line(&rest, &line);) {
		text_next_word(&line);
		text_next_word(&line);
		if (span_is(text_next_word(&line), device)) {
			*ret_is_fuse = memmem(line.data, line.size, " - fuse", strlen(" - fuse")) != NULL;
			return true;
		}
	}
	return false;
}

bool fuse_serves(uint64_t device, int process)
{
	char path[64];
	snprintf(path, sizeof(path), BACKING_DEVICES "%u:%u%s", major(device), minor(device),
		 major(device) ? "-fuseblk" : "");
	bool is_fuse = access(path, F_OK) == 0;
	if (major(device) || (!is_fuse && access(BACKING_DEVICES, X_OK) == 0))
		return is_fuse;
	const char *name = path + strlen(BACKING_DEVICES);
	if (process < 0 || !find_mount(process, "mountinfo", name, &is_fuse))
		find_mount(AT_FDCWD, "/proc/self/mountinfo", name, &is_fuse);
	return is_fuse;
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
static int copy_in_child(const void *context)
{
	uint64_t left = *(const uint64_t *)context;
	int source = open("/proc/self/fd/0", O_RDONLY | O_NONBLOCK | O_NOCTTY);
	if (source < 0)
		return errno;
	for (uint8_t chunk[CHUNK_SIZE];;) {
		ssize_t size = left ? read(source, chunk, (size_t)MIN(left, sizeof(chunk))) : 0;
		if (size <= 0)
			return size ? errno : 0;
		if (write(CHILD_RESULT, chunk, (size_t)size) != size || !report(REPORT_PROGRESS))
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

/* Zero or an errno, as the work gives. */
static int run_in_child(int (*work)(const void *context), const void *context, int source, int result)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return errno;
	auto_close int reports = ends[0];
	int open_limit = (int)sysconf(_SC_OPEN_MAX);
	pid_t child = fork();
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		_exit(!keep_only((int[]){ source, result, ends[1] }, open_limit) || !report(work(context)));
	}
	int failure = child < 0 ? errno : 0;
	close(ends[1]);
	if (child > 0) {
		failure = await_child(reports);
		if (failure == ETIMEDOUT) {
			kill(child, SIGKILL);
			reap_in_background(child);
		} else {
			reap((void *)(intptr_t)child);
		}
	}
	return failure;
}

struct symv_error *fuse_fetch(int handle, uint64_t size, int *ret)
{
	auto_close int copy = -1;
	TRY(file_open_scratch(&copy));
	int failure = run_in_child(copy_in_child, &size, handle, copy);
	if (failure == ETIMEDOUT)
		return error_new(SYMV_ERROR_LIMIT, "its FUSE server did not answer");
	if (failure)
		return error_os(failure, "it cannot be fetched from its FUSE server");
	*ret = take_fd(&copy);
	return NULL;
}

struct lookup {
	fuse_path_opener *opener;
	const char *path;
};

union handle_message {
	struct cmsghdr header;
	uint8_t bytes[CMSG_SPACE(sizeof(int))];
};

static int look_up_in_child(const void *context)
{
	const struct lookup *lookup = context;
	int handle = lookup->opener(CHILD_SOURCE, lookup->path);
	if (handle < 0)
		return errno;
	union handle_message control = { .bytes = { 0 } };
	control.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(int)),
					   .cmsg_level = SOL_SOCKET,
					   .cmsg_type = SCM_RIGHTS };
	memcpy(control.bytes + CMSG_LEN(0), &handle, sizeof(handle));
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };
	return sendmsg(CHILD_RESULT, &message, MSG_NOSIGNAL) < 0 ? errno : 0;
}

int fuse_look_up(fuse_path_opener *opener, int folder, const char *path)
{
	int ends[2], handle = -1;
	if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends))
		return -1;
	int failure = run_in_child(look_up_in_child, &(struct lookup){ opener, path }, folder, ends[1]);
	union handle_message control;
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };
	if (!failure && recvmsg(ends[0], &message, MSG_CMSG_CLOEXEC) == 0 && CMSG_FIRSTHDR(&message))
		memcpy(&handle, control.bytes + CMSG_LEN(0), sizeof(handle));
	close(ends[0]);
	close(ends[1]);
	if (handle < 0)
		errno = failure ?: EMFILE;
	return handle;
}
