/*
 * Preloaded, it replays a race from the files in the working directory. The first read of /proc/kallsyms gets
 * kallsyms.raced, and later ones kallsyms.quiet. /proc/modules and the uevent count change from NAME.before to
 * NAME.after once $RACE_OFFSET bytes have been read. With $RACE_FOREVER the count changes whenever it is read.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel gives a few whole lines for each read(). */
#define CHUNK_SIZE 1024

static int kallsyms = -1;
static int opens;
static long bytes_read;

static int open_count(bool raced)
{
	static int count;
	count = getenv("RACE_FOREVER") ? count + 1 : raced;
	int fd = memfd_create("count", 0);
	dprintf(fd, "%d\n", count);
	lseek(fd, 0, SEEK_SET);
	return fd;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved. */

/* Nothing that the tests run under it creates a file this way. */
int openat64(int dir, const char *path, int flags, ...)
{
	bool raced = bytes_read > atol(getenv("RACE_OFFSET"));
	if (strcmp(path, "/proc/kallsyms") == 0)
		return kallsyms = open(opens++ ? "kallsyms.quiet" : "kallsyms.raced", O_RDONLY);
	if (strcmp(path, "/proc/modules") == 0)
		return open(raced ? "modules.after" : "modules.before", O_RDONLY);
	if (strcmp(path, "/sys/kernel/uevent_seqnum") == 0)
		return open_count(raced);
	return (int)syscall(SYS_openat, dir, path, flags, 0);
}

int access(const char *path, int mode)
{
	return strcmp(path, "/proc/modules") == 0 ? 0 : (int)syscall(SYS_faccessat, AT_FDCWD, path, mode);
}

int close(int fd)
{
	if (fd == kallsyms)
		kallsyms = -1;
	return (int)syscall(SYS_close, fd);
}

ssize_t read(int fd, void *data, size_t size)
{
	if (fd != kallsyms || size < CHUNK_SIZE)
		return syscall(SYS_read, fd, data, size);
	ssize_t count = syscall(SYS_read, fd, data, CHUNK_SIZE);
	const char *newline = count > 0 ? memrchr(data, '\n', (size_t)count) : NULL;
	ssize_t whole = newline ? newline + 1 - (const char *)data : count;
	lseek(fd, whole - count, SEEK_CUR);
	bytes_read += whole;
	return whole;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
