#include "record/sources/sampler.h"

#include <poll.h>
#include <stdatomic.h>

#include "base/threads/thread.h"
#include "base/time.h"
#include "perf/stack.h"
#include "record/interpreters/holder.h"
#include "record/sources/deep/reach.h"
#include "record/sources/deep/stacks.h"
#include "record/threads/tracker.h"

#define DRAIN_INTERVAL_MS 50
#define HOLDING_INTERVAL_MS 10
/* A sample takes its time before it is written, so another CPU's may still be on its way for this long. */
#define WRITE_DELAY_NS (2 * NS_PER_MS)
/* With less room than this, a record of the rings that are apart may not have fitted. */
#define RING_HEADROOM 256

struct sampler {
	struct record_target target;
	struct live_procfs procfs;
	struct sample_plan plan;
	struct ring_set set;
	uint64_t *full_at; /* for each ring: its head when it was seen full, until that is reached */
	struct sample_queue queue;
	struct thread_tracker *tracker; /* NULL if neither CPU time nor waits are counted */
	struct stack_reach reach;
	struct interpreter_registry interpreters;
	struct holder *holder; /* NULL until it is needed */
	bool has_tried_holder;
	bool has_unread_losses;
	uint64_t command_cpu_ns;
	_Atomic bool stopping;
	_Atomic bool rests;
	_Atomic bool wants_split;
	_Atomic uint64_t split_ns;
	int wake;
	pthread_t thread;
	bool has_thread;
	struct perf_stack stack;

	pthread_mutex_t lock; /* guards the rest */
	struct sampler_losses losses;
	struct throttling throttling;
};

/* A running process can fork at any time, and a child must not inherit samples without the records of its mappings. */
static bool attaches_late(const struct sampler *sampler)
{
	return sampler->target.kind == TARGET_PIDS;
}

static struct symv_error *open_rings(struct sampler *sampler)
{
	stack_reach_plan(&sampler->reach, sampler->plan.sources.items, sampler->plan.sources.count);
	const struct sample_plan *plan = &sampler->plan;
	struct ring_request request = {
		.sources = plan->sources.items,
		.source_count = plan->sources.count,
		.target = &sampler->target,
		.procfs = &sampler->procfs,
		.ring_size = plan->ring_size,
		.apart_ring_size = plan->apart_ring_size,
	};
	TRY(ring_set_open(&request, &sampler->set));
	sampler->full_at = calloc(sampler->set.ring_count, sizeof(*sampler->full_at));
	return sampler->full_at ? NULL : error_no_memory();
}

static struct symv_error *set_up(struct sampler *sampler, const struct sampler_options *options)
{
	TRY(bell_create(&sampler->wake));
	TRY(sample_plan_make(options, &sampler->plan));
	if (options->request.copies_deep_stacks && options->register_mask)
		stack_reach_begin(&sampler->reach, options->stack_bytes, sampler->plan.facts.frequency);
	struct deep_stacks *deep = sampler->reach.deep;
	TRY(interpreter_registry_begin(deep ? deep_stacks_interpreters(deep) : NULL, &sampler->interpreters));
	if (attaches_late(sampler))
		return NULL;
	/* Any one CPU may refuse a counter. */
	auto_error struct symv_error *err = open_rings(sampler);
	return err && sample_plan_give_up_cycles(&sampler->plan, options) ? open_rings(sampler) : take_ptr(err);
}

struct symv_error *sampler_create(const struct sampler_options *options, struct sampler **ret)
{
	struct sampler *sampler = calloc(1, sizeof(*sampler));
	if (!sampler)
		return error_no_memory();
	sampler->target = *options->target;
	sampler->procfs = *options->procfs;
	struct symv_error *err = set_up(sampler, options);
	if (err)
		sampler_destroy(sampler);
	else
		*ret = sampler;
	return err;
}

