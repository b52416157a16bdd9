#include "proc/mapped_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/time.h"
#include "proc/fuse.h"

#define HANDLE_FLAGS (O_PATH | O_CLOEXEC)
#define DESCRIPTOR_SEARCH_LIMIT 4096

DEFINE_SCOPED(DIR, closedir)

/* How a candidate was reached, which says how much it already proves. */
enum route {
	ROUTE_MAPPING, /* the kernel's link to what is mapped at that range now */
	ROUTE_PROCESS, /* the process's own root, program or descriptors */
	ROUTE_OUTSIDE,
};

struct candidate {
	struct live_file file;
	bool is_regular;
};

void live_file_release(struct live_file *file)
{
	close_scoped(&file->handle);
	*file = LIVE_FILE_NONE;
}

static uint64_t real_time_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t live_file_time(uint64_t monotonic_time_ns)
{
	return real_time_ns() - monotonic_ns() + monotonic_time_ns;
}

static uint64_t nanoseconds_of(struct statx_timestamp time)
{
	return time.tv_sec < 0 ? 0 : (uint64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* From the kernel's cache alone: a file's server is never asked. */
static bool examine(int dir, const char *path, struct candidate *ret)
{
	struct statx status;
	if (statx(dir, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BASIC_STATS, &status))
		return false;
	ret->is_regular = S_ISREG(status.stx_mode);
	ret->file = (struct live_file){
		.handle = dir,
		.version = { makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino, status.stx_size,
			     nanoseconds_of(status.stx_mtime), nanoseconds_of(status.stx_ctime) },
		.owner = status.stx_uid,
		.link_count = status.stx_nlink,
	};
	return true;
}

struct symv_error *live_file_in_root(int root, const char *path, struct live_file *ret)
{
	auto_close int handle = live_open_in_root(root, path);
	struct candidate found;
	if (handle < 0 && errno == ETIMEDOUT)
		return error_new(SYMV_ERROR_LIMIT, "%s: its FUSE server did not answer", path);
	if (handle < 0 || !examine(handle, "", &found))
		return error_os(errno, "%s", path);
	if (!found.is_regular)
		return error_new(SYMV_ERROR_INVALID, "%s: not a regular file", path);
	*ret = found.file;
	take_fd(&handle);
	return NULL;
}

static int reopen(int handle)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", handle);
	return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

/*
 * On overlayfs and btrfs, stat() gives other numbers than a mapping shows, in ways that vary between kernels. Mapping
 * the file ourselves makes the kernel say what it would show for it.
 */
static bool kernel_shows_key(int handle, const struct file_key *key, enum route route)
{
	/* On FUSE the numbers agree, so there is nothing to gain by asking its server. */
	auto_close int fd = live_is_on_fuse(handle) ? -1 : reopen(handle);
	struct statfs filesystem;
	if (fd < 0 || fstatfs(fd, &filesystem))
		return false;
	/* Snapshots share inode numbers, and the process's root may have been another one than ours. */
	if (route == ROUTE_OUTSIDE && filesystem.f_type == BTRFS_SUPER_MAGIC && geteuid() == 0)
		return false;
	void *start = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
	if (start == MAP_FAILED)
		return false;
	struct file_key shown;
	bool known = live_own_mapping_key(start, &shown);
	munmap(start, 1);
	return known && identity_of_file_keys(&shown, key) == IDENTITY_SAME;
}

/* Takes the handle. True if it is that of the mapped inode. */
static bool try_handle(int opened, const struct file_key *key, enum route route, struct candidate *ret)
{
	auto_close int handle = opened;
	if (handle < 0 || !examine(handle, "", ret))
		return false;
	bool same_inode = ret->file.version.inode == key->inode;
	bool same_device = ret->file.version.device == makedev(key->major, key->minor);
	bool matches = same_inode && (same_device || route == ROUTE_MAPPING);
	if (!matches && (!ret->is_regular || (same_device && key->major) || !kernel_shows_key(handle, key, route)))
		return false;
	take_fd(&handle);
	return true;
}

static bool try_root(int task, const struct live_mapping *mapping, enum route route, struct candidate *ret)
{
	auto_close int root = live_root_open(task);
	return root >= 0 && try_handle(live_open_in_root(root, mapping->path), &mapping->key, route, ret);
}

static bool try_our_root(const struct live_mapping *mapping, struct candidate *ret)
{
	auto_close int root = mapping->path[0] == '/' ? open("/", HANDLE_FLAGS) : -1;
	return root >= 0 && try_handle(live_open_in_root(root, mapping->path), &mapping->key, ROUTE_OUTSIDE, ret);
}

/* Without privilege, a memfd or a deleted file can be reached only while the process keeps it open. */
static bool try_descriptors(int process, const struct file_key *key, struct candidate *ret)
{
	int fd = openat(process, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	scoped(closedir_scoped) DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	if (!folder) {
		close_scoped(&fd);
		return false;
	}
	const struct dirent *entry;
	for (size_t i = 0; i < DESCRIPTOR_SEARCH_LIMIT && (entry = readdir(folder)); i++)
		if (examine(fd, entry->d_name, ret) && ret->file.version.inode == key->inode &&
		    try_handle(openat(fd, entry->d_name, HANDLE_FLAGS), key, ROUTE_PROCESS, ret))
			return true;
	return false;
}

static bool is_program_of(int process, const struct live_file *file)
{
	struct candidate program;
	return process >= 0 && examine(process, "exe", &program) &&
	       program.file.version.device == file->version.device && program.file.version.inode == file->version.inode;
}

struct link_name {
	char text[64];
};

static struct link_name link_to(const struct live_mapping *mapping)
{
	struct link_name name;
	snprintf(name.text, sizeof(name.text), "map_files/%" PRIx64 "-%" PRIx64, mapping->start,
		 mapping->start + mapping->size);
	return name;
}

static bool search_everywhere(const struct live_file_search *search, struct candidate *ret)
{
	const struct live_mapping *mapping = search->mapping;
	const struct file_key *key = &mapping->key;
	int process = search->process;
	if (process >= 0 &&
	    (try_handle(openat(process, link_to(mapping).text, HANDLE_FLAGS), key, ROUTE_MAPPING, ret) ||
	     try_root(process, mapping, ROUTE_PROCESS, ret) ||
	     try_handle(openat(process, "exe", HANDLE_FLAGS), key, ROUTE_PROCESS, ret)))
		return true;
	return try_our_root(mapping, ret) || try_root(search->relative, mapping, ROUTE_OUTSIDE, ret) ||
	       (process >= 0 && try_descriptors(process, key, ret));
}

/* An overwrite in place, or a new file with a freed inode's number, keeps the key: only the times tell. */
static bool holds_what_was_mapped(const struct live_file_search *search, const struct live_file *file)
{
	const struct file_version *version = &file->version;
	uint64_t mapped_ns = live_file_time(search->mapped_ns);
	bool other_clock = version->changed_ns > real_time_ns() + NS_PER_SECOND;
	if (!search->mapped_ns || other_clock || version->changed_ns + FILE_TIME_SLACK_NS < mapped_ns)
		return true;
	/* The kernel lets nobody write to a running program, but the process may have run it before as well. */
	bool is_rewritten = version->modified_ns > mapped_ns && version->modified_ns <= real_time_ns();
	if (!is_rewritten && is_program_of(search->process, file))
		return true;
	/* Deleting a file changes one time but not the other. */
	uint64_t written_ns = file->link_count ? version->changed_ns : version->modified_ns;
	if (written_ns + FILE_TIME_SLACK_NS < mapped_ns)
		return true;
	/* Too close to call by the times; but nobody overwrites a file and goes on running it. */
	struct stat link;
	return written_ns <= mapped_ns && search->process >= 0 &&
	       fstatat(search->process, link_to(search->mapping).text, &link, AT_SYMLINK_NOFOLLOW) == 0;
}

static struct symv_error *error_changed(void)
{
	return error_new(SYMV_ERROR_MISMATCH, "it changed before it could be copied");
}

struct symv_error *live_file_find(const struct live_file_search *search, struct live_file *ret)
{
	struct candidate found;
	if (!search_everywhere(search, &found))
		return error_new(SYMV_ERROR_MISMATCH, "it was gone or replaced before it could be opened%s",
				 geteuid() == 0 ? "" : "; root can open a file that is still mapped");
	auto_close int handle = found.file.handle;
	if (!found.is_regular)
		return error_new(SYMV_ERROR_UNSUPPORTED, "it is a device, not a regular file");
	if (!holds_what_was_mapped(search, &found.file))
		return error_changed();
	*ret = found.file;
	take_fd(&handle);
	return NULL;
}

bool live_file_from_cache(const struct live_mapping *mapping, uint64_t mapped_ns, struct file_version *ret)
{
	const struct file_key *key = &mapping->key;
	struct open_how how = { .flags = HANDLE_FLAGS, .resolve = RESOLVE_CACHED | RESOLVE_NO_SYMLINKS };
	auto_close int handle = (int)syscall(SYS_openat2, AT_FDCWD, mapping->path, &how, sizeof(how));
	struct candidate found;
	if (handle < 0 || !examine(handle, "", &found))
		return false;
	*ret = found.file.version;
	return ret->device == makedev(key->major, key->minor) && ret->inode == key->inode &&
	       ret->changed_ns + FILE_TIME_SLACK_NS < live_file_time(mapped_ns);
}

struct symv_error *live_file_open(const struct live_file *file, int process, int *ret)
{
	if (fuse_serves(file->version.device, process))
		return fuse_fetch(file->handle, file->version.size, ret);
	*ret = reopen(file->handle);
	return *ret < 0 ? error_os(errno, "it cannot be opened") : NULL;
}

struct symv_error *live_file_check_generation(int fd, struct file_key *key)
{
	struct stat status;
	long number = 0; /* filesystems store an int here, though the request says long */
	if (fstat(fd, &status) || status.st_ino != key->inode || ioctl(fd, FS_IOC_GETVERSION, &number))
		return NULL;
	uint32_t generation;
	memcpy(&generation, &number, sizeof(generation));
	if (key->generation && key->generation != generation)
		return error_changed();
	key->generation = generation;
	return NULL;
}

struct symv_error *live_file_check_unchanged(const struct live_file *file)
{
	struct candidate now;
	bool same = examine(file->handle, "", &now) &&
		    identity_of_contents(&file->version, &now.file.version) == IDENTITY_SAME;
	return same ? NULL : error_changed();
}

void live_file_refresh(struct live_file *file)
{
	struct candidate now;
	if (examine(file->handle, "", &now))
		*file = now.file;
}

bool live_file_is_fresh(const struct live_file *file)
{
	uint64_t now_ns = real_time_ns();
	return file->version.changed_ns <= now_ns && now_ns - file->version.changed_ns < FILE_TIME_SLACK_NS;
}
