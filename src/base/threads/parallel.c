#include "base/threads/parallel.h"

#include <sched.h>
#include <stdatomic.h>

/* Enough for the demangler's recursion, and far less address space than the default. */
enum {
	WORKER_STACK_SIZE = 4 << 20
};

struct job {
	parallel_task *task;
	void *context;
	size_t count;
	atomic_size_t next_index;
	atomic_uint next_worker;
	_Atomic(struct symv_error *) failure;
};

unsigned int parallel_cpu_count(void)
{
	cpu_set_t allowed;
	long count =
		sched_getaffinity(0, sizeof(allowed), &allowed) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&allowed);
	return (unsigned int)MAX(count, 1);
}

static void *work(void *argument)
{
	struct job *job = argument;
	unsigned int worker = atomic_fetch_add(&job->next_worker, 1);
	for (size_t index; !job->failure && (index = atomic_fetch_add(&job->next_index, 1)) < job->count;) {
		struct symv_error *err = job->task(job->context, index, worker);
		struct symv_error *none = NULL;
		if (err && !atomic_compare_exchange_strong(&job->failure, &none, err))
			symv_error_destroy(err);
	}
	return NULL;
}

struct symv_error *parallel_for(unsigned int threads, size_t count, parallel_task *task, void *context)
{
	struct job job = { .task = task, .context = context, .count = count };
	size_t wanted = MIN(threads, count);
	auto_free pthread_t *others = wanted > 1 ? calloc(wanted - 1, sizeof(*others)) : NULL;
	size_t started = 0;
	pthread_attr_t attributes;
	if (others && pthread_attr_init(&attributes) == 0) {
		pthread_attr_setstacksize(&attributes, WORKER_STACK_SIZE);
		while (started < wanted - 1 && pthread_create(&others[started], &attributes, work, &job) == 0)
			started++;
		pthread_attr_destroy(&attributes);
	}
	work(&job);
	while (started)
		pthread_join(others[--started], NULL);
	return job.failure;
}
