/*
 * A preload library that fails one allocation, or one step in writing a file.
 *
 *   FAULT_KIND   "memory" or "disk"
 *   FAULT_AT     the number of the call that fails, from 1; without it the calls are only counted
 *   FAULT_LASTS  if set, every later call fails too
 *   FAULT_FILE   an existing file that begins with the 64-bit count. The failed call's stack is appended
 */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library uses reserved names. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum kind {
	NONE,
	MEMORY,
	DISK
};
enum {
	TRACE_DEPTH = 24
};

static enum kind chosen;
static uint64_t fail_at;
static bool lasts;
static _Atomic uint64_t *count; /* shared with forked children */
static int trace_fd;
static __thread __attribute__((tls_model("initial-exec"))) bool sheltered;

#define NEXT(name) \
	({ \
		static __typeof__(name) *next; \
		next ?: (next = dlsym(RTLD_NEXT, #name)); \
	})

__attribute__((constructor)) static void begin(void)
{
	const char *path = getenv("FAULT_FILE"), *at = getenv("FAULT_AT");
	trace_fd = open(path, O_RDWR | O_APPEND | O_CLOEXEC);
	count = mmap(NULL, sizeof(*count), PROT_READ | PROT_WRITE, MAP_SHARED, trace_fd, 0);
	if (count == MAP_FAILED)
		abort();
	/* The first backtrace allocates. */
	backtrace((void *[1]){ NULL }, 1);
	fail_at = at ? strtoull(at, NULL, 10) : UINT64_MAX;
	lasts = getenv("FAULT_LASTS");
	chosen = strcmp(getenv("FAULT_KIND"), "memory") == 0 ? MEMORY : DISK;
	unsetenv("LD_PRELOAD");
}

static bool fails(enum kind kind)
{
	if (kind != chosen || sheltered)
		return false;
	uint64_t number = ++*count;
	if (number == fail_at) {
		void *stack[TRACE_DEPTH];
		backtrace_symbols_fd(stack, backtrace(stack, TRACE_DEPTH), trace_fd);
	} else if (number < fail_at || !lasts) {
		return false;
	}
	errno = kind == MEMORY ? ENOMEM : ENOSPC;
	return true;
}

void *malloc(size_t size)
{
	return fails(MEMORY) ? NULL : NEXT(malloc)(size);
}

void *calloc(size_t number, size_t size)
{
	return fails(MEMORY) ? NULL : NEXT(calloc)(number, size);
}

void *realloc(void *old, size_t size)
{
	return size && fails(MEMORY) ? NULL : NEXT(realloc)(old, size);
}

void *mmap64(void *address, size_t size, int protection, int flags, int fd, off64_t offset)
{
	return fails(MEMORY) ? MAP_FAILED : NEXT(mmap64)(address, size, protection, flags, fd, offset);
}

/* These fail as a whole: glibc's fts_open and glob crash when one of their own allocations fails. */
#define WHOLE(failure, call) \
	({ \
		if (fails(MEMORY)) \
			return failure; \
		sheltered = true; \
		__auto_type result = call; \
		sheltered = false; \
		result; \
	})

FTS64 *fts64_open(char *const *roots, int options, int (*compare)(const FTSENT64 **, const FTSENT64 **))
{
	return WHOLE(NULL, NEXT(fts64_open)(roots, options, compare));
}

int glob64(const char *pattern, int flags, int (*on_error)(const char *, int), glob64_t *ret)
{
	return WHOLE(GLOB_NOSPACE, NEXT(glob64)(pattern, flags, on_error, ret));
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *context)
{
	return WHOLE(ENOMEM, NEXT(pthread_create)(thread, attributes, run, context));
}

/* AddressSanitizer calls this as each thread starts, and cannot go on without it. */
int pthread_getattr_np(pthread_t thread, pthread_attr_t *ret)
{
	sheltered = true;
	int result = NEXT(pthread_getattr_np)(thread, ret);
	sheltered = false;
	return result;
}

static bool is_memfd(int fd)
{
	static const char prefix[] = "/memfd:";
	char link[32], target[sizeof(prefix)] = "";
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return readlink(link, target, sizeof(target) - 1) > 0 && strcmp(target, prefix) == 0;
}

/* Pipes, event descriptors and files in memory do not fill up as a disk does. */
static bool write_fails(int fd)
{
	struct stat status;
	return chosen == DISK && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
	       (status.st_nlink || !is_memfd(fd)) && fails(DISK);
}

ssize_t write(int fd, const void *data, size_t size)
{
	if (!write_fails(fd))
		return NEXT(write)(fd, data, size);
	/* A disk takes what fits before it refuses. */
	if (*count == fail_at)
		NEXT(write)(fd, data, size / 2);
	errno = ENOSPC;
	return -1;
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
	return write_fails(fd) ? -1 : NEXT(pwrite64)(fd, data, size, offset);
}

int ftruncate64(int fd, off64_t size)
{
	return write_fails(fd) ? -1 : NEXT(ftruncate64)(fd, size);
}

int fdatasync(int fd)
{
	return write_fails(fd) ? -1 : NEXT(fdatasync)(fd);
}

int open64(const char *path, int flags, ...)
{
	va_list args;
	va_start(args, flags);
	bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
	mode_t mode = creates ? va_arg(args, mode_t) : 0;
	va_end(args);
	return creates && fails(DISK) ? -1 : NEXT(open64)(path, flags, mode);
}

int mkostemp64(char *pattern, int flags)
{
	return fails(DISK) ? -1 : NEXT(mkostemp64)(pattern, flags);
}

int mkdir(const char *path, mode_t mode)
{
	return access(path, F_OK) && fails(DISK) ? -1 : NEXT(mkdir)(path, mode);
}

int rename(const char *from, const char *to)
{
	return fails(DISK) ? -1 : NEXT(rename)(from, to);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
