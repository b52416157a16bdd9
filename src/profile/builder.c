#include "profile/builder.h"

#include "kernel/names/sources.h"
#include "profile/frame_table.h"
#include "profile/interpreted.h"
#include "profile/namesake_lines.h"
#include "profile/sample_spool.h"
#include "profile/sample_unwinder.h"
#include "profile/shrunk.h"
#include "profile/threads.h"
#include "profile/twin_picker.h"

#define READING_TASK "Reading samples"

enum {
	SAMPLES_PER_PROGRESS = 1 << 14,
	TYPE_LEFT_OUT = UINT16_MAX
};

struct profile_builder {
	struct profile profile;
	struct profile_opts opts;
	struct time_range selected;
	struct symv_store *store;
	struct symv_batch *batch;
	struct symv_batch *namesake_batch;
	struct frame_table frames;
	struct shrunk_names shrunk;
	ARRAY(struct sample_spool) spools; /* one for each input */
	profile_location_list locations;
	struct thread_table threads;
	struct intern_table type_names;
	struct intern_table count_keys;
	struct intern_table notes;
	ARRAY(struct sample_type) types;
	ARRAY(struct period_range) periods; /* by type */
	ARRAY(struct profile_count) counts;
	ARRAY(const struct recording *) recordings;
	struct arena arena;

	/* Of the input that is being read. */
	struct sample_sink sink;
	const struct symv_capture *capture;
	uint16_t *type_numbers;
	uint64_t samples_read;
	ARRAY(struct text_place) text_places;
};

struct symv_error *profile_builder_create(struct symv_store *store, const struct profile_opts *opts,
					  struct profile_builder **ret)
{
	auto_profile_builder struct profile_builder *builder = calloc(1, sizeof(*builder));
	if (!builder)
		return error_no_memory();
	builder->opts = *opts;
	builder->selected = filter_time_range(&opts->filter, opts->recorded.start_ns);
	builder->store = store;
	builder->threads.filter = &builder->opts.filter;
	*ret = take_ptr(builder);
	return NULL;
}

void profile_builder_destroy(struct profile_builder *builder)
{
	if (!builder)
		return;
	symv_batch_destroy(builder->batch);
	symv_batch_destroy(builder->namesake_batch);
	frame_table_release(&builder->frames);
	shrunk_names_release(&builder->shrunk);
	for (size_t i = 0; i < builder->spools.count; i++)
		sample_spool_release(&builder->spools.items[i]);
	free(builder->spools.items);
	thread_table_release(&builder->threads);
	intern_release(&builder->type_names);
	intern_release(&builder->count_keys);
	intern_release(&builder->notes);
	free(builder->text_places.items);
	free(builder->locations.items);
	free(builder->types.items);
	free(builder->periods.items);
	free(builder->counts.items);
	free(builder->recordings.items);
	arena_release(&builder->arena);
	free(builder);
}

static struct symv_error *count_sample(struct profile_builder *builder, const struct profile_sample *sample)
{
	const struct profile_count first = { .type = sample->head.type,
					     .thread = sample->thread,
					     .stack = sample->stack,
					     .waker = sample->waker,
					     .state = sample->state };
	const uint32_t key[] = { first.type | (uint32_t)first.state << 16, first.thread, first.stack, first.waker };
	uint32_t number = intern(&builder->count_keys, span_of(key, sizeof(key)));
	if (number == INTERN_NONE || (number == builder->counts.count && !array_append(&builder->counts, first)))
		return error_no_memory();
	builder->counts.items[number].period += sample->head.period;
	if (frame_table_stack(&builder->frames, sample->stack).is_unsampled)
		return NULL;
	builder->counts.items[number].samples++;
	struct period_range *periods = &builder->periods.items[first.type];
	*periods = (struct period_range){ MIN(periods->least, sample->head.period),
					  MAX(periods->most, sample->head.period) };

