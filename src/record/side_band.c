#include "record/side_band.h"

#include <limits.h>
#include <sys/mman.h>

#include "base/time.h"

#define PRIVILEGED_RING_SIZE ((size_t)1 << 20)
#define PLAIN_RING_SIZE ((size_t)256 << 10) /* leaves the samples most of a user's lockable memory */
#define LARGEST_RECORD (PATH_MAX + 256)
#define OUTSTANDING_LIMIT 65536
#define IDLE_WAIT_MS 250
#define BLOCKED_WAIT_MS 10
#define CATCH_UP_LIMIT_NS (200 * NS_PER_MS)
#define PARENT_SLOTS 1024

struct ring_state {
	uint64_t last_ns;
	uint64_t full_ns; /* when it was last seen too full for a record; zero once that has been dealt with */
	bool loss_reported;
};

struct side_band {
	struct side_band_options options;
	struct ring_set set;
	struct ring_state *states;
	int wake;
	pthread_t thread;
	bool has_thread;
	_Atomic bool stopping;
	_Atomic bool watches_ends;
	_Atomic size_t outstanding;

	/* The thread's own. */
	struct change_list batch;
	bool is_urgent;
	uint32_t last_jit_pid;
	struct {
		uint32_t pid;
		uint32_t parent;
	} recent_forks[PARENT_SLOTS];

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t has_drained;
	struct change_list drained;
	uint64_t drained_ns;
};

static bool add(struct side_band *side_band, struct change *change)
{
	if (!change)
		return false;
	uint32_t pid = change->event.pid;
	if (side_band->recent_forks[pid % PARENT_SLOTS].pid == pid)
		change->parent_pid = side_band->recent_forks[pid % PARENT_SLOTS].parent;
	change->is_from_ring = true;
	side_band->outstanding++;
	change_fetch(change, side_band->options.fetcher);
	change_list_append(&side_band->batch, change);
	return true;
}

static bool add_gap(struct side_band *side_band, const struct ring_state *state, uint64_t end_ns, uint64_t lost_count)
{
	struct event gap = { EVENT_GAP, .time_ns = state->last_ns + 1, .gap = { end_ns, lost_count, GAP_PROCESSES } };
	side_band->is_urgent = true;
	return add(side_band, change_create(&gap));
}

static bool add_mapping(struct side_band *side_band, const struct perf_record *record)
{
	const struct perf_mmap *mmap = &record->mmap;
	const struct perf_origin *origin = &record->origin;
	struct live_mapping mapping = { mmap->start, mmap->size, mmap->offset, mmap->key,
					.shared = mmap->flags & MAP_SHARED };
	/* A JIT's perf map can be found only while the process lives. */
	if ((mapping.shared || perf_path_is_anonymous(mmap->path)) && origin->pid != side_band->last_jit_pid) {
		side_band->last_jit_pid = origin->pid;
		side_band->is_urgent = true;
	}
	return add(side_band, change_create_mapping(origin->pid, origin->tid, origin->time_ns, &mapping, mmap->path));
}

/* False without memory. */
static bool add_record(struct side_band *side_band, struct ring_state *state, const struct perf_record *record)
{
	if (record->header.type == PERF_RECORD_LOST) {
		bool is_news = !state->loss_reported || state->full_ns;
		state->loss_reported = false;
		return !is_news || add_gap(side_band, state, record->origin.time_ns, record->lost_count);
	}
	state->loss_reported = false;
	/* A task of another pid namespace has no number here, and one that has been reaped has none at all. */
	if (record->origin.pid == 0 || record->origin.pid == UINT32_MAX)
		return true;
	if (record->header.type == PERF_RECORD_MMAP2)
		return add_mapping(side_band, record);
	struct event event;
	if (!perf_record_task_event(record, &event))
		return true;
	if (event.kind == EVENT_FORK && event.pid == event.tid) {
		side_band->recent_forks[event.pid % PARENT_SLOTS].pid = event.pid;
		side_band->recent_forks[event.pid % PARENT_SLOTS].parent = event.parent.pid;
	}
	side_band->is_urgent |= side_band->watches_ends && (event.kind == EVENT_EXIT || event.kind == EVENT_EXEC);
	return add(side_band, change_create(&event));
}

/*
 * The kernel reports a loss only with the ring's next record, which may never come. So a ring that was too full for a
 * record has lost some, unless a report says when.
 */
static bool watch_for_overflow(struct side_band *side_band, struct perf_ring *ring, struct ring_state *state,
			       size_t consumed)
{
	size_t backlog = perf_ring_backlog(ring);
	if (backlog + consumed + LARGEST_RECORD > ring->size)
		state->full_ns = monotonic_ns();
	if (backlog || !state->full_ns)
		return true;
	uint64_t end_ns = state->full_ns;
	state->full_ns = 0;
	state->loss_reported = true;
	return add_gap(side_band, state, end_ns, 0);
}

