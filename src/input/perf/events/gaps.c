/* Where a perf.data may lack changes: records that were lost, and those that perf's options left out. */
#include "input/perf/events/events.h"

#define GAP_CHANGES (GAP_PROCESSES | GAP_KERNEL)
/* On a count of samples that a BPF filter dropped. */
#define MISC_LOST_TO_FILTER (1U << 15)

static struct symv_error *emit_gap(struct event_sink *sink, uint64_t from_ns, struct event_gap gap)
{
	return event_emit(sink, &(struct event){ .kind = EVENT_GAP, .time_ns = from_ns, .gap = gap });
}

static struct symv_error *weaken(struct event_sink *sink, uint64_t from_ns, uint64_t end_ns, uint32_t scope)
{
	return emit_gap(sink, from_ns, (struct event_gap){ end_ns, 0, scope, .weakens_only = true });
}

/*
 * What a full ring drops is nearly always samples, so names stay, with weaker evidence. That changes for the kernel's
 * code when its records show that some of them were dropped. A ring reports its loss only when it is next written to,
 * while the others go on, so nothing says when the loss began.
 */
static struct symv_error *emit_losses(const struct perf_scan *scan, struct event_sink *sink, bool kernel_changed)
{
	uint64_t lost_in_rings = 0;
	uint64_t lost_in_total = 0; /* newer perf ends with each event's own count of the same losses */
	for (size_t i = 0; i < scan->changes.count; i++) {
		const struct perf_change *change = &scan->changes.items[i];
		const struct perf_record *record = &change->record;
		uint64_t time_ns = record->origin.time_ns;
		if (record->header.type == PERF_RECORD_LOST) {
			lost_in_rings += record->lost_count;
			TRY(emit_gap(
				sink, 0,
				(struct event_gap){ time_ns, record->lost_count, GAP_CHANGES | GAP_SAMPLES, true }));
			if (kernel_changed)
				TRY(emit_gap(sink, change->earlier_ns ? MIN(change->earlier_ns, time_ns) : time_ns,
					     (struct event_gap){ time_ns, 0, GAP_KERNEL }));
		} else if (record->header.type != PERF_RECORD_LOST_SAMPLES) {
			continue;
		} else if (change->is_listed && !(record->header.misc & MISC_LOST_TO_FILTER)) {
			lost_in_total += record->lost_count;
		} else {
			TRY(emit_gap(sink, time_ns,
				     (struct event_gap){ time_ns, record->lost_count, GAP_SAMPLES, true }));
		}
	}
	if (lost_in_total <= lost_in_rings)
		return NULL;
	return emit_gap(
		sink, 0,
		(struct event_gap){ UINT64_MAX, lost_in_total - lost_in_rings, GAP_CHANGES | GAP_SAMPLES, true });
}

/* The events that report mappings, as one. */
static struct perf_attr sum_watchers(const struct perf_file *file)
{
	struct perf_attr sum = { 0 };
	for (size_t i = 0; i < file->attrs.count; i++) {
		const struct perf_attr *attr = &file->attrs.items[i];
		if (!(attr->flags & ATTR_MMAP))
			continue;
		sum.flags |= attr->flags;
		sum.id_count += attr->id_count;
		sum.cpu_wide_id_count += attr->cpu_wide_id_count;
	}
	return sum;
}

static bool lists_running_processes(const struct perf_scan *scan)
{
	for (size_t i = 0; i < scan->changes.count; i++) {
		const struct perf_change *change = &scan->changes.items[i];
		const struct perf_header *header = &change->record.header;
		if (header->type == PERF_RECORD_COMM && (header->misc & PERF_RECORD_MISC_COMM_EXEC))
			return false;
		if (perf_change_is_mapping(change, false))
			return change->is_listed || !change->is_timed;
	}
	return false;
}

static uint64_t first_new_thread_ns(const struct perf_scan *scan)
{
	for (size_t i = 0; i < scan->changes.count; i++) {
		const struct perf_record *record = &scan->changes.items[i].record;
		if (record->header.type == PERF_RECORD_FORK && record->origin.pid != record->origin.tid)
			return record->origin.time_ns;
	}
	return UINT64_MAX;
}

static struct symv_error *emit_unwatched(const struct perf_source *source)
{
	struct perf_attr watchers = sum_watchers(source->file);
	if (!watchers.flags)
		return NULL;
	/* --overwrite: each ring has forgotten its own older records. */
	if (watchers.flags & ATTR_WRITE_BACKWARD)
		return weaken(source->sink, 0, UINT64_MAX, GAP_CHANGES);

	/* --control: nothing says when the events were off. */
	if (perf_had_option(source->file, "--cont"))
		return weaken(source->sink, 0, UINT64_MAX, GAP_CHANGES);

	/* --switch-output: a file starts with a listing, from a moment that its samples can precede. */
	if (perf_had_option(source->file, "--switch-o"))
		TRY(weaken(source->sink, 0, 0, GAP_CHANGES));

	/* -C: a task can map code on one CPU, and run it on another. */
	bool has_all_threads =
		watchers.cpu_wide_id_count || (watchers.flags & ATTR_INHERIT) || source->input->recording.all_processes;
	if (has_all_threads && watchers.id_count && watchers.id_count < perf_online_cpu_count(source->file))
		return weaken(source->sink, 0, UINT64_MAX, GAP_PROCESSES);

	/* -t, --per-thread and --no-inherit: another thread can map code. */
	bool is_attached = lists_running_processes(source->scan);
	if (!has_all_threads)
		return weaken(source->sink, is_attached ? 0 : first_new_thread_ns(source->scan), UINT64_MAX,
			      GAP_PROCESSES);

	/* -p with -D: the mappings are listed at once, but watched only from an exec or the end of the delay. */
	if (is_attached && (watchers.flags & ATTR_ENABLE_ON_EXEC))
		return weaken(source->sink, 0, 0, GAP_PROCESSES);
	return NULL;
}

struct symv_error *perf_emit_gaps(const struct perf_source *source, bool kernel_changed)
{
	const struct perf_scan *scan = source->scan;
	TRY(emit_losses(scan, source->sink, kernel_changed));
	TRY(throttling_emit(&scan->throttling.totals, scan->last_ns, source->sink));
	TRY(emit_unwatched(source));
	if (!scan->is_cut && !scan->has_unreadable_changes)
		return NULL;
	/* The cut can have taken one CPU's changes, and left another's samples of the same time. */
	return weaken(source->sink, scan->has_unreadable_changes ? 0 : scan->settled_ns, UINT64_MAX, GAP_CHANGES);
}
