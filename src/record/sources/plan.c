#include "record/sources/plan.h"

#include <errno.h>

#include "base/time.h"
#include "kernel/live/files.h"
#include "perf/throttling.h"
#include "perf/tracepoint.h"
#include "proc/mounts.h"

#define CHAIN_RING_SIZE ((size_t)512 << 10)
#define STACK_RING_SIZE ((size_t)4 << 20)
#define WAITS_RING_SIZE ((size_t)1 << 20)
#define CPU_TIME_RING_SIZE ((size_t)128 << 10) /* with the others, it fits in a user's usual lockable memory */
#define DEFAULT_DEPTH_LIMIT 127
#define QUICK_SPEEDUP 4

#define ORIGIN_FIELDS (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

static const struct event_spec cycles = {
	"cycles",
	{ .type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_CPU_CYCLES, .exclude_hv = 1, .exclude_guest = 1 }
};
static const struct event_spec cpu_clock = {
	"cpu-clock",
	{ .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK, .exclude_hv = 1, .exclude_guest = 1 }
};

struct planner {
	const struct sampler_options *options;
	struct sample_plan *plan;
	uint32_t rate_limit;
};

void sample_plan_release(struct sample_plan *plan)
{
	free(plan->sources.items);
	free(plan->uses.items);
	free(plan->types.items);
	*plan = (struct sample_plan){ 0 };
}

static struct perf_event_attr with_origin(struct perf_event_attr attr)
{
	attr.sample_type |= ORIGIN_FIELDS;
	attr.read_format = PERF_FORMAT_LOST;
	attr.sample_id_all = attr.use_clockid = 1;
	attr.clockid = CLOCK_MONOTONIC;
	return attr;
}

static struct perf_event_attr with_stacks(struct perf_event_attr attr, const struct sampler_options *options)
{
	attr = with_origin(attr);
	attr.sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_CGROUP;
	if (options->register_mask) {
		attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr.sample_regs_user = options->register_mask;
		attr.sample_stack_user = options->stack_bytes;
	}
	return attr;
}

/* Gives up the next thing that this error can be due to. False if there is none. */
static bool ask_for_less(struct perf_event_attr *attr, int errnum, bool needs_kernel)
{
	if ((errnum == EACCES || errnum == EPERM) && !attr->exclude_kernel && !needs_kernel) {
		attr->exclude_kernel = attr->exclude_hv = 1;
		attr->exclude_callchain_kernel = 1;         /* some kernels refuse even to be asked for those frames */
	} else if (errnum == EINVAL && attr->read_format) { /* before Linux 6.0 */
		attr->read_format = 0;
	} else if (errnum == EINVAL && (attr->sample_type & PERF_SAMPLE_CGROUP)) {
		attr->sample_type &= ~(uint64_t)PERF_SAMPLE_CGROUP;
	} else if (errnum == EINVAL && attr->exclude_guest) {
		attr->exclude_guest = 0;
	} else {
		return false;
	}
	return true;
}

/* Trying on ourselves costs no rings. Zero or an errno. */
static int settle(struct ring_source *source, bool needs_kernel)
{
	for (;;) {
		struct perf_event_attr trial = source->attr;
		trial.disabled = 1;
		auto_close int fd = perf_open(&trial, 0, source->cpus ? source->cpus->items[0] : -1, 0);
		if (fd >= 0 || !ask_for_less(&source->attr, -fd, needs_kernel))
			return fd < 0 ? -fd : 0;
	}
}

static struct symv_error *add_source(struct sample_plan *plan, struct ring_source source, enum source_role role,
				     uint16_t type)
{
	const struct perf_event_attr *attr = &source.attr;
	struct source_use use = {
		.role = role,
		.type = type,
		.layout = perf_layout_of(attr),
		.interval_ns = throttling_interval_ns(attr->type, attr->config, attr->freq, attr->sample_period),
	};
	if (role != SOURCE_SAMPLES)
		plan->source_of_role[role] = plan->sources.count;
	return array_append(&plan->sources, source) && array_append(&plan->uses, use) ? NULL : error_no_memory();
}

