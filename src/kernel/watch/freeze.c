#include "kernel/watch/freeze.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "kernel/live/files.h"
#include "kernel/watch/reading.h"
#include "proc/mounts.h"

/* A folder that exists wherever kallsyms does, to hold a tmpfs for a moment. Only a mounted file can be bound. */
#define STAGE "/proc/sys"
#define STAGED_TABLE STAGE "/kallsyms"

struct symv_error *freeze_prepare(struct blob **ret_table)
{
	return kernel_reading_table(NULL, ret_table);
}

/* Mounts still come in from outside, and none go out. */
static bool enter_own_namespace(void)
{
	if (unshare(CLONE_NEWNS) != 0)
		return false;
	/* In a chroot the root is no mount point, but /proc is the only mount that we change. */
	return mount(NULL, "/proc", NULL, MS_REC | MS_SLAVE, NULL) == 0;
}

static bool write_table(struct span table)
{
	/* It shows the kernel's addresses, so a process that drops its privileges must not read it. */
	auto_close int fd = open(STAGED_TABLE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
	while (fd >= 0 && table.size) {
		ssize_t written = write(fd, table.data, table.size);
		if (written < 0)
			return false;
		table = span_after(table, (size_t)written);
	}
	return fd >= 0;
}

int freeze_enter(const struct blob *table)
{
	bool frozen = enter_own_namespace() && mount("symvault", STAGE, "tmpfs", MS_NOSUID | MS_NODEV, NULL) == 0 &&
		      write_table(blob_bytes(table)) &&
		      mount(STAGED_TABLE, LIVE_KALLSYMS_PATH, NULL, MS_BIND, NULL) == 0 &&
		      umount2(STAGE, MNT_DETACH) == 0;
	return frozen ? 0 : errno;
}

static struct symv_error *mount_error(int errnum, const char *action)
{
	struct symv_error *err = error_os(errnum, "cannot %s " LIVE_KALLSYMS_PATH, action);
	return errnum == EPERM || errnum == EACCES ? error_remedy(err, "it takes a mount namespace, so run as root")
						   : err;
}

struct symv_error *freeze_error(int errnum)
{
	return mount_error(errnum, "freeze");
}

struct symv_error *freeze_leave(void)
{
	if (!live_kallsyms_is_frozen())
		return NULL;
	if (!enter_own_namespace())
		return mount_error(errno, "thaw");
	while (live_kallsyms_is_frozen())
		if (umount2(LIVE_KALLSYMS_PATH, MNT_DETACH) != 0)
			return mount_error(errno, "thaw");
	return NULL;
}
