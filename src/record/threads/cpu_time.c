#include "record/threads/cpu_time.h"

#include "base/time.h"

#define SETTLING_INTERVAL_NS (250 * NS_PER_MS)
#define LONGEST_TICK_NS (10 * NS_PER_MS)          /* by which a running thread's time in /proc can lag */
#define CHECKING_INTERVAL_NS (10 * NS_PER_SECOND) /* of a thread that gives no sign of life */
/* Every thread ends in the middle of a period. Up to this part of the time, and a little at the start, is let pass. */
#define ALLOWED_SHARE 100
#define FIRST_ALLOWANCE_NS (3 * NS_PER_MS)
#define ALLOWANCE_LIMIT_NS (15 * NS_PER_MS)
#define JUDGING_INTERVAL_NS (40 * NS_PER_MS)
#define LEAST_BRIEF_PERIODS 5
#define BRIEF_SHARE_TO_START 6
#define BRIEF_SHARE_TO_STOP 20
#define REMAINDER_NAME "[exited]"

void cpu_time_begin(struct thread_tracker *tracker, uint64_t time_ns)
{
	const struct sample_plan *plan = tracker->options.plan;
	size_t clock = plan->source_of_role[SOURCE_SAMPLES];
	tracker->cpu = (struct cpu_account){
		.period_ns = clock == NO_SOURCE ? 0 : plan->uses.items[clock].interval_ns,
		.allowance_ns = FIRST_ALLOWANCE_NS,
		.settled_ns = time_ns,
		.judged_ns = time_ns,
	};
}

bool cpu_time_takes(const struct thread_tracker *tracker, enum source_role role, uint64_t time_ns)
{
	bool is_quick = time_ns >= tracker->cpu.quick_from_ns && time_ns < tracker->cpu.quick_until_ns;
	return is_quick == (role == SOURCE_QUICK_SAMPLES);
}

void cpu_time_add_sample(struct thread_tracker *tracker, struct thread *thread, uint64_t period_ns)
{
	struct cpu_account *cpu = &tracker->cpu;
	thread->covered_ns += period_ns;
	cpu->total_ns += period_ns;
	cpu->recent_ns += period_ns;
	cpu->allowance_ns = MIN(cpu->allowance_ns + period_ns / ALLOWED_SHARE, ALLOWANCE_LIMIT_NS);
}

static uint64_t used_until(const struct thread *thread, uint64_t time_ns)
{
	uint64_t since_ns = MAX(thread->running_since_ns, thread->used_until_ns);
	return thread->used_ns + (thread->running_since_ns && time_ns > since_ns ? time_ns - since_ns : 0);
}

void cpu_time_stop(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns)
{
	uint64_t used_ns = used_until(thread, time_ns);
	tracker->pace.running_ns += used_ns - thread->used_ns;
	thread->used_ns = used_ns;
	thread->running_since_ns = 0;
}

/* The scheduler's own count leaves out what a hypervisor took, and has what lost records would have told. */
void cpu_time_correct(struct thread *thread)
{
	const struct reading_of_times *fresh = &thread->fresh;
	if (!thread->knows_earlier) {
		uint64_t known_ns = MAX(used_until(thread, fresh->time_ns), thread->covered_ns);
		thread->earlier_ns = MAX((int64_t)fresh->times.running_ns - (int64_t)known_ns, 0);
		thread->knows_earlier = true;
	}
	thread->used_ns = (uint64_t)MAX((int64_t)fresh->times.running_ns - thread->earlier_ns, 0);
	thread->used_until_ns = fresh->time_ns;
}

static void emit(struct thread_tracker *tracker, struct sample_head head, const char *comm)
{
	static const struct frame marker = { .value = MARKER_UNSAMPLED, .kind = FRAME_MARKER };
	const struct sample_plan *plan = tracker->options.plan;
	head.cpu = SAMPLE_NO_CPU;
	head.type = plan->uses.items[plan->source_of_role[SOURCE_SAMPLES]].type;
	struct sample sample = { .head = head, .frames = &marker, .depth = 1, .comm = comm };
	sample_queue_push(tracker->options.queue, &(struct queued_sample){ sample, head.time_ns });
}

/* Threads of one family pass their clock on when they switch, so one can be sampled for the time that another ran. */
static void take_excess(struct cpu_account *cpu, struct thread *thread, uint64_t used_ns, uint64_t slack_ns)
{
	if (thread->covered_ns <= used_ns + slack_ns || thread->may_have_used_more)
		return;
	cpu->excess_ns += thread->covered_ns - used_ns - slack_ns;
	thread->covered_ns = used_ns + slack_ns;
}

static void cover(struct thread_tracker *tracker, struct thread *thread, uint64_t used_ns, uint64_t slack_ns,
		  uint64_t time_ns)
{
	struct cpu_account *cpu = &tracker->cpu;
	if (used_ns <= thread->covered_ns + slack_ns)
		return;
	uint64_t lacking_ns = used_ns - thread->covered_ns - slack_ns, taken_ns = MIN(lacking_ns, cpu->excess_ns);
	thread->covered_ns += lacking_ns;
	cpu->excess_ns -= taken_ns;
	lacking_ns -= taken_ns;
	cpu->total_ns += lacking_ns;
	cpu->recent_ns += lacking_ns;
	struct sample_head head = { .time_ns = time_ns, .period = lacking_ns, .pid = thread->pid, .tid = thread->tid };
	if (lacking_ns <= cpu->allowance_ns)
		cpu->allowance_ns -= lacking_ns;
	else
		emit(tracker, head, NULL);
}