static struct symv_error *add_type(struct sample_plan *plan, const char *name, uint32_t flags, enum sample_unit unit)
{
	struct sample_type type = {
		.name = name,
		.flags = flags | SAMPLE_TYPE_HAS_TIME | SAMPLE_TYPE_HAS_CPU | SAMPLE_TYPE_HAS_CALL_CHAIN,
		.unit = unit,
	};
	return array_append(&plan->types, type) ? NULL : error_no_memory();
}

static bool is_clock(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && attr->config <= PERF_COUNT_SW_TASK_CLOCK;
}

/* Without the kernel's part, such an event opens and then never fires. */
static bool happens_only_in_kernel(const struct event_spec *spec)
{
	uint64_t config = spec->attr.config;
	if (spec->attr.type == PERF_TYPE_TRACEPOINT)
		return !span_starts_with(span_of_string(spec->name), "syscalls:");
	return spec->attr.type == PERF_TYPE_SOFTWARE &&
	       (config == PERF_COUNT_SW_CONTEXT_SWITCHES || config == PERF_COUNT_SW_CPU_MIGRATIONS ||
		config == PERF_COUNT_SW_CGROUP_SWITCHES);
}

static void set_rate(struct planner *planner, struct perf_event_attr *attr)
{
	const struct sampling_request *request = &planner->options->request;
	if (!attr->sample_period) {
		attr->freq = !request->period && (attr->type != PERF_TYPE_TRACEPOINT || request->frequency);
		attr->sample_period = attr->freq ? request->frequency ?: DEFAULT_FREQUENCY : request->period ?: 1;
	}
	if (attr->freq && attr->sample_freq > planner->rate_limit)
		attr->sample_freq = planner->plan->facts.frequency_limit = planner->rate_limit;
	/* Asked for the period, the kernel takes every software event, whatever the count. */
	if (attr->freq || attr->sample_period == 1)
		attr->sample_type |= PERF_SAMPLE_PERIOD;
}

static struct symv_error *event_error(const struct event_spec *spec, int errnum)
{
	if (errnum == ENOENT || errnum == ENODEV || errnum == ENXIO)
		return error_new(SYMV_ERROR_UNSUPPORTED,
				 "event %s: this machine has no counter for it, as many virtual machines have none; "
				 "leave out -e to sample CPU time",
				 spec->name);
	if (errnum == EINVAL || errnum == EOPNOTSUPP)
		return error_new(
			SYMV_ERROR_UNSUPPORTED,
			"event %s: this machine cannot sample it in that way; leave out its modifiers and terms, "
			"or count it with `perf stat`",
			spec->name);
	struct symv_error *err = perf_open_error(errnum, "record");
	return spec == &cpu_clock ? err : error_context(err, "event %s", spec->name);
}

static struct symv_error *add_event(struct planner *planner, const struct event_spec *spec)
{
	struct sample_plan *plan = planner->plan;
	struct ring_source source = { with_stacks(spec->attr, planner->options),
				      spec->cpus.count ? &spec->cpus : NULL };
	set_rate(planner, &source.attr);
	source.attr.exclude_callchain_kernel = source.attr.exclude_kernel;
	int errnum = settle(&source, spec->names_levels || happens_only_in_kernel(spec));
	if (errnum)
		return event_error(spec, errnum);
	plan->facts.lacks_kernel |= source.attr.exclude_kernel && !spec->attr.exclude_kernel;
	if (!spec->repeats_last)
		TRY(add_type(plan, spec->name, source.attr.type == PERF_TYPE_TRACEPOINT ? SAMPLE_TYPE_TRACEPOINT : 0,
			     is_clock(&source.attr) ? UNIT_CPU_TIME : UNIT_EVENTS));
	/* A clock for a whole CPU runs on from one thread to the next, and so misses none. */
	bool is_whole = is_clock(&source.attr) && !spec->names_levels && target_is_tasks(planner->options->target);
	if (is_whole && plan->source_of_role[SOURCE_SAMPLES] == NO_SOURCE)
		plan->source_of_role[SOURCE_SAMPLES] = plan->sources.count;
	return add_source(plan, source, SOURCE_SAMPLES, (uint16_t)(plan->types.count - 1));
}

