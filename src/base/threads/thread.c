#include "base/threads/thread.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "base/time.h"

#define SHORT_SLICE_NS 100000

/* The kernel's struct sched_attr, which the C library does not have. */
struct scheduling {
	uint32_t size;
	uint32_t policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime_ns;
	uint64_t deadline_ns;
	uint64_t period_ns;
};

struct symv_error *thread_start(const char *name, void *(*run)(void *), void *context, pthread_t *ret)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int errnum = pthread_create(ret, NULL, run, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (errnum)
		return error_os(errnum, "cannot start a thread");
	pthread_setname_np(*ret, name);
	return NULL;
}

void thread_hurry(void)
{
	if (sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){ .sched_priority = 1 }) == 0)
		return;
	/* Anyone may ask for a short time slice, which a scheduler that knows of them rewards with an early turn. */
	struct scheduling current;
	if (syscall(SYS_sched_getattr, 0, &current, sizeof(current), 0) == 0 && current.policy == SCHED_OTHER) {
		current.runtime_ns = SHORT_SLICE_NS;
		syscall(SYS_sched_setattr, 0, &current, 0);
	}
}

void thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t time_ns)
{
	struct timespec deadline = { (time_t)(time_ns / NS_PER_SECOND), (long)(time_ns % NS_PER_SECOND) };
	pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &deadline);
}

struct symv_error *bell_create(int *ret)
{
	*ret = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return *ret < 0 ? error_os(errno, "eventfd") : NULL;
}

void bell_ring(int bell)
{
	eventfd_write(bell, 1);
}

void bell_silence(int bell)
{
	eventfd_t count;
	eventfd_read(bell, &count);
}

void first_error_keep(struct first_error *first, struct symv_error *err)
{
	struct symv_error *none = NULL;
	if (!err)
		return;
	if (first->failed || !atomic_compare_exchange_strong(&first->error, &none, err))
		symv_error_destroy(err);
	first->failed = true;
}

struct symv_error *first_error_take(struct first_error *first)
{
	return first->failed ? atomic_exchange(&first->error, NULL) : NULL;
}
