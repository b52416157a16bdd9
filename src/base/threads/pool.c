#include "base/threads/pool.h"

#include "base/time.h"

#define STALL_NS (10 * NS_PER_MS)

static void *work(void *context)
{
	struct pool *pool = context;
	if (pool->hurries)
		thread_hurry();
	hold_lock(&pool->lock);
	while (pool->first || !pool->closing) {
		struct job *job = pool->first;
		if (!job) {
			pthread_cond_wait(&pool->has_work, &pool->lock);
			continue;
		}
		pool->first = job->next;
		pool->running++;
		pool->last_start_ns = monotonic_ns();
		pthread_mutex_unlock(&pool->lock);
		job->run(job);
		pthread_mutex_lock(&pool->lock);
		if (--pool->running == 0 && !pool->first)
			pthread_cond_broadcast(&pool->has_settled);
	}
	return NULL;
}

static struct symv_error *add_thread(struct pool *pool)
{
	TRY(thread_start(pool->name, work, pool, &pool->threads[pool->thread_count]));
	pool->thread_count++;
	return NULL;
}

struct symv_error *pool_start(struct pool *pool)
{
	hold_lock(&pool->lock);
	return add_thread(pool);
}

void pool_stop(struct pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	pool->closing = true;
	pthread_cond_broadcast(&pool->has_work);
	pthread_mutex_unlock(&pool->lock);
	for (; pool->thread_count; pool->thread_count--)
		pthread_join(pool->threads[pool->thread_count - 1], NULL);
}

static void grow_if_stalled(struct pool *pool)
{
	if (pool->first && !pool->closing && pool->running == pool->thread_count &&
	    pool->thread_count < pool->thread_limit && monotonic_ns() - pool->last_start_ns > STALL_NS)
		symv_error_destroy(add_thread(pool));
}

void pool_submit(struct pool *pool, struct job *job)
{
	pthread_mutex_lock(&pool->lock);
	job->next = NULL;
	*(pool->first ? &pool->last->next : &pool->first) = job;
	pool->last = job;
	grow_if_stalled(pool);
	pthread_mutex_unlock(&pool->lock);
	pthread_cond_signal(&pool->has_work);
}

void pool_tend(struct pool *pool)
{
	hold_lock(&pool->lock);
	grow_if_stalled(pool);
}

bool pool_wait(struct pool *pool, uint64_t until_ns)
{
	hold_lock(&pool->lock);
	grow_if_stalled(pool);
	while ((pool->first || pool->running) && monotonic_ns() < until_ns)
		thread_wait_until(&pool->has_settled, &pool->lock, until_ns);
	return !pool->first && !pool->running;
}
