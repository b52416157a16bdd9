#include "proc/path_lookup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/time.h"
#include "proc/fuse.h"

#define HANDLE_FLAGS (O_PATH | O_CLOEXEC)
#define SILENT_SLOTS 16
#define SILENCE_MEMORY_NS (10 * NS_PER_SECOND)

/* One search tries many paths, and must not wait for the same server at each. */
static _Thread_local struct silence {
	uint64_t device;
	uint64_t until_ns;
} silences[SILENT_SLOTS];

static bool was_silent(uint64_t device)
{
	const struct silence *slot = &silences[device % SILENT_SLOTS];
	return slot->device == device && monotonic_ns() < slot->until_ns;
}

static void note_silence(uint64_t device)
{
	silences[device % SILENT_SLOTS] = (struct silence){ device, monotonic_ns() + SILENCE_MEMORY_NS };
}

static int resolve(int root, const char *path, uint64_t flags)
{
	struct open_how how = { .flags = HANDLE_FLAGS, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | flags };
	return (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

static struct statx cached_status(int handle)
{
	struct statx status = { 0 };
	statx(handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status);
	return status;
}

static uint64_t device_of(int handle)
{
	struct statx status = cached_status(handle);
	return makedev(status.stx_dev_major, status.stx_dev_minor);
}

bool live_is_on_fuse(int handle)
{
	return fuse_serves(device_of(handle), -1);
}

/*
 * One name at a time. It stops with EAGAIN at a link or "..", which can lead anywhere, and with `ret_fuse_device` also
 * at a folder on FUSE.
 */
static int walk(int root, const char *path, uint64_t *ret_fuse_device)
{
	char copy[PATH_MAX], *rest;
	snprintf(copy, sizeof(copy), "%s", path);
	int fd = fcntl(root, F_DUPFD_CLOEXEC, 0);
	for (char *part = strtok_r(copy, "/", &rest); part && fd >= 0; part = strtok_r(NULL, "/", &rest)) {
		auto_close int parent = take_fd(&fd);
		if (ret_fuse_device && live_is_on_fuse(parent))
			*ret_fuse_device = device_of(parent);
		else if (strcmp(part, "..") != 0 && (fd = openat(parent, part, HANDLE_FLAGS | O_NOFOLLOW)) < 0)
			break;
		if (fd < 0 || S_ISLNK(cached_status(fd).stx_mode)) {
			close_scoped(&fd);
			errno = EAGAIN;
			return -1;
		}
	}
	return fd;
}

static bool lacks_answer(int fd)
{
	return fd < 0 && (errno == EAGAIN || errno == ENOSYS || errno == EPERM || errno == EINVAL);
}

static int open_unguarded(int root, const char *path)
{
	int fd = resolve(root, path, 0);
	return lacks_answer(fd) ? walk(root, path, NULL) : fd;
}

int live_open_in_root(int root, const char *path)
{
	int fd = resolve(root, path, RESOLVE_CACHED);
	if (!lacks_answer(fd))
		return fd;
	uint64_t fuse_device = 0;
	fd = walk(root, path, &fuse_device);
	if (fd >= 0 || errno != EAGAIN)
		return fd;
	if (was_silent(fuse_device)) {
		errno = ETIMEDOUT;
		return -1;
	}
	fd = fuse_look_up(open_unguarded, root, path);
	if (fd < 0 && errno == ETIMEDOUT && fuse_device)
		note_silence(fuse_device);
	return fd;
}

int live_root_open(int task)
{
	return task < 0 ? -1 : openat(task, "root", HANDLE_FLAGS | O_DIRECTORY);
}
