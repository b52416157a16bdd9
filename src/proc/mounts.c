#include "proc/mounts.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/statfs.h>

#include "base/scope.h"
#include "kernel/live/files.h"

static int mount_detached(const char *type)
{
	auto_close int context = fsopen(type, FSOPEN_CLOEXEC);
	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) != 0)
		return -1;
	return fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

static bool is_on(const char *path, long magic)
{
	struct statfs status;
	return statfs(path, &status) == 0 && (long)status.f_type == magic;
}

int live_open_tracefs(bool may_mount)
{
	static const char path[] = "/sys/kernel/tracing";
	if (is_on(path, TRACEFS_MAGIC))
		return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return may_mount ? mount_detached("tracefs") : -1;
}

bool live_kallsyms_is_frozen(void)
{
	return is_on(LIVE_KALLSYMS_PATH, TMPFS_MAGIC);
}

int live_open_unfrozen_kallsyms(void)
{
	auto_close int proc = live_kallsyms_is_frozen() ? mount_detached("proc") : -1;
	return openat(proc, proc >= 0 ? "kallsyms" : LIVE_KALLSYMS_PATH, O_RDONLY | O_CLOEXEC);
}
