#include "record/threads/polling.h"

#include "base/time.h"
#include "record/threads/cpu_time.h"
#include "record/threads/waits.h"

#define RUNNABLE_PATIENCE_NS (500 * NS_PER_MS) /* for a glimpse of where the thread waits for a CPU */
#define READING_PATIENCE_NS (5 * NS_PER_MS)
#define READING_COST_NS 50000
#define WAITS_INTERVAL_NS (10 * NS_PER_MS)
#define CPU_TIME_INTERVAL_NS (200 * NS_PER_MS)
#define LONGEST_TICK_NS (10 * NS_PER_MS) /* by which a running thread's time in /proc can lag */

static bool has_source(const struct thread_tracker *tracker, enum source_role role)
{
	return tracker->options.plan->source_of_role[role] != NO_SOURCE;
}

static void switch_source(struct thread_tracker *tracker, enum source_role role, bool is_on)
{
	if (has_source(tracker, role))
		ring_set_switch(tracker->options.set, tracker->options.plan->source_of_role[role], is_on);
}

void polling_switch_records(struct thread_tracker *tracker, bool is_on)
{
	bool follows_wakings = is_on || tracker->pace.affords_wakings;
	if (follows_wakings != tracker->follows_wakings || tracker->must_repeat_switch)
		switch_source(tracker, SOURCE_WAKINGS, follows_wakings);
	if (follows_wakings && !tracker->follows_wakings)
		tracker->wakings_from_ns = monotonic_ns();
	tracker->follows_wakings = follows_wakings;
	switch_source(tracker, SOURCE_SWITCHES, is_on);
	switch_source(tracker, SOURCE_WAIT_STACKS, is_on);
}

