/* Preloaded, it gives every file the times of a reproducible image. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/stat.h>

int fstat(int fd, struct stat *ret)
{
	int result = fstatat(fd, "", ret, AT_EMPTY_PATH);
	ret->st_mtim = ret->st_ctim = (struct timespec){ .tv_sec = 1 };
	return result;
}

int fstat64(int fd, struct stat64 *ret)
{
	return fstat(fd, (struct stat *)ret);
}
