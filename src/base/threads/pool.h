/* Threads for jobs that can hang, such as opening a file. When the jobs stop moving, one more thread joins in. */
#pragma once

#include "base/threads/thread.h"

/* Embed it in the job's own struct. */
struct job {
	struct job *next;
	void (*run)(struct job *job);
};

#define POOL_THREAD_LIMIT 32

struct pool {
	const char *name;
	size_t thread_limit;
	bool hurries;

	pthread_mutex_t lock;
	pthread_cond_t has_work;
	pthread_cond_t has_settled;
	struct job *first;
	struct job *last;
	size_t running;
	uint64_t last_start_ns;
	bool closing;
	size_t thread_count;
	pthread_t threads[POOL_THREAD_LIMIT];
};

/* Set the first three members, and zero the others. */
must_check struct symv_error *pool_start(struct pool *pool);
/* Runs what is left. It hangs if a job does, so ask pool_wait() first. */
void pool_stop(struct pool *pool);

void pool_submit(struct pool *pool, struct job *job);
/* Call it now and then, so that a job that hangs does not hold up those behind it. */
void pool_tend(struct pool *pool);
/* Whether all the jobs were done by that time. */
bool pool_wait(struct pool *pool, uint64_t until_ns);
