#include "proc/perf_map.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/io/text.h"
#include "base/time.h"

#define ANY_USER ((uid_t)-1)
#define MARKED_BYTES 512

struct perf_map_place perf_map_locate(const struct live_procfs *procfs, int process, uint32_t pid)
{
	struct live_status status;
	auto_close int root = live_root_open(process);
	if (root < 0 || !live_read_status(procfs, process, &status))
		return (struct perf_map_place){ open("/tmp", O_PATH | O_DIRECTORY | O_CLOEXEC), pid, ANY_USER };
	return (struct perf_map_place){
		.folder = live_open_in_root(root, "/tmp"),
		.pid = status.inner_pid ? status.inner_pid : pid,
		.user = status.user,
		.started_ns = live_start_time(process),
	};
}

struct perf_map_path perf_map_path(const struct perf_map_place *place)
{
	struct perf_map_path path;
	snprintf(path.text, sizeof(path.text), "/tmp/perf-%u.map", place->pid);
	return path;
}

bool perf_map_find(const struct perf_map_place *place, struct live_file *ret)
{
	if (place->folder < 0)
		return false;
	auto_error struct symv_error *err =
		live_file_in_root(place->folder, path_basename(perf_map_path(place).text), ret);
	if (err)
		return false;
	/* Anyone can write to /tmp, and pids come round again. */
	bool own = place->user == ANY_USER || ret->owner == place->user || ret->owner == 0;
	if (own && ret->version.modified_ns + FILE_TIME_SLACK_NS >= live_file_time(place->started_ns))
		return true;
	live_file_release(ret);
	return false;
}

struct perf_map_mark perf_map_mark_at(int fd, uint64_t size)
{
	uint8_t ends[2][MARKED_BYTES] = { 0 };
	size_t wanted = (size_t)MIN(size, (uint64_t)MARKED_BYTES);
	struct stat status;
	if (!size || fstat(fd, &status) || pread(fd, ends[0], wanted, 0) < 0 ||
	    pread(fd, ends[1], wanted, (off_t)(size - wanted)) < 0)
		return (struct perf_map_mark){ 0 };
	return (struct perf_map_mark){ .inode = status.st_ino,
				       .size = size,
				       .hash = hash_bytes(span_of(ends, sizeof(ends))) };
}

struct perf_map_mark perf_map_mark_now(int process, uint32_t pid)
{
	struct perf_map_path path = perf_map_path(&(struct perf_map_place){ .pid = pid });
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_CACHED | RESOLVE_IN_ROOT };
	auto_close int root = live_root_open(process);
	auto_close int folder = (int)syscall(SYS_openat2, root, "/tmp", &how, sizeof(how));
	if (folder < 0 || live_is_on_fuse(folder))
		return (struct perf_map_mark){ 0 };
	auto_close int fd = -1;
	struct stat status;
	struct perf_map_mark mark = { 0 };
	const char *name = path_basename(path.text);
	if (!fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) && S_ISREG(status.st_mode))
		fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY);
	if (fd >= 0)
		mark = perf_map_mark_at(fd, (uint64_t)status.st_size);
	mark.taken_ns = monotonic_ns();
	return mark;
}

uint64_t perf_map_birth(int handle)
{
	struct statx status;
	if (statx(handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_BTIME, &status) ||
	    !(status.stx_mask & STATX_BTIME))
		return 0;
	return (uint64_t)status.stx_btime.tv_sec * NS_PER_SECOND + status.stx_btime.tv_nsec;
}

struct symv_error *jit_file_announce(struct event_sink *sink, object_id id, const struct object_info *info,
				     uint32_t pid, uint64_t time_ns)
{
	TRY(event_emit_object(sink, id, info));
	/* A jitdump has a time for each piece of code; a perf map does not. */
	enum symv_evidence evidence = info->kind == OBJECT_JITDUMP ? SYMV_EVIDENCE_CAPTURED : SYMV_EVIDENCE_SNAPSHOT;
	return event_emit(sink,
			  &(struct event){ .kind = EVENT_JIT_MAP,
					   .pid = pid,
					   .tid = pid,
					   .time_ns = time_ns,
					   .mapping = { .size = UINT64_MAX, .object = id, .evidence = evidence } });
}
