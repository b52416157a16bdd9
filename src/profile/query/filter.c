#include "profile/query/filter.h"

/* "cycles" selects "cycles:u", and "sched_switch" selects "sched:sched_switch"; and the other way round. */
bool filter_selects_type(const struct sample_filter *filter, const struct sample_type *type)
{
	const char *wanted = filter->type, *name = type->name;
	if (!wanted || strcmp(wanted, name) == 0)
		return true;
	const char *colon = strchr(name, ':');
	if (colon)
		return span_is(span_of(name, (size_t)(colon - name)), wanted) || strcmp(colon + 1, wanted) == 0;
	colon = strchr(wanted, ':');
	return colon && strcmp(colon + 1, name) == 0;
}

bool filter_selects_thread(const struct sample_filter *filter, const struct profile_process *process,
			   const struct profile_thread *thread)
{
	return (!filter->pid || filter->pid == process->pid) &&
	       (!filter->comm || strcmp(filter->comm, thread->comm) == 0) &&
	       (!filter->cgroup || (process->cgroup[0] && strstr(process->cgroup, filter->cgroup)));
}
