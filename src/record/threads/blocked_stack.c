#include "record/threads/blocked_stack.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/uio.h>

#include "base/threads/pool.h"
#include "base/time.h"
#include "kernel/live/files.h"
#include "proc/scheduling.h"
#include "record/interpreters/live.h"

#define STACK_BYTES ((size_t)96 << 10) /* it must fit in the queue of samples */
#define KERNEL_TEXT_BYTES 4096
#define READER_THREAD_LIMIT 4
#define OUTSTANDING_LIMIT 4096
#define STOPPING_PATIENCE_NS (500 * NS_PER_MS)

struct stack_reader {
	struct pool pool;
	struct live_procfs procfs;
	bool with_kernel;
	struct interpreter_registry *interpreters;
	_Atomic size_t outstanding;
	_Atomic bool was_refused;
};

struct stack_reading {
	struct job job;
	struct stack_reader *reader;
	uint32_t pid;
	uint32_t tid;
	_Atomic int holders;
	_Atomic bool is_done;
	struct stack_result result;
};

struct symv_error *stack_reader_create(const struct live_procfs *procfs, bool with_kernel,
				       struct interpreter_registry *interpreters, struct stack_reader **ret)
{
	auto_free struct stack_reader *reader = malloc(sizeof(*reader));
	if (!reader)
		return error_no_memory();
	*reader = (struct stack_reader){
		.pool = { .name = "symv-blocked", .thread_limit = READER_THREAD_LIMIT, .hurries = true },
		.procfs = *procfs,
		.with_kernel = with_kernel,
		.interpreters = interpreters,
	};
	TRY(pool_start(&reader->pool));
	*ret = take_ptr(reader);
	return NULL;
}

bool stack_reader_destroy(struct stack_reader *reader)
{
	/* A thread that hangs may wake at any time, and use it. */
	if (!reader || !pool_wait(&reader->pool, monotonic_ns() + STOPPING_PATIENCE_NS))
		return !reader;
	pool_stop(&reader->pool);
	free(reader);
	return true;
}

void stack_reader_wait(struct stack_reader *reader, uint64_t until_ns)
{
	pool_wait(&reader->pool, until_ns);
}

bool stack_reader_was_refused(const struct stack_reader *reader)
{
	return reader->was_refused;
}

/* In perf's numbering, and so in its order. On x86-64 vfork() keeps its return address in an argument's register. */
static uint64_t list_registers(const struct live_stop *stop, uint64_t *ret)
{
	size_t count = 0;
#if defined(__x86_64__)
	const uint64_t di = 1 << 5, sp_and_ip = 3 << 7;
	uint64_t mask = sp_and_ip | (stop->is_in_system_call ? di : 0);
	if (stop->is_in_system_call)
		ret[count++] = stop->arguments[0];
#else
	uint64_t mask = UINT64_C(3) << 31; /* arm64's; no other machine is unwound */
#endif
	ret[count++] = stop->stack_pointer;
	ret[count] = stop->program_counter;
	return mask;
}

static void copy_interpreted(const struct stack_reading *reading, struct buffer *pieces)
{
	struct stack_reader *reader = reading->reader;
	auto_free struct live_copier *copier = reader->interpreters->has_any ? calloc(1, sizeof(*copier)) : NULL;
	if (!copier)
		return;
	copier->procfs = &reader->procfs;
	copier->registry = reader->interpreters;
	scoped(live_thread_release) struct live_thread thread = { .pid = reading->pid, .tid = reading->tid };
	if (!live_copier_copy(copier, &thread, pieces))
		pieces->size = 0;
	live_copier_release(copier);
}

static struct queued_sample *read_stack(const struct stack_reading *reading, int thread, const struct live_stop *stop)
{
	auto_free uint8_t *room = malloc(STACK_BYTES + KERNEL_TEXT_BYTES);
	if (!room)
		return NULL;
	struct queued_sample queued = { 0 };
	if (reading->reader->with_kernel)
		queued.kernel_stack_text = live_read_short_file(thread, "stack", room + STACK_BYTES, KERNEL_TEXT_BYTES);
	uint64_t registers[3];
	struct user_state user = { list_registers(stop, registers), registers };
	struct frame place = frame_at(FRAME_USER, stop->program_counter, false);
	scoped(buffer_release) struct buffer pieces = { 0 };
	if (stop->program_counter) {
		copy_interpreted(reading, &pieces);
		queued.pieces = buffer_span(&pieces);
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address in the other process. */
		struct iovec ours = { room, STACK_BYTES },
			     theirs = { (void *)(uintptr_t)stop->stack_pointer, STACK_BYTES };
		ssize_t size = process_vm_readv((pid_t)reading->tid, &ours, 1, &theirs, 1, 0);
		user.stack = span_of(room, size < 0 ? 0 : (size_t)size);
		queued.sample = (struct sample){ .frames = &place, .depth = 1, .user = &user };
	}
	return queued_sample_copy(&queued);
}

static enum stack_finding read_thread(struct stack_reading *reading)
{
	struct stack_result *result = &reading->result;
	auto_close int thread = live_thread_open(&reading->reader->procfs, reading->pid, reading->tid);
	if (thread < 0)
		return thread == -ENOENT || thread == -ESRCH ? FOUND_GONE : FOUND_NOTHING;
	auto_close int times_fd = live_run_times_open(thread);
	struct live_run_times before = { 0 }, after = { 0 };
	live_run_times_read(times_fd, &before);
	char state = live_read_state(thread);
	if (state == 'Z' || state == 'X')
		return FOUND_GONE;
	if (state == 'R' || !state)
		return state ? FOUND_RUNNING : FOUND_NOTHING;
	struct live_stop stop;
	int errnum = live_read_stop(thread, &stop);
	bool is_refused = errnum == EACCES || errnum == EPERM;
	if (errnum && !is_refused)
		return FOUND_NOTHING;
	result->from_ns = monotonic_ns();
	if (is_refused)
		reading->reader->was_refused = true;
	else
		result->stack = read_stack(reading, thread, &stop);
	live_run_times_read(times_fd, &after);
	result->until_ns = monotonic_ns();
	result->runs = after.runs;
	result->state = state == 'D' ? WAIT_IO : WAIT_SLEEPING;
	return before.runs == after.runs ? FOUND_BLOCKED : FOUND_NOTHING;
}

static void run(struct job *job)
{
	struct stack_reading *reading = container_of(job, struct stack_reading, job);
	if (reading->holders > 1)
		reading->result.finding = read_thread(reading);
	reading->reader->outstanding--;
	reading->is_done = true;
	stack_reading_release(reading);
}

struct stack_reading *stack_reading_start(struct stack_reader *reader, uint32_t pid, uint32_t tid)
{
	struct stack_reading *reading = reader->outstanding < OUTSTANDING_LIMIT ? malloc(sizeof(*reading)) : NULL;
	if (!reading)
		return NULL;
	*reading = (struct stack_reading){ .job.run = run, .reader = reader, .pid = pid, .tid = tid, .holders = 2 };
	reader->outstanding++;
	pool_submit(&reader->pool, &reading->job);
	return reading;
}

struct stack_result *stack_reading_result(struct stack_reading *reading)
{
	return reading && reading->is_done ? &reading->result : NULL;
}

void stack_reading_release(struct stack_reading *reading)
{
	if (!reading || atomic_fetch_sub(&reading->holders, 1) > 1)
		return;
	free(reading->result.stack);
	free(reading);
}
