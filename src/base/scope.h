/* Resources are released by scope, and ownership moves explicitly. */
#pragma once

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
/* -1, 0 or 1, for sort callbacks. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define must_check __attribute__((warn_unused_result))
#define printf_like(format_index, first_index) __attribute__((format(printf, format_index, first_index)))
/* For a variable that is released by function(&variable): `scoped(buffer_release) struct buffer text = { 0 };` */
#define scoped(function) __attribute__((cleanup(function), unused))

/* Defines DESTROY_scoped, for `#define auto_thing scoped(thing_destroy_scoped)`. */
#define DEFINE_SCOPED(type, destroy) \
	static inline void destroy##_scoped(type **pointer) \
	{ \
		if (*pointer) \
			destroy(*pointer); \
	}

#define take_ptr(pointer) \
	({ \
		__typeof__(pointer) taken_ = (pointer); \
		(pointer) = NULL; \
		taken_; \
	})

static inline void free_scoped(void *pointer)
{
	free(*(void **)pointer);
}
#define auto_free scoped(free_scoped)

static inline void close_scoped(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}
#define auto_close scoped(close_scoped)

static inline int take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}

static inline void unlock_scoped(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}
/* Holds the mutex until the end of the enclosing block. */
#define hold_lock(mutex) \
	scoped(unlock_scoped) pthread_mutex_t *held_lock_ = (mutex); \
	pthread_mutex_lock(held_lock_)
