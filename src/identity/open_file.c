/* Inode evidence, for a file that was recorded without a build ID. */
#include <dirent.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/io/buffer.h"
#include "base/time.h"
#include "identity/identity.h"
#include "model/recording.h"

/* It takes milliseconds, unless perf first copies large files from another file system. */
#define PERF_LINKS_WITHIN_NS (2 * (int64_t)NS_PER_SECOND)

static int64_t nanoseconds(struct statx_timestamp time)
{
	return time.tv_sec * (int64_t)NS_PER_SECOND + time.tv_nsec;
}

static int64_t date_of_boot(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * (int64_t)NS_PER_SECOND + now.tv_nsec - (int64_t)monotonic_ns();
}

/* A perf.data has no date, so this is the earliest of what its file and its clock suggest. */
static int64_t date_of_start(const struct recording *recording, const char *path)
{
	if (recording->start_date_s)
		return (int64_t)((recording->start_date_s + 1) * NS_PER_SECOND);
	int64_t by_clock = (int64_t)((uint64_t)date_of_boot() + recording->start_ns);
	struct statx file;
	if (!path || statx(AT_FDCWD, path, 0, STATX_MTIME | STATX_BTIME, &file))
		return by_clock;
	uint64_t duration = recording->end_ns > recording->start_ns ? recording->end_ns - recording->start_ns : 0;
	int64_t by_end = (int64_t)((uint64_t)nanoseconds(file.stx_mtime) - duration);
	/* The file that perf wrote is older than the first sample. A copy is not, and its dates say little. */
	if ((file.stx_mask & STATX_BTIME) && nanoseconds(file.stx_btime) <= by_end)
		return nanoseconds(file.stx_btime);
	return MIN(by_clock, by_end);
}

static bool is_on_device(const struct file_key *key, const struct statx *file, int fd)
{
	if (key->major == file->stx_dev_major && key->minor == file->stx_dev_minor)
		return true;
	/* On these, stat gives another device than the one that perf events report. */
	struct statfs system;
	return key->inode == file->stx_ino && fstatfs(fd, &system) == 0 &&
	       ((uint32_t)system.f_type == BTRFS_SUPER_MAGIC || (uint32_t)system.f_type == OVERLAYFS_SUPER_MAGIC);
}

enum identity identity_of_open_inode(const struct file_key *key, const struct statx *file, int fd)
{
	if (!key->inode || !is_on_device(key, file, fd))
		return IDENTITY_UNKNOWN;
	unsigned long generation = 0;
	bool has_generation = key->generation && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0;
	return identity_from(true, key->inode == file->stx_ino &&
					   (!has_generation || (uint32_t)generation == (uint32_t)key->generation));
}

/*
 * perf's cache has PATH/BUILD_ID/elf for each file that it has read. A file that is there under two IDs was written
 * over. Otherwise, whether the file has been left alone since perf filled its folder.
 */
static bool is_as_perf_linked_it(const char *path, const struct statx *file)
{
	const char *cache = secure_getenv("PERF_BUILDID_DIR"), *home = secure_getenv("HOME");
	scoped(buffer_release) struct buffer name = { 0 };
	buffer_printf(&name, "%s%s%s", cache ?: home ?: "", cache ? "" : "/.debug", path);
	DIR *builds = opendir(buffer_string(&name));
	size_t links = 0;
	struct statx folder = { 0 };
	for (const struct dirent *build; builds && (build = readdir(builds));) {
		name.size = 0;
		buffer_printf(&name, "%s/elf", build->d_name);
		struct statx cached;
		if (statx(dirfd(builds), buffer_string(&name), AT_SYMLINK_NOFOLLOW, STATX_INO, &cached) == 0 &&
		    cached.stx_ino == file->stx_ino && cached.stx_dev_major == file->stx_dev_major &&
		    cached.stx_dev_minor == file->stx_dev_minor &&
		    statx(dirfd(builds), build->d_name, 0, STATX_MTIME, &folder) == 0)
			links++;
	}
	if (builds)
		closedir(builds);
	return links == 1 && nanoseconds(file->stx_ctime) <= nanoseconds(folder.stx_mtime);
}

/*
 * Whether the file's last change was the link that this run of perf made into its cache, just after its last write.
 * With copied stacks perf does that even where it saves no table of build IDs, and the kernel gives no ID for a Go
 * program.
 */
static bool was_only_linked(const struct recording *recording, const char *recording_path,
			    const struct object_info *mapped, const struct statx *file)
{
	struct statx data;
	if (!recording->has_copied_stacks || !recording_path || !mapped->name ||
	    statx(AT_FDCWD, recording_path, 0, STATX_MTIME | STATX_BTIME, &data) ||
	    !(data.stx_mask & file->stx_mask & STATX_BTIME))
		return false;
	int64_t start_ns = nanoseconds(data.stx_btime), changed_ns = nanoseconds(file->stx_ctime);
	/* A copy of the perf.data was born too late to have been written for as long as the samples last. */
	return start_ns == date_of_start(recording, recording_path) && nanoseconds(file->stx_btime) <= start_ns &&
	       nanoseconds(file->stx_mtime) <= start_ns &&
	       changed_ns >= start_ns + (int64_t)(recording->end_ns - recording->start_ns) &&
	       changed_ns <= nanoseconds(data.stx_mtime) + PERF_LINKS_WITHIN_NS &&
	       is_as_perf_linked_it(mapped->name, file);
}

enum identity identity_of_open_file(const struct recording *recording, const char *recording_path,
				    const struct object_info *mapped, int fd)
{
	struct statx file;
	if (!mapped->key.inode || statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &file) ||
	    identity_of_this_machine(recording) == IDENTITY_DIFFERENT)
		return IDENTITY_UNKNOWN;
	if (identity_of_open_inode(&mapped->key, &file, fd) != IDENTITY_SAME)
		return IDENTITY_DIFFERENT;
	/* A new link or owner also moves the change time, so a later one proves nothing. */
	int64_t changed_ns = nanoseconds(file.stx_ctime);
	bool is_unchanged = mapped->changed_ns ? (uint64_t)changed_ns == mapped->changed_ns
					       : changed_ns <= date_of_start(recording, recording_path) ||
							 was_only_linked(recording, recording_path, mapped, &file);
	return is_unchanged ? IDENTITY_SAME : IDENTITY_UNKNOWN;
}
