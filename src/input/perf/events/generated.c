/*
 * BPF code, ftrace trampolines and kprobe pages. A recording of some tasks sees only those tasks' own loads and
 * unloads, so there a name is sure only if the record of its unload is in the file.
 */
#include "input/perf/events/bpf.h"
#include "input/perf/events/events.h"
#include "kernel/describe.h"
#include "kernel/format/kallsyms.h"

struct code_life {
	bool was_seen_to_end;
	object_id object;
};

struct generated {
	const struct perf_source *source;
	struct code_life *lives; /* by change */
	struct map occupants;    /* from an address to the change that loaded what is there */
	struct perf_bpf bpf;
	struct map unannounced; /* from the ID of a program whose load has not come, to its index */
	struct arena arena;
};

static void generated_release(struct generated *self)
{
	map_release(&self->occupants);
	perf_bpf_release(&self->bpf);
	map_release(&self->unannounced);
	arena_release(&self->arena);
}

static const struct perf_record *record_at(const struct generated *self, uint64_t index)
{
	return &self->source->scan->changes.items[index].record;
}

static bool is_ksymbol(const struct perf_record *record)
{
	return record->header.type == PERF_RECORD_KSYMBOL && record->ksymbol.start && record->ksymbol.size &&
	       record->ksymbol.size <= UINT64_MAX - record->ksymbol.start;
}

static struct symv_error *pair_loads_with_unloads(struct generated *self, bool *ret_contradicted)
{
	for (size_t i = 0; i < self->source->scan->changes.count; i++) {
		const struct perf_record *record = record_at(self, i);
		if (!is_ksymbol(record))
			continue;
		uint64_t occupant = map_get(&self->occupants, record->ksymbol.start);
		bool is_occupant = occupant != MAP_ABSENT &&
				   span_equal(record_at(self, occupant)->ksymbol.name, record->ksymbol.name);
		*ret_contradicted |= occupant != MAP_ABSENT && !is_occupant;
		if (record->ksymbol.removed) {
			if (is_occupant)
				self->lives[occupant].was_seen_to_end = true;
			map_remove(&self->occupants, record->ksymbol.start);
		} else if (!map_put(&self->occupants, record->ksymbol.start, i)) {
			return error_no_memory();
		}
	}
	return NULL;
}

static struct symv_error *emit_load(struct generated *self, size_t index)
{
	const struct perf_source *source = self->source;
	const struct perf_record *record = record_at(self, index);
	struct code_life *life = &self->lives[index];
	struct generated_code code = {
		.name = arena_string(&self->arena, record->ksymbol.name),
		.owner = record->ksymbol.type == PERF_RECORD_KSYMBOL_TYPE_BPF ? KALLSYMS_OWNER_BPF
			 : span_starts_with(record->ksymbol.name, "ftrace")   ? "__builtin__ftrace"
									      : "__builtin__kprobes",
		.start = record->ksymbol.start,
		.size = record->ksymbol.size,
	};
	if (!code.name || !map_put(&self->occupants, code.start, index))
		return error_no_memory();
	bool is_sure = source->scan->changes.items[index].is_timed &&
		       (source->input->recording.all_processes || life->was_seen_to_end);
	struct description to = { source->sink, record->origin.time_ns,
				  is_sure ? SYMV_EVIDENCE_CAPTURED : SYMV_EVIDENCE_SNAPSHOT };
	to.end_unwatched = !life->was_seen_to_end;
	described_code described;
	TRY(kernel_describe_generated(&to, &code, &described));
	life->object = described.object;
	return NULL;
}

static struct symv_error *emit_unload(struct generated *self, const struct perf_record *record)
{
	map_remove(&self->occupants, record->ksymbol.start);
	struct event unmap = {
		.kind = EVENT_KERNEL_UNMAP,
		.time_ns = record->origin.time_ns,
		.mapping = { .start = record->ksymbol.start, .size = record->ksymbol.size },
	};
	return event_emit(self->source->sink, &unmap);
}

/* A program's load record follows the KSYMBOL records of its functions. */
static struct symv_error *emit_lines(struct generated *self, uint32_t program_id)
{
	uint64_t index = map_get(&self->unannounced, program_id);
	if (index == MAP_ABSENT)
		return NULL;
	map_remove(&self->unannounced, program_id);
	const struct perf_bpf_program *program = &self->bpf.programs.items[index];
	size_t next_line = 0;
	for (uint32_t i = 0; i < program->function_count; i++) {
		struct perf_bpf_function function = perf_bpf_function(program, i);
		auto_blob struct blob *lines = NULL;
		TRY(perf_bpf_lines(&self->bpf, program, &function, &next_line, &lines));
		uint64_t occupant = map_get(&self->occupants, function.start);
		if (lines && occupant != MAP_ABSENT && record_at(self, occupant)->ksymbol.size == function.size)
			TRY(event_emit_content(self->source->sink, self->lives[occupant].object, CONTENT_LINES, lines));
	}
	return NULL;
}

/*
 * perf's side thread lists even the programs that other processes load. Their lives are not known, but whatever was at
 * their addresses before is gone.
 */
static struct symv_error *evict_for(const struct generated *self, const struct perf_bpf_program *program)
{
	struct event_sink *sink = self->source->sink;
	for (uint32_t i = 0; i < program->function_count; i++) {
		struct perf_bpf_function function = perf_bpf_function(program, i);
		struct object_info info = { .kind = OBJECT_BPF, .missed = SYMV_REASON_EVENTS_LOST };
		info.missed_detail = "a process outside the recording loaded a BPF program; record with -a, or beside "
				     "symvault record --no-samples";
		struct event map = {
			.kind = EVENT_KERNEL_MAP,
			.time_ns = program->load_time_ns,
			.mapping = { function.start, MIN(function.size, UINT64_MAX - function.start),
				     .object = event_new_object_id(sink) },
		};
		TRY(event_emit_object(sink, map.mapping.object, &info));
		TRY(event_emit(sink, &map));
	}
	return NULL;
}

struct symv_error *perf_emit_generated_code(const struct perf_source *source, bool *ret_contradicted)
{
	scoped(generated_release) struct generated self = { .source = source };
	self.lives = arena_array(&self.arena, source->scan->changes.count + 1, sizeof(*self.lives));
	if (!self.lives)
		return error_no_memory();
	TRY(pair_loads_with_unloads(&self, ret_contradicted));
	map_release(&self.occupants);
	TRY(perf_bpf_read(source->file, &self.bpf));
	for (size_t i = 0; i < self.bpf.programs.count; i++) {
		if (!map_put(&self.unannounced, self.bpf.programs.items[i].id, i))
			return error_no_memory();
	}
	for (size_t i = 0; i < source->scan->changes.count; i++) {
		const struct perf_record *record = record_at(&self, i);
		if (is_ksymbol(record))
			TRY(record->ksymbol.removed ? emit_unload(&self, record) : emit_load(&self, i));
		else if (record->header.type == PERF_RECORD_BPF_EVENT && record->bpf.type == PERF_BPF_EVENT_PROG_LOAD)
			TRY(emit_lines(&self, record->bpf.program_id));
	}
	for (size_t i = 0; i < self.bpf.programs.count; i++) {
		if (map_get(&self.unannounced, self.bpf.programs.items[i].id) == i)
			TRY(evict_for(&self, &self.bpf.programs.items[i]));
	}
	return NULL;
}
