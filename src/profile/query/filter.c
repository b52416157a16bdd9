#include "profile/query/filter.h"

#include "profile/query/event_name.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

bool filter_selects_type(const struct sample_filter *filter, const struct sample_type *type)
{
	return !filter->type || event_is_called(type, filter->type);
}

static bool is_at_or_below(const char *path, struct span folder)
{
	while (span_ends_with(folder, "/"))
		folder.size--;
	return span_equal(span_head(span_of_string(path), folder.size), folder) &&
	       (path[folder.size] == '\0' || path[folder.size] == '/');
}

static bool selects_cgroup(const char *wanted, const char *cgroup)
{
	if (!cgroup[0])
		return false;
	if (wanted[0] != '/')
		return strstr(cgroup, wanted) != NULL;
	if (is_at_or_below(wanted, span_of_string(CGROUP_MOUNT)))
		wanted += strlen(CGROUP_MOUNT);
	return is_at_or_below(cgroup, span_of_string(wanted));
}

bool filter_selects_thread(const struct sample_filter *filter, const struct profile_process *process,
			   const struct profile_thread *thread)
{
	return (!filter->pid || filter->pid == process->pid) && (!filter->tid || filter->tid == thread->tid) &&
	       (!filter->comm || strcmp(filter->comm, thread->comm) == 0) &&
	       (!filter->cgroup || selects_cgroup(filter->cgroup, process->cgroup));
}

static uint64_t time_of(struct time_bound bound, uint64_t start_ns)
{
	return bound.is_relative ? start_ns + MIN(bound.time_ns, UINT64_MAX - start_ns) : bound.time_ns;
}

struct time_range filter_time_range(const struct sample_filter *filter, uint64_t start_ns)
{
	return (struct time_range){ filter->since.is_set ? time_of(filter->since, start_ns) : 0,
				    filter->until.is_set ? time_of(filter->until, start_ns) : UINT64_MAX };
}
