#include "record/threads/waits.h"

#include "base/time.h"
#include "kernel/live/files.h"

#define LEAST_AGE_TO_READ_NS NS_PER_MS
/* Younger waits are read only so many at a time, since most of them would end first. */
#define LONG_WAIT_NS (10 * NS_PER_MS)
#define YOUNG_READING_LIMIT 8
#define WAKER_NAME_LIFE_NS NS_PER_SECOND

void wait_drop(struct wait *wait)
{
	free(wait->stack);
	stack_reading_release(wait->reading);
	*wait = (struct wait){ 0 };
}

/* The journal knows only the recorded threads. */
static void name_waker(struct thread_tracker *tracker, const struct sample_wait *cause, struct queued_sample *queued)
{
	if (!cause->waker_tid || thread_find(tracker, cause->waker_tid))
		return;
	struct waker_name *name = &tracker->waker_names[cause->waker_tid % WAKER_SLOTS];
	if (name->tid != cause->waker_tid || queued->due_ns > name->time_ns + WAKER_NAME_LIFE_NS) {
		*name = (struct waker_name){ cause->waker_tid, queued->due_ns };
		auto_close int thread = live_thread_open(tracker->options.procfs, cause->waker_pid, cause->waker_tid);
		size_t size = live_read_short_file(thread, "comm", name->comm, sizeof(name->comm)).size;
		name->comm[size ? size - 1 : 0] = '\0'; /* the newline */
	}
	memcpy(queued->waker_comm, name->comm, sizeof(name->comm));
}

static void emit(struct thread_tracker *tracker, const struct thread *thread, const struct wait *wait, uint64_t time_ns)
{
	if (wait->length_ns <= 0 || wait->is_presumed)
		return;
	struct queued_sample queued = wait->stack ? *wait->stack : (struct queued_sample){ 0 };
	struct sample_head *head = &queued.sample.head;
	head->time_ns = wait->began_ns;
	head->period = (uint64_t)wait->length_ns;
	head->pid = thread->pid;
	head->tid = thread->tid;
	head->cpu = wait->cpu;
	head->type = tracker->options.plan->wait_type;
	queued.sample.wait = wait->cause;
	queued.due_ns = time_ns;
	queued.cgroup_id = 0; /* it is no news by now */
	name_waker(tracker, &wait->cause, &queued);
	sample_queue_push(tracker->options.queue, &queued);
}

/* The stack from the switch has all registers, and the kernel's own addresses. It lacks only interpreted frames. */
static void take_stack(struct wait *wait, struct stack_result *result)
{
	if (!wait->stack) {
		wait->stack = take_ptr(result->stack);
	} else if (result->stack && result->stack->pieces.size) {
		struct queued_sample both = *wait->stack;
		both.pieces = result->stack->pieces;
		struct queued_sample *copy = queued_sample_copy(&both);
		if (!copy)
			return;
		free(wait->stack);
		wait->stack = copy;
	}
}

/* A reading belongs to the wait if the thread's count of runs says so, or if the wait is known to have outlasted it. */
static void take_reading(struct wait *wait, uint64_t time_ns)
{
	struct stack_result *result = stack_reading_result(wait->reading);
	if (!result || (result->finding == FOUND_BLOCKED && !wait->runs && result->until_ns > time_ns))
		return;
	if (result->finding == FOUND_BLOCKED && (!wait->runs || wait->runs == result->runs)) {
		wait->is_presumed = false;
		wait->cause.state = (uint8_t)result->state;
		take_stack(wait, result);
		wait->next_reading_ns = UINT64_MAX;
	} else if (result->finding == FOUND_GONE && time_ns > wait->began_ns + NS_PER_SECOND) {
		wait->is_presumed = true; /* it has ended unseen */
	}
	stack_reading_release(take_ptr(wait->reading));
}

void wait_end_as_booked(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns)
{
	take_reading(&thread->wait, time_ns);
	emit(tracker, thread, &thread->wait, time_ns);
	wait_drop(&thread->wait);
}

static void book(struct wait *wait, uint64_t time_ns)
{
	if (wait->began_ns && time_ns > wait->booked_ns)
		wait->length_ns += (int64_t)(time_ns - wait->booked_ns);
	wait->booked_ns = MAX(wait->booked_ns, time_ns);
}

void wait_end(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns)
{
	book(&thread->wait, time_ns);
	wait_end_as_booked(tracker, thread, time_ns);
}

void wait_split(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns)
{
	struct wait *wait = &thread->wait;
	if (!wait->began_ns)
		return;
	if (!tracker->is_polling)
		book(wait, time_ns);
	take_reading(wait, time_ns);
	struct wait passed = *wait;
	passed.cause = (struct sample_wait){ wait->cause.state };
	passed.began_ns = MIN(wait->began_ns, time_ns);
	emit(tracker, thread, &passed, time_ns);
	wait->began_ns = time_ns + 1;
	wait->length_ns = 0;
}

void wait_add_bare(struct thread_tracker *tracker, const struct thread *thread, enum wait_state state,
		   int64_t length_ns, uint64_t time_ns)
{
	struct wait wait = wait_begin(time_ns, state, SAMPLE_NO_CPU);
	wait.length_ns = length_ns;
	emit(tracker, thread, &wait, time_ns);
}

/* A thread that waits for a CPU cannot be read. */
static bool lacks_something(const struct thread_tracker *tracker, const struct wait *wait)
{
	if (!wait->began_ns || wait->next_reading_ns == UINT64_MAX)
		return false;
	return wait->is_presumed || wait->cause.state == WAIT_UNKNOWN ||
	       ((!wait->stack || tracker->options.interpreters->has_any) && wait->cause.state != WAIT_RUNNABLE);
}

void waits_read_stacks(struct thread_tracker *tracker, uint64_t time_ns)
{
	size_t young_count = 0;
	tracker->lacks_stacks = false;
	tracker->read_stacks_ns = time_ns;
	for (size_t i = tracker->threads.count; i-- > 0;) {
		struct thread *thread = tracker->threads.items[i];
		struct wait *wait = &thread->wait;
		const struct stack_result *result = stack_reading_result(wait->reading);
		/* Its exit would have been seen by now. */
		if (result && result->finding == FOUND_GONE && time_ns > thread->seen_ns + NS_PER_SECOND &&
		    wait->is_presumed) {
			thread_remove(tracker, thread);
			continue;
		}
		take_reading(wait, time_ns);
		if (!lacks_something(tracker, wait) || wait->reading || time_ns < wait->next_reading_ns)
			continue;
		uint64_t age_ns = time_ns > wait->began_ns ? time_ns - wait->began_ns : 0;
		if (age_ns < LEAST_AGE_TO_READ_NS || (age_ns < LONG_WAIT_NS && young_count++ >= YOUNG_READING_LIMIT)) {
			tracker->lacks_stacks = true;
			continue;
		}
		wait->reading = stack_reading_start(tracker->stack_reader, thread->pid, thread->tid);
		wait->next_reading_ns = time_ns + age_ns; /* if this one fails */
	}
}
