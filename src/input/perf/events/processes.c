/*
 * Tasks and their mappings. perf reads the build IDs by path when the recording ends, so a mapping gets one only if
 * nothing suggests that its path has held another file since.
 */
#include <elf.h>
#include <stdio.h>

#include "base/io/text.h"
#include "elf/elf.h"
#include "identity/identity.h"
#include "input/perf/events/events.h"
#include "input/perf/events/local.h"
#include "input/perf/events/noted_file.h"

struct path_facts {
	struct file_key key; /* the first that was seen */
	bool held_several;
	int64_t change_date_ns; /* what was mapped before it may not have the build ID that perf noted */
};

struct mapped_file {
	object_id object;
	uint64_t widest_size;
};

/* Where a process has anonymous code, which a perf map may name. */
struct jit_space {
	uint32_t pid;
	uint64_t mapped_ns;
	struct perf_life life;
};

struct processes {
	const struct perf_source *source;
	struct perf_local local;
	struct elf *own_vdso; /* NULL unless the recording is of the running kernel */
	struct intern_table paths;
	ARRAY(struct path_facts) facts; /* by the path's number */
	struct intern_table identities;
	ARRAY(struct mapped_file) objects; /* by the identity's number */
	struct buffer scratch;
	struct map started_ns;  /* by pid */
	struct map jit_indexes; /* by pid, while that space lives */
	ARRAY(struct jit_space) jit_spaces;
	struct map cgroup_changes; /* by cgroup ID */
};

static void processes_release(struct processes *self)
{
	elf_unref(self->own_vdso);
	intern_release(&self->paths);
	free(self->facts.items);
	intern_release(&self->identities);
	free(self->objects.items);
	buffer_release(&self->scratch);
	map_release(&self->started_ns);
	map_release(&self->jit_indexes);
	free(self->jit_spaces.items);
	map_release(&self->cgroup_changes);
}

/* Every task outside perf's pid namespace has the pid 0, and every one that was reaped has -1. */
static bool is_of_one_process(const struct perf_change *change)
{
	return change->record.origin.pid != 0 && change->record.origin.pid != UINT32_MAX;
}

static bool is_code_mapping(const struct perf_change *change)
{
	const struct perf_mmap *map = &change->record.mmap;
	return perf_change_is_mapping(change, false) && !(change->record.header.misc & PERF_RECORD_MISC_MMAP_DATA) &&
	       map->size && map->size <= UINT64_MAX - map->start;
}

static bool note_path(struct processes *self, const struct perf_mmap *map)
{
	uint32_t number = intern(&self->paths, map->path);
	if (number == INTERN_NONE)
		return false;
	if (number == self->facts.count && !array_append(&self->facts, (struct path_facts){ .key = map->key }))
		return false;
	struct path_facts *facts = &self->facts.items[number];
	facts->held_several |= identity_of_inodes(&facts->key, &map->key) == IDENTITY_DIFFERENT;
	if (!facts->key.generation && map->key.inode)
		facts->key = map->key;
	return true;
}

static void date_paths(struct processes *self)
{
	for (uint32_t i = 0; i < self->facts.count; i++) {
		struct path_facts *facts = &self->facts.items[i];
		const char *path = intern_string(&self->paths, i);
		struct perf_noted_file noted = {
			.path = path,
			.build_id = perf_build_id_of(self->source->build_ids, span_of_string(path)),
			.key = facts->key,
		};
		if (noted.build_id.size && !facts->held_several)
			facts->change_date_ns = perf_change_date(&self->local, &noted);
	}
}

/* All 64-bit processes of one boot have the same. */
static struct span vdso_build_id(const struct processes *self, const struct perf_mmap *map)
{
	uint16_t machine = self->source->input->recording.elf_machine;
	bool is_compat = map->start <= UINT32_MAX && (machine == EM_X86_64 || machine == EM_AARCH64);
	struct span noted =
		perf_build_id_of(self->source->build_ids, span_of_string(is_compat ? "[vdso32]" : "[vdso]"));
	return noted.size || map->start <= UINT32_MAX || !self->own_vdso ? noted : self->own_vdso->build_id;
}

static struct span build_id_for(const struct processes *self, const struct perf_record *record, uint32_t path_number)
{
	const struct perf_mmap *map = &record->mmap;
	const struct perf_source *source = self->source;
	if (map->build_id.size)
		return map->build_id;
	if (span_is(map->path, "[vdso]"))
		return vdso_build_id(self, map);
	const struct path_facts *facts = &self->facts.items[path_number];
	int64_t mapped_date_ns = self->local.epoch_ns + (int64_t)MAX(record->origin.time_ns, source->scan->first_ns);
	if (facts->held_several || (facts->change_date_ns && facts->change_date_ns > mapped_date_ns))
		return span_of(NULL, 0);
	return perf_build_id_of(source->build_ids, map->path);
}

