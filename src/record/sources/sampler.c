#include "record/sources/sampler.h"

#include <errno.h>
#include <stdatomic.h>

#include "base/threads/thread.h"
#include "base/time.h"
#include "kernel/live/files.h"
#include "perf/stack.h"
#include "record/sources/sample_queue.h"

#define CHAIN_RING_SIZE ((size_t)512 << 10)
#define STACK_RING_SIZE ((size_t)4 << 20)
#define DRAIN_INTERVAL_MS 50
/* A sample takes its time before it is written, so another CPU's may still be on its way for this long. */
#define WRITE_DELAY_NS (2 * NS_PER_MS)
#define DEFAULT_DEPTH_LIMIT 127

struct sampler {
	struct record_target target;
	struct sampler_facts facts;
	struct ring_request request;
	struct ring_set set;
	struct sample_queue queue;
	_Atomic uint64_t lost;
	_Atomic bool stopping;
	_Atomic bool rests;
	int wake;
	pthread_t thread;
	bool has_thread;
	struct perf_stack stack;
};

static struct perf_event_attr best_attr(const struct sampler_options *options, uint32_t frequency)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_HARDWARE,
		.config = PERF_COUNT_HW_CPU_CYCLES,
		.freq = 1,
		.sample_freq = frequency,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
			       PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_CGROUP,
		.sample_id_all = 1,
		.exclude_hv = 1,
		.exclude_guest = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
	if (options->register_mask) {
		attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr.sample_regs_user = options->register_mask;
		attr.sample_stack_user = options->stack_bytes;
		attr.exclude_callchain_user = 1;
	}
	return attr;
}

/* Gives up the next thing that this error can be due to. False if there is none. */
static bool ask_for_less(struct perf_event_attr *attr, int errnum)
{
	if ((errnum == EACCES || errnum == EPERM) && !attr->exclude_kernel) {
		attr->exclude_kernel = 1;
		attr->exclude_callchain_kernel = 1; /* some kernels refuse even to be asked for those frames */
	} else if (errnum == EINVAL && (attr->sample_type & PERF_SAMPLE_CGROUP)) {
		attr->sample_type &= ~(uint64_t)PERF_SAMPLE_CGROUP;
	} else if (attr->type == PERF_TYPE_HARDWARE) {
		attr->type = PERF_TYPE_SOFTWARE;
		attr->config = PERF_COUNT_SW_CPU_CLOCK;
	} else {
		return false;
	}
	return true;
}

/* Trying on ourselves costs no rings. */
static void settle_attr(struct perf_event_attr *attr)
{
	for (;;) {
		struct perf_event_attr trial = *attr;
		trial.disabled = 1;
		auto_close int fd = perf_open(&trial, 0, -1, 0);
		if (fd >= 0 || !ask_for_less(attr, -fd))
			return;
	}
}

/* A running process can fork at any time, and a child must not inherit samples without the records of its mappings. */
static bool attaches_late(const struct sampler *sampler)
{
	return sampler->target.kind == TARGET_PIDS;
}

static struct symv_error *open_events(struct sampler *sampler, const struct sampler_options *options)
{
	struct sampler_facts *facts = &sampler->facts;
	int limit;
	facts->frequency = options->frequency;
	if (live_read_sysctl("kernel/perf_event_max_sample_rate", &limit) && limit > 0)
		facts->frequency = MIN(facts->frequency, (uint32_t)limit);
	facts->depth_limit =
		live_read_sysctl("kernel/perf_event_max_stack", &limit) ? (uint32_t)limit : DEFAULT_DEPTH_LIMIT;

	/* We stand in for a target that comes late, since any one CPU may refuse the event. */
	const struct record_target ourselves = { TARGET_COMMAND, &(uint32_t){ 0 }, 1 };
	struct ring_request request = {
		.attr = best_attr(options, facts->frequency),
		.target = attaches_late(sampler) ? &ourselves : &sampler->target,
		.procfs = options->procfs,
		.ring_size = options->register_mask ? STACK_RING_SIZE : CHAIN_RING_SIZE,
	};
	settle_attr(&request.attr);
	for (struct symv_error *err; (err = ring_set_open(&request, &sampler->set)); symv_error_destroy(err))
		if (!ask_for_less(&request.attr, symv_error_errno(err)))
			return err;
	sampler->request = request;
	sampler->request.target = &sampler->target;

