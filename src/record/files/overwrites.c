#include "record/files/overwrites.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/inotify.h>

#include "base/threads/thread.h"
#include "base/time.h"

struct overwrites {
	int inotify; /* a negative errno if there is none */
	int stop;
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock; /* guards the rest, and reading */
	struct overwrite_list heard;
	bool lacks_memory;
};

static void listen_once(struct overwrites *overwrites)
{
	/* The events of a file that is no folder have no name after them. */
	for (struct inotify_event event; read(overwrites->inotify, &event, sizeof(event)) == sizeof(event);) {
		struct overwrite overwrite = { event.mask & IN_Q_OVERFLOW ? ANY_WATCH : event.wd, monotonic_ns() };
		if ((event.mask & (IN_MODIFY | IN_Q_OVERFLOW)) && !array_append(&overwrites->heard, overwrite))
			overwrites->lacks_memory = true;
	}
}

/* An event has no time of its own, so a thread waits to give it one. */
static void *run(void *context)
{
	struct overwrites *overwrites = context;
	thread_hurry();
	struct pollfd polls[] = { { overwrites->stop, POLLIN }, { overwrites->inotify, POLLIN } };
	while (!polls[0].revents) {
		poll(polls, ARRAY_SIZE(polls), -1);
		hold_lock(&overwrites->lock);
		listen_once(overwrites);
	}
	return NULL;
}

struct symv_error *overwrites_create(struct overwrites **ret)
{
	struct overwrites *overwrites = calloc(1, sizeof(*overwrites));
	if (!overwrites)
		return error_no_memory();
	int inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	overwrites->inotify = inotify < 0 ? -errno : inotify;
	struct symv_error *err =
		bell_create(&overwrites->stop) ?: thread_start("symv-writes", run, overwrites, &overwrites->thread);
	overwrites->has_thread = !err;
	if (err)
		overwrites_destroy(overwrites);
	else
		*ret = overwrites;
	return err;
}

void overwrites_destroy(struct overwrites *overwrites)
{
	if (!overwrites)
		return;
	if (overwrites->has_thread) {
		bell_ring(overwrites->stop);
		pthread_join(overwrites->thread, NULL);
	}
	close_scoped(&overwrites->stop);
	close_scoped(&overwrites->inotify);
	free(overwrites->heard.items);
	free(overwrites);
}

int overwrites_watch(struct overwrites *overwrites, int fd)
{
	if (overwrites->inotify < 0)
		return overwrites->inotify;
	char path[64];
	snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", fd);
	int watch = inotify_add_watch(overwrites->inotify, path, IN_MODIFY | IN_ONESHOT);
	return watch < 0 ? -errno : watch;
}

struct symv_error *overwrites_take(struct overwrites *overwrites, struct overwrite_list *ret)
{
	hold_lock(&overwrites->lock);
	listen_once(overwrites);
	*ret = overwrites->heard;
	overwrites->heard = (struct overwrite_list){ 0 };
	return overwrites->lacks_memory ? error_no_memory() : NULL;
}
