#include "kernel/watch/feed.h"

#include <errno.h>
#include <poll.h>

#include "base/time.h"
#include "perf/ring_set.h"
#include "perf/tracepoint.h"

#define RING_SIZE ((size_t)128 << 10)
/* With less room than this a record may not have fitted. The kernel itself says so only with the next one that does. */
#define RING_HEADROOM ((size_t)2048)
/* Where the fields of a KSYMBOL and of a BPF_EVENT record end, but for the name. */
#define FIXED_PART_SIZE ((size_t)24)

struct tracepoint {
	unsigned int id;
	unsigned int name_field; /* the offset of the word that locates the module's name */
};

struct kernel_feed {
	struct ring_set set;
	struct tracepoint load, free;
	bool follows_stubs;
	struct kernel_changes early; /* read from the rings, but not asked for yet */
	size_t arrivals;
};

static struct perf_event_attr common_attr(void)
{
	struct perf_event_attr attr = perf_side_band_attr();
	attr.sample_type |= PERF_SAMPLE_RAW;
	return attr;
}

/* Records of stubs came with those of patched text, which would be a flood to ask for. */
static bool kernel_reports_stubs(void)
{
	struct perf_event_attr attr = common_attr();
	attr.text_poke = attr.disabled = 1;
	auto_close int fd = perf_open(&attr, 0, -1, 0);
	return fd >= 0;
}

struct symv_error *kernel_feed_create(struct kernel_feed **ret)
{
	auto_kernel_feed struct kernel_feed *feed = calloc(1, sizeof(*feed));
	if (!feed)
		return error_no_memory();
	struct ring_source source = { common_attr() };
	source.attr.ksymbol = source.attr.bpf_event = 1;
	struct ring_request request = {
		.sources = &source,
		.source_count = 1,
		.target = &(struct record_target){ TARGET_MACHINE },
		.purpose = "watch the whole machine",
		.ring_size = RING_SIZE,
		.keeps_size = true,
		.wakes_at_once = true,
	};
	auto_error struct symv_error *err = ring_set_open(&request, &feed->set);
	if (err && symv_error_errno(err) == EINVAL)
		return error_new(SYMV_ERROR_UNSUPPORTED, "this kernel does not report them; Linux 5.1 and later do");
	if (err)
		return take_ptr(err);
	ring_set_enable(&feed->set, request.target);
	feed->follows_stubs = kernel_reports_stubs();
	*ret = take_ptr(feed);
	return NULL;
}

void kernel_feed_destroy(struct kernel_feed *feed)
{
	if (!feed)
		return;
	ring_set_release(&feed->set);
	kernel_changes_release(&feed->early);
	free(feed);
}

static struct symv_error *follow_tracepoint(struct kernel_feed *feed, int tracefs, const char *name,
					    struct tracepoint *ret)
{
	struct tracepoint_format format;
	tracepoint_read(tracefs, span_of_string(name), &format);
	*ret = (struct tracepoint){ format.id, tracepoint_field_offset(&format, "name") };
	if (!ret->id || !ret->name_field)
		return error_new(SYMV_ERROR_UNSUPPORTED, "cannot read the %s tracepoint in tracefs; run as root", name);

	struct perf_event_attr attr = common_attr();
	attr.type = PERF_TYPE_TRACEPOINT;
	attr.config = ret->id;
	attr.exclude_kernel = 0;
	int errnum = ring_set_add(&feed->set, &attr);
	return errnum ? perf_open_error(errnum, "open a module tracepoint") : NULL;
}

struct symv_error *kernel_feed_follow_modules(struct kernel_feed *feed, int tracefs)
{
	/* In this order, so that no module is seen to come whose going could be missed. */
	TRY(follow_tracepoint(feed, tracefs, "module:module_free", &feed->free));
	return follow_tracepoint(feed, tracefs, "module:module_load", &feed->load);
}

bool kernel_feed_follows_stubs(const struct kernel_feed *feed)
{
	return feed && feed->follows_stubs;
}

bool kernel_feed_misses_cpus(const struct kernel_feed *feed)
{
	return ring_set_misses_cpus(&feed->set);
}

void kernel_feed_wait(struct kernel_feed *feed, int other_fd, int timeout_ms)
{
	if (feed)
		ring_set_wait(&feed->set, other_fd, feed->early.count ? 0 : timeout_ms);
	else
		poll(&(struct pollfd){ other_fd, POLLIN }, 1, timeout_ms);
}

bool kernel_feed_has_news(const struct kernel_feed *feed)
{
	return feed && (feed->early.count || ring_set_has_backlog(&feed->set));
}

/*
 * Some kernels add each listener's trailer to the size of these records, so that the real one is not at the end, but
 * straight after the fields.
 */