	struct profile *profile = &builder->profile;
	profile->first_ns = profile->first_ns ? MIN(profile->first_ns, sample->head.time_ns) : sample->head.time_ns;
	profile->last_ns = MAX(profile->last_ns, sample->head.time_ns);
	return NULL;
}

static void show_progress(struct profile_builder *builder, uint64_t time_ns)
{
	const struct recording *recording = builder->capture->recording;
	if (time_ns >= recording->start_ns && time_ns < recording->end_ns)
		notice_progress(&builder->store->notices, READING_TASK, time_ns - recording->start_ns,
				recording->end_ns - recording->start_ns);
}

static struct symv_error *keep_sample(struct profile_builder *builder, const struct sample *sample,
				      const struct profile_sample *located)
{
	if (!array_reserve(&builder->text_places, sample->text_address_count))
		return error_no_memory();
	for (size_t i = 0; i < sample->text_address_count; i++) {
		const struct text_address *from = &sample->text_addresses[i];
		struct text_place *place = &builder->text_places.items[i];
		*place = (struct text_place){ .position = from->position, .flags = from->flags };
		TRY(frame_table_add_kernel_address(&builder->frames, sample->head.time_ns, from->address,
						   &place->location));
	}
	return sample_spool_add(&builder->spools.items[builder->spools.count - 1], located, builder->text_places.items,
				sample->text_address_count);
}

static struct symv_error *describe_wait(struct profile_builder *builder, const struct sample *sample,
					struct profile_sample *located)
{
	const struct sample_wait *wait = &sample->wait;
	located->state = wait->state < WAIT_STATE_COUNT ? wait->state : WAIT_UNKNOWN;
	if (!wait->waker_tid && !wait->waker_comm)
		return NULL;
	const struct known_thread *waker =
		thread_table_find(&builder->threads, wait->waker_pid, wait->waker_tid,
				  sample->head.time_ns + sample->head.period, wait->waker_comm);
	if (!waker)
		return error_no_memory();
	located->waker = waker->number;
	return NULL;
}

static struct symv_error *accept_sample(struct sample_sink *sink, const struct sample *sample)
{
	struct profile_builder *builder = container_of(sink, struct profile_builder, sink);
	if (++builder->samples_read % SAMPLES_PER_PROGRESS == 0)
		show_progress(builder, sample->head.time_ns);
	const struct sample_head *head = &sample->head;
	const struct recording *recording = builder->capture->recording;
	if (head->type >= recording->sample_type_count)
		return NULL;
	const struct known_thread *thread =
		thread_table_find(&builder->threads, head->pid, head->tid, head->time_ns, sample->comm);
	if (!thread)
		return error_no_memory();
	builder->threads.threads.items[thread->number].samples_read++;
	struct profile_sample located = {
		.head = *head, .thread = thread->number, .waker = PROFILE_NO_THREAD, .text = sample->text
	};
	enum sample_unit unit = recording->sample_types[head->type].unit;
	if (!thread->is_selected || !time_range_clip(builder->selected, unit, &located.head))
		return NULL;
	thread_table_note_sample(&builder->threads, located.thread, &located.head, unit == UNIT_WAIT_TIME);
	located.head.type = builder->type_numbers[head->type];
	if (located.head.type == TYPE_LEFT_OUT)
		return NULL;
	if (unit == UNIT_WAIT_TIME)
		TRY(describe_wait(builder, sample, &located));
	TRY(frame_table_add_stack(&builder->frames, sample, &located.stack));
	TRY(count_sample(builder, &located));
	return builder->opts.keep_samples ? keep_sample(builder, sample, &located) : NULL;
}

static bool add_type(struct profile_builder *builder, const struct sample_type *type)
{
	return array_append(&builder->periods, (struct period_range){ .least = UINT64_MAX }) &&
	       array_append(&builder->types, *type);
}