/* False if it had to leave records from before that time. */
static bool drain(struct side_band *side_band, uint64_t until_ns)
{
	struct ring_set *set = &side_band->set;
	struct span bytes;
	for (struct perf_ring *ring; (ring = ring_set_earliest(set, until_ns, &bytes));) {
		struct ring_state *state = &side_band->states[ring - set->rings];
		struct perf_record record;
		if (side_band->outstanding >= OUTSTANDING_LIMIT && !side_band->stopping)
			return false;
		if (perf_record_decode(&set->layout, bytes, &record)) {
			if (!add_record(side_band, state, &record))
				return false;
			state->last_ns = record.origin.time_ns;
			if (record.header.type == PERF_RECORD_LOST)
				state->full_ns = 0;
		}
		perf_ring_consume(ring, bytes);
		if (!watch_for_overflow(side_band, ring, state, bytes.size))
			return false;
	}
	return true;
}

static void publish(struct side_band *side_band, uint64_t drained_ns)
{
	bool rings = side_band->batch.first && (side_band->is_urgent || side_band->options.rings_always);
	side_band->is_urgent = false;
	pthread_mutex_lock(&side_band->lock);
	change_list_insert(&side_band->drained, side_band->drained.last, &side_band->batch);
	side_band->drained_ns = MAX(side_band->drained_ns, drained_ns);
	pthread_mutex_unlock(&side_band->lock);
	pthread_cond_broadcast(&side_band->has_drained);
	if (rings)
		bell_ring(side_band->options.bell);
}

static bool has_backlog(const struct side_band *side_band)
{
	for (size_t i = 0; i < side_band->set.cpus.count; i++)
		if (perf_ring_backlog(&side_band->set.rings[i]))
			return true;
	return false;
}

static void *run(void *context)
{
	struct side_band *side_band = context;
	thread_hurry();
	for (bool last = false; !last;) {
		bell_silence(side_band->wake);
		last = side_band->stopping;
		/* Whatever caused a record was written before it, so taking the time first keeps the two in order. */
		uint64_t now_ns = monotonic_ns();
		bool drained = drain(side_band, last ? UINT64_MAX : now_ns);
		publish(side_band, drained ? now_ns : 0);
		if (last)
			break;
		if (!drained)
			usleep(BLOCKED_WAIT_MS * 1000);
		else
			ring_set_wait(&side_band->set, side_band->wake, has_backlog(side_band) ? 1 : IDLE_WAIT_MS);
	}
	return NULL;
}

static struct symv_error *open_and_run(struct side_band *side_band)
{
	const struct side_band_options *options = &side_band->options;
	struct ring_request request = {
		.attr = perf_side_band_attr(),
		.target = options->target,
		.procfs = &options->fetcher->procfs,
		.ring_size = geteuid() == 0 ? PRIVILEGED_RING_SIZE : PLAIN_RING_SIZE,
		.wakes_at_once = true,
		.misses_no_thread = true,
	};
	/* The kernel's own build IDs are not asked for: they need the file's first page, and replace its key. */
	request.attr.mmap = request.attr.mmap2 = request.attr.comm = request.attr.comm_exec = request.attr.task = 1;
	TRY(bell_create(&side_band->wake));
	TRY(ring_set_open(&request, &side_band->set));
	side_band->states = calloc(side_band->set.cpus.count, sizeof(*side_band->states));
	if (!side_band->states)
		return error_no_memory();
	for (size_t i = 0; i < side_band->set.cpus.count; i++)
		side_band->states[i].last_ns = monotonic_ns();
	TRY(thread_start("symv-drain", run, side_band, &side_band->thread));
	side_band->has_thread = true;
	ring_set_enable(&side_band->set, options->target);
	return NULL;
}

struct symv_error *side_band_start(const struct side_band_options *options, struct side_band **ret)
{
	struct side_band *side_band = calloc(1, sizeof(*side_band));
	if (!side_band)
		return error_no_memory();
	side_band->options = *options;
	side_band->wake = -1;
	struct symv_error *err = open_and_run(side_band);
	if (err)
		side_band_destroy(side_band);
	else
		*ret = side_band;
	return err;
}

void side_band_stop(struct side_band *side_band)
{
	if (!side_band->has_thread)
		return;
	ring_set_disable(&side_band->set);
	side_band->stopping = true;
	bell_ring(side_band->wake);
	pthread_join(side_band->thread, NULL);
	side_band->has_thread = false;
}

void side_band_destroy(struct side_band *side_band)
{
	if (!side_band)
		return;
	side_band_stop(side_band);
	ring_set_release(&side_band->set);
	change_list_release(&side_band->drained);
	close_scoped(&side_band->wake);
	free(side_band->states);
	free(side_band);
}

uint64_t side_band_catch_up(struct side_band *side_band, struct change_list *list)
{
	uint64_t now_ns = monotonic_ns(), limit_ns = now_ns + CATCH_UP_LIMIT_NS;
	bell_ring(side_band->wake);
	hold_lock(&side_band->lock);
	while (side_band->has_thread && side_band->drained_ns < now_ns && monotonic_ns() < limit_ns)
		thread_wait_until(&side_band->has_drained, &side_band->lock, limit_ns);
	change_list_insert(list, list->last, &side_band->drained);
	return side_band->has_thread ? side_band->drained_ns : UINT64_MAX;
}

void side_band_acknowledge(struct side_band *side_band)
{
	side_band->outstanding--;
}

void side_band_watch_ends(struct side_band *side_band, bool watch)
{
	side_band->watches_ends = watch;
}
