#include "record/threads/pace.h"

#include "base/hash.h"
#include "base/scope.h"
#include "base/time.h"

/* Measured in a virtual machine, where they are high. */
#define RECORDS_COST_NS 1000
#define STACK_COST_NS 12000
#define WAKING_COST_NS 1100

#define COST_SHARE 50 /* the records may cost this part of the threads' CPU time, and polling this part of a CPU */
#define ALLOWED_SWITCHES 8000 /* in a burst */
/* Starting a thread costs more than its few switches, and only records can tell of a short life. */
#define SWITCHES_FOR_A_FORK 20
#define JUDGING_WHILE_POLLING_NS (100 * NS_PER_MS)
#define LONGEST_POLL_INTERVAL_NS NS_PER_SECOND

struct pace pace_begin(bool takes_stacks, uint64_t time_ns)
{
	uint64_t cost_ns = takes_stacks ? STACK_COST_NS : RECORDS_COST_NS;
	return (struct pace){
		.switch_cost_ns = cost_ns,
		.allowance_ns = (int64_t)(cost_ns * ALLOWED_SWITCHES),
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
	bool is_mostly_idle = running_ns + cost_ns < elapsed_ns / (pace->wants_polling ? 3 : 2);
	uint64_t charged_ns = is_mostly_idle ? 0 : cost_ns;
	pace->affords_wakings = pace->switches * WAKING_COST_NS <= 2 * granted_ns;
	pace->allowance_ns += (int64_t)granted_ns - (int64_t)(pace->wants_polling ? 0 : charged_ns);
	pace->allowance_ns = MAX(MIN(pace->allowance_ns, (int64_t)(pace->switch_cost_ns * ALLOWED_SWITCHES)), 0);
	pace->wants_polling = charged_ns > granted_ns && (pace->wants_polling || pace->allowance_ns == 0);
	pace->judged_ns = time_ns;
	pace->switches = pace->forks = pace->running_ns = pace->sampled_ns = 0;
}

void pace_note_poll(struct pace *pace, uint64_t time_ns, uint64_t cost_ns, uint64_t least_interval_ns)
{
	uint64_t interval_ns = MIN(MAX(cost_ns * COST_SHARE, least_interval_ns), LONGEST_POLL_INTERVAL_NS);
	/* At random, so that it does not fall into step with a program's loop. */
	pace->next_poll_ns = time_ns + interval_ns * 3 / 4 + hash_pair(time_ns, cost_ns) % (interval_ns / 2);
}