static struct symv_error *number_types(struct profile_builder *builder, const struct recording *recording)
{
	builder->type_numbers =
		arena_array(&builder->arena, recording->sample_type_count, sizeof(*builder->type_numbers));
	if (!builder->type_numbers)
		return error_no_memory();
	for (size_t i = 0; i < recording->sample_type_count; i++) {
		const struct sample_type *type = &recording->sample_types[i];
		builder->type_numbers[i] = TYPE_LEFT_OUT;
		if (!filter_selects_type(&builder->opts.filter, type))
			continue;
		uint32_t number = intern(&builder->type_names, span_of_string(type->name));
		if (number == INTERN_NONE || (number == builder->types.count && !add_type(builder, type)))
			return error_no_memory();
		if (number >= TYPE_LEFT_OUT)
			return error_new(SYMV_ERROR_LIMIT, "%s: more than %d kinds of event; choose one with --event",
					 recording->name, TYPE_LEFT_OUT);
		builder->type_numbers[i] = (uint16_t)number;
	}
	return NULL;
}

static struct symv_error *add_remarks(struct profile_builder *builder, struct timeline_remarks remarks)
{
	builder->profile.lost_samples += remarks.lost_samples;
	for (size_t i = 0; i < remarks.note_count; i++)
		if (intern(&builder->notes, span_of_string(remarks.notes[i])) == INTERN_NONE)
			return error_no_memory();
	return NULL;
}

struct symv_error *profile_builder_add(struct profile_builder *builder, struct symv_capture *capture)
{
	if (!array_append(&builder->recordings, capture->recording) ||
	    !array_append(&builder->spools, (struct sample_spool){ 0 }))
		return error_no_memory();
	TRY(add_remarks(builder, timeline_remarks(capture->timeline)));
	TRY(number_types(builder, capture->recording));
	TRY(frame_table_start(&builder->frames, capture));
	if (capture->recording->is_shrunk)
		TRY(shrunk_names_add(&builder->shrunk, capture, &builder->frames.places));
	/* Each capture of a long series has megabytes of kallsyms. */
	if (builder->capture)
		kernel_namers_trim(builder->capture);
	builder->profile.is_strict = capture->opts.flags & SYMV_CAPTURE_STRICT;
	builder->capture = capture;
	builder->sink = (struct sample_sink){ .accept = accept_sample, .wants_text = builder->opts.keep_text };
	thread_table_start(&builder->threads, capture->timeline);
	notice_progress(&builder->store->notices, READING_TASK, 0, 1);
	struct symv_error *err = sample_unwinder_read(capture, &builder->sink);
	notice_progress(&builder->store->notices, READING_TASK, 1, 1);
	return err;
}

/* Names those locations in one batch, which it creates. The others bring their names with them. */
static struct symv_error *name_some(struct profile_builder *builder, const location_numbers *numbers, uint64_t flags,
				    struct symv_batch **batch)
{
	const struct frame_table *frames = &builder->frames;
	auto_free struct symv_location *wanted = calloc(numbers->count + 1, sizeof(*wanted));
	if (!wanted)
		return error_no_memory();
	for (size_t i = 0; i < numbers->count; i++)
		wanted[i] = frame_table_location(frames, numbers->items[i])->location;
	TRY(symv_batch_create(builder->store, &(struct symv_batch_opts){ sizeof(struct symv_batch_opts), flags },
			      batch));
	TRY(symv_symbolize(*batch, wanted, numbers->count));
	for (size_t i = 0; i < numbers->count; i++) {
		const struct location_key *key = frame_table_location(frames, numbers->items[i]);
		struct profile_location *location = &builder->locations.items[numbers->items[i]];
		*location = (struct profile_location){
			.result = symv_batch_result(*batch, i),
			.place = &key->location,
			.mapping = key->mapping,
			.kind = (uint8_t)key->kind,
			.is_return = key->is_return,
			.is_in_perf_map = key->location.object && key->location.object->info->kind == OBJECT_PERF_MAP,
		};
		if (key->kind == KEY_OF_SHRUNK_PLACE)
			TRY(shrunk_names_get(&builder->shrunk, (size_t)key->location.address, flags, location));
		else if (key->kind >= FRAME_MARKER &&
			 !(location->result = interpreted_result(frames, key, &builder->arena)))
			return error_no_memory();
	}
	return NULL;
}

