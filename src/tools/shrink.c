#include "tools/shrink.h"

#include "base/containers/map.h"
#include "base/containers/sort.h"
#include "base/io/writer.h"
#include "capture/coding/names.h"
#include "capture/writer.h"
#include "profile/builder.h"
#include "tools/overwrite.h"

enum {
	SUMMARY_GROUP_LIMIT = 6,
	OUTPUT_MODE = 0666,
	FLUSHED_BYTES = 8 << 20,
	NAMES_OBJECT = 1,
};

struct shrinking {
	struct symv_store *store;
	struct symv_capture *with;
	struct symv_capture *capture;
	struct profile_builder *builder;
	const struct profile *profile;
	struct writer *file;
	struct capture_writer *writer;
	struct names_encoder names;
	uint32_t *places;              /* by location: one more than its number, once it has one */
	ARRAY(struct frame) frames;    /* of the sample at hand */
	ARRAY(struct keyed) sightings; /* a time, and a process that had a sample then */
	struct shrink_outcome outcome;
};

static void shrinking_release(struct shrinking *self)
{
	free(self->sightings.items);
	free(self->frames.items);
	free(self->places);
	names_encoder_release(&self->names);
	capture_writer_destroy(self->writer);
	writer_destroy(self->file);
	profile_builder_destroy(self->builder);
	symv_capture_destroy(self->capture);
	symv_capture_destroy(self->with);
	symv_store_destroy(self->store);
}

/* An earlier shrunk capture can be made again, and any other recording cannot. */
static struct symv_error *refuse_to_overwrite_original(struct symv_store *store, const char *output)
{
	auto_error struct symv_error *refusal = refuse_to_overwrite_recording(output, RECORDING_NONE);
	auto_capture struct symv_capture *earlier = NULL;
	if (refusal)
		symv_error_destroy(symv_capture_create(
			store, &(struct symv_capture_opts){ sizeof(struct symv_capture_opts), .path = output },
			&earlier));
	return earlier && earlier->recording->is_shrunk ? NULL : take_ptr(refusal);
}

static struct symv_error *build_profile(struct shrinking *self, const struct shrink_opts *opts)
{
	if (opts->sources->path)
		TRY(symv_capture_create(self->store, opts->sources, &self->with));
	TRY(capture_create_for_recording(self->store, opts->input, self->with, opts->sources, &self->capture));
	const struct recording *recording = self->capture->recording;
	if (recording->format != RECORDING_CAPTURE && recording->format != RECORDING_PERF_DATA)
		return error_new(
			SYMV_ERROR_INVALID,
			"%s: only a capture or a perf.data can be shrunk; pass on what `symvault report` prints of it",
			recording->name);
	const struct profile_opts profile_opts = { .recorded = { recording->start_ns, recording->end_ns },
						   .batch_flags = SYMV_BATCH_NO_DEMANGLE,
						   .keep_samples = true };
	TRY(profile_builder_create(self->store, &profile_opts, &self->builder));
	TRY(profile_builder_add(self->builder, self->capture));
	TRY(profile_builder_finish(self->builder, &self->profile));
	if (self->profile->count_count == 0)
		return error_new(SYMV_ERROR_INVALID, "%s has no samples, and a shrunk capture holds nothing else",
				 recording->name);
	return NULL;
}

static struct symv_error *write_bytes(void *context, struct span bytes)
{
	struct shrinking *self = context;
	self->outcome.size += bytes.size;
	return writer_write(self->file, bytes);
}

static struct symv_error *begin_capture(struct shrinking *self)
{
	const struct recording *from = self->capture->recording;
	const struct recording recording = {
		.format = RECORDING_CAPTURE,
		.kernel_release = from->kernel_release,
		.elf_machine = from->elf_machine,
		.cpu_count = from->cpu_count,
		.clock = from->clock,
		.start_ns = from->start_ns,
		.start_date_s = from->start_date_s,
		/* That there was one decides how two runs are compared. */
		.command = from->format == RECORDING_CAPTURE && from->command ? "(left out)" : NULL,
		.all_processes = from->all_processes,
		.is_shrunk = true,
		.is_of_damaged = self->outcome.is_damaged,
		.sample_types = self->profile->types,
		.sample_type_count = self->profile->type_count,
	};
	return capture_writer_create(&recording, write_bytes, self, &self->writer);
}

static struct symv_error *list_frames(struct shrinking *self, const struct profile_stack *stack)
{
	self->frames.count = 0;
	if (!array_reserve(&self->frames, (size_t)stack->depth + 1))
		return error_no_memory();
	if (stack->is_unsampled)
		self->frames.items[self->frames.count++] = frame_of_marker(MARKER_UNSAMPLED);
	for (uint32_t i = 0; i < stack->depth; i++) {
		uint32_t *place = &self->places[stack->locations[i]];
		if (!*place)
			*place = names_encoder_add(&self->names, &self->profile->locations[stack->locations[i]]) + 1;
		self->frames.items[self->frames.count++] = frame_at(FRAME_USER, *place - 1, false);
	}
	return buffer_check(&self->names.out);
}

