/* The base layer, against the C library and plain arrays. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>

#include "base/containers/intern.h"
#include "base/containers/map.h"
#include "base/containers/sort.h"
#include "base/cursor.h"
#include "base/io/format.h"
#include "base/io/text.h"
#include "base/threads/parallel.h"

#define BYTES(literal) span_of(literal, sizeof(literal) - 1)

static uint64_t random_bits(unsigned int *seed)
{
	return (uint64_t)rand_r(seed) << 42 ^ (uint64_t)rand_r(seed) << 21 ^ (uint64_t)rand_r(seed);
}

static void cursor_failure_is_sticky(void **state)
{
	struct cursor c = cursor_over(BYTES("\x01\x02\x03"));
	assert_int_equal(cursor_u16(&c), 0x0201);
	assert_int_equal(cursor_u32(&c), 0);
	assert_true(cursor_failed(&c));
	assert_int_equal(cursor_offset(&c), 2);
	assert_int_equal(cursor_u8(&c), 0);
	cursor_seek(&c, 0);
	assert_int_equal(cursor_u8(&c), 0);

	c = cursor_over_endian(BYTES("\x01\x02\x03\x04\x05text"), true);
	assert_int_equal(cursor_u16(&c), 0x0102);
	assert_int_equal(cursor_uint(&c, 3), 0x030405);
	assert_string_equal(cursor_string(&c), "");
	assert_true(cursor_failed(&c));
}

static void leb128_matches_the_standard_and_round_trips(void **state)
{
	struct cursor c = cursor_over(BYTES("\xb9\x64\xff\x7e\x80\x7f"));
	assert_int_equal(cursor_uleb(&c), 12857);
	assert_int_equal(cursor_sleb(&c), -129);
	assert_int_equal(cursor_sleb(&c), -128);
	unsigned int seed = 1;
	for (int i = 0; i < 2000; i++) {
		int64_t value = (int64_t)random_bits(&seed) >> (i % 64);
		scoped(buffer_release) struct buffer bytes = { 0 };
		buffer_uleb(&bytes, (uint64_t)value);
		buffer_sleb(&bytes, value);
		c = cursor_over(buffer_span(&bytes));
		assert_int_equal(cursor_uleb(&c), value);
		assert_int_equal(cursor_sleb(&c), value);
		assert_int_equal(cursor_remaining(&c), 0);
	}
}

static int by_key_then_value(const void *left, const void *right)
{
	const struct keyed *a = left;
	const struct keyed *b = right;
	return a->key != b->key ? COMPARE(a->key, b->key) : COMPARE(a->value, b->value);
}

static void sort_is_stable_and_agrees_with_qsort(void **state)
{
	static const uint64_t masks[] = { UINT64_MAX, 0xff, 0xf00000000000f0f0, 0 };
	static struct keyed items[5000];
	static struct keyed expected[ARRAY_SIZE(items)];
	unsigned int seed = 2;
	for (size_t round = 0; round < 16; round++) {
		size_t count = round < 8 ? round * 13 : ARRAY_SIZE(items);
		for (size_t i = 0; i < count; i++)
			items[i] = expected[i] =
				(struct keyed){ random_bits(&seed) & masks[round % ARRAY_SIZE(masks)], i };
		qsort(expected, count, sizeof(*expected), by_key_then_value);
		assert_true(sort_keyed(items, count));
		assert_memory_equal(items, expected, count * sizeof(*items));
	}
}

static void search_agrees_with_counting(void **state)
{
	const int items[] = { 1, 3, 3, 3, 5, 8, 8 };
	for (size_t end = 0; end <= ARRAY_SIZE(items); end++)
		for (size_t first = 0; first <= end; first++)
			for (int key = 0; key < 10; key++) {
				size_t expected = first;
				while (expected < end && items[expected] <= key)
					expected++;
				assert_int_equal(partition_point(i, first, end, items[i] <= key), expected);
			}
}

static void map_agrees_with_an_array(void **state)
{
	uint64_t expected[500];
	memset(expected, 0xff, sizeof(expected));
	scoped(map_release) struct map map = { 0 };
	unsigned int seed = 3;
	for (uint64_t step = 0; step < 50000; step++) {
		uint64_t key = random_bits(&seed) % ARRAY_SIZE(expected);
		assert_int_equal(map_get(&map, key << 40), expected[key]);
		expected[key] = step % 3 ? step : MAP_ABSENT;
		if (step % 3)
			assert_true(map_put(&map, key << 40, step));
		else
			map_remove(&map, key << 40);
	}
}

static void intern_numbers_in_order_of_first_sight(void **state)
{
	scoped(intern_release) struct intern_table table = { 0 };
	for (uint32_t i = 0; i < 6000; i++) {
		char name[16];
		snprintf(name, sizeof(name), "name%u", i % 3000);
		assert_int_equal(intern(&table, span_of_string(name)), i % 3000);
		assert_string_equal(intern_string(&table, i % 3000), name);
	}
	assert_int_equal(intern_find(&table, span_of_string("name")), INTERN_NONE);
}

static void lines_end_in_any_way(void **state)
{
	static const char *const expected[] = { "a", "b", "c", "d", "", "e" };
	struct span rest = BYTES("a\nb\r\nc\rd\r\r\n\ne");
	struct span line;
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
		assert_true(text_next_line(&rest, &line) && span_is(line, expected[i]));
	assert_false(text_next_line(&rest, &line));
}

static void numbers_must_be_whole_and_fit(void **state)
{
	uint64_t value;
	assert_true(text_parse_hex(BYTES("0XFFffffffffffffff"), &value) && value == UINT64_MAX);
	assert_false(text_parse_hex(BYTES("10000000000000000"), &value));
	assert_false(text_parse_hex(BYTES("0x"), &value));
	assert_false(text_parse_decimal(BYTES("18446744073709551616"), &value));
	assert_true(text_parse_seconds(BYTES("812.337000123"), &value) && value == 812337000123);
	assert_true(text_parse_seconds(BYTES(".5"), &value) && value == 500000000);
	assert_false(text_parse_seconds(BYTES("1,5"), &value));
	assert_false(text_parse_seconds(BYTES("99999999999"), &value));
}

static void hostile_names_stay_text(void **state)
{
	struct span name = BYTES("long enough\x1b[2J\"\\\x7f\xff\xc2\x9b\xc3\xa9\n");
	scoped(buffer_release) struct buffer out = { 0 };
	format_text(&out, name);
	assert_string_equal(buffer_string(&out), "long enough\\x1b[2J\"\\\\x7f\\xff\\xc2\\x9b\xc3\xa9\\x0a");
	out.size = 0;
	format_json(&out, name);
	assert_string_equal(buffer_string(&out),
			    "\"long enough\\u001b[2J\\\"\\\\\\u007f\\ufffd\\u009b\xc3\xa9\\u000a\"");
}

static struct symv_error *mark_or_fail(void *context, size_t index, unsigned int worker)
{
	int *marks = context;
	return marks[index]++ < 0 ? error_new(SYMV_ERROR_INVALID, "task %zu", index) : NULL;
}

static void parallel_runs_each_task_once_and_reports_failure(void **state)
{
	int marks[1000] = { 0 };
	assert_null(parallel_for(4, ARRAY_SIZE(marks), mark_or_fail, marks));
	for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
		assert_int_equal(marks[i], 1);
	marks[500] = -1;
	auto_error struct symv_error *err = parallel_for(4, ARRAY_SIZE(marks), mark_or_fail, marks);
	assert_string_equal(symv_error_message(err), "task 500");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cursor_failure_is_sticky),
		cmocka_unit_test(leb128_matches_the_standard_and_round_trips),
		cmocka_unit_test(sort_is_stable_and_agrees_with_qsort),
		cmocka_unit_test(search_agrees_with_counting),
		cmocka_unit_test(map_agrees_with_an_array),
		cmocka_unit_test(intern_numbers_in_order_of_first_sight),
		cmocka_unit_test(lines_end_in_any_way),
		cmocka_unit_test(numbers_must_be_whole_and_fit),
		cmocka_unit_test(hostile_names_stay_text),
		cmocka_unit_test(parallel_runs_each_task_once_and_reports_failure),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
