/*
 * stalling_fuse FOLDER FILE OPENS [LOOKUPS]: mounts a FUSE file system in which every name is FILE, and goes into the
 * background, printing its pid. After that many opens or lookups it never answers another. Run it only in a guest or
 * in a mount namespace of its own.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fuse.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
	FILE_NODE = 2,
	BUFFER_SIZE = 1 << 20,
	VALID_SECONDS = 3600
};

static int device, source, opens_left, lookups_left;

static void reply(const struct fuse_in_header *request, int errnum, const void *body, size_t size)
{
	struct fuse_out_header header = { (uint32_t)(sizeof(header) + size), -errnum, request->unique };
	if (writev(device, (struct iovec[]){ { &header, sizeof(header) }, { (void *)body, size } }, 2) < 0)
		perror("reply");
}

#define REPLY(request, type, ...) reply(request, 0, &(struct type){ __VA_ARGS__ }, sizeof(struct type))

static struct fuse_attr attributes(uint64_t node)
{
	struct stat status = { 0 };
	fstat(source, &status);
	return (struct fuse_attr){ .ino = node,
				   .size = (uint64_t)status.st_size,
				   .mtime = (uint64_t)status.st_mtim.tv_sec,
				   .mtimensec = (uint32_t)status.st_mtim.tv_nsec,
				   .mode = (node == FILE_NODE ? S_IFREG : S_IFDIR) | 0755,
				   .nlink = 1 };
}

static void answer(const struct fuse_in_header *request)
{
	static char bytes[BUFFER_SIZE];
	const struct fuse_read_in *range = (const void *)(request + 1);
	switch (request->opcode) {
	case FUSE_INIT:
		REPLY(request, fuse_init_out, .major = FUSE_KERNEL_VERSION, .minor = FUSE_KERNEL_MINOR_VERSION);
		break;
	case FUSE_LOOKUP:
		if (lookups_left-- > 0)
			REPLY(request, fuse_entry_out, .nodeid = FILE_NODE, .entry_valid = VALID_SECONDS,
			      .attr_valid = VALID_SECONDS, .attr = attributes(FILE_NODE));
		break;
	case FUSE_GETATTR:
		REPLY(request, fuse_attr_out, .attr_valid = VALID_SECONDS, .attr = attributes(request->nodeid));
		break;
	case FUSE_OPEN:
		if (opens_left-- > 0)
			REPLY(request, fuse_open_out, .open_flags = FOPEN_KEEP_CACHE);
		break;
	case FUSE_READ:
		reply(request, 0, bytes, (size_t)pread(source, bytes, range->size, (off_t)range->offset));
		break;
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
	case FUSE_INTERRUPT:
		break;
	default:
		reply(request, ENOSYS, NULL, 0);
	}
}

int main(int argc, char **argv)
{
	if (argc != 4 && argc != 5)
		return 2;
	char options[128];
	device = open("/dev/fuse", O_RDWR);
	source = open(argv[2], O_RDONLY);
	opens_left = atoi(argv[3]);
	lookups_left = argv[4] ? atoi(argv[4]) : INT_MAX;
	snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=0,group_id=0", device);
	if (source < 0 || mount("stalling", argv[1], "fuse", 0, options)) {
		perror(argv[1]);
		return 1;
	}
	pid_t server = fork();
	if (server)
		return printf("%d\n", server) < 0;
	close(STDOUT_FILENO);
	static uint64_t request[BUFFER_SIZE / sizeof(uint64_t)];
	while (read(device, request, sizeof(request)) > 0)
		answer((const void *)request);
	return 0;
}