static bool names_events(const struct sampling_request *request)
{
	return request->events && request->events->count;
}

/* Only a clock can be held against the time that threads have run, and added to their waits. */
static bool prefers_cycles(const struct sampler_options *options)
{
	return !names_events(&options->request) && !options->request.has_waits && !target_is_tasks(options->target);
}

static struct symv_error *add_events(struct planner *planner, bool tries_cycles)
{
	const struct sampling_request *request = &planner->options->request;
	if (tries_cycles) {
		auto_error struct symv_error *err = add_event(planner, &cycles);
		if (!err)
			return NULL;
	}
	if (!names_events(request))
		return add_event(planner, &cpu_clock);
	for (size_t i = 0; i < request->events->count; i++)
		TRY(add_event(planner, &request->events->items[i]));
	return NULL;
}

/* Whoever chose a rate gets that rate. */
static struct symv_error *add_quick_clock(struct planner *planner)
{
	const struct sampling_request *request = &planner->options->request;
	struct sample_plan *plan = planner->plan;
	size_t clock = plan->source_of_role[SOURCE_SAMPLES];
	if (clock == NO_SOURCE || names_events(request) || request->frequency || request->period ||
	    planner->rate_limit < 2 * QUICK_SPEEDUP * DEFAULT_FREQUENCY)
		return NULL;
	struct ring_source quick = plan->sources.items[clock];
	quick.attr.sample_freq *= QUICK_SPEEDUP;
	quick.starts_off = true;
	return add_source(plan, quick, SOURCE_QUICK_SAMPLES, plan->uses.items[clock].type);
}

static struct symv_error *add_switches(struct sample_plan *plan)
{
	struct ring_source tasks = { with_origin(perf_side_band_attr()), .is_apart = true }, switches = tasks;
	switches.attr.context_switch = switches.attr.comm = 1;
	switches.attr.task = !plan->has_waits;
	tasks.attr.task = 1;
	int errnum = settle(&switches, false) ?: settle(&tasks, false);
	if (errnum)
		return perf_open_error(errnum, "follow context switches");
	TRY(add_source(plan, switches, SOURCE_SWITCHES, 0));
	return plan->has_waits ? add_source(plan, tasks, SOURCE_TASKS, 0) : NULL;
}

static struct symv_error *add_held_switches(struct sample_plan *plan)
{
	struct ring_source switches = { with_origin(perf_side_band_attr()), .starts_off = true };
	switches.attr.context_switch = 1;
	return settle(&switches, false) ? NULL : add_source(plan, switches, SOURCE_HELD_SWITCHES, 0);
}

static struct perf_event_attr tracepoint_attr(const struct tracepoint_format *format)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_TRACEPOINT,
		.config = format->id,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_RAW,
	};
}

