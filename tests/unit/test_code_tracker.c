/* BPF code and stubs, from changes through the inventory and the tracker to a timeline. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <elf.h>

#include "kernel/format/trampoline.h"
#include "kernel/watch/code_tracker.h"
#include "timeline/timeline.h"

#define PACK UINT64_C(0xffffffffc0000000)
#define PAGE 4096

struct fixture {
	struct timeline *timeline;
	struct kernel_output output;
	struct code_inventory inventory;
	struct code_tracker tracker;
};

static int set_up(void **state)
{
	struct fixture *f = *state = calloc(1, sizeof(*f));
	assert_null(timeline_create(&f->timeline));
	f->output = (struct kernel_output){ timeline_next_source(f->timeline), .kcore_tried = true };
	f->tracker = (struct code_tracker){ &f->output, SYMV_EVIDENCE_CAPTURED, SYMV_EVIDENCE_CAPTURED };
	f->inventory.watched = f->inventory.listed = true;
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;
	code_tracker_release(&f->tracker);
	code_inventory_release(&f->inventory);
	timeline_destroy(f->timeline);
	free(f);
	return 0;
}

static void change(struct fixture *f, enum change_kind kind, uint64_t time_ns, uint64_t offset, uint32_t size,
		   const char *name)
{
	struct kernel_change change = { kind, time_ns, 0, PACK + offset, size, true, strdup(name) };
	assert_null(code_inventory_add_change(&f->inventory, &change));
}

static void list_program(struct fixture *f, uint64_t offset, uint32_t size, const char *name)
{
	assert_true(map_put(&f->inventory.function_at, PACK + offset, f->inventory.functions.count));
	assert_true(
		array_append(&f->inventory.functions, (struct bpf_function){ 1, size, PACK + offset, strdup(name) }));
}

static void replay(struct fixture *f)
{
	auto_array struct code_symbols symbols = { 0 };
	assert_null(code_inventory_symbols_before(&f->inventory, &symbols));
	assert_null(code_tracker_begin(&f->tracker, &symbols, 0));
	for (size_t i = 0; i < f->inventory.changes.count; i++)
		assert_null(code_tracker_apply(&f->tracker, &f->inventory.changes.items[i]));
	assert_null(timeline_finish(f->timeline));
}

static const char *name_at(const struct fixture *f, uint64_t time_ns, uint64_t offset)
{
	struct timeline_hit hit = timeline_locate_kernel(f->timeline, time_ns, PACK + offset);
	return hit.reason ? "" : timeline_object(f->timeline, hit.object)->info.name;
}

static void the_list_does_not_backdate_a_newer_occupant(void **state)
{
	struct fixture *f = *state;
	list_program(f, 0x1000, 100, "bpf_prog_stable");
	list_program(f, 0x48, 200, "bpf_prog_b");
	change(f, CHANGE_CODE_REMOVED, 10, 0x40, 100, "bpf_prog_a");
	change(f, CHANGE_CODE_ADDED, 20, 0x48, 200, "bpf_prog_b");
	replay(f);
	assert_string_equal(name_at(f, 5, 0x50), "bpf_prog_a");
	assert_string_equal(name_at(f, 5, 0x100), "");
	assert_string_equal(name_at(f, 15, 0x50), "");
	assert_string_equal(name_at(f, 25, 0x50), "bpf_prog_b");
	assert_string_equal(name_at(f, 25, 0x40), "");
	assert_string_equal(name_at(f, 5, 0x1000 + 99), "bpf_prog_stable");
	assert_string_equal(name_at(f, 25, 0x1000 + 100), "");
}

static void a_trampolines_page_takes_nothing_from_its_neighbours(void **state)
{
	struct fixture *f = *state;
	list_program(f, 0x800, 100, "bpf_prog_stable");
	change(f, CHANGE_CODE_ADDED, 10, 0x40, PAGE, "bpf_trampoline_1");
	change(f, CHANGE_CODE_ADDED, 20, 0x200, 100, "bpf_prog_later");
	change(f, CHANGE_CODE_REMOVED, 30, 0x40, PAGE, "bpf_trampoline_1");
	replay(f);
	for (uint64_t time_ns = 5; time_ns < 40; time_ns += 10)
		assert_string_equal(name_at(f, time_ns, 0x810), "bpf_prog_stable");
	assert_string_equal(name_at(f, 15, 0x900), "");
	assert_string_equal(name_at(f, 25, 0x50), "bpf_trampoline_1");
	assert_int_equal(timeline_locate_kernel(f->timeline, 25, PACK + 0x50).evidence, SYMV_EVIDENCE_SNAPSHOT);
	assert_string_equal(name_at(f, 25, 0x300), "");
	assert_string_equal(name_at(f, 35, 0x50), "");
	assert_string_equal(name_at(f, 35, 0x210), "bpf_prog_later");
}

static void a_trampoline_ends_where_other_memory_begins(void **state)
{
	static const uint8_t frame_setup[] = { 0x55, 0x48, 0x89, 0xe5 };
	static const uint8_t followers[][8] = {
		{ 0xcc, 0xcc, 0xcc, 0xcc, 0xcc, 0xcc, 0xcc, 0xcc }, /* free memory */
		{ 0x80, 0x01, 0x00, 0x00, 0xcc, 0xcc, 0xcc, 0xcc }, /* a filter */
		{ 0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xec, 0x30 }, /* another trampoline */
	};
	uint8_t code[512];
	memset(code, 0x90, sizeof(code));
	assert_int_equal(trampoline_size(EM_X86_64, PACK, span_of(code, sizeof(code))), 0);
	memcpy(code, frame_setup, sizeof(frame_setup));
	assert_int_equal(trampoline_size(EM_X86_64, PACK, span_of(code, sizeof(code))), 0); /* half written */
	memcpy(code + 150, (const uint8_t[]){ 0xc9, 0xc3 }, 2);
	assert_int_equal(trampoline_size(EM_X86_64, PACK, span_of(code, 500)), 500);
	for (size_t i = 0; i < ARRAY_SIZE(followers); i++) {
		memcpy(code + 192, followers[i], sizeof(followers[i]));
		assert_int_equal(trampoline_size(EM_X86_64, PACK, span_of(code, sizeof(code))), 192);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(the_list_does_not_backdate_a_newer_occupant, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_trampolines_page_takes_nothing_from_its_neighbours, set_up,
						tear_down),
		cmocka_unit_test(a_trampoline_ends_where_other_memory_begins),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
