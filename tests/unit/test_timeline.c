/* The timeline, by example and against a naive model that keeps every page of every process at every time. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "timeline/timeline.h"

enum {
	PAGE = 0x1000,
	OBJECTS = 6
};

static struct event map(enum event_kind kind, uint64_t time_ns, uint32_t pid, uint64_t page, uint64_t pages,
			object_id object)
{
	return (struct event){ kind, pid, pid, time_ns,
			       .mapping = { page * PAGE, pages * PAGE, { 0 }, object, 0, SYMV_EVIDENCE_CAPTURED } };
}

static struct event gap(uint64_t from_ns, uint64_t end_ns, uint32_t scope, bool weakens_only)
{
	return (struct event){ EVENT_GAP, .time_ns = from_ns, .gap = { end_ns, 1, scope, weakens_only } };
}

/* The objects are described first, so that they keep their numbers. */
static struct timeline *build(const struct event *events, size_t count)
{
	struct timeline *timeline;
	assert_null(timeline_create(&timeline));
	struct event_sink *sink = timeline_next_source(timeline);
	for (object_id id = 1; id <= OBJECTS; id++)
		assert_null(event_emit_object(sink, id, &(struct object_info){ .kind = OBJECT_ELF }));
	for (size_t i = 0; i < count; i++)
		assert_null(event_emit(sink, &events[i]));
	assert_null(timeline_finish(timeline));
	return timeline;
}

#define BUILD(...) build((struct event[]){ __VA_ARGS__ }, ARRAY_SIZE(((struct event[]){ __VA_ARGS__ })))

static void without_a_time_every_candidate_must_agree(void **state)
{
	auto_timeline struct timeline *timeline =
		BUILD(map(EVENT_MAP, 10, 7, 1, 2, 1), map(EVENT_MAP, 20, 7, 2, 1, 2), map(EVENT_MAP, 30, 8, 1, 1, 3));
	assert_int_equal(timeline_locate_user(timeline, 7, TIME_ANY, PAGE).object, 1);
	assert_int_equal(timeline_locate_user(timeline, 7, TIME_ANY, 2 * PAGE).reason, SYMV_REASON_AMBIGUOUS);
	assert_int_equal(timeline_locate_user(timeline, PID_ANY, 25, PAGE).object, 1);
	assert_int_equal(timeline_locate_user(timeline, PID_ANY, 35, PAGE).reason, SYMV_REASON_AMBIGUOUS);
	assert_int_equal(timeline_locate_user(timeline, 7, TIME_ANY, 3 * PAGE).reason, SYMV_REASON_UNMAPPED);
	assert_int_equal(timeline_locate_user(timeline, 9, TIME_ANY, PAGE).reason, SYMV_REASON_NO_PROCESS);
}

static void a_process_lives_until_its_last_thread_exits(void **state)
{
	auto_timeline struct timeline *timeline =
		BUILD({ EVENT_EXEC, 7, 7, 10, .comm = "app" }, map(EVENT_MAP, 11, 7, 1, 1, 1),
		      { EVENT_FORK, 7, 8, 20, .parent = { 7, 7 } }, { EVENT_EXIT, 7, 7, 30 }, { EVENT_EXIT, 7, 8, 40 });
	assert_int_equal(timeline_locate_user(timeline, 7, 35, PAGE).object, 1);
	assert_int_equal(timeline_locate_user(timeline, 7, 45, PAGE).reason, SYMV_REASON_NO_PROCESS);
	assert_string_equal(timeline_thread(timeline, 7, 8, 35).comm, "app");
}

static void kernel_code_has_a_life_and_aliases_follow_the_text(void **state)
{
	struct event text = map(EVENT_KERNEL_MAP, 0, 0, 100, 4, 1);
	text.mapping.flags = MAPPING_PERMANENT;
	auto_timeline struct timeline *timeline =
		BUILD(text, { EVENT_KERNEL_ALIAS, .alias = { 900 * PAGE, PAGE, 102 * PAGE } },
		      map(EVENT_KERNEL_MAP, 10, 0, 200, 1, 2), map(EVENT_KERNEL_UNMAP, 20, 0, 200, 1, 0),
		      map(EVENT_KERNEL_MAP, 30, 0, 200, 1, 3), gap(22, 24, GAP_UNPLACED, false),
		      gap(40, 50, GAP_KERNEL, false));
	assert_int_equal(timeline_locate_kernel(timeline, 15, 200 * PAGE).object, 2);
	assert_int_equal(timeline_locate_kernel(timeline, 23, 200 * PAGE).reason, SYMV_REASON_NO_OBJECT);
	assert_int_equal(timeline_locate_kernel(timeline, 25, 200 * PAGE).reason, SYMV_REASON_UNMAPPED);
	assert_int_equal(timeline_locate_kernel(timeline, 35, 200 * PAGE).object, 3);
	assert_int_equal(timeline_locate_kernel(timeline, 60, 200 * PAGE).reason, SYMV_REASON_EVENTS_LOST);
	assert_int_equal(timeline_locate_kernel(timeline, TIME_ANY, 200 * PAGE).reason, SYMV_REASON_AMBIGUOUS);
	struct timeline_hit aliased = timeline_locate_kernel(timeline, 60, 900 * PAGE + 5);
	assert_int_equal(aliased.object, 1);
	assert_int_equal(aliased.offset.value, 2 * PAGE + 5);
	assert_int_equal(timeline_locate_kernel(timeline, 15, 901 * PAGE).reason, SYMV_REASON_UNMAPPED);
}

