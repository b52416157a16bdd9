#include "record/files/jit_files.h"

#include "proc/perf_map.h"

struct jit_files {
	uint64_t alive_ns; /* a time in the life of the address space */
	struct perf_map_place place;
	struct live_file perf_map;
	struct live_file dump;
	char *dump_name;
};

struct symv_error *jit_files_begin(struct process *process, const struct live_procfs *procfs, uint64_t time_ns)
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
	*process->jit = (struct jit_files){ time_ns, place, LIVE_FILE_NONE, LIVE_FILE_NONE };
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

static void find_perf_map(struct jit_files *jit)
{
	struct live_file found = LIVE_FILE_NONE;
	/* The one that we hold stays good after the JIT has deleted it. */
	if (perf_map_find(&jit->place, &found)) {
		live_file_release(&jit->perf_map);
		jit->perf_map = found;
	}
}

void jit_files_look(struct process *process)
{
	/* On FUSE each look would take a child process, and could hold up the journal. */
	if (!live_is_on_fuse(process->jit->place.folder))
		find_perf_map(process->jit);
}

static struct symv_error *capture_one(const struct process *process, const struct object_info *info,
				      struct live_file *file, uint64_t ended_ns, struct file_table *files,
				      struct event_sink *sink)
{
	if (file->handle < 0)
		return NULL;
	object_id id = event_new_object_id(sink);
	TRY(jit_file_announce(sink, id, info, process->pid, process->jit->alive_ns));
	file_table_copy_jit_file(files, id, info, file, ended_ns);
	return NULL;
}

struct symv_error *jit_files_capture(struct process *process, uint64_t ended_ns, struct file_table *files,
				     struct event_sink *sink)
{
	struct jit_files *jit = process->jit;
	find_perf_map(jit);
	struct perf_map_path path = perf_map_path(&jit->place);
	TRY(capture_one(process, &(struct object_info){ OBJECT_PERF_MAP, path.text }, &jit->perf_map, ended_ns, files,
			sink));
	return capture_one(process, &(struct object_info){ OBJECT_JITDUMP, jit->dump_name }, &jit->dump, ended_ns,
			   files, sink);
}

void jit_files_discard(struct process *process)
{
	struct jit_files *jit = take_ptr(process->jit);
	if (!jit)
		return;
	close_scoped(&jit->place.folder);
	live_file_release(&jit->perf_map);
	live_file_release(&jit->dump);
	free(jit->dump_name);
	free(jit);
}
