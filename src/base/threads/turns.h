/* A step that the tasks of a parallel_for() take in the order of their indexes. Each task must take its turn. */
#pragma once

#include <pthread.h>
#include <stddef.h>

/* All zeros is before turn 0. */
struct turns {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	size_t current;
};

static inline void turn_await(struct turns *turns, size_t turn)
{
	pthread_mutex_lock(&turns->lock);
	while (turns->current != turn)
		pthread_cond_wait(&turns->changed, &turns->lock);
	pthread_mutex_unlock(&turns->lock);
}

static inline void turn_end(struct turns *turns)
{
	pthread_mutex_lock(&turns->lock);
	turns->current++;
	pthread_mutex_unlock(&turns->lock);
	pthread_cond_broadcast(&turns->changed);
}