static struct symv_error *object_for(struct processes *self, const struct perf_record *record, object_id *ret)
{
	const struct perf_mmap *map = &record->mmap;
	uint32_t path_number = intern_find(&self->paths, map->path);
	struct object_info info = {
		.kind = span_is(map->path, "[vdso]") ? OBJECT_VDSO : OBJECT_ELF,
		.name = intern_string(&self->paths, path_number),
		.build_id = build_id_for(self, record, path_number),
		.key = map->key,
		.widest_mapping = { { map->offset }, map->size },
	};
	self->scratch.size = 0;
	buffer_u32(&self->scratch, path_number);
	buffer_append(&self->scratch, span_of(&info.key, sizeof(info.key)));
	buffer_append(&self->scratch, info.build_id);
	uint32_t number = self->scratch.failed ? INTERN_NONE : intern(&self->identities, buffer_span(&self->scratch));
	if (number == INTERN_NONE)
		return error_no_memory();
	if (number == self->objects.count &&
	    !array_append(&self->objects, (struct mapped_file){ .object = event_new_object_id(self->source->sink) }))
		return error_no_memory();
	struct mapped_file *file = &self->objects.items[number];
	*ret = file->object;
	if (map->size <= file->widest_size)
		return NULL;
	file->widest_size = map->size;
	return event_emit_object(self->source->sink, file->object, &info);
}

static struct symv_error *emit_jit_file(const struct processes *self, const struct object_info *info,
					struct blob *bytes, uint32_t pid, uint64_t time_ns)
{
	if (!bytes)
		return NULL;
	struct event_sink *sink = self->source->sink;
	struct event map = { EVENT_JIT_MAP, pid, pid, time_ns, .mapping = { .size = UINT64_MAX } };
	map.mapping.object = event_new_object_id(sink);
	map.mapping.evidence = info->kind == OBJECT_JITDUMP ? SYMV_EVIDENCE_INODE : SYMV_EVIDENCE_SNAPSHOT;
	TRY(event_emit_object(sink, map.mapping.object, info));
	TRY(event_emit_content(sink, map.mapping.object, CONTENT_FILE, bytes));
	return event_emit(sink, &map);
}

/* A JIT maps its jitdump only so that perf learns of it. */
static struct symv_error *emit_jitdump(const struct processes *self, const struct perf_record *record)
{
	const char *path = intern_string(&self->paths, intern_find(&self->paths, record->mmap.path));
	if (!span_starts_with(span_of_string(path_basename(path)), "jit-") ||
	    !span_ends_with(record->mmap.path, ".dump"))
		return NULL;
	if (self->source->input->recording.clock != CLOCK_KIND_MONOTONIC)
		return event_emit(
			self->source->sink,
			&(struct event){ .kind = EVENT_NOTE,
					 .note = "a jitdump's times need a recording with perf record -k mono" });
	auto_blob struct blob *bytes = NULL;
	TRY(perf_local_read_jitdump(&self->local, path, &record->mmap.key, &bytes));
	return emit_jit_file(self, &(struct object_info){ OBJECT_JITDUMP, path }, bytes, record->origin.pid,
			     record->origin.time_ns);
}

static bool note_anonymous_code(struct processes *self, const struct perf_origin *origin)
{
	if (map_get(&self->jit_indexes, origin->pid) != MAP_ABSENT)
		return true;
	uint64_t started_ns = map_get(&self->started_ns, origin->pid);
	struct jit_space space = { origin->pid, origin->time_ns, { started_ns == MAP_ABSENT ? 0 : started_ns } };
	return map_put(&self->jit_indexes, origin->pid, self->jit_spaces.count) &&
	       array_append(&self->jit_spaces, space);
}

static struct symv_error *emit_perf_maps(const struct processes *self)
{
	for (size_t i = 0; i < self->jit_spaces.count; i++) {
		const struct jit_space *space = &self->jit_spaces.items[i];
		char path[sizeof("/tmp/perf-4294967295.map")];
		snprintf(path, sizeof(path), "/tmp/perf-%u.map", space->pid);
		auto_blob struct blob *bytes = NULL;
		struct object_info info = { .kind = OBJECT_PERF_MAP, .name = path };
		TRY(perf_local_read_perf_map(&self->local, path, space->life, &bytes, &info.created_ns));
		TRY(emit_jit_file(self, &info, bytes, space->pid, space->mapped_ns));
	}
	return NULL;
}

