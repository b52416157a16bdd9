#include "record/interpreters/holder.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "base/containers/search.h"
#include "base/threads/thread.h"
#include "base/time.h"
#include "perf/stack.h"
#include "proc/scheduling.h"
#include "record/checks/memory.h"
#include "record/interpreters/live.h"
#include "stack/machine.h"

/* Only our own threads get it, and they keep it blocked. */
#define WAKE_SIGNAL SIGURG
/* From a sample's time to the end of its interrupt, which is slow in a virtual machine. The next chance is a tick. */
#define PREEMPTION_LIMIT_NS 150000
#define COPY_PATIENCE_NS (30 * NS_PER_MS)
#define STOPPING_PATIENCE_S 1
#define COMPARED_STACK_BYTES 1024
#define RING_HEADROOM 256 /* with less room, a record of a switch may have been lost */
#define THREAD_SLOTS 64
#define WAITING_BYTES_LIMIT ((size_t)32 << 20)

/* The header of the program that this is linked into. */
extern const Elf32_Ehdr __ehdr_start; /* NOLINT: the linker's name */

struct held_copy {
	struct held_copy *next;
	uint64_t time_ns;
	uint32_t tid;
	size_t size;
	uint8_t pieces[];
};

/* The last sample of a CPU, while nothing shows that its thread has moved on. */
struct candidate {
	struct perf_origin origin; /* without a time if there is none */
	bool was_preempted;
	uint64_t stack_pointer;
	size_t stack_size;
	uint8_t stack[COMPARED_STACK_BYTES];
};

struct known_thread {
	struct live_thread live;
	int place_fd; /* zero until it is opened */
};

struct cpu_holder {
	struct holder *holder;
	size_t index;
	pthread_t thread;
	bool has_thread;
	_Atomic pid_t tid;
	_Atomic uint64_t done_ns; /* it will copy for no earlier sample */
	struct held_copy *first;  /* these two are under the holder's lock */
	struct held_copy *last;

	struct perf_ring ring; /* its own place in the ring, which gives no space back */
	struct candidate candidate;
	struct known_thread threads[THREAD_SLOTS];
	struct buffer pieces;
	struct live_copier copier;
	struct perf_stack sample;
	uint8_t joined[PERF_RECORD_SIZE_LIMIT];
};

struct holder {
	struct holder_options options;
	struct perf_layout layout; /* of the samples */
	uint64_t started_ns;
	_Atomic bool stopping;
	struct cpu_holder *cpus;
	struct held_copy *given;
	pthread_mutex_t lock;
	size_t waiting_bytes;
};

bool holder_is_needed_for(const struct ring_source *source)
{
	return ring_source_copies_at_frequency(source) && !ring_source_runs_program(source);
}

static void take_sample(struct cpu_holder *self, struct span bytes)
{
	struct candidate *candidate = &self->candidate;
	struct perf_record record;
	candidate->origin.time_ns = 0;
	if (!perf_record_decode(&self->holder->layout, bytes, &record))
		return;
	perf_stack_fill(&self->sample, &self->holder->layout, &record);
	const struct user_state *user = self->sample.sample.user;
	const struct machine *machine = machine_of(__ehdr_start.e_machine);
	if (!user || !user->stack.size || user->is_32_bit)
		return;
	candidate->origin = record.origin;
	candidate->was_preempted = false;
	candidate->stack_pointer = machine_registers(machine, user).values[machine->stack_pointer];
	candidate->stack_size = MIN(user->stack.size, sizeof(candidate->stack));
	memcpy(candidate->stack, user->stack.data, candidate->stack_size);
}

static void take_switch(struct candidate *candidate, const struct perf_header *header, uint64_t time_ns)
{
	const uint16_t preempted = PERF_RECORD_MISC_SWITCH_OUT | PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
	if (!candidate->was_preempted && (header->misc & preempted) == preempted &&
	    time_ns - candidate->origin.time_ns < PREEMPTION_LIMIT_NS)
		candidate->was_preempted = true;
	else
		candidate->origin.time_ns = 0;
}

