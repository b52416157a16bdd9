#include "input/waits/waits.h"

#include "input/waits/schedule.h"

/* Stands in for the input's own operations. It lives in the input's arena. */
struct derived_waits {
	struct input_ops ops;
	const struct input_ops *inner;
	proven_waits waits;
	uint16_t type;
};

/* In a trace.dat, stacks are events of their own that follow the switch on its CPU. */
struct held_wait {
	struct sample sample;
	ARRAY(struct frame) frames;
	bool is_held;
};

struct wait_pass {
	struct sample_sink sink;
	struct sample_sink *next;
	const struct recording *recording;
	const struct derived_waits *derived;
	size_t next_wait;
	struct map held_of_cpu;
	ARRAY(struct held_wait) held;
};

static void wait_pass_release(struct wait_pass *pass)
{
	for (size_t i = 0; i < pass->held.count; i++)
		free(pass->held.items[i].frames.items);
	free(pass->held.items);
	map_release(&pass->held_of_cpu);
}

static bool is_switch(const struct sample_type *type)
{
	return strcmp(type->name, "sched_switch") == 0 || strcmp(type->name, "sched:sched_switch") == 0;
}

static bool is_stack(const struct sample_type *type)
{
	return strcmp(type->name, "kernel_stack") == 0 || strcmp(type->name, "user_stack") == 0;
}

/* NULL if the switch starts no wait that is proved. */
static const struct proven_wait *find_wait(struct wait_pass *pass, const struct sample_head *head)
{
	const proven_waits *waits = &pass->derived->waits;
	while (pass->next_wait < waits->count && waits->items[pass->next_wait].start_ns < head->time_ns)
		pass->next_wait++;
	for (size_t i = pass->next_wait; i < waits->count && waits->items[i].start_ns == head->time_ns; i++) {
		if (waits->items[i].cpu == head->cpu && waits->items[i].length_ns)
			return &waits->items[i];
	}
	return NULL;
}

static struct symv_error *release_held(struct wait_pass *pass, struct held_wait *held)
{
	if (!held->is_held)
		return NULL;
	held->is_held = false;
	held->sample.frames = held->frames.items;
	held->sample.depth = (uint32_t)held->frames.count;
	sample_limit_depth(&held->sample);
	return pass->next->accept(pass->next, &held->sample);
}

static struct symv_error *continue_held(struct wait_pass *pass, const struct sample *sample,
					const struct sample_type *type)
{
	uint64_t index = map_get(&pass->held_of_cpu, sample->head.cpu);
	struct held_wait *held = index == MAP_ABSENT ? NULL : &pass->held.items[index];
	if (!held || !held->is_held)
		return NULL;
	if (!is_stack(type) || sample->head.tid != held->sample.head.tid || held->frames.count > SAMPLE_DEPTH_LIMIT)
		return release_held(pass, held);
	held->sample.head.pid = sample->head.pid;
	held->sample.head.flags |= sample->head.flags;
	held->sample.head.truncation = sample->head.truncation;
	for (size_t i = 0; i < sample->depth; i++) {
		if (!array_append(&held->frames, sample->frames[i]))
			return error_no_memory();
	}
	return NULL;
}

/* A trace.dat's names of threads last as long as the input. */
static struct symv_error *hold(struct wait_pass *pass, const struct sample *wait)
{
	uint64_t index = map_get(&pass->held_of_cpu, wait->head.cpu);
	if (index == MAP_ABSENT) {
		index = pass->held.count;
		if (!map_put(&pass->held_of_cpu, wait->head.cpu, index) ||
		    !array_append(&pass->held, (struct held_wait){ 0 }))
			return error_no_memory();
	}
	struct held_wait *held = &pass->held.items[index];
	held->sample = *wait;
	held->frames.count = 0;
	held->is_held = true;
	return NULL;
}

