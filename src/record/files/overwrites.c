#include "record/files/overwrites.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/resource.h>

#include "base/span.h"
#include "base/threads/thread.h"
#include "base/time.h"

#define LISTENER_PATIENCE_NS (20 * NS_PER_MS)

struct overwrites {
	int inotify; /* a negative errno if there is none */
	int stop;
	int bell;
	_Atomic bool has_new_map;
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock; /* guards the rest, and reading */
	pthread_cond_t has_listened;
	uint64_t quiet_ns; /* when there was last seen to be nothing to read */
	struct overwrite_list heard;
	bool lacks_memory;
};

/* Unless it is prompt, a write may be as old as the last time that there was none. */
static void listen_once(struct overwrites *overwrites, bool is_prompt)
{
	_Alignas(struct inotify_event) char events[sizeof(struct inotify_event) + NAME_MAX + 1];
	uint64_t now_ns = monotonic_ns();
	for (ssize_t size; (size = read(overwrites->inotify, events, sizeof(events))) > 0; now_ns = monotonic_ns()) {
		for (const struct inotify_event *event = (const void *)events; (const char *)event < events + size;
		     event = (const void *)(event->name + event->len)) {
			struct overwrite overwrite = { event->mask & IN_Q_OVERFLOW ? ANY_WATCH : event->wd,
						       is_prompt ? monotonic_ns() : overwrites->quiet_ns };
			if ((event->mask & (IN_MODIFY | IN_Q_OVERFLOW)) && !array_append(&overwrites->heard, overwrite))
				overwrites->lacks_memory = true;
			if (event->len && span_starts_with(span_of_string(event->name), "perf-")) {
				overwrites->has_new_map = true;
				bell_ring(overwrites->bell);
			}
		}
	}
	overwrites->quiet_ns = now_ns;
}

static long count_sleeps(void)
{
	struct rusage usage;
	return getrusage(RUSAGE_THREAD, &usage) ? 0 : usage.ru_nvcsw;
}

/* An event has no time of its own, so a thread waits to give it one. */
static void *run(void *context)
{
	struct overwrites *overwrites = context;
	thread_hurry();
	struct pollfd polls[] = { { overwrites->stop, POLLIN }, { overwrites->inotify, POLLIN } };
	while (!polls[0].revents) {
		long sleeps = count_sleeps();
		poll(polls, ARRAY_SIZE(polls), -1);
		/* It slept a second time if the recorder was stopped or frozen. */
		bool is_prompt = count_sleeps() - sleeps <= 1;
		hold_lock(&overwrites->lock);
		listen_once(overwrites, is_prompt);
		pthread_cond_signal(&overwrites->has_listened);
	}
	return NULL;
}

struct symv_error *overwrites_create(int bell, struct overwrites **ret)
{
	struct overwrites *overwrites = calloc(1, sizeof(*overwrites));
	if (!overwrites)
		return error_no_memory();
	int inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	overwrites->bell = bell;
	overwrites->quiet_ns = monotonic_ns();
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

static int add_watch(const struct overwrites *overwrites, int fd, uint32_t mask)
{
	if (overwrites->inotify < 0)
		return overwrites->inotify;
	char path[64];
	snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", fd);
	int watch = inotify_add_watch(overwrites->inotify, path, mask);
	return watch < 0 ? -errno : watch;
}

int overwrites_watch(struct overwrites *overwrites, int fd)
{
	return add_watch(overwrites, fd, IN_MODIFY | IN_ONESHOT);
}

void overwrites_watch_for_perf_maps(struct overwrites *overwrites, int folder)
{
	add_watch(overwrites, folder, IN_CREATE | IN_MOVED_TO);
}

bool overwrites_take_new_map(struct overwrites *overwrites)
{
	return atomic_exchange(&overwrites->has_new_map, false);
}

struct symv_error *overwrites_take(struct overwrites *overwrites, struct overwrite_list *ret)
{
	hold_lock(&overwrites->lock);
	/* Only the listener can tell how long an event has waited. */
	uint64_t now_ns = monotonic_ns();
	if (poll(&(struct pollfd){ overwrites->inotify, POLLIN }, 1, 0) > 0)
		thread_wait_until(&overwrites->has_listened, &overwrites->lock, now_ns + LISTENER_PATIENCE_NS);
	else
		overwrites->quiet_ns = now_ns;
	if (overwrites->quiet_ns < now_ns)
		listen_once(overwrites, false);
	*ret = overwrites->heard;
	overwrites->heard = (struct overwrite_list){ 0 };
	return overwrites->lacks_memory ? error_no_memory() : NULL;
}