static uint64_t own_cpu_ns(void)
{
	struct timespec time;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

/* The times are read first, so that a thread which switches between them and the poll's time is seen to have run. */
uint64_t polling_read(struct thread_tracker *tracker, bool stays_on)
{
	uint64_t cost_before_ns = own_cpu_ns();
	bool turns_on = tracker->is_polling && (stays_on || has_source(tracker, SOURCE_WAIT_STACKS));
	bool reads_early = turns_on && !stays_on;
	for (size_t i = 0; reads_early && i < tracker->threads.count; i++)
		thread_read_times(tracker, tracker->threads.items[i]);
	if (turns_on) {
		polling_switch_records(tracker, true);
		tracker->trusted_from_ns = monotonic_ns();
	}
	for (size_t i = 0; !reads_early && i < tracker->threads.count; i++)
		thread_read_times(tracker, tracker->threads.items[i]);
	if (reads_early)
		nanosleep(&(struct timespec){ .tv_nsec = (long)tracker->pace.glimpse_ns }, NULL);
	uint64_t time_ns = monotonic_ns();
	if (turns_on || !tracker->is_polling)
		tracker->trusted_until_ns = stays_on ? UINT64_MAX : time_ns;
	if (!stays_on && (turns_on || !tracker->is_polling))
		polling_switch_records(tracker, false);
	tracker->poll_cost_ns = own_cpu_ns() - cost_before_ns;
	return time_ns;
}

static void start_polling(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns)
{
	struct wait *wait = &thread->wait;
	cpu_time_stop(tracker, thread, time_ns);
	thread->may_have_used_more = true;
	thread->last = thread->fresh;
	if (wait->is_presumed && !wait->reading)
		wait_drop(wait);
	if (wait->began_ns) {
		wait->length_ns += (int64_t)time_ns - (int64_t)wait->booked_ns;
		wait->booked_ns = time_ns;
		wait->runs = thread->fresh.times.runs;
	}
	if (thread->last.time_ns)
		thread->last.time_ns = time_ns;
}

/* The part of the time since the last poll that belongs to a wait which has ended since. */
static int64_t last_part(const struct thread *thread, int64_t off_ns, int64_t runnable_ns)
{
	const struct wait *wait = &thread->wait;
	/* Otherwise it goes to the next wait, just as this one was given the time before it. */
	if (thread->fresh.times.runs != wait->runs + 1 || off_ns <= 0)
		return 0;
	if (wait->woken_ns)
		return MIN(MAX((int64_t)wait->woken_ns - (int64_t)wait->booked_ns, 0) + runnable_ns, off_ns);
	const struct stack_result *result = stack_reading_result(thread->glimpse.reading);
	bool waits_again = thread->glimpse.began_ns || (result && result->finding == FOUND_BLOCKED);
	return waits_again ? off_ns / 2 : off_ns;
}

static bool is_in_same_wait(const struct thread *thread)
{
	return thread->wait.began_ns && thread->wait.runs == thread->fresh.times.runs;
}

static void book_time_off(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns)
{
	const struct live_run_times *last = &thread->last.times, *fresh = &thread->fresh.times;
	struct wait *wait = &thread->wait;
	int64_t off_ns =
		(int64_t)(thread->fresh.time_ns - thread->last.time_ns - (fresh->running_ns - last->running_ns));
	int64_t runnable_ns = (int64_t)(fresh->runnable_ns - last->runnable_ns);
	bool goes_on = is_in_same_wait(thread);
	if (wait->began_ns) {
		int64_t part_ns = goes_on ? off_ns : last_part(thread, off_ns, runnable_ns);
		wait->length_ns += part_ns;
		wait->booked_ns = thread->fresh.time_ns;
		off_ns -= part_ns;
		/* The scheduler adds a wait for a CPU only when it ends, and this one has been booked all along. */
		if (part_ns || wait->cause.state == WAIT_RUNNABLE)
			runnable_ns = MAX(MIN(runnable_ns - part_ns, off_ns), 0);
	}
	if (wait->began_ns && (!goes_on || thread->was_glimpsed))
		wait_end_as_booked(tracker, thread, time_ns);
	thread->blocked_ns += off_ns - runnable_ns;
	if (thread->runnable_ns == 0)
		thread->runnable_since_ns = time_ns;
	thread->runnable_ns += runnable_ns;
}

static int64_t take_owed(int64_t *owed_ns)
{
	int64_t taken_ns = MAX(*owed_ns, 0);
	*owed_ns -= taken_ns;
	return taken_ns;
}

/* Makes the wait that the thread is in now its own, with the time that it stands for. */
static void adopt_glimpse(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns)
{
	struct wait wait = thread->glimpse;
	thread->glimpse = (struct wait){ 0 };
	struct stack_reading *reading = take_ptr(wait.reading);
	struct stack_result *result = stack_reading_result(reading);
	wait.runs = thread->fresh.times.runs;
	if (result && result->finding == FOUND_BLOCKED) {
		wait = wait_begin(result->from_ns, result->state, SAMPLE_NO_CPU);
		wait.runs = result->runs;
		wait.stack = take_ptr(result->stack);
		wait.next_reading_ns = UINT64_MAX;
	} else if (result && result->finding == FOUND_RUNNING &&
		   (!has_source(tracker, SOURCE_WAIT_STACKS) ||
		    time_ns > thread->runnable_since_ns + RUNNABLE_PATIENCE_NS)) {
		wait_add_bare(tracker, thread, WAIT_RUNNABLE, take_owed(&thread->runnable_ns), time_ns);
	}
	stack_reading_release(reading);
	if (!wait.began_ns)
		return;
	if (wait.woken_ns)
		wait.cause.state = WAIT_RUNNABLE;
	wait.booked_ns = thread->fresh.time_ns;
	wait.length_ns = take_owed(wait.cause.state == WAIT_RUNNABLE ? &thread->runnable_ns : &thread->blocked_ns);
	thread->wait = wait;
}

void polling_flush(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns)
{
	/* Less than this can be the lag of its running time. */
	if (thread->blocked_ns > (int64_t)LONGEST_TICK_NS)
		wait_add_bare(tracker, thread, WAIT_UNKNOWN, take_owed(&thread->blocked_ns), time_ns);
	wait_add_bare(tracker, thread, WAIT_RUNNABLE, take_owed(&thread->runnable_ns), time_ns);
}

void polling_end_thread(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns)
{
	struct wait *wait = &thread->wait;
	if (wait->began_ns && time_ns > wait->booked_ns)
		wait->length_ns += (int64_t)(wait->woken_ns > wait->booked_ns ? wait->woken_ns - wait->booked_ns
									      : (time_ns - wait->booked_ns) / 2);
	wait_end_as_booked(tracker, thread, time_ns);
	polling_flush(tracker, thread, time_ns);
}

static void stop_polling(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns)
{
	thread->may_have_used_more = !thread->fresh.time_ns;
	thread->wait.runs = 0;
	if (!tracker->options.plan->has_waits)
		return;
	polling_flush(tracker, thread, time_ns);
	thread->blocked_ns = 0;
	if (thread->wait.began_ns)
		return;
	thread->wait = wait_begin(time_ns, WAIT_UNKNOWN, SAMPLE_NO_CPU);
	thread->wait.is_presumed = true;
	tracker->lacks_stacks = true;
}

/* Looks at the threads that are in no known wait, and that the records did not show. */
static void read_unseen(struct thread_tracker *tracker)
{
	size_t count = 0;
	for (size_t i = 0; i < tracker->threads.count; i++) {
		struct thread *thread = tracker->threads.items[i];
		if (!thread->fresh.time_ns || thread->was_glimpsed || is_in_same_wait(thread))
			continue;
		thread->glimpse.reading = stack_reading_start(tracker->stack_reader, thread->pid, thread->tid);
		count++;
	}
	tracker->poll_cost_ns += count * READING_COST_NS;
	if (count)
		stack_reader_wait(tracker->stack_reader,
				  monotonic_ns() + READING_PATIENCE_NS + count * READING_COST_NS);
}

static void poll_thread(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns)
{
	if (thread->last.time_ns) {
		tracker->pace.switches += thread->fresh.times.runs - thread->last.times.runs;
		tracker->pace.running_ns += thread->fresh.times.running_ns - thread->last.times.running_ns;
	}
	if (tracker->options.plan->has_waits) {
		if (thread->last.time_ns)
			book_time_off(tracker, thread, time_ns);
		else
			wait_end_as_booked(tracker, thread, time_ns);
		if (!thread->wait.began_ns)
			adopt_glimpse(tracker, thread, time_ns);
	}
	thread->last = thread->fresh;
}

void polling_apply(struct thread_tracker *tracker, bool stays_on, uint64_t time_ns)
{
	bool has_waits = tracker->options.plan->has_waits;
	if (tracker->is_polling && has_waits && !stays_on)
		read_unseen(tracker);
	for (size_t i = tracker->threads.count; i-- > 0;) {
		struct thread *thread = tracker->threads.items[i];
		if (thread->fresh.time_ns)
			cpu_time_correct(thread);
		if (!tracker->is_polling) {
			start_polling(tracker, thread, time_ns);
		} else if (thread->fresh.time_ns) {
			poll_thread(tracker, thread, time_ns);
		} else if (time_ns > thread->seen_ns + NS_PER_SECOND) { /* it is gone, and its exit was not seen */
			thread_remove(tracker, thread);
			continue;
		}
		if (stays_on)
			stop_polling(tracker, thread, time_ns);
		if (thread->fresh.time_ns)
			thread->seen_ns = time_ns;
		wait_drop(&thread->glimpse);
		thread->was_glimpsed = false;
	}
	tracker->is_polling = !stays_on;
	tracker->must_repeat_switch = stays_on;
	pace_note_poll(&tracker->pace, time_ns, tracker->poll_cost_ns,
		       has_waits ? WAITS_INTERVAL_NS : CPU_TIME_INTERVAL_NS);
}
