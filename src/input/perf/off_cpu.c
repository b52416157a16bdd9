#include "input/perf/off_cpu.h"

#define STACK_LIMIT 32 /* of perf's BPF program */

/* Newer perf's BPF program writes the wait as the raw payload, when the thread runs again. */
static bool unpack(const struct perf_attr *attr, struct perf_record *record)
{
	struct perf_origin *origin = &record->origin;
	struct cursor c = cursor_over_endian(record->sample.raw, attr->layout.big_endian);
	if (attr->layout.sample_type & PERF_SAMPLE_RAW) {
		origin->pid = cursor_u32(&c);
		origin->tid = cursor_u32(&c);
		record->sample.period = cursor_u64(&c);
		uint64_t depth = cursor_u64(&c);
		record->sample.call_chain = cursor_take(&c, MIN(depth, PERF_RECORD_SIZE_LIMIT) * sizeof(uint64_t));
	}
	if (origin->time_ns >= PERF_OFF_CPU_TOTALS_NS)
		origin->time_ns = 0;
	else
		origin->time_ns -= MIN(record->sample.period, origin->time_ns);
	origin->cpu = SAMPLE_NO_CPU;
	return !cursor_failed(&c);
}

static struct symv_error *note_start(void *context, const struct perf_attr *attr, struct span bytes, bool lasts)
{
	(void)lasts;
	struct recording *recording = context;
	struct perf_record record;
	if (!attr->is_off_cpu || !perf_record_decode(&attr->layout, bytes, &record) || !unpack(attr, &record))
		return NULL;
	if (record.origin.time_ns)
		recording->start_ns = MIN(recording->start_ns, record.origin.time_ns);
	else
		recording->has_wait_totals = true;
	return NULL;
}

struct symv_error *perf_off_cpu_describe(const struct perf_samples *samples)
{
	for (size_t i = 0; i < samples->file->attrs.count; i++) {
		if (samples->file->attrs.items[i].is_off_cpu)
			return perf_visit_in_order(samples->file, samples->scan->blocks, note_start,
						   &samples->input->recording);
	}
	return NULL;
}

bool perf_off_cpu_list_processes(const struct perf_scan *scan, struct map *ret)
{
	for (size_t i = 0; i < scan->changes.count; i++) {
		if (!map_put(ret, scan->changes.items[i].record.origin.pid, 0))
			return false;
	}
	return true;
}

bool perf_off_cpu_fill(struct perf_stack *stack, const struct perf_attr *attr, const struct map *processes,
		       struct perf_record *record)
{
	if (!unpack(attr, record))
		return false;
	/* Several releases of perf put the tid first in single waits, and the pid first in totals. */
	struct perf_origin *origin = &record->origin;
	if (map_get(processes, origin->pid) == MAP_ABSENT && map_get(processes, origin->tid) != MAP_ABSENT) {
		uint32_t tid = origin->pid;
		origin->pid = origin->tid;
		origin->tid = tid;
	}
	/* The sample's own address and registers are those of the thread that ran before. */
	struct perf_layout layout = attr->layout;
	layout.sample_type = PERF_SAMPLE_CALLCHAIN;
	perf_stack_fill(stack, &layout, record);
	if (stack->sample.depth == STACK_LIMIT)
		sample_mark_truncated(&stack->sample, TRUNCATION_DEPTH_LIMIT);
	return true;
}

struct schedule_pass {
	const struct trace_formats *formats;
	struct schedule *schedule;
};

static struct symv_error *add_event(void *context, const struct perf_attr *attr, struct span bytes, bool lasts)
{
	(void)lasts;
	const struct schedule_pass *pass = context;
	struct perf_record record;
	if (attr->type != PERF_TYPE_TRACEPOINT || !perf_record_decode(&attr->layout, bytes, &record))
		return NULL;
	const struct trace_format *format = trace_format_of(pass->formats, record.sample.raw);
	const struct perf_origin *origin = &record.origin;
	const struct sample_head head = {
		.time_ns = origin->time_ns, .pid = origin->pid, .tid = origin->tid, .cpu = origin->cpu
	};
	return format ? schedule_add_event(pass->schedule, &head, NULL, format, record.sample.raw) : NULL;
}

struct symv_error *perf_read_schedule(const struct perf_samples *samples, struct schedule *schedule)
{
	const struct perf_scan *scan = samples->scan;
	schedule->big_endian = samples->formats->big_endian;
	schedule->end_ns = scan->last_ns;
	schedule->misses_cpus = !samples->input->recording.all_processes;
	for (size_t i = 0; i < scan->changes.count; i++) {
		const struct perf_change *change = &scan->changes.items[i];
		uint64_t time_ns = change->record.origin.time_ns;
		if (change->record.header.type == PERF_RECORD_LOST)
			TRY(schedule_add_loss(schedule, MIN(change->earlier_ns, time_ns), time_ns));
	}
	if (scan->is_cut)
		TRY(schedule_add_loss(schedule, scan->settled_ns, UINT64_MAX));
	for (size_t i = 0; i < scan->switches_in.count; i++)
		TRY(schedule_add_switch_in(schedule, scan->switches_in.items[i].time_ns,
					   scan->switches_in.items[i].tid));
	return perf_visit_in_order(samples->file, scan->blocks, add_event,
				   &(struct schedule_pass){ samples->formats, schedule });
}
