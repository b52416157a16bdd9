#include "record/sources/side_band.h"

#include <limits.h>
#include <sys/mman.h>

#include "base/time.h"
#include "stack/interpreter.h"

#define PRIVILEGED_RING_SIZE ((size_t)1 << 20)
#define PLAIN_RING_SIZE ((size_t)256 << 10) /* leaves the samples most of a user's lockable memory */
#define LARGEST_RECORD (PATH_MAX + 256)
#define OUTSTANDING_LIMIT 65536
#define IDLE_WAIT_MS 250
#define BLOCKED_WAIT_MS 10
#define CATCH_UP_LIMIT_NS (200 * NS_PER_MS)
#define PARENT_SLOTS 1024
#define LISTENER_LIMIT 2 /* a capture, and the next one of its series */

struct ring_state {
	uint64_t last_ns;
	uint64_t full_ns; /* when it was last seen too full for a record; zero once that has been dealt with */
	bool loss_reported;
};

/* The rings and their thread. They belong to their last listener. */
struct feed {
	struct ring_set set;
	struct ring_state *states;
	int wake;
	pthread_t thread;
	bool has_thread;
	_Atomic bool stopping;

	pthread_mutex_t lock; /* held by the thread while it drains; guards the rest */
	struct side_band *listeners[LISTENER_LIMIT];
	size_t listener_count;
	bool is_urgent;
	bool has_ends;
	uint64_t unwatched_ns; /* since when a CPU may have been, until that has become a gap */
	uint32_t last_jit_pid;
	struct {
		uint32_t pid;
		uint32_t parent;
	} recent_forks[PARENT_SLOTS];
};

struct side_band {
	struct side_band_options options;
	struct feed *feed; /* NULL once it has stopped */
	_Atomic bool watches_ends;
	_Atomic size_t outstanding;
	struct change_list batch; /* the feed's thread's own */

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t has_drained;
	struct change_list drained;
	uint64_t drained_ns;
};

/* Each listener gets a change of its own, since each keeps its own copy of the file. */
static bool add(struct feed *feed, struct change *change)
{
	if (!change)
		return false;
	uint32_t pid = change->event.pid;
	if (feed->recent_forks[pid % PARENT_SLOTS].pid == pid)
		change->parent_pid = feed->recent_forks[pid % PARENT_SLOTS].parent;
	change->is_from_ring = true;
	struct change *changes[LISTENER_LIMIT] = { change };
	if (feed->listener_count > 1 && !(changes[1] = change_copy(change))) {
		change_unref(change);
		return false;
	}
	for (size_t i = 0; i < LISTENER_LIMIT && changes[i]; i++) {
		struct side_band *listener = feed->listeners[i];
		listener->outstanding++;
		change_fetch(changes[i], listener->options.fetcher);
		change_list_append(&listener->batch, changes[i]);
	}
	return true;
}

static bool is_congested(const struct feed *feed)
{
	for (size_t i = 0; i < feed->listener_count; i++)
		if (feed->listeners[i]->outstanding >= OUTSTANDING_LIMIT)
			return true;
	return false;
}

static bool add_gap(struct feed *feed, uint64_t after_ns, uint64_t end_ns, uint64_t lost_count)
{
	struct event gap = { EVENT_GAP, .time_ns = after_ns + 1, .gap = { end_ns, lost_count, GAP_PROCESSES } };
	feed->is_urgent = true;
	return add(feed, change_create(&gap));
}

static bool add_mapping(struct feed *feed, const struct perf_record *record)
{
	const struct perf_mmap *mmap = &record->mmap;
	const struct perf_origin *origin = &record->origin;
	struct live_mapping mapping = { mmap->start, mmap->size, mmap->offset, mmap->key,
					.shared = mmap->flags & MAP_SHARED };
	/* A JIT's perf map can be found only while the process lives. */
	if ((mapping.shared || perf_path_is_anonymous(mmap->path)) && origin->pid != feed->last_jit_pid) {
		feed->last_jit_pid = origin->pid;
		feed->is_urgent = true;
	}
	feed->is_urgent |= interpreter_may_have_name(mmap->path);
	return add(feed, change_create_mapping(origin->pid, origin->tid, origin->time_ns, &mapping, mmap->path));
}