void cpu_time_end_thread(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns)
{
	struct cpu_account *cpu = &tracker->cpu;
	cpu_time_stop(tracker, thread, time_ns);
	if (!cpu->period_ns)
		return;
	if (thread->is_new && thread->used_ns < 2 * cpu->period_ns && !thread->may_have_used_more)
		cpu->recent_brief_ns += thread->used_ns;
	take_excess(cpu, thread, thread->used_ns, 0);
	cover(tracker, thread, thread->used_ns, 0, time_ns);
}

static bool needs_reading(const struct thread *thread, uint64_t slack_ns, uint64_t time_ns)
{
	return thread->may_have_used_more || used_until(thread, time_ns) > thread->covered_ns + slack_ns ||
	       time_ns > MAX(thread->seen_ns, thread->used_until_ns) + CHECKING_INTERVAL_NS;
}

static void settle(struct thread_tracker *tracker, uint64_t slack_ns, uint64_t time_ns)
{
	struct cpu_account *cpu = &tracker->cpu;
	for (size_t i = tracker->threads.count; i-- > 0;) {
		struct thread *thread = tracker->threads.items[i];
		if (tracker->has_run_times && !tracker->is_polling && needs_reading(thread, slack_ns, time_ns)) {
			if (thread_read_times(tracker, thread)) {
				cpu_time_correct(thread);
				thread->may_have_used_more = false;
			} else if (time_ns > thread->seen_ns + CHECKING_INTERVAL_NS && !thread->wait.began_ns) {
				thread_remove(tracker,
					      thread); /* its exit was lost, or it took another number in an exec */
				continue;
			} else {
				thread->running_since_ns = 0;
			}
		}
		take_excess(cpu, thread, used_until(thread, time_ns), slack_ns + LONGEST_TICK_NS);
	}
	for (size_t i = 0; i < tracker->threads.count; i++) {
		struct thread *thread = tracker->threads.items[i];
		/* The samples of the time between the step and the reading are still in the rings. */
		uint64_t ahead_ns = thread->used_until_ns > time_ns ? thread->used_until_ns - time_ns : 0;
		cover(tracker, thread, used_until(thread, time_ns), slack_ns + ahead_ns, time_ns);
	}
	cpu->settled_ns = time_ns;
}

static void switch_clocks(struct thread_tracker *tracker)
{
	const size_t *sources = tracker->options.plan->source_of_role;
	bool is_quick = tracker->cpu.quick_until_ns == UINT64_MAX;
	ring_set_switch(tracker->options.set, sources[is_quick ? SOURCE_QUICK_SAMPLES : SOURCE_SAMPLES], true);
	ring_set_switch(tracker->options.set, sources[is_quick ? SOURCE_SAMPLES : SOURCE_QUICK_SAMPLES], false);
}

/* While much of the time goes to threads that end before their first sample, a quicker clock takes over. */
static void choose_clock(struct thread_tracker *tracker, uint64_t time_ns)
{
	struct cpu_account *cpu = &tracker->cpu;
	/* A thread that began during the switch may have inherited the state from before it. */
	if (cpu->must_repeat_switch)
		switch_clocks(tracker);
	bool was_quick = cpu->quick_until_ns == UINT64_MAX;
	bool is_quick = was_quick ? cpu->recent_brief_ns * BRIEF_SHARE_TO_STOP > cpu->recent_ns
				  : cpu->recent_brief_ns * BRIEF_SHARE_TO_START > cpu->recent_ns &&
					    cpu->recent_brief_ns >= LEAST_BRIEF_PERIODS * cpu->period_ns;
	cpu->judged_ns = time_ns;
	cpu->recent_ns = cpu->recent_brief_ns = 0;
	cpu->must_repeat_switch = is_quick != was_quick;
	if (is_quick == was_quick)
		return;
	if (is_quick)
		cpu->quick_from_ns = monotonic_ns();
	cpu->quick_until_ns = is_quick ? UINT64_MAX : monotonic_ns();
	switch_clocks(tracker);
}

void cpu_time_tend(struct thread_tracker *tracker, enum tracker_step kind, uint64_t time_ns)
{
	struct cpu_account *cpu = &tracker->cpu;
	if (!cpu->period_ns)
		return;
	if (kind != TRACKER_STEP || time_ns >= cpu->settled_ns + SETTLING_INTERVAL_NS)
		settle(tracker, kind == TRACKER_FINISH ? 0 : 2 * cpu->period_ns, time_ns);
	bool has_quick_clock = tracker->options.plan->source_of_role[SOURCE_QUICK_SAMPLES] != NO_SOURCE;
	if (has_quick_clock && kind != TRACKER_FINISH && time_ns >= cpu->judged_ns + JUDGING_INTERVAL_NS)
		choose_clock(tracker, time_ns);
}

/* A thread's events are closed early in its exit, before its memory and its files are. */
void thread_tracker_add_remainder(struct thread_tracker *tracker, uint64_t command_cpu_ns, uint64_t time_ns)
{
	const struct record_target *target = tracker->options.target;
	const struct cpu_account *cpu = &tracker->cpu;
	uint64_t known_ns = cpu->total_ns + cpu->before_exec_ns;
	if (!cpu->period_ns || target->kind != TARGET_COMMAND || !target->has_descendants ||
	    command_cpu_ns <= known_ns + MAX(FIRST_ALLOWANCE_NS, known_ns / ALLOWED_SHARE))
		return;
	uint32_t pid = target->pids[0];
	emit(tracker,
	     (struct sample_head){ .time_ns = time_ns, .period = command_cpu_ns - known_ns, .pid = pid, .tid = pid },
	     REMAINDER_NAME);
}