/* Brings the candidate up to date. With `seeks`, a later sample takes its place. */
static void read_ring(struct cpu_holder *self, bool seeks)
{
	struct perf_ring *ring = &self->ring;
	struct candidate *candidate = &self->candidate;
	uint64_t start = ring->tail;
	for (struct span bytes; perf_ring_backlog(ring) < ring->size / 2 && perf_ring_peek(ring, &bytes);) {
		struct perf_header header;
		struct perf_origin origin = { 0 };
		if (!perf_origin_decode(&self->holder->layout, bytes, &header, &origin) ||
		    header.type == PERF_RECORD_LOST)
			candidate->origin.time_ns = 0;
		else if (header.type == PERF_RECORD_SAMPLE && seeks &&
			 (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER)
			take_sample(self, bytes);
		else if ((header.type == PERF_RECORD_SWITCH || header.type == PERF_RECORD_SWITCH_CPU_WIDE) &&
			 origin.tid == candidate->origin.tid)
			take_switch(candidate, &header, origin.time_ns);
		ring->tail += MAX(bytes.size, sizeof(struct perf_event_header));
	}
	/* What was read may have been written over meanwhile. */
	uint64_t head = ring->tail + perf_ring_backlog(ring);
	if (head - start >= ring->size / 2) {
		ring->tail = ring->head = head;
		candidate->origin.time_ns = 0;
	}
	if (head - __atomic_load_n(&ring->control->data_tail, __ATOMIC_RELAXED) + RING_HEADROOM > ring->size)
		candidate->origin.time_ns = 0;
}

static void forget_thread(struct known_thread *known)
{
	live_thread_release(&known->live);
	if (known->place_fd > 0)
		close(known->place_fd);
	*known = (struct known_thread){ 0 };
}

static struct known_thread *find_thread(struct cpu_holder *self, const struct perf_origin *origin)
{
	struct known_thread *known = &self->threads[origin->tid % THREAD_SLOTS];
	if (known->live.tid != origin->tid || known->live.pid != origin->pid) {
		forget_thread(known);
		known->live = (struct live_thread){ .pid = origin->pid, .tid = origin->tid };
	}
	return known;
}

/* The ring has only this CPU's switches, so /proc must say that the thread is waiting for no other. */
static bool stood_still(struct cpu_holder *self, struct known_thread *known)
{
	const struct candidate *candidate = &self->candidate;
	uint8_t stack[COMPARED_STACK_BYTES];
	if (!live_read_bytes(known->live.tid, candidate->stack_pointer, stack, candidate->stack_size) ||
	    memcmp(stack, candidate->stack, candidate->stack_size) != 0)
		return false;
	if (!known->place_fd) {
		auto_close int folder =
			live_thread_open(self->holder->options.procfs, known->live.pid, known->live.tid);
		known->place_fd = live_place_open(folder);
	}
	if (!live_is_runnable_on(known->place_fd, candidate->origin.cpu))
		return false;
	read_ring(self, false);
	return candidate->origin.time_ns;
}

static void keep_copy(struct cpu_holder *self)
{
	struct holder *holder = self->holder;
	hold_lock(&holder->lock);
	struct held_copy *copy =
		holder->waiting_bytes < WAITING_BYTES_LIMIT ? malloc(sizeof(*copy) + self->pieces.size) : NULL;
	if (!copy)
		return;
	*copy = (struct held_copy){ .time_ns = self->candidate.origin.time_ns,
				    .tid = self->candidate.origin.tid,
				    .size = self->pieces.size };
	memcpy(copy->pieces, self->pieces.data, copy->size);
	holder->waiting_bytes += sizeof(*copy) + copy->size;
	*(self->first ? &self->last->next : &self->first) = copy;
	self->last = copy;
}

static void hold(struct cpu_holder *self)
{
	struct candidate *candidate = &self->candidate;
	read_ring(self, true);
	if (candidate->origin.time_ns && candidate->was_preempted) {
		struct known_thread *known = find_thread(self, &candidate->origin);
		self->pieces.size = 0;
		if (live_copier_copy(&self->copier, &known->live, &self->pieces) && self->pieces.size &&
		    stood_still(self, known))
			keep_copy(self);
	}
	candidate->origin.time_ns = 0;
}

static void *run(void *context)
{
	struct cpu_holder *self = context;
	self->tid = gettid();
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET((size_t)self->holder->options.set->cpus.items[self->index], &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	thread_hurry();
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, WAKE_SIGNAL);
	while (!self->holder->stopping) {
		if (sigwaitinfo(&signals, NULL) < 0)
			continue;
		uint64_t now_ns = monotonic_ns();
		hold(self);
		self->done_ns = now_ns;
	}
	return NULL;
}

static struct symv_error *start_threads(struct holder *holder)
{
	const struct ring_set *set = holder->options.set;
	for (size_t i = 0; i < set->cpus.count; i++) {
		struct cpu_holder *cpu = &holder->cpus[i];
		cpu->holder = holder;
		cpu->index = i;
		cpu->copier.procfs = holder->options.procfs;
		cpu->copier.registry = holder->options.registry;
		cpu->ring = set->rings[i];
		cpu->ring.joined = cpu->joined;
		cpu->ring.tail = cpu->ring.head = cpu->ring.tail + perf_ring_backlog(&cpu->ring);
		TRY(thread_start("symv-hold", run, cpu, &cpu->thread));
		cpu->has_thread = true;
	}
	return NULL;
}

static void ask_for_signals(const struct holder *holder)
{
	const struct ring_set *set = holder->options.set;
	for (size_t i = 0; i < set->events.count; i++) {
		const struct ring_event *event = &set->events.items[i];
		if (!ring_source_copies_at_frequency(&set->sources.items[event->source]))
			continue;
		const struct cpu_holder *cpu = &holder->cpus[event->cpu_index];
		while (!cpu->tid)
			sched_yield();
		if (fcntl(event->fd, F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_TID, cpu->tid }) == 0 &&
		    fcntl(event->fd, F_SETSIG, WAKE_SIGNAL) == 0)
			fcntl(event->fd, F_SETFL, O_ASYNC);
	}
}

