#include "record/threads/pace.h"

#include "base/hash.h"
#include "base/scope.h"
#include "base/time.h"

/* Measured in a virtual machine, where they are high. */
#define RECORDS_COST_NS 1000
#define STACK_COST_NS 12000
#define WAKING_COST_NS 1100

#define COST_SHARE 50 /* the records may cost this part of the threads' CPU time, and polling this part of a CPU */
/* In a burst. The stacks must fit in the queue of samples. */
#define ALLOWED_SWITCHES 8000
#define ALLOWED_STACKS 1500
/* Starting a thread costs more than its few switches, and only records can tell of a short life. */
#define SWITCHES_FOR_A_FORK 20
#define IDLE_SWITCH_INTERVAL_NS 30000 /* threads that switch more often than this are not idle, but starved */
#define LEAST_GLIMPSE_NS 200000       /* a wait that outlasts it is long enough to be read from /proc */
#define LONGEST_GLIMPSE_NS (3 * NS_PER_MS)
#define JUDGING_WHILE_POLLING_NS (100 * NS_PER_MS)
#define LONGEST_POLL_INTERVAL_NS NS_PER_SECOND

struct pace pace_begin(bool takes_stacks, uint64_t time_ns)
{
	uint64_t cost_ns = takes_stacks ? STACK_COST_NS : RECORDS_COST_NS;
	int64_t allowance_ns = (int64_t)cost_ns * (takes_stacks ? ALLOWED_STACKS : ALLOWED_SWITCHES);
	return (struct pace){
		.switch_cost_ns = cost_ns,
		.allowance_ns = allowance_ns,
		.allowance_limit_ns = allowance_ns,
		.judged_ns = time_ns,
		.affords_wakings = true,
	};
}

void pace_judge(struct pace *pace, uint64_t time_ns)
{
	if (time_ns <= pace->judged_ns + (pace->wants_polling ? JUDGING_WHILE_POLLING_NS : 0))
		return;
	uint64_t elapsed_ns = time_ns - pace->judged_ns, running_ns = MAX(pace->running_ns, pace->sampled_ns);
	uint64_t cost_ns = pace->switches * pace->switch_cost_ns;
	uint64_t granted_ns =
		MAX(running_ns, elapsed_ns) / COST_SHARE + pace->forks * SWITCHES_FOR_A_FORK * pace->switch_cost_ns;
	/* Threads that mostly sleep pay for the records with time in which they would have slept. */
	bool is_mostly_idle = running_ns + cost_ns < elapsed_ns / (pace->wants_polling ? 3 : 2) &&
			      pace->switches * IDLE_SWITCH_INTERVAL_NS < elapsed_ns;
	uint64_t charged_ns = is_mostly_idle ? 0 : cost_ns;
	pace->affords_wakings = pace->switches * WAKING_COST_NS <= 2 * granted_ns;
	double affordable_share = (double)granted_ns / (double)MAX(cost_ns, granted_ns + 1) / 2;
	pace->glimpse_ns = MIN(MAX((uint64_t)(affordable_share * (double)pace->poll_interval_ns), LEAST_GLIMPSE_NS),
			       LONGEST_GLIMPSE_NS);
	pace->allowance_ns += (int64_t)granted_ns - (int64_t)(pace->wants_polling ? 0 : charged_ns);
	pace->allowance_ns = MAX(MIN(pace->allowance_ns, pace->allowance_limit_ns), 0);
	pace->wants_polling = charged_ns > granted_ns && (pace->wants_polling || pace->allowance_ns == 0);
	pace->judged_ns = time_ns;
	pace->switches = pace->forks = pace->running_ns = pace->sampled_ns = 0;
}

void pace_note_poll(struct pace *pace, uint64_t time_ns, uint64_t cost_ns, uint64_t least_interval_ns)
{
	uint64_t interval_ns = MIN(MAX(cost_ns * COST_SHARE, least_interval_ns), LONGEST_POLL_INTERVAL_NS);
	/* Only slowly, since the ends of a long wait are known no better than this, and one poll may have been held up.
	 */
	interval_ns = MIN(interval_ns, MAX(pace->poll_interval_ns, least_interval_ns) * 9 / 8);
	pace->poll_interval_ns = interval_ns;
	/* At random, so that it does not fall into step with a program's loop. */
	pace->next_poll_ns = time_ns + interval_ns * 3 / 4 + hash_pair(time_ns, cost_ns) % (interval_ns / 2);
}
