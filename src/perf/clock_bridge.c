#include "perf/clock_bridge.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include "base/io/text.h"
#include "base/time.h"
#include "kernel/live/files.h"

/* Each reading is taken between two of our own clock, and the quickest of these tries counts. */
#define TRIES 4

/* Zero if it cannot be read. */
typedef uint64_t clock_reader(void *context);

void clock_bridge_init(struct clock_bridge *bridge)
{
	struct perf_event_attr attr = perf_side_band_attr();
	attr.use_clockid = 0;
	attr.clockid = 0;
	attr.watermark = 0;
	attr.wakeup_events = 0;
	attr.comm = 1;
	*bridge = (struct clock_bridge){ .fd = perf_open(&attr, 0, -1, 0), .layout = perf_layout_of(&attr) };
	if (bridge->fd >= 0)
		symv_error_destroy(perf_ring_map(&bridge->ring, bridge->fd, 1));
}

void clock_bridge_release(struct clock_bridge *bridge)
{
	perf_ring_release(&bridge->ring);
	close_scoped(&bridge->fd);
}

/* perf's clock shows only in records, and naming the thread makes one. */
static uint64_t read_perf_clock(void *context)
{
	struct clock_bridge *bridge = context;
	uint64_t reading_ns = 0;
	prctl(PR_SET_NAME, KERNEL_THREAD_NAME);
	for (struct span bytes; perf_ring_peek(&bridge->ring, &bytes); perf_ring_consume(&bridge->ring, bytes)) {
		struct perf_record record;
		if (perf_record_decode(&bridge->layout, bytes, &record) && record.header.type == PERF_RECORD_COMM)
			reading_ns = record.origin.time_ns;
	}
	return reading_ns;
}

static uint64_t read_posix_clock(void *context)
{
	struct timespec now;
	if (clock_gettime(*(const clockid_t *)context, &now) != 0)
		return 0;
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

/* A CPU's statistics end with the time on the clock that ftrace is set to. */
static uint64_t read_ftrace_clock(void *context)
{
	static const char label[] = "now ts:";
	char stats[512] = { 0 };
	if (pread(*(const int *)context, stats, sizeof(stats) - 1, 0) <= 0)
		return 0;
	struct span rest = span_after(span_of_string(strstr(stats, label)), strlen(label));
	uint64_t reading_ns;
	return text_parse_seconds(text_next_word(&rest), &reading_ns) ? reading_ns : 0;
}

static struct event compare(enum clock_kind kind, clock_reader *read_clock, void *context)
{
	struct event best = { .kind = EVENT_CLOCK, .clock = { kind } };
	uint64_t best_duration_ns = UINT64_MAX;
	for (int i = 0; i < TRIES; i++) {
		uint64_t before_ns = monotonic_ns();
		uint64_t reading_ns = read_clock(context);
		uint64_t duration_ns = monotonic_ns() - before_ns;
		if (reading_ns && duration_ns < best_duration_ns) {
			best_duration_ns = duration_ns;
			best.time_ns = before_ns + duration_ns / 2;
			best.clock.reading_ns = reading_ns;
		}
	}
	return best;
}

static struct symv_error *send_reading(struct event_sink *sink, struct event event)
{
	return event.clock.reading_ns ? event_emit(sink, &event) : NULL;
}

static bool ftrace_is_on_local_clock(int tracefs)
{
	char clocks[256] = { 0 };
	live_read_short_file(tracefs, "trace_clock", clocks, sizeof(clocks) - 1);
	return strstr(clocks, "[local]") != NULL;
}

static struct symv_error *compare_ftrace(int tracefs, struct event_sink *sink)
{
	if (tracefs < 0 || !ftrace_is_on_local_clock(tracefs))
		return NULL;
	auto_close int stats = openat(tracefs, "per_cpu/cpu0/stats", O_RDONLY | O_CLOEXEC);
	struct event event = compare(CLOCK_KIND_FTRACE_LOCAL, read_ftrace_clock, &stats);
	return ftrace_is_on_local_clock(tracefs) ? send_reading(sink, event) : NULL;
}

struct symv_error *clock_bridge_compare(struct clock_bridge *bridge, int tracefs, struct event_sink *sink)
{
	static const struct {
		enum clock_kind kind;
		clockid_t id;
	} clocks[] = {
		{ CLOCK_KIND_MONOTONIC_RAW, CLOCK_MONOTONIC_RAW },
		{ CLOCK_KIND_BOOTTIME, CLOCK_BOOTTIME },
		{ CLOCK_KIND_REALTIME, CLOCK_REALTIME },
		{ CLOCK_KIND_TAI, CLOCK_TAI },
	};
	for (size_t i = 0; i < ARRAY_SIZE(clocks); i++)
		TRY(send_reading(sink, compare(clocks[i].kind, read_posix_clock, &(clockid_t){ clocks[i].id })));
	TRY(send_reading(sink, compare(CLOCK_KIND_PERF, read_perf_clock, bridge)));
	return compare_ftrace(tracefs, sink);
}
