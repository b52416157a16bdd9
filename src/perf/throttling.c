#include "perf/throttling.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/time.h"

/* A thread that stops running meanwhile is released only when it runs again, and has missed nothing while it slept. */
#define LONGEST_TICK_NS (10 * NS_PER_MS)
#define NOTE_SIZE 240

void throttling_release(struct throttling *throttling)
{
	map_release(&throttling->since_ns);
}

uint64_t throttling_interval_ns(uint32_t type, uint64_t config, bool is_frequency, uint64_t period_or_frequency)
{
	if (is_frequency)
		return period_or_frequency ? NS_PER_SECOND / period_or_frequency : 0;
	return type == PERF_TYPE_SOFTWARE && config <= PERF_COUNT_SW_TASK_CLOCK ? period_or_frequency : 0;
}

bool throttling_add(struct throttling *throttling, const struct perf_record *record, uint64_t interval_ns)
{
	uint64_t time_ns = record->origin.time_ns;
	if (record->header.type == PERF_RECORD_THROTTLE) {
		throttling->totals.count++;
		return time_ns == MAP_ABSENT || map_put(&throttling->since_ns, record->stream_id, time_ns);
	}
	uint64_t since_ns = map_get(&throttling->since_ns, record->stream_id);
	map_remove(&throttling->since_ns, record->stream_id);
	uint64_t stopped_ns = since_ns < time_ns ? MIN(time_ns - since_ns, LONGEST_TICK_NS) : 0;
	throttling->totals.stopped_ns += stopped_ns;
	if (interval_ns)
		throttling->totals.lost_count += (stopped_ns + interval_ns / 2) / interval_ns;
	return true;
}

struct symv_error *throttling_emit(const struct throttling_totals *totals, uint64_t time_ns, struct event_sink *sink)
{
	if (!totals->count)
		return NULL;
	char note[NOTE_SIZE];
	snprintf(note, sizeof(note),
		 "the kernel throttled sampling %" PRIu64 " time%s, for up to %.1f ms in all; "
		 "sample less often, or raise kernel.perf_event_max_sample_rate",
		 totals->count, totals->count == 1 ? "" : "s", (double)totals->stopped_ns / NS_PER_MS);
	TRY(event_emit(sink, &(struct event){ EVENT_NOTE, .note = note }));
	struct event gap = {
		.kind = EVENT_GAP,
		.time_ns = time_ns,
		.gap = { .end_ns = time_ns, .lost_count = totals->lost_count, .scope = GAP_SAMPLES },
	};
	return totals->lost_count ? event_emit(sink, &gap) : NULL;
}