void sampler_destroy(struct sampler *sampler)
{
	if (!sampler)
		return;
	sampler_stop(sampler, 0);
	/* A thread that hangs may wake at any time, and use the rest. */
	if (!holder_destroy(sampler->holder) || !thread_tracker_destroy(sampler->tracker))
		return;
	interpreter_registry_release(&sampler->interpreters);
	ring_set_release(&sampler->set);
	stack_reach_release(&sampler->reach);
	sample_plan_release(&sampler->plan);
	sample_queue_release(&sampler->queue);
	throttling_release(&sampler->throttling);
	close_scoped(&sampler->wake);
	free(sampler->full_at);
	free(sampler);
}

const struct sampler_facts *sampler_facts(const struct sampler *sampler)
{
	return &sampler->plan.facts;
}

static void count_lost(struct sampler *sampler, uint64_t count)
{
	if (count)
		stack_reach_note_loss(&sampler->reach);
	hold_lock(&sampler->lock);
	sampler->losses.samples += count;
}

static bool events_count_their_losses(const struct sampler *sampler)
{
	return sampler->plan.sources.items[0].attr.read_format & PERF_FORMAT_LOST;
}

/* A ring reports a loss only with its next record, and does not say whose records it lost. The events know. */
static void read_losses(struct sampler *sampler)
{
	sampler->has_unread_losses = false;
	for (size_t i = 0; i < sampler->plan.uses.count && events_count_their_losses(sampler); i++) {
		enum source_role role = sampler->plan.uses.items[i].role;
		if (role == SOURCE_SAMPLES || role == SOURCE_QUICK_SAMPLES)
			count_lost(sampler, ring_set_take_lost(&sampler->set, i));
		else if (role == SOURCE_SWITCHES && sampler->plan.has_waits) /* two records make a wait */
			count_lost(sampler, ring_set_take_lost(&sampler->set, i) / 2);
	}
}

static void lose_switches(struct sampler *sampler, uint64_t from_ns)
{
	if (!sampler->tracker)
		return;
	uint64_t until_ns = thread_tracker_lose(sampler->tracker, from_ns);
	sampler->has_unread_losses = true;
	hold_lock(&sampler->lock);
	if (sampler->plan.has_waits) {
		sampler->losses.waits_from_ns = sampler->losses.waits_from_ns ?: from_ns;
		sampler->losses.waits_until_ns = until_ns;
	}
}

static void take_sample(struct sampler *sampler, const struct source_use *use, const struct perf_record *record)
{
	perf_stack_fill(&sampler->stack, &use->layout, record);
	struct queued_sample queued = {
		.sample = sampler->stack.sample,
		.due_ns = record->origin.time_ns,
		.cgroup_id = record->sample.cgroup_id,
	};
	queued.sample.head.type = use->type;
	const struct ring_source *source = &sampler->set.sources.items[use - sampler->plan.uses.items];
	stack_reach_take_sample(&sampler->reach, source, &queued);
	queued.holder = holder_is_needed_for(source) ? sampler->holder : NULL;
	if (use->role == SOURCE_WAIT_STACKS)
		thread_tracker_take_stack(sampler->tracker, &queued, record->sample.raw);
	else if (!sampler->tracker || thread_tracker_count_sample(sampler->tracker, use, &queued.sample.head))
		sample_queue_push(&sampler->queue, &queued);
}

static void take_throttling(struct sampler *sampler, const struct source_use *use, const struct perf_record *record)
{
	hold_lock(&sampler->lock);
	sampler->losses.samples += !throttling_add(&sampler->throttling, record, use->interval_ns);
}

static void take_record(struct sampler *sampler, struct span bytes, const struct perf_origin *origin, bool is_apart)
{
	size_t source = 0;
	bool is_first_copy = ring_set_source_of(&sampler->set, origin, &source);
	const struct source_use *use = &sampler->plan.uses.items[source < sampler->plan.uses.count ? source : 0];
	struct perf_record record;
	if (!perf_record_decode(&use->layout, bytes, &record))
		return;
	uint32_t type = record.header.type;
	if (type == PERF_RECORD_LOST && (is_apart || events_count_their_losses(sampler)))
		sampler->has_unread_losses = true;
	else if (type == PERF_RECORD_LOST || type == PERF_RECORD_LOST_SAMPLES)
		count_lost(sampler, record.lost_count);
	else if (type == PERF_RECORD_THROTTLE || type == PERF_RECORD_UNTHROTTLE)
		take_throttling(sampler, use, &record);
	else if (!is_first_copy)
		return;
	else if (is_apart)
		thread_tracker_take_record(sampler->tracker, &record);
	else if (type == PERF_RECORD_SAMPLE && !target_leaves_out(&sampler->target, origin->pid))
		take_sample(sampler, use, &record);
}