static struct symv_error *add_sample(void *context, const struct profile_sample *from)
{
	struct shrinking *self = context;
	const struct profile *profile = self->profile;
	const struct profile_stack *stack = &profile->stacks[from->stack];
	const struct profile_thread *thread = &profile->threads[from->thread];
	TRY(list_frames(self, stack));
	struct sample sample = { .head = from->head,
				 .frames = self->frames.items,
				 .depth = (uint32_t)self->frames.count,
				 .comm = thread->comm,
				 .wait.state = (uint8_t)from->state };
	sample_mark_whole(&sample);
	if (stack->truncated)
		sample_mark_truncated(&sample, stack->truncation);
	if (from->waker != PROFILE_NO_THREAD) {
		sample.wait.waker_pid = profile_process_of(profile, from->waker)->pid;
		sample.wait.waker_tid = profile->threads[from->waker].tid;
		sample.wait.waker_comm = profile->threads[from->waker].comm;
	}
	if (!array_append(&self->sightings, (struct keyed){ from->head.time_ns, thread->process }))
		return error_no_memory();
	self->outcome.samples += !stack->is_unsampled;
	TRY(capture_writer_add_sample(self->writer, &sample));
	return capture_writer_backlog(self->writer) < FLUSHED_BYTES
		       ? NULL
		       : capture_writer_flush(self->writer, from->head.time_ns);
}

/* A sample has its thread's name, and the journal says whenever its process has another name or cgroup. */
static struct symv_error *add_processes(struct shrinking *self)
{
	scoped(map_release) struct map last_of_pid = { 0 };
	if (!sort_keyed(self->sightings.items, self->sightings.count))
		return error_no_memory();
	for (size_t i = 0; i < self->sightings.count; i++) {
		const struct keyed *seen = &self->sightings.items[i];
		const struct profile_process *process = &self->profile->processes[seen->value];
		if (map_get(&last_of_pid, process->pid) == seen->value)
			continue;
		if (!map_put(&last_of_pid, process->pid, seen->value))
			return error_no_memory();
		struct event event = { .kind = EVENT_THREAD,
				       .pid = process->pid,
				       .tid = process->pid,
				       .time_ns = seen->key,
				       .comm = process->comm };
		TRY(capture_writer_add_event(self->writer, &event));
		event.kind = EVENT_CONTAINER;
		event.container.cgroup = process->cgroup;
		event.container.inner_pid = process->inner_pid;
		TRY(capture_writer_add_event(self->writer, &event));
	}
	return NULL;
}

static struct symv_error *add_remarks(struct shrinking *self)
{
	const struct profile *profile = self->profile;
	for (size_t i = 0; i < profile->note_count; i++)
		TRY(capture_writer_add_event(self->writer, &(struct event){ EVENT_NOTE, .note = profile->notes[i] }));
	const struct event gap = {
		.kind = EVENT_GAP,
		.time_ns = profile->recorded.start_ns,
		.gap = { .end_ns = profile->recorded.end_ns, .lost_count = profile->lost_samples, .scope = GAP_SAMPLES }
	};
	return profile->lost_samples ? capture_writer_add_event(self->writer, &gap) : NULL;
}

static struct symv_error *add_names(struct shrinking *self)
{
	const struct object_info info = { .kind = OBJECT_NAMES, .name = "[names]" };
	TRY(capture_writer_add_event(self->writer, &(struct event){ EVENT_OBJECT, .object = { NAMES_OBJECT, &info } }));
	struct content_ref content = capture_writer_begin_content(self->writer, NAMES_OBJECT, CONTENT_NAMES);
	for (struct span rest = buffer_span(&self->names.out); rest.size; rest = span_after(rest, FLUSHED_BYTES))
		TRY(capture_writer_write_part(self->writer, &content, span_head(rest, FLUSHED_BYTES)));
	return capture_writer_commit_content(self->writer, &content);
}

struct symv_error *shrink_run(const struct shrink_opts *opts, struct shrink_outcome *ret)
{
	scoped(shrinking_release) struct shrinking self = { 0 };
	TRY(symv_store_create(opts->store, &self.store));
	while_doing(&self.store->notices, "Shrinking");
	TRY(refuse_to_overwrite(opts->output, &opts->input, 1));
	TRY(refuse_to_overwrite_sources(opts->output, opts->sources));
	TRY(refuse_to_overwrite_original(self.store, opts->output));
	TRY(build_profile(&self, opts));
	const char *damage = self.capture->recording->damage ?: self.with ? self.with->recording->damage : NULL;
	self.outcome.is_damaged = damage;
	self.places = calloc(self.profile->location_count + 1, sizeof(*self.places));
	if (!self.places)
		return error_no_memory();
	TRY(writer_create(opts->output, OUTPUT_MODE, &self.file));
	TRY(begin_capture(&self));
	TRY(self.profile->replay(self.profile, add_sample, &self));
	TRY(add_processes(&self));
	TRY(add_remarks(&self));
	TRY(add_names(&self));
	TRY(capture_writer_finish(self.writer, self.profile->recorded.end_ns));
	if (damage)
		opts->tell(opts->context, damage, NULL);
	TRY(summary_visit(self.profile, SUMMARY_GROUP_LIMIT, opts->tell, opts->context));
	*ret = self.outcome;
	return writer_finish(self.file);
}