	bool is_clock = request.attr.type == PERF_TYPE_SOFTWARE;
	facts->type =
		(struct sample_type){ .name = is_clock ? "cpu-clock" : "cycles",
				      .flags = SAMPLE_TYPE_HAS_TIME | SAMPLE_TYPE_HAS_CPU | SAMPLE_TYPE_HAS_CALL_CHAIN,
				      .unit = is_clock ? UNIT_CPU_TIME : UNIT_EVENTS };
	facts->lacks_kernel = request.attr.exclude_kernel;
	return NULL;
}

struct symv_error *sampler_create(const struct sampler_options *options, struct sampler **ret)
{
	struct sampler *sampler = calloc(1, sizeof(*sampler));
	if (!sampler)
		return error_no_memory();
	sampler->target = *options->target;
	struct symv_error *err = bell_create(&sampler->wake) ?: open_events(sampler, options);
	if (err)
		sampler_destroy(sampler);
	else
		*ret = sampler;
	return err;
}

void sampler_destroy(struct sampler *sampler)
{
	if (!sampler)
		return;
	sampler_stop(sampler);
	ring_set_release(&sampler->set);
	sample_queue_release(&sampler->queue);
	close_scoped(&sampler->wake);
	free(sampler);
}

const struct sampler_facts *sampler_facts(const struct sampler *sampler)
{
	return &sampler->facts;
}

static void take_record(struct sampler *sampler, struct span bytes)
{
	struct perf_record record;
	if (!perf_record_decode(&sampler->set.layout, bytes, &record))
		return;
	if (record.header.type == PERF_RECORD_LOST || record.header.type == PERF_RECORD_LOST_SAMPLES) {
		sampler->lost += record.lost_count;
	} else if (record.header.type == PERF_RECORD_SAMPLE) {
		perf_stack_fill(&sampler->stack, &sampler->set.layout, &record);
		if (!sample_queue_push(&sampler->queue, &sampler->stack.sample, record.sample.cgroup_id))
			sampler->lost++;
	}
}

static void *run(void *context)
{
	struct sampler *sampler = context;
	thread_hurry();
	for (bool last = false; !last;) {
		ring_set_wait(&sampler->set, sampler->wake, sampler->rests ? RESTING_STEP_MS : DRAIN_INTERVAL_MS);
		bell_silence(sampler->wake);
		last = sampler->stopping;
		if (last)
			ring_set_disable(&sampler->set);
		else
			ring_set_follow_cpus(&sampler->set, false);
		uint64_t until_ns = last ? UINT64_MAX : monotonic_ns() - WRITE_DELAY_NS;
		struct span bytes;
		for (struct perf_ring *ring; (ring = ring_set_earliest(&sampler->set, until_ns, &bytes));) {
			take_record(sampler, bytes);
			perf_ring_consume(ring, bytes);
		}
		sample_queue_publish(&sampler->queue, until_ns);
	}
	return NULL;
}

struct symv_error *sampler_start(struct sampler *sampler)
{
	if (attaches_late(sampler)) {
		ring_set_release(&sampler->set);
		TRY(ring_set_open(&sampler->request, &sampler->set));
	}
	ring_set_enable(&sampler->set, &sampler->target);
	TRY(thread_start("symv-sample", run, sampler, &sampler->thread));
	sampler->has_thread = true;
	return NULL;
}

void sampler_stop(struct sampler *sampler)
{
	if (!sampler->has_thread)
		return;
	sampler->stopping = true;
	bell_ring(sampler->wake);
	pthread_join(sampler->thread, NULL);
	sampler->has_thread = false;
}

void sampler_set_resting(struct sampler *sampler, bool rests)
{
	if (atomic_exchange(&sampler->rests, rests) && !rests)
		bell_ring(sampler->wake);
}

uint64_t sampler_collect(struct sampler *sampler)
{
	return sample_queue_collect(&sampler->queue);
}

const struct queued_sample *sampler_peek(struct sampler *sampler)
{
	return sample_queue_peek(&sampler->queue);
}

void sampler_pop(struct sampler *sampler)
{
	sample_queue_pop(&sampler->queue);
}

uint64_t sampler_take_lost(struct sampler *sampler)
{
	return atomic_exchange(&sampler->lost, 0);
}