struct symv_error *holder_start(const struct holder_options *options, struct holder **ret)
{
	struct ring_set *set = options->set;
	auto_free struct holder *holder = malloc(sizeof(*holder));
	auto_free struct cpu_holder *cpus = calloc(set->cpus.count, sizeof(*cpus));
	if (!holder || !cpus)
		return error_no_memory();
	*holder = (struct holder){ .options = *options, .started_ns = monotonic_ns(), .cpus = take_ptr(cpus) };
	for (size_t i = set->sources.count; i-- > 0;)
		if (ring_source_copies_at_frequency(&set->sources.items[i]))
			holder->layout = perf_layout_of(&set->sources.items[i].attr);
	struct symv_error *err = start_threads(holder);
	if (err) {
		holder_destroy(take_ptr(holder));
		return err;
	}
	ring_set_switch(set, options->switch_source, true);
	ask_for_signals(holder);
	*ret = take_ptr(holder);
	return NULL;
}

static bool stop_threads(struct holder *holder)
{
	struct timespec deadline;
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += STOPPING_PATIENCE_S;
	holder->stopping = true;
	for (size_t i = 0; i < holder->options.set->cpus.count && holder->cpus[i].has_thread; i++)
		pthread_kill(holder->cpus[i].thread, WAKE_SIGNAL);
	for (size_t i = 0; i < holder->options.set->cpus.count && holder->cpus[i].has_thread; i++)
		if (pthread_timedjoin_np(holder->cpus[i].thread, NULL, &deadline))
			return false;
	return true;
}

bool holder_destroy(struct holder *holder)
{
	if (!holder)
		return true;
	if (!stop_threads(holder))
		return false;
	for (size_t i = 0; i < holder->options.set->cpus.count; i++) {
		struct cpu_holder *cpu = &holder->cpus[i];
		for (struct held_copy *copy; (copy = cpu->first); free(copy))
			cpu->first = copy->next;
		for (size_t j = 0; j < THREAD_SLOTS; j++)
			forget_thread(&cpu->threads[j]);
		buffer_release(&cpu->pieces);
		live_copier_release(&cpu->copier);
	}
	free(holder->given);
	free(holder->cpus);
	free(holder);
	return true;
}

/* NULL for a CPU that has no ring. */
static struct cpu_holder *holder_of_cpu(const struct holder *holder, uint32_t cpu)
{
	const struct cpu_list *cpus = &holder->options.set->cpus;
	size_t index = partition_point(i, 0, cpus->count, (uint32_t)cpus->items[i] < cpu);
	return index < cpus->count && (uint32_t)cpus->items[index] == cpu ? &holder->cpus[index] : NULL;
}

bool holder_may_still_copy(struct holder *holder, const struct sample_head *head)
{
	const struct cpu_holder *cpu = holder_of_cpu(holder, head->cpu);
	return cpu && head->time_ns > MAX(holder->started_ns, (uint64_t)cpu->done_ns) &&
	       monotonic_ns() < head->time_ns + COPY_PATIENCE_NS;
}

struct span holder_pieces(struct holder *holder, const struct sample_head *head)
{
	struct cpu_holder *cpu = holder_of_cpu(holder, head->cpu);
	hold_lock(&holder->lock);
	while (cpu && cpu->first && cpu->first->time_ns <= head->time_ns) {
		free(holder->given);
		holder->given = cpu->first;
		cpu->first = cpu->first->next;
		holder->waiting_bytes -= sizeof(*holder->given) + holder->given->size;
	}
	const struct held_copy *copy = holder->given;
	bool is_own = copy && copy->time_ns == head->time_ns && copy->tid == head->tid;
	return is_own ? span_of(copy->pieces, copy->size) : span_of(NULL, 0);
}
