#include "kernel/watch/kallsyms_thread.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include "base/threads/thread.h"
#include "kernel/live/kallsyms_file.h"

/* Parking costs a read. A recording that is shorter than this, and sees no module come, is spared it. */
#define FIRST_PARKING_DELAY_SECONDS 1
/* A module must be read while it lives, also on a busy machine. A read is too long for real-time priority. */
#define READING_NICENESS (-10)

enum state {
	STATE_REQUESTED,
	STATE_FINISHED,
	STATE_IDLE,
};

struct kallsyms_thread {
	pthread_t thread;
	int done_fd;
	bool stay_parked;
	atomic_bool stopping;

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t changed;
	enum state state;
	struct kallsyms_pass pass;
	struct symv_error *failure;
};

/* False if the deadline, which may be NULL, or the end came first. */
static bool await_request(struct kallsyms_thread *thread, const struct timespec *deadline)
{
	hold_lock(&thread->lock);
	while (thread->state != STATE_REQUESTED && !thread->stopping) {
		if (!deadline)
			pthread_cond_wait(&thread->changed, &thread->lock);
		else if (pthread_cond_clockwait(&thread->changed, &thread->lock, CLOCK_MONOTONIC, deadline) ==
			 ETIMEDOUT)
			return false;
	}
	return !thread->stopping;
}

static void read_pass(struct kallsyms_thread *thread, struct kallsyms_file *file)
{
	struct kallsyms_pass pass;
	struct symv_error *err = kallsyms_file_read(file, &pass);
	hold_lock(&thread->lock);
	thread->pass = pass;
	thread->failure = err;
	thread->state = STATE_FINISHED;
	eventfd_write(thread->done_fd, 1);
}

static void *run(void *context)
{
	struct kallsyms_thread *thread = context;
	scoped(kallsyms_file_release) struct kallsyms_file file = KALLSYMS_FILE_INIT;
	/* On Linux this is of the calling thread alone. */
	if (getpriority(PRIO_PROCESS, 0) > READING_NICENESS)
		setpriority(PRIO_PROCESS, 0, READING_NICENESS);
	struct timespec first_parking;
	clock_gettime(CLOCK_MONOTONIC, &first_parking);
	first_parking.tv_sec += FIRST_PARKING_DELAY_SECONDS;
	read_pass(thread, &file);
	await_request(thread, &first_parking);
	for (;;) {
		/* The pass itself reports whatever goes wrong here. */
		if (thread->stay_parked)
			symv_error_destroy(kallsyms_file_park(&file, &thread->stopping));
		if (!await_request(thread, NULL))
			return NULL;
		read_pass(thread, &file);
	}
}

struct symv_error *kallsyms_thread_create(int done_fd, bool stay_parked, struct kallsyms_thread **ret)
{
	auto_free struct kallsyms_thread *thread = malloc(sizeof(*thread));
	if (!thread)
		return error_no_memory();
	*thread = (struct kallsyms_thread){
		.done_fd = done_fd,
		.stay_parked = stay_parked,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.state = STATE_REQUESTED,
	};
	TRY(thread_start("symv-kallsyms", run, thread, &thread->thread));
	*ret = take_ptr(thread);
	return NULL;
}

void kallsyms_thread_destroy(struct kallsyms_thread *thread)
{
	if (!thread)
		return;
	pthread_mutex_lock(&thread->lock);
	thread->stopping = true;
	pthread_cond_signal(&thread->changed);
	pthread_mutex_unlock(&thread->lock);
	pthread_join(thread->thread, NULL);
	kallsyms_pass_release(&thread->pass);
	symv_error_destroy(thread->failure);
	free(thread);
}

void kallsyms_thread_request(struct kallsyms_thread *thread)
{
	hold_lock(&thread->lock);
	if (thread->state == STATE_IDLE) {
		thread->state = STATE_REQUESTED;
		pthread_cond_signal(&thread->changed);
	}
}

struct symv_error *kallsyms_thread_take(struct kallsyms_thread *thread, struct kallsyms_pass *ret)
{
	hold_lock(&thread->lock);
	*ret = thread->pass;
	thread->pass = (struct kallsyms_pass){ 0 };
	if (thread->state == STATE_FINISHED)
		thread->state = STATE_IDLE;
	return take_ptr(thread->failure);
}