static struct symv_error *accept_sample(struct sample_sink *sink, const struct sample *sample)
{
	struct wait_pass *pass = container_of(sink, struct wait_pass, sink);
	const struct sample_type *type = &pass->recording->sample_types[sample->head.type];
	TRY(continue_held(pass, sample, type));
	if (!(type->flags & SAMPLE_TYPE_TRACEPOINT))
		return pass->next->accept(pass->next, sample);
	const struct proven_wait *proven = is_switch(type) ? find_wait(pass, &sample->head) : NULL;
	if (!proven)
		return NULL;
	struct sample wait = *sample;
	wait.head.type = pass->derived->type;
	wait.head.period = proven->length_ns;
	wait.head.lost_before = 0;
	wait.text = (struct span){ 0 };
	wait.text_address_count = 0;
	wait.wait = proven->wait;
	return pass->recording->format == RECORDING_TRACE_DAT ? hold(pass, &wait)
							      : pass->next->accept(pass->next, &wait);
}

static struct symv_error *read_samples(struct input *input, struct sample_sink *sink)
{
	scoped(wait_pass_release) struct wait_pass pass = {
		.sink = { .accept = accept_sample, .wants_text = sink->wants_text },
		.next = sink,
		.recording = &input->recording,
		.derived = container_of(input->ops, struct derived_waits, ops),
	};
	TRY(pass.derived->inner->read_samples(input, &pass.sink));
	for (size_t i = 0; i < pass.held.count; i++)
		TRY(release_held(&pass, &pass.held.items[i]));
	return NULL;
}

static void destroy(struct input *input)
{
	const struct derived_waits *derived = container_of(input->ops, struct derived_waits, ops);
	free(derived->waits.items);
	derived->inner->destroy(input);
}

/* NULL if there is none, or if the recording has waits already. */
static const struct sample_type *find_switches(const struct recording *recording)
{
	const struct sample_type *found = NULL;
	for (size_t i = 0; i < recording->sample_type_count; i++) {
		if (recording->sample_types[i].unit == UNIT_WAIT_TIME)
			return NULL;
		found = is_switch(&recording->sample_types[i]) ? &recording->sample_types[i] : found;
	}
	return found;
}

static struct symv_error *tell_of_unproved(struct input *input, const proven_waits *waits)
{
	const char *remedy = input->recording.format == RECORDING_PERF_DATA
				     ? "record with --switch-events, or with -a"
				     : "record every CPU and process, without a filter";
	scoped(map_release) struct map last_of_thread = { 0 };
	size_t proved = 0;
	for (size_t i = 0; i < waits->count; i++) {
		proved += waits->items[i].length_ns != 0;
		if (!map_put(&last_of_thread, waits->items[i].thread, i))
			return error_no_memory();
	}
	if (proved == 0)
		return error_new(SYMV_ERROR_INVALID, "%s: it shows when threads stop, but not when they run again; %s",
				 input->recording.name, remedy);
	/* A thread's last switch can have no end. */
	if (proved + last_of_thread.count < waits->count)
		notice_warn(input->notices,
			    "%s: %zu of %zu waits are left out, since events that could have ended them are missing",
			    input->recording.name, waits->count - proved, waits->count);
	return NULL;
}

struct symv_error *input_derive_waits(struct input *input)
{
	struct recording *recording = &input->recording;
	const struct sample_type *switches = find_switches(recording);
	size_t count = recording->sample_type_count;
	if (!switches || !input->ops->read_schedule || recording->time_is_count || count == SAMPLE_TYPE_LIMIT)
		return NULL;
	struct derived_waits *derived = arena_array(&input->arena, 1, sizeof(*derived));
	struct sample_type *types = arena_array(&input->arena, count + 1, sizeof(*types));
	if (!derived || !types)
		return error_no_memory();
	*derived = (struct derived_waits){ .ops = { .read_samples = read_samples, .destroy = destroy },
					   .inner = input->ops,
					   .type = (uint16_t)count };
	input->ops = &derived->ops;
	memcpy(types, recording->sample_types, count * sizeof(*types));
	types[count] = (struct sample_type){
		.name = "off-cpu",
		.flags = (switches->flags & (SAMPLE_TYPE_HAS_TIME | SAMPLE_TYPE_HAS_CPU)) | SAMPLE_TYPE_HAS_CALL_CHAIN,
		.unit = UNIT_WAIT_TIME,
	};
	scoped(schedule_release) struct schedule schedule = { 0 };
	TRY(derived->inner->read_schedule(input, &schedule));
	TRY(schedule_prove_waits(&schedule, &derived->waits));
	recording->sample_types = types;
	recording->sample_type_count++;
	return tell_of_unproved(input, &derived->waits);
}