/* Meanwhile the other rings go on, so a loss of switches must be known from the time at which it began. */
static void watch_for_overflow(struct sampler *sampler, const struct perf_ring *ring, size_t consumed, uint64_t time_ns)
{
	uint64_t *full_at = &sampler->full_at[ring - sampler->set.rings];
	size_t backlog = perf_ring_backlog(ring);
	if (!*full_at && backlog + consumed + RING_HEADROOM > ring->size)
		*full_at = ring->tail + backlog;
	if (*full_at && ring->tail >= *full_at) {
		*full_at = 0;
		lose_switches(sampler, time_ns);
	}
}

static void drain(struct sampler *sampler, uint64_t until_ns)
{
	struct ring_set *set = &sampler->set;
	struct span bytes;
	for (struct perf_ring *ring; (ring = ring_set_earliest(set, until_ns, &bytes));) {
		bool is_apart = ring >= set->rings + set->cpus.count;
		struct perf_header header;
		struct perf_origin origin = { 0 };
		if (perf_origin_decode(&set->layout, bytes, &header, &origin))
			take_record(sampler, bytes, &origin, is_apart);
		perf_ring_consume(ring, bytes);
		if (is_apart)
			watch_for_overflow(sampler, ring, bytes.size, origin.time_ns);
	}
}

static int patience_ms(const struct sampler *sampler)
{
	int patience = sampler->rests ? RESTING_STEP_MS : DRAIN_INTERVAL_MS;
	return sampler->tracker ? MIN(patience, thread_tracker_patience_ms(sampler->tracker)) : patience;
}

/*
 * Waits need every record up to a known moment, and one that another caused is always written after it. Their samples
 * are not in the order of their times in any case.
 */
static void step(struct sampler *sampler, enum tracker_step kind)
{
	uint64_t now_ns = sampler->tracker ? thread_tracker_begin_step(sampler->tracker, kind) : monotonic_ns();
	if (kind == TRACKER_FINISH)
		ring_set_disable(&sampler->set);
	uint64_t complete_ns = now_ns - WRITE_DELAY_NS;
	uint64_t until_ns = kind != TRACKER_STEP || sampler->plan.has_waits ? now_ns : complete_ns;
	drain(sampler, sampler->tracker || kind != TRACKER_FINISH ? until_ns : UINT64_MAX);
	if (sampler->tracker)
		thread_tracker_end_step(sampler->tracker, kind, until_ns);
	if (kind == TRACKER_FINISH && sampler->tracker)
		thread_tracker_add_remainder(sampler->tracker, sampler->command_cpu_ns, until_ns);
	if (kind == TRACKER_FINISH || sampler->has_unread_losses)
		read_losses(sampler);
	if (kind == TRACKER_SPLIT)
		sampler->split_ns = until_ns;
	sample_queue_publish(&sampler->queue, kind == TRACKER_FINISH ? UINT64_MAX : complete_ns);
}

/* Without a holder, stacks say where they lack their interpreted frames. */
static void start_holder_if_needed(struct sampler *sampler)
{
	size_t switches = sampler->plan.source_of_role[SOURCE_HELD_SWITCHES];
	if (sampler->has_tried_holder || !sampler->interpreters.has_any || switches == NO_SOURCE)
		return;
	for (size_t i = 0; i < sampler->set.sources.count; i++)
		sampler->has_tried_holder |= holder_is_needed_for(&sampler->set.sources.items[i]);
	struct holder_options options = { .set = &sampler->set,
					  .switch_source = switches,
					  .procfs = &sampler->procfs,
					  .registry = &sampler->interpreters };
	if (sampler->has_tried_holder)
		symv_error_destroy(holder_start(&options, &sampler->holder));
}