/* False without memory. */
static bool add_record(struct feed *feed, struct ring_state *state, const struct perf_record *record)
{
	if (record->header.type == PERF_RECORD_LOST) {
		bool is_news = !state->loss_reported || state->full_ns;
		state->loss_reported = false;
		return !is_news || add_gap(feed, state->last_ns, record->origin.time_ns, record->lost_count);
	}
	state->loss_reported = false;
	/* A task of another pid namespace has no number here, and one that has been reaped has none at all. */
	if (record->origin.pid == 0 || record->origin.pid == UINT32_MAX)
		return true;
	if (target_leaves_out(feed->listeners[0]->options.target, record->origin.pid))
		return true;
	if (record->header.type == PERF_RECORD_MMAP2)
		return add_mapping(feed, record);
	struct event event;
	if (!perf_record_task_event(record, &event))
		return true;
	if (event.kind == EVENT_FORK && event.pid == event.tid) {
		feed->recent_forks[event.pid % PARENT_SLOTS].pid = event.pid;
		feed->recent_forks[event.pid % PARENT_SLOTS].parent = event.parent.pid;
	}
	feed->has_ends |= event.kind == EVENT_EXIT || event.kind == EVENT_EXEC;
	return add(feed, change_create(&event));
}

/*
 * The kernel reports a loss only with the ring's next record, which may never come. So a ring that was too full for a
 * record has lost some, unless a report says when.
 */
static bool watch_for_overflow(struct feed *feed, struct perf_ring *ring, struct ring_state *state, size_t consumed)
{
	size_t backlog = perf_ring_backlog(ring);
	if (backlog + consumed + LARGEST_RECORD > ring->size)
		state->full_ns = monotonic_ns();
	if (backlog || !state->full_ns)
		return true;
	uint64_t end_ns = state->full_ns;
	state->full_ns = 0;
	state->loss_reported = true;
	return add_gap(feed, state->last_ns, end_ns, 0);
}

/* False if it had to leave records from before that time. */
static bool drain(struct feed *feed, uint64_t until_ns)
{
	struct ring_set *set = &feed->set;
	struct span bytes;
	for (struct perf_ring *ring; (ring = ring_set_earliest(set, until_ns, &bytes));) {
		struct ring_state *state = &feed->states[ring - set->rings];
		struct perf_record record;
		if (is_congested(feed) && !feed->stopping)
			return false;
		if (perf_record_decode(&set->layout, bytes, &record)) {
			if (!add_record(feed, state, &record))
				return false;
			state->last_ns = record.origin.time_ns;
			if (record.header.type == PERF_RECORD_LOST)
				state->full_ns = 0;
		}
		perf_ring_consume(ring, bytes);
		if (!watch_for_overflow(feed, ring, state, bytes.size))
			return false;
	}
	return true;
}

static void publish(struct side_band *side_band, const struct feed *feed, uint64_t drained_ns)
{
	bool is_urgent = feed->is_urgent || (feed->has_ends && side_band->watches_ends);
	bool rings = side_band->batch.first && (is_urgent || side_band->options.rings_always);
	pthread_mutex_lock(&side_band->lock);
	change_list_insert(&side_band->drained, side_band->drained.last, &side_band->batch);
	side_band->drained_ns = MAX(side_band->drained_ns, drained_ns);
	pthread_mutex_unlock(&side_band->lock);
	pthread_cond_broadcast(&side_band->has_drained);
	if (rings)
		bell_ring(side_band->options.bell);
}

static bool drain_and_publish(struct feed *feed, bool is_last)
{
	hold_lock(&feed->lock);
	/* Whatever caused a record was written before it, so taking the time first keeps the two in order. */
	uint64_t now_ns = monotonic_ns();
	feed->unwatched_ns = feed->unwatched_ns ?: ring_set_follow_cpus(&feed->set, is_last);
	if (is_last)
		ring_set_disable(&feed->set);
	bool drained = drain(feed, is_last ? UINT64_MAX : now_ns);
	if (feed->unwatched_ns && add_gap(feed, feed->unwatched_ns, monotonic_ns(), 0))
		feed->unwatched_ns = 0;
	for (size_t i = 0; i < feed->listener_count; i++)
		publish(feed->listeners[i], feed, drained ? now_ns : 0);
	feed->is_urgent = feed->has_ends = false;
	return drained;
}

static void *run(void *context)
{
	struct feed *feed = context;
	thread_hurry();
	for (;;) {
		bell_silence(feed->wake);
		bool is_last = feed->stopping;
		bool drained = drain_and_publish(feed, is_last);
		if (is_last)
			return NULL;
		if (!drained)
			usleep(BLOCKED_WAIT_MS * 1000);
		else
			ring_set_wait(&feed->set, feed->wake, ring_set_has_backlog(&feed->set) ? 1 : IDLE_WAIT_MS);
	}
}

