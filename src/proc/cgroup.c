#include "proc/cgroup.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/io/buffer.h"

struct symv_error *live_cgroup_open(const char *path, int *ret)
{
	/* Where the old hierarchy has the perf_event controller, the unified one does not. */
	static const char *const mounts[] = { "", "/sys/fs/cgroup/perf_event/", "/sys/fs/cgroup/unified/",
					      "/sys/fs/cgroup/" };
	scoped(buffer_release) struct buffer folder = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(mounts) && *path; i++) {
		folder.size = 0;
		buffer_printf(&folder, "%s%s", mounts[i], path);
		auto_close int fd = open(buffer_string(&folder), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		struct statfs filesystem;
		if (fd >= 0 && fstatfs(fd, &filesystem) == 0 &&
		    (filesystem.f_type == CGROUP2_SUPER_MAGIC || filesystem.f_type == CGROUP_SUPER_MAGIC)) {
			*ret = take_fd(&fd);
			return NULL;
		}
	}
	return error_new(SYMV_ERROR_INVALID,
			 "%s: no such cgroup; name a folder under /sys/fs/cgroup, or a path from /proc/PID/cgroup",
			 path);
}