/* With a holder, to poll the rings is to be woken by every sample. Only the stacks of waits come fast enough for that.
 */
static void await_records(struct sampler *sampler)
{
	if (sampler->holder && sampler->plan.source_of_role[SOURCE_WAIT_STACKS] == NO_SOURCE)
		poll(&(struct pollfd){ sampler->wake, POLLIN }, 1, MIN(patience_ms(sampler), HOLDING_INTERVAL_MS));
	else
		ring_set_wait(&sampler->set, sampler->wake, patience_ms(sampler));
}

static void *run(void *context)
{
	struct sampler *sampler = context;
	thread_hurry();
	for (;;) {
		await_records(sampler);
		bell_silence(sampler->wake);
		if (sampler->stopping)
			break;
		start_holder_if_needed(sampler);
		uint64_t unwatched_ns = ring_set_follow_cpus(&sampler->set, false);
		if (unwatched_ns)
			lose_switches(sampler, unwatched_ns);
		step(sampler, atomic_exchange(&sampler->wants_split, false) ? TRACKER_SPLIT : TRACKER_STEP);
		stack_reach_adjust(&sampler->reach, &sampler->set);
	}
	step(sampler, TRACKER_FINISH);
	return NULL;
}

struct symv_error *sampler_start(struct sampler *sampler)
{
	if (attaches_late(sampler))
		TRY(open_rings(sampler));
	ring_set_enable(&sampler->set, &sampler->target);
	struct tracker_options tracking = {
		.target = &sampler->target,
		.procfs = &sampler->procfs,
		.plan = &sampler->plan,
		.set = &sampler->set,
		.queue = &sampler->queue,
		.interpreters = &sampler->interpreters,
	};
	if (sampler->plan.source_of_role[SOURCE_SWITCHES] != NO_SOURCE)
		TRY(thread_tracker_create(&tracking, &sampler->tracker));
	TRY(thread_start("symv-sample", run, sampler, &sampler->thread));
	sampler->has_thread = true;
	return NULL;
}

void sampler_stop(struct sampler *sampler, uint64_t command_cpu_ns)
{
	if (!sampler->has_thread)
		return;
	sampler->command_cpu_ns = command_cpu_ns;
	sampler->stopping = true;
	bell_ring(sampler->wake);
	pthread_join(sampler->thread, NULL);
	sampler->has_thread = false;
}

void sampler_set_resting(struct sampler *sampler, bool rests)
{
	if (atomic_exchange(&sampler->rests, rests) && !rests)
		bell_ring(sampler->wake);
}

uint64_t sampler_collect(struct sampler *sampler)
{
	return sample_queue_collect(&sampler->queue);
}

const struct queued_sample *sampler_peek(struct sampler *sampler)
{
	return sample_queue_peek(&sampler->queue);
}

void sampler_pop(struct sampler *sampler)
{
	sample_queue_pop(&sampler->queue);
}

void sampler_add_interpreter(struct sampler *sampler, uint64_t vdso, const struct interpreter *interpreter)
{
	bool is_first = !sampler->interpreters.has_any;
	interpreter_registry_add(&sampler->interpreters, vdso, interpreter);
	if (is_first)
		bell_ring(sampler->wake);
}

void sampler_request_split(struct sampler *sampler)
{
	sampler->wants_split = true;
	bell_ring(sampler->wake);
}

uint64_t sampler_split_ns(const struct sampler *sampler)
{
	return sampler->split_ns;
}

struct sampler_losses sampler_take_losses(struct sampler *sampler)
{
	hold_lock(&sampler->lock);
	struct sampler_losses losses = sampler->losses;
	losses.samples += atomic_exchange(&sampler->queue.dropped, 0);
	losses.was_refused_stacks = sampler->tracker && thread_tracker_was_refused_stacks(sampler->tracker);
	losses.throttling = sampler->throttling.totals;
	sampler->losses = (struct sampler_losses){ 0 };
	sampler->throttling.totals = (struct throttling_totals){ 0 };
	return losses;
}