static void a_weak_gap_leaves_snapshot_evidence(void **state)
{
	auto_timeline struct timeline *timeline =
		BUILD(map(EVENT_MAP, 10, 7, 1, 1, 1), gap(20, 30, GAP_PROCESSES, true));
	assert_int_equal(timeline_locate_user(timeline, 7, 15, PAGE).evidence, SYMV_EVIDENCE_CAPTURED);
	assert_int_equal(timeline_locate_user(timeline, 7, 35, PAGE).evidence, SYMV_EVIDENCE_SNAPSHOT);
}

static void a_drifting_clock_is_interpolated(void **state)
{
	auto_timeline struct timeline *timeline =
		BUILD({ EVENT_CLOCK, .time_ns = 1000, .clock = { CLOCK_KIND_PERF, 5000 } },
		      { EVENT_CLOCK, .time_ns = 2100, .clock = { CLOCK_KIND_PERF, 6000 } });
	uint64_t time_ns;
	assert_true(timeline_convert_time(timeline, CLOCK_KIND_PERF, 5500, &time_ns) && time_ns == 1550);
	assert_true(timeline_convert_time(timeline, CLOCK_KIND_PERF, 4900, &time_ns) && time_ns == 900);
	assert_true(timeline_convert_time(timeline, CLOCK_KIND_PERF, 6100, &time_ns) && time_ns == 2200);
	assert_false(timeline_convert_time(timeline, CLOCK_KIND_TAI, 5500, &time_ns));
}

enum {
	PIDS = 5,
	PAGES = 24,
	STEPS = 120
};

struct naive_page {
	object_id object;
	uint64_t offset;
	bool tainted;
};

struct naive_machine {
	struct naive_page pages[PIDS + 1][PAGES];
};

static struct event random_step(unsigned int *seed, uint64_t time_ns, struct naive_machine *machine)
{
	uint32_t pid = 1 + (uint32_t)rand_r(seed) % PIDS;
	uint32_t parent = 1 + (pid + (uint32_t)rand_r(seed) % (PIDS - 1)) % PIDS;
	int choice = rand_r(seed) % 40;
	if (choice == 0) {
		for (size_t i = 0; i < (PIDS + 1) * PAGES; i++)
			machine->pages[i / PAGES][i % PAGES].tainted = true;
		return gap(time_ns, time_ns, GAP_PROCESSES, false);
	}
	if (choice < 6) {
		memset(machine->pages[pid], 0, sizeof(machine->pages[pid]));
		return (struct event){ choice % 2 ? EVENT_EXEC : EVENT_SCAN, pid, pid, time_ns };
	}
	if (choice < 14) {
		memcpy(machine->pages[pid], machine->pages[parent], sizeof(machine->pages[pid]));
		return (struct event){ EVENT_FORK, pid, pid, time_ns, .parent = { parent, parent } };
	}
	uint64_t first = (uint64_t)rand_r(seed) % PAGES;
	uint64_t count = 1 + (uint64_t)rand_r(seed) % (PAGES - first);
	object_id object = 1 + (object_id)rand_r(seed) % OBJECTS;
	for (uint64_t i = 0; i < count; i++)
		machine->pages[pid][first + i] = (struct naive_page){ object, i * PAGE };
	return map(EVENT_MAP, time_ns, pid, first, count, object);
}

static void check_page(const struct timeline *timeline, const struct naive_machine *states, uint32_t pid, uint64_t page,
		       uint64_t time_ns)
{
	uint64_t until_ns;
	const struct address_space *space = timeline_space(timeline, pid, time_ns, &until_ns);
	struct timeline_hit hit = timeline_locate_in(timeline, space, time_ns, page * PAGE + 7);
	until_ns = MIN(until_ns, hit.until_ns);
	assert_true(until_ns > time_ns);
	/* The answer must also be right for as long as it claims to be. */
	for (uint64_t at = time_ns; at < MIN(until_ns, STEPS); at++) {
		const struct naive_page *expected = &states[at].pages[pid][page];
		assert_int_equal(hit.object, expected->tainted ? OBJECT_NONE : expected->object);
		if (hit.object)
			assert_int_equal(hit.offset.value, expected->offset + 7);
		else if (expected->object)
			assert_int_equal(hit.reason, SYMV_REASON_EVENTS_LOST);
	}
}

static void agrees_with_a_naive_model_in_any_order(void **state)
{
	static struct naive_machine states[STEPS];
	for (unsigned int round = 0; round < 40; round++) {
		unsigned int seed = round;
		struct event events[STEPS - 1];
		for (size_t step = 1; step < STEPS; step++) {
			states[step] = states[step - 1];
			events[step - 1] = random_step(&seed, step, &states[step]);
			size_t other = (size_t)rand_r(&seed) % step;
			struct event swapped = events[other];
			events[other] = events[step - 1];
			events[step - 1] = swapped;
		}
		auto_timeline struct timeline *timeline = build(events, ARRAY_SIZE(events));
		for (uint64_t time_ns = 1; time_ns < STEPS; time_ns++)
			for (uint32_t pid = 1; pid <= PIDS; pid++)
				for (uint64_t page = 0; page < PAGES; page++)
					check_page(timeline, states, pid, page, time_ns);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(without_a_time_every_candidate_must_agree),
		cmocka_unit_test(a_process_lives_until_its_last_thread_exits),
		cmocka_unit_test(kernel_code_has_a_life_and_aliases_follow_the_text),
		cmocka_unit_test(a_weak_gap_leaves_snapshot_evidence),
		cmocka_unit_test(a_drifting_clock_is_interpolated),
		cmocka_unit_test(agrees_with_a_naive_model_in_any_order),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
