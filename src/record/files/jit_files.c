#include "record/files/jit_files.h"

#include "base/time.h"
#include "model/perf_map_line.h"
#include "record/checks/checks.h"
#include "record/files/map_follower.h"

struct jit_files {
	uint64_t alive_ns; /* a time in the life of the address space, before which it was seen to have no such code */
	struct perf_map_place place;
	bool is_on_fuse; /* each look would take a child process, and could hold up the journal */
	struct live_file perf_map;
	struct map_follower follower;
	object_id followed;
	struct live_file dump;
	char *dump_name;
};

struct symv_error *jit_files_begin(struct process *process, const struct live_procfs *procfs, uint64_t time_ns,
				   const struct jit_outlet *outlet)
{
	if (process->jit)
		return NULL;
	process->jit = malloc(sizeof(*process->jit));
	if (!process->jit)
		return error_no_memory();
	/* Of a process in a container that is gone already, nothing can be found. */
	auto_close int task = live_process_open(procfs, process->pid);
	struct perf_map_place place = task < 0 && process->inner_pid ? (struct perf_map_place){ .folder = -1 }
								     : perf_map_locate(procfs, task, process->pid);
	place.started_ns = process->started_ns ?: place.started_ns;
	*process->jit = (struct jit_files){
		.alive_ns = time_ns,
		.place = place,
		.is_on_fuse = live_is_on_fuse(place.folder),
		.perf_map = LIVE_FILE_NONE,
		.follower = { .fd = -1, .looked_ns = process->started_ns },
		.dump = LIVE_FILE_NONE,
	};
	if (outlet->overwrites && place.folder >= 0 && !process->jit->is_on_fuse)
		overwrites_watch_for_perf_maps(outlet->overwrites, place.folder);
	jit_files_find(process, outlet);
	return NULL;
}

struct symv_error *jit_files_add_dump(struct process *process, struct change *change)
{
	struct jit_files *jit = process->jit;
	struct span name = live_mapping_name(&change->mapping);
	free(jit->dump_name);
	live_file_release(&jit->dump);
	jit->dump_name = strndup((const char *)name.data, name.size);
	if (!jit->dump_name)
		return error_no_memory();
	jit->dump = change->jitdump;
	change->jitdump = LIVE_FILE_NONE;
	return NULL;
}

/* The part of a newly opened map that an earlier process, or an earlier program of this one, may have written. */
static struct perf_map_mark stale_part(const struct process *process, int fd)
{
	const struct jit_files *jit = process->jit;
	const struct perf_map_mark *mark = &process->map_at_start;
	bool is_marked = mark->inode == jit->perf_map.version.inode;
	/* No line of its own can be older than its first generated code. */
	if (mark->taken_ns && mark->taken_ns <= jit->alive_ns)
		return is_marked ? *mark : (struct perf_map_mark){ 0 };
	uint64_t born_ns = perf_map_birth(jit->perf_map.handle), started_ns = live_file_time(jit->place.started_ns);
	bool is_older = born_ns && born_ns + (process->follows_jit ? 0 : FILE_TIME_SLACK_NS) < started_ns;
	if (!is_older || !jit->place.started_ns || (mark->taken_ns && !is_marked))
		return (struct perf_map_mark){ 0 };
	return is_marked ? *mark : perf_map_mark_at(fd, jit->perf_map.version.size);
}

static void find_perf_map(struct process *process, const struct jit_outlet *outlet)
{
	struct jit_files *jit = process->jit;
	scoped(live_file_release) struct live_file found = LIVE_FILE_NONE;
	/* The one that we hold stays good after the JIT has deleted it. */
	if (!perf_map_find(&jit->place, &found) ||
	    (jit->perf_map.handle >= 0 && found.version.inode == jit->perf_map.version.inode))
		return;
	int fd = -1;
	auto_error struct symv_error *err = outlet->checks ? live_file_open(&found, -1, &fd) : NULL;
	if (err && jit->follower.fd >= 0)
		return;
	/* One that cannot be opened is tried once more at the end, and is then listed as missed. */
	live_file_release(&jit->perf_map);
	jit->perf_map = found;
	found = LIVE_FILE_NONE;
	if (!outlet->checks || err)
		return;
	map_follower_open(&jit->follower, fd, stale_part(process, fd));
	checks_note_new_map(outlet->checks, process);
}

void jit_files_find(struct process *process, const struct jit_outlet *outlet)
{
	struct jit_files *jit = process->jit;
	uint64_t now_ns = monotonic_ns();
	if (jit->is_on_fuse)
		return;
	find_perf_map(process, outlet);
	if (jit->perf_map.handle < 0)
		jit->follower.looked_ns = now_ns;
}

void jit_files_look(struct process *process)
{
	map_follower_look(&process->jit->follower, false);
}

bool jit_files_have_news(const struct process *process)
{
	return process->jit->follower.text.size;
}

uint64_t jit_files_listed_size(const struct process *process)
{
	return MAX(process->old_map_size, process->jit ? process->jit->follower.read.size : 0);
}

struct symv_error *jit_files_note_replaced(struct process *process, uint64_t start, uint64_t size, uint64_t listed_size)
{
	/* Splitting a range moves its offset, so the size is kept in its time. */
	struct code_range range = { .start = start, .end = start + size, .mapped_ns = listed_size };
	return !listed_size || code_ranges_add(&process->replaced_code, range) ? NULL : error_no_memory();
}