static struct symv_error *open_feed(struct side_band *side_band)
{
	const struct side_band_options *options = &side_band->options;
	struct feed *feed = side_band->feed = malloc(sizeof(*feed));
	if (!feed)
		return error_no_memory();
	*feed = (struct feed){ .wake = -1, .listeners = { side_band }, .listener_count = 1 };
	struct ring_source source = { perf_side_band_attr() };
	/* The kernel's own build IDs are not asked for: they need the file's first page, and replace its key. */
	source.attr.mmap = source.attr.mmap2 = source.attr.comm = source.attr.comm_exec = source.attr.task = 1;
	struct ring_request request = {
		.sources = &source,
		.source_count = 1,
		.target = options->target,
		.procfs = &options->fetcher->procfs,
		.ring_size = geteuid() == 0 ? PRIVILEGED_RING_SIZE : PLAIN_RING_SIZE,
		.wakes_at_once = true,
	};
	TRY(bell_create(&feed->wake));
	TRY(ring_set_open(&request, &feed->set));
	feed->set.layout.has_only_file_keys = true;
	feed->states = calloc(feed->set.cpus.count, sizeof(*feed->states));
	if (!feed->states)
		return error_no_memory();
	for (size_t i = 0; i < feed->set.cpus.count; i++)
		feed->states[i].last_ns = monotonic_ns();
	ring_set_enable(&feed->set, options->target);
	TRY(thread_start("symv-drain", run, feed, &feed->thread));
	feed->has_thread = true;
	return NULL;
}

static void close_feed(struct feed *feed)
{
	if (feed->has_thread) {
		feed->stopping = true;
		bell_ring(feed->wake);
		pthread_join(feed->thread, NULL);
	}
	ring_set_release(&feed->set);
	close_scoped(&feed->wake);
	free(feed->states);
	free(feed);
}

static struct symv_error *join_feed(struct side_band *side_band, struct feed *feed)
{
	hold_lock(&feed->lock);
	if (feed->listener_count == LISTENER_LIMIT)
		return error_new(SYMV_ERROR_LIMIT, "too many captures are open at once");
	feed->listeners[feed->listener_count++] = side_band;
	side_band->feed = feed;
	return NULL;
}

/* False for the last listener, which stays. */
static bool leave_feed(const struct side_band *side_band, struct feed *feed)
{
	hold_lock(&feed->lock);
	if (feed->listener_count == 1)
		return false;
	if (feed->listeners[0] == side_band)
		feed->listeners[0] = feed->listeners[1];
	feed->listener_count--;
	return true;
}

struct symv_error *side_band_start(const struct side_band_options *options, struct side_band **ret)
{
	struct side_band *side_band = calloc(1, sizeof(*side_band));
	if (!side_band)
		return error_no_memory();
	side_band->options = *options;
	struct symv_error *err = options->sibling ? join_feed(side_band, options->sibling->feed) : open_feed(side_band);
	if (err)
		side_band_destroy(side_band);
	else
		*ret = side_band;
	return err;
}

void side_band_stop(struct side_band *side_band)
{
	struct feed *feed = take_ptr(side_band->feed);
	if (feed && !leave_feed(side_band, feed))
		close_feed(feed);
}

void side_band_destroy(struct side_band *side_band)
{
	if (!side_band)
		return;
	side_band_stop(side_band);
	change_list_release(&side_band->drained);
	free(side_band);
}

uint64_t side_band_catch_up(struct side_band *side_band, struct change_list *list)
{
	uint64_t now_ns = monotonic_ns(), limit_ns = now_ns + CATCH_UP_LIMIT_NS;
	if (side_band->feed)
		bell_ring(side_band->feed->wake);
	hold_lock(&side_band->lock);
	while (side_band->feed && side_band->drained_ns < now_ns && monotonic_ns() < limit_ns)
		thread_wait_until(&side_band->has_drained, &side_band->lock, limit_ns);
	change_list_insert(list, list->last, &side_band->drained);
	return side_band->feed ? side_band->drained_ns : UINT64_MAX;
}

void side_band_acknowledge(struct side_band *side_band)
{
	side_band->outstanding--;
}

void side_band_watch_ends(struct side_band *side_band, bool watch)
{
	side_band->watches_ends = watch;
}