static uint64_t time_after_fields(const struct kernel_feed *feed, struct span record, size_t fields_size)
{
	struct cursor c = cursor_over_endian(record, feed->set.layout.big_endian);
	cursor_skip(&c, fields_size + 2 * sizeof(uint32_t));
	return cursor_u64(&c);
}

static bool decode_module(const struct kernel_feed *feed, struct span raw, struct kernel_change *change,
			  struct span *name)
{
	struct cursor c = cursor_over_endian(raw, feed->set.layout.big_endian);
	bool loaded = cursor_u16(&c) == feed->load.id;
	change->kind = loaded ? CHANGE_MODULE_LOADED : CHANGE_MODULE_FREED;
	cursor_seek(&c, loaded ? feed->load.name_field : feed->free.name_field);
	cursor_seek(&c, cursor_u32(&c) & UINT16_MAX);
	*name = span_of_string(cursor_string(&c));
	return name->size != 0;
}

static bool decode(const struct kernel_feed *feed, struct span bytes, struct kernel_change *change, struct span *name)
{
	struct perf_record record;
	if (!perf_record_decode(&feed->set.layout, bytes, &record))
		return false;
	switch (record.header.type) {
	case PERF_RECORD_KSYMBOL:
		*name = record.ksymbol.name;
		change->kind = record.ksymbol.removed ? CHANGE_CODE_REMOVED : CHANGE_CODE_ADDED;
		change->time_ns = time_after_fields(feed, bytes, FIXED_PART_SIZE + (name->size / 8 + 1) * 8);
		change->start = record.ksymbol.start;
		change->size = record.ksymbol.size;
		change->is_bpf = record.ksymbol.type == PERF_RECORD_KSYMBOL_TYPE_BPF;
		return change->size != 0; /* an interpreted program is reported at the interpreter, with no size */
	case PERF_RECORD_BPF_EVENT:
		change->kind = CHANGE_PROGRAM_LOADED;
		change->time_ns = time_after_fields(feed, bytes, FIXED_PART_SIZE);
		change->program_id = record.bpf.program_id;
		return record.bpf.type == PERF_BPF_EVENT_PROG_LOAD;
	case PERF_RECORD_SAMPLE:
		change->time_ns = record.origin.time_ns;
		return decode_module(feed, record.sample.raw, change, name);
	default:
		return false;
	}
}

static struct symv_error *add_change(struct kernel_feed *feed, struct kernel_change change, struct span name)
{
	change.arrival = feed->arrivals++;
	change.name = strndup(name.size ? (const char *)name.data : "", name.size);
	if (change.name && array_append(&feed->early, change))
		return NULL;
	free(change.name);
	return error_no_memory();
}

/* Reads up to the first record that is later than `until_ns`, or on to the end if the ring was full. */
static struct symv_error *drain(struct kernel_feed *feed, struct perf_ring *ring, uint64_t until_ns)
{
	uint64_t full_at = 0; /* the ring's head, when it was first seen full */
	uint64_t last_ns = 0;
	struct kernel_change lost = { .kind = CHANGE_LOST };
	for (struct span bytes; (last_ns <= until_ns || ring->tail < full_at) && perf_ring_peek(ring, &bytes);) {
		struct kernel_change change = { 0 };
		struct span name = { 0 };
		if (decode(feed, bytes, &change, &name))
			TRY(add_change(feed, change, name));
		last_ns = MAX(last_ns, change.time_ns);
		perf_ring_consume(ring, bytes);
		size_t backlog = perf_ring_backlog(ring);
		if (!full_at && backlog + bytes.size + RING_HEADROOM > ring->size)
			full_at = ring->tail + backlog;
		if (ring->tail <= full_at)
			lost.time_ns = last_ns;
	}
	lost.end_ns = monotonic_ns();
	return full_at ? add_change(feed, lost, (struct span){ 0 }) : NULL;
}

static int compare_changes(const void *left, const void *right)
{
	const struct kernel_change *a = left, *b = right;
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(a->arrival, b->arrival);
}

struct symv_error *kernel_feed_take(struct kernel_feed *feed, uint64_t until_ns, struct kernel_changes *ret)
{
	if (!feed)
		return NULL;
	for (size_t i = 0; i < feed->set.cpus.count; i++)
		TRY(drain(feed, &feed->set.rings[i], until_ns));
	struct kernel_changes *early = &feed->early;
	array_sort(early->items, early->count, sizeof(*early->items), compare_changes);
	/* A later change has to wait: what came before it may be in a ring that had been read already. */
	size_t due = 0;
	while (due < early->count && early->items[due].time_ns <= until_ns)
		due++;
	if (due == 0)
		return NULL;
	if (!array_reserve(ret, due))
		return error_no_memory();
	memcpy(ret->items, early->items, due * sizeof(*early->items));
	ret->count = due;
	early->count -= due;
	memmove(early->items, early->items + due, early->count * sizeof(*early->items));
	return NULL;
}
