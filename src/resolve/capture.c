/* Puts a capture together from its sources. */
#include "resolve/capture.h"

#include "kernel/names/sources.h"
#include "proc/process.h"
#include "resolve/join.h"
#include "resolve/object_files.h"
#include "symbols/jit/jitdump.h"

static struct symv_error *own_options(struct symv_capture *capture)
{
	struct symv_capture_opts *opts = &capture->opts;
	const char **strings[] = { &opts->path,    &opts->elf,     &opts->kallsyms,
				   &opts->modules, &opts->vmlinux, &opts->kcore_dir };
	for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
		if (!arena_own_string(&capture->arena, strings[i]))
			return error_no_memory();
	if (opts->path && opts->live_pid)
		return error_new(SYMV_ERROR_INVALID,
				 "%s: a recording and a live process cannot be combined; give the pid with each query",
				 opts->path);
	return NULL;
}

static struct symv_error *add_recording(struct symv_capture *capture)
{
	struct symv_store *store = capture->store;
	TRY(input_open(capture->opts.path, store->access, &store->notices, &capture->input));
	capture->recording = &capture->input->recording;
	return capture->input->ops->read_events(capture->input, timeline_next_source(capture->timeline));
}

/* Beside a recording or a process the file is only checked here: it is a candidate for what they mapped. */
static struct symv_error *add_given_file(struct symv_capture *capture, object_id *ret)
{
	const char *path = capture->opts.elf;
	TRY(given_file_open(capture->store->files, path, &capture->given_file));
	const struct elf *elf = capture->given_file.elf;
	if (capture->input || capture->opts.live_pid)
		return NULL;
	capture->unrecorded.elf_machine = elf->machine;
	const struct object_info info = {
		.kind = OBJECT_GIVEN_ELF,
		.name = path,
		.build_id = elf->build_id,
		.size = elf->bytes.size,
		.segments = elf->code_segments,
		.segment_count = elf->code_segment_count,
	};
	struct event_sink *sink = timeline_next_source(capture->timeline);
	object_id id = event_new_object_id(sink);
	TRY(event_emit_object(sink, id, &info));
	*ret = (object_id)timeline_object_count(capture->timeline);
	return NULL;
}

struct jit_placement {
	struct timeline *timeline;
	object_id object;
};

static struct symv_error *place_jit_code(void *context, const struct jit_code *code)
{
	const struct jit_placement *placement = context;
	const struct event_mapping mapping = {
		code->address, code->size, { code->offset.value }, placement->object, .evidence = SYMV_EVIDENCE_CAPTURED
	};
	return timeline_add_jit_code(placement->timeline, code->time_ns, &mapping);
}

/* A jitdump says when each function was where, which belongs in the timeline like any other mapping. */
static struct symv_error *add_jitdumps(struct symv_capture *capture)
{
	for (object_id id = 1; id <= timeline_object_count(capture->timeline); id++) {
		const struct timeline_object *object = timeline_object(capture->timeline, id);
		if (object->info.kind != OBJECT_JITDUMP)
			continue;
		auto_blob struct blob *dump = NULL;
		struct symv_error *err = content_load(&object->contents[CONTENT_FILE], CONTENT_FILE, &dump);
		if (err && symv_error_code(err) == SYMV_ERROR_NO_MEMORY)
			return err;
		notice_error(&capture->store->notices, err);
		TRY(jitdump_visit(blob_bytes(dump), place_jit_code, &(struct jit_placement){ capture->timeline, id }));
	}
	return NULL;
}

static struct symv_error *make_objects(struct symv_capture *capture)
{
	size_t count = timeline_object_count(capture->timeline) + 1;
	capture->objects = arena_array(&capture->arena, count, sizeof(*capture->objects));
	if (!capture->objects)
		return error_no_memory();
	capture->object_count = count;
	for (object_id id = 0; id < count; id++)
		if (!object_init(&capture->objects[id], capture, timeline_object(capture->timeline, id)))
			return error_no_memory();
	return NULL;
}

static struct symv_error *assemble(struct symv_capture *capture)
{
	object_id given = OBJECT_NONE;
	TRY(own_options(capture));
	TRY(timeline_create(&capture->timeline));
	if (capture->opts.path)
		TRY(add_recording(capture));
	if (capture->opts.live_pid)
		TRY(live_process_describe_with(capture->opts.live_pid, capture->store->access, &capture->arena,
					       timeline_next_source(capture->timeline)));
	if (capture->opts.live_pid)
		capture->live_program = live_program_of(capture->opts.live_pid);
	if (capture->opts.elf)
		TRY(add_given_file(capture, &given));
	TRY(kernel_sources_create(capture, timeline_next_source(capture->timeline), &capture->kernel));
	if (!capture->input && !capture->unrecorded.elf_machine)
		capture->unrecorded.elf_machine = kernel_sources_machine(capture->kernel);
	TRY(add_jitdumps(capture));
	TRY(timeline_finish(capture->timeline));
	TRY(make_objects(capture));
	capture->given = given ? &capture->objects[given] : NULL;
	return NULL;
}

struct symv_error *symv_capture_create(struct symv_store *store, const struct symv_capture_opts *opts,
				       struct symv_capture **ret)
{
	auto_capture struct symv_capture *capture = malloc(sizeof(*capture));
	if (!capture)
		return error_no_memory();
	*capture = (struct symv_capture){ .store = store,
					  .recording = &capture->unrecorded,
					  .lock = PTHREAD_MUTEX_INITIALIZER };
	TRY(options_copy(opts, "symv_capture_opts", sizeof(capture->opts), &capture->opts));
	TRY(options_check_flags("symv_capture_opts", capture->opts.flags,
				SYMV_CAPTURE_LIVE_KERNEL | SYMV_CAPTURE_FORCE | SYMV_CAPTURE_STRICT));
	TRY(assemble(capture));
	*ret = take_ptr(capture);
	return NULL;
}

struct symv_error *capture_create_for_recording(struct symv_store *store, const char *path, struct symv_capture *with,
						const struct symv_capture_opts *opts, struct symv_capture **ret)
{
	struct symv_capture_opts own = *opts;
	own.path = path;
	auto_capture struct symv_capture *capture = NULL;
	TRY(symv_capture_create(store, &own, &capture));
	if (with)
		TRY(join_create(capture, with, &capture->join));
	*ret = take_ptr(capture);
	return NULL;
}

void symv_capture_destroy(struct symv_capture *capture)
{
	if (!capture)
		return;
	join_destroy(capture->join);
	for (size_t i = 0; i < capture->by_build_id.count; i++)
		if (capture->by_build_id.items[i])
			object_release(capture->by_build_id.items[i]);
	for (size_t i = 0; i < capture->object_count; i++)
		object_release(&capture->objects[i]);
	if (capture->kernel)
		kernel_sources_destroy(capture->kernel);
	store_file_release(&capture->given_file);
	timeline_destroy(capture->timeline);
	input_destroy(capture->input);
	free(capture->by_build_id.items);
	intern_release(&capture->build_ids);
	arena_release(&capture->arena);
	free(capture);
}

const char *symv_capture_damage(const struct symv_capture *capture)
{
	return capture->recording->damage;
}