struct symv_error *jit_files_pass_on(const struct process *process, struct process *next)
{
	next->map_at_start = process->map_at_start;
	if (process->jit && process->jit->follower.fd >= 0)
		next->map_at_start = process->jit->follower.stale;
	next->map_at_start.taken_ns = process->jit || process->map_at_start.taken_ns;
	next->old_map_size = jit_files_listed_size(process);
	return code_ranges_copy(&next->replaced_code, &process->replaced_code) ? NULL : error_no_memory();
}

static bool was_replaced(const struct process *process, const struct perf_map_line *line, uint64_t line_end)
{
	const struct code_ranges *replaced = &process->replaced_code;
	for (size_t i = code_ranges_first_after(replaced, line->start);
	     i < replaced->count && replaced->items[i].start < line->start + line->size; i++)
		if (line_end <= replaced->items[i].mapped_ns)
			return true;
	return false;
}

static struct symv_error *announce_followed(const struct process *process, struct event_sink *sink)
{
	struct jit_files *jit = process->jit;
	if (jit->followed)
		return NULL;
	jit->followed = event_new_object_id(sink);
	struct perf_map_path path = perf_map_path(&jit->place);
	return jit_file_announce(sink, jit->followed, &(struct object_info){ OBJECT_PERF_MAP, path.text }, process->pid,
				 jit->alive_ns);
}

static struct symv_error *send_lines(struct process *process, const struct jit_outlet *outlet)
{
	struct map_follower *follower = &process->jit->follower;
	const struct map_look *look = &follower->look;
	bool is_anew = (look->starts_over && follower->read.size > follower->stale.size) || follower->is_rewritten;
	if (is_anew)
		process->replaced_code.count = process->old_map_size = 0;
	struct event event = { .kind = EVENT_JIT_LINE, .pid = process->pid, .time_ns = look->ended_ns };
	uint32_t flags = (is_anew || !follower->looked_ns ? JIT_LINE_UNORDERED : 0U) |
			 (checks_are_denied(process) ? JIT_LINE_UNWITNESSED : 0U);
	scoped(buffer_release) struct buffer name = { 0 };
	struct span text = buffer_span(&follower->text);
	for (struct perf_map_line line; perf_map_next_line(&text, &line);) {
		uint64_t line_end = look->read.size - text.size;
		if (was_replaced(process, &line, line_end))
			continue;
		TRY(announce_followed(process, outlet->sink));
		name.size = 0;
		buffer_append(&name, line.name);
		event.jit =
			(struct event_jit){ .start = line.start,
					    .size = line.size,
					    .since_ns = follower->looked_ns,
					    .name = buffer_string(&name),
					    .object = process->jit->followed,
					    .flags = flags | (line_end <= process->old_map_size ? JIT_LINE_OLD : 0U) };
		TRY(buffer_check(&name));
		TRY(event_emit(outlet->sink, &event));
		if (!process->exited_ns)
			checks_note_listed(outlet->checks, process, line.start, line.size);
	}
	map_follower_accept(follower);
	return NULL;
}

struct symv_error *jit_files_send(struct process *process, uint64_t known_ns, const struct jit_outlet *outlet)
{
	uint64_t ended_ns = process->jit->follower.look.ended_ns;
	return ended_ns && ended_ns <= known_ns ? send_lines(process, outlet) : NULL;
}

static struct symv_error *copy_whole(const struct process *process, const struct object_info *info,
				     struct live_file *file, uint64_t ended_ns, const struct jit_outlet *outlet)
{
	if (file->handle < 0)
		return NULL;
	object_id id = event_new_object_id(outlet->sink);
	TRY(jit_file_announce(outlet->sink, id, info, process->pid, process->jit->alive_ns));
	file_table_copy_jit_file(outlet->files, id, info, file, ended_ns);
	return NULL;
}

struct symv_error *jit_files_capture(struct process *process, uint64_t ended_ns, const struct jit_outlet *outlet)
{
	struct jit_files *jit = process->jit;
	find_perf_map(process, outlet);
	if (jit->follower.fd >= 0) {
		map_follower_look(&jit->follower, true);
		/* If it was written to later, its new lines may be the next program's. */
		if (!ended_ns || jit->follower.look.modified_ns <= live_file_time(ended_ns))
			TRY(jit_files_send(process, UINT64_MAX, outlet));
	} else {
		struct perf_map_path path = perf_map_path(&jit->place);
		TRY(copy_whole(process, &(struct object_info){ OBJECT_PERF_MAP, path.text }, &jit->perf_map, ended_ns,
			       outlet));
	}
	return copy_whole(process, &(struct object_info){ OBJECT_JITDUMP, jit->dump_name }, &jit->dump, ended_ns,
			  outlet);
}

void jit_files_discard(struct process *process)
{
	struct jit_files *jit = take_ptr(process->jit);
	if (!jit)
		return;
	process->replaced_code.count = process->old_map_size = 0;
	close_scoped(&jit->place.folder);
	live_file_release(&jit->perf_map);
	map_follower_release(&jit->follower);
	live_file_release(&jit->dump);
	free(jit->dump_name);
	free(jit);
}
