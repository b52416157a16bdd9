#include "proc/perf_map.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/io/text.h"

#define ANY_USER ((uid_t)-1)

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