static struct symv_error *emit_replaced_mapping(struct event_sink *sink, struct event map)
{
	struct object_info info = { .kind = OBJECT_ELF, .missed = SYMV_REASON_EVENTS_LOST };
	map.mapping.object = event_new_object_id(sink);
	TRY(event_emit_object(sink, map.mapping.object, &info));
	return event_emit(sink, &map);
}

static struct symv_error *emit_mapping(struct processes *self, const struct perf_change *change)
{
	const struct perf_record *record = &change->record;
	const struct perf_mmap *map = &record->mmap;
	struct event event = { EVENT_MAP, record->origin.pid, record->origin.tid, record->origin.time_ns,
			       .mapping = { map->start, map->size, { map->offset } } };
	/* Without any times a name needs every mapping to agree, which is sure. With a guessed time it is not. */
	bool is_sure = change->is_timed || perf_scan_is_untimed(self->source->scan);
	event.mapping.evidence = is_sure ? SYMV_EVIDENCE_CAPTURED : SYMV_EVIDENCE_SNAPSHOT;
	if (change->was_replaced_unseen)
		return emit_replaced_mapping(self->source->sink, event);
	if (perf_path_is_anonymous(map->path)) {
		if (!note_anonymous_code(self, &record->origin))
			return error_no_memory();
		return event_emit(self->source->sink, &event);
	}
	if (span_starts_with(map->path, "/memfd:") && !note_anonymous_code(self, &record->origin))
		return error_no_memory();
	TRY(object_for(self, record, &event.mapping.object));
	TRY(event_emit(self->source->sink, &event));
	return emit_jitdump(self, record);
}

static struct symv_error *emit_task_event(struct processes *self, const struct perf_change *change)
{
	struct event event;
	if (!perf_record_task_event(&change->record, &event))
		return NULL;
	/* perf makes up a fork for each task that it finds, which has long since left its parent's mappings. */
	if (event.kind == EVENT_FORK &&
	    (change->is_listed || (change->record.header.misc & PERF_RECORD_MISC_FORK_EXEC)))
		return NULL;
	/* The file has each CPU's records in turn, so its order is not theirs. */
	if (event.kind == EVENT_FORK)
		event.parent.at_unknown_time = perf_scan_is_untimed(self->source->scan);
	if (event.kind != EVENT_THREAD && event.pid == event.tid) {
		uint64_t index = map_get(&self->jit_indexes, event.pid);
		if (index != MAP_ABSENT)
			self->jit_spaces.items[index].life.until_ns = event.time_ns;
		map_remove(&self->jit_indexes, event.pid);
		if (!map_put(&self->started_ns, event.pid, MIN(event.time_ns, MAP_ABSENT - 1)))
			return error_no_memory();
	}
	return event_emit(self->source->sink, &event);
}

static struct symv_error *emit_cgroups(struct processes *self)
{
	const struct perf_scan *scan = self->source->scan;
	for (size_t i = 0; i < scan->cgroup_entries.count; i++) {
		const struct perf_cgroup_entry *entry = &scan->cgroup_entries.items[i];
		uint64_t index = map_get(&self->cgroup_changes, entry->cgroup_id);
		if (index == MAP_ABSENT)
			continue;
		self->scratch.size = 0;
		buffer_append(&self->scratch, scan->changes.items[index].record.cgroup.path);
		struct event event = { EVENT_CONTAINER, entry->pid, entry->pid, entry->time_ns,
				       .container = { buffer_string(&self->scratch) } };
		TRY(buffer_check(&self->scratch));
		TRY(event_emit(self->source->sink, &event));
	}
	return NULL;
}

struct symv_error *perf_emit_processes(const struct perf_source *source)
{
	scoped(processes_release) struct processes self = { source, perf_local_inspect(&source->input->recording) };
	const struct perf_change *changes = source->scan->changes.items;
	for (size_t i = 0; i < source->scan->changes.count; i++) {
		const struct perf_record *record = &changes[i].record;
		if ((is_code_mapping(&changes[i]) && !note_path(&self, &record->mmap)) ||
		    (record->header.type == PERF_RECORD_CGROUP && !map_put(&self.cgroup_changes, record->cgroup.id, i)))
			return error_no_memory();
	}
	date_paths(&self);
	if (perf_local_runs_kernel(&self.local, &source->input->recording))
		TRY(elf_create_own_vdso(&self.own_vdso));
	for (size_t i = 0; i < source->scan->changes.count; i++) {
		if (is_of_one_process(&changes[i]))
			TRY(is_code_mapping(&changes[i]) ? emit_mapping(&self, &changes[i])
							 : emit_task_event(&self, &changes[i]));
	}
	TRY(emit_cgroups(&self));
	return emit_perf_maps(&self);
}