static struct symv_error *name_locations(struct profile_builder *builder)
{
	size_t count = builder->frames.locations.keys.count;
	auto_array location_numbers numbers = { 0 };
	if (!array_reserve(&numbers, count + 1) || !array_reserve(&builder->locations, count + 1))
		return error_no_memory();
	for (; numbers.count < count; numbers.count++)
		numbers.items[numbers.count] = (uint32_t)numbers.count;
	uint64_t flags = builder->opts.batch_flags;
	TRY(name_some(builder, &numbers, flags, &builder->batch));
	builder->locations.count = count;
	if (!(flags & SYMV_BATCH_NO_LINES) || (flags & SYMV_BATCH_NO_INLINES))
		return NULL;
	numbers.count = 0;
	TRY(find_namesakes(builder->locations.items, count, &numbers));
	return name_some(builder, &numbers, flags & ~(uint64_t)SYMV_BATCH_NO_LINES, &builder->namesake_batch);
}

/* NULL without memory. */
static const char *const *list_strings(const struct intern_table *table, struct arena *arena, size_t *ret_count)
{
	const char **strings = arena_array(arena, table->keys.count, sizeof(*strings));
	for (uint32_t i = 0; strings && i < table->keys.count; i++)
		strings[i] = intern_string(table, i);
	*ret_count = table->keys.count;
	return strings;
}

static struct symv_error *replay(const struct profile *profile, profile_sample_visitor *visit, void *context)
{
	const struct profile_builder *builder = container_of(profile, struct profile_builder, profile);
	return sample_spool_replay(builder->spools.items, builder->spools.count, profile->locations, visit, context);
}

struct symv_error *profile_builder_finish(struct profile_builder *builder, const struct profile **ret)
{
	struct profile *profile = &builder->profile;
	TRY(name_locations(builder));
	profile->stack_count = builder->frames.stacks.keys.count;
	struct profile_stack *stacks = arena_array(&builder->arena, profile->stack_count, sizeof(*stacks));
	profile->notes = list_strings(&builder->notes, &builder->arena, &profile->note_count);
	if (!stacks || !profile->notes)
		return error_no_memory();
	for (uint32_t i = 0; i < profile->stack_count; i++)
		stacks[i] = frame_table_stack(&builder->frames, i);
	TRY(pick_twins(&builder->frames, &builder->locations, stacks, profile->stack_count, &builder->arena));
	if (builder->opts.folds_interpreters &&
	    (builder->frames.functions.keys.count || builder->shrunk.places.count) &&
	    !is_interpreters_own(builder->locations.items, stacks, profile->stack_count, builder->opts.needed_function))
		TRY(fold_interpreter_frames(builder->locations.items, stacks, profile->stack_count, &builder->arena));
	profile->locations = builder->locations.items;
	profile->location_count = builder->locations.count;
	profile->stacks = stacks;
	profile->recordings = builder->recordings.items;
	profile->recording_count = builder->recordings.count;
	profile->types = builder->types.items;
	profile->periods = builder->periods.items;
	profile->type_count = builder->types.count;
	profile->recorded = builder->opts.recorded;
	thread_table_finish(&builder->threads,
			    (struct time_range){ MAX(builder->selected.start_ns, profile->recorded.start_ns),
						 MIN(builder->selected.end_ns, profile->recorded.end_ns) });
	profile->processes = builder->threads.processes.items;
	profile->process_count = builder->threads.processes.count;
	profile->threads = builder->threads.threads.items;
	profile->thread_count = builder->threads.threads.count;
	profile->mappings = builder->frames.mappings.items;
	profile->mapping_count = builder->frames.mappings.count;
	profile->counts = builder->counts.items;
	profile->count_count = builder->counts.count;
	profile->replay = builder->opts.keep_samples ? replay : NULL;
	*ret = profile;
	return NULL;
}