/* Leaves out what our privileges do not allow. */
static struct symv_error *add_scheduler_events(struct planner *planner)
{
	struct sample_plan *plan = planner->plan;
	auto_close int tracefs = live_open_tracefs(true);
	struct tracepoint_format stopping, waking;
	tracepoint_read(tracefs, span_of_string("sched:sched_switch"), &stopping);
	tracepoint_read(tracefs, span_of_string("sched:sched_waking"), &waking);
	struct ring_source stacks = { with_stacks(tracepoint_attr(&stopping), planner->options) };
	struct ring_source wakings = { with_origin(tracepoint_attr(&waking)), .is_apart = true };
	if (stopping.id && waking.id && !settle(&stacks, true) && !settle(&wakings, true)) {
		plan->stopped_tid_field = tracepoint_field_offset(&stopping, "prev_pid");
		plan->stopped_state_field = tracepoint_field_offset(&stopping, "prev_state");
		plan->woken_tid_field = tracepoint_field_offset(&waking, "pid");
		TRY(add_source(plan, stacks, SOURCE_WAIT_STACKS, plan->wait_type));
		return add_source(plan, wakings, SOURCE_WAKINGS, 0);
	}
	plan->facts.lacks_wakers = true;
	struct perf_event_attr switches = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_CONTEXT_SWITCHES,
		.sample_period = 1,
	};
	stacks = (struct ring_source){ with_stacks(switches, planner->options) };
	return settle(&stacks, true) ? NULL : add_source(plan, stacks, SOURCE_WAIT_STACKS, plan->wait_type);
}

/* Zero if it has no bound. */
static uint32_t total_frequency(const struct sample_plan *plan)
{
	uint64_t sum = 0;
	for (size_t i = 0; i < plan->uses.count; i++) {
		const struct source_use *use = &plan->uses.items[i];
		if (use->role == SOURCE_SAMPLES && !use->interval_ns)
			return 0;
		sum += use->role == SOURCE_SAMPLES ? NS_PER_SECOND / use->interval_ns + 1 : 0;
	}
	return plan->has_waits ? 0 : (uint32_t)MIN(sum, UINT32_MAX);
}

static uint32_t read_limit(const char *name, uint32_t otherwise)
{
	int limit;
	return live_read_sysctl(name, &limit) && limit >= 0 ? (uint32_t)limit : otherwise;
}

static struct symv_error *make_plan(const struct sampler_options *options, bool tries_cycles, struct sample_plan *plan)
{
	struct planner planner = {
		.options = options,
		.plan = plan,
		.rate_limit = read_limit("kernel/perf_event_max_sample_rate", 0) ?: UINT32_MAX,
	};
	for (size_t i = 0; i < SOURCE_ROLE_COUNT; i++)
		plan->source_of_role[i] = NO_SOURCE;
	plan->has_waits = options->request.has_waits;
	TRY(add_events(&planner, tries_cycles));
	TRY(add_quick_clock(&planner));
	if (plan->has_waits || plan->source_of_role[SOURCE_SAMPLES] != NO_SOURCE) {
		TRY(add_switches(plan));
		plan->apart_ring_size = plan->has_waits ? WAITS_RING_SIZE : CPU_TIME_RING_SIZE;
	}
	if (plan->has_waits) {
		plan->wait_type = (uint16_t)plan->types.count;
		TRY(add_type(plan, WAITS_EVENT_NAME, 0, UNIT_WAIT_TIME));
		TRY(add_scheduler_events(&planner));
	}
	if (options->register_mask && !options->request.skips_interpreters)
		TRY(add_held_switches(plan));
	plan->ring_size = options->register_mask ? STACK_RING_SIZE : CHAIN_RING_SIZE;
	if (plan->source_of_role[SOURCE_WAIT_STACKS] != NO_SOURCE) /* they come in bursts */
		plan->ring_size *= 2;
	plan->facts.types = plan->types.items;
	plan->facts.type_count = plan->types.count;
	plan->facts.frequency = total_frequency(plan);
	plan->facts.depth_limit = read_limit("kernel/perf_event_max_stack", DEFAULT_DEPTH_LIMIT);
	return NULL;
}

struct symv_error *sample_plan_make(const struct sampler_options *options, struct sample_plan *ret)
{
	return make_plan(options, prefers_cycles(options), ret);
}

bool sample_plan_give_up_cycles(struct sample_plan *plan, const struct sampler_options *options)
{
	if (!prefers_cycles(options) || is_clock(&plan->sources.items[0].attr))
		return false;
	sample_plan_release(plan);
	auto_error struct symv_error *err = make_plan(options, false, plan);
	return !err;
}
