/* The reader and the index, on this program's own debug information. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "dwarf/intervals.h"
#include "symbols/index/format.h"
#include "symbols/index/index.h"
#include "symbols/symbol_table.h"

enum {
	THREADS = 5,
	SAMPLES = 1000,
	MUTATIONS = 150,
};

/* Every address of the code, and what one batch on one thread says of it. */
struct truth {
	struct elf *elf;
	struct dwarf *dwarf;
	struct symbol_table *symbols;
	struct arena arena;
	elf_vaddr *addresses;
	struct naming *namings;
	size_t count;
};

static const struct digest key = { { 1, 2, 3 } };

static uint64_t next_random(uint64_t *state)
{
	return hash_pair(++*state, 0);
}

static struct dwarf *reader_of(struct elf *elf)
{
	struct dwarf *dwarf;
	assert_null(dwarf_create(elf, &(struct dwarf_options){ "self" }, &dwarf));
	return dwarf;
}

static struct naming_request everything(struct arena *arena, unsigned int threads)
{
	return (struct naming_request){ .lines = true, .inlines = true, .threads = threads, .arena = arena };
}

static int set_up(void **state)
{
	struct truth *truth = *state = calloc(1, sizeof(*truth));
	auto_blob struct blob *blob = NULL;
	assert_null(blob_open("/proc/self/exe", BLOB_MAP, &blob));
	assert_null(elf_create(blob, "self", &truth->elf));
	assert_null(symbol_table_create(truth->elf, truth->elf, NULL, &truth->symbols));
	const struct elf_section *text = elf_section_named(truth->elf, ".text");
	truth->count = text->size + 2;
	truth->addresses = arena_array(&truth->arena, truth->count, sizeof(*truth->addresses));
	truth->namings = arena_array(&truth->arena, truth->count, sizeof(*truth->namings));
	for (size_t i = 0; i < truth->count; i++)
		truth->addresses[i].value = text->address - 1 + i;
	struct naming_request request = everything(&truth->arena, 1);
	assert_null(symbol_table_name(truth->symbols, truth->addresses, truth->count, truth->namings));
	truth->dwarf = reader_of(truth->elf);
	if (truth->dwarf)
		assert_null(dwarf_name(truth->dwarf, truth->addresses, truth->count, &request, truth->namings));
	return 0;
}

static int tear_down(void **state)
{
	struct truth *truth = *state;
	dwarf_destroy(truth->dwarf);
	symbol_table_destroy(truth->symbols);
	elf_unref(truth->elf);
	arena_release(&truth->arena);
	free(truth);
	return 0;
}

static struct truth *truth_of(void **state)
{
	struct truth *truth = *state;
	if (!truth->dwarf)
		skip();
	return truth;
}

static void assert_same_text(const char *a, const char *b)
{
	assert_string_equal(a ? a : "(none)", b ? b : "(none)");
}

static void assert_same_frames(const struct naming *a, const struct naming *b)
{
	assert_int_equal(a->frame_count, b->frame_count);
	for (size_t i = 0; i < a->frame_count; i++) {
		assert_same_text(a->frames[i].function, b->frames[i].function);
		assert_same_text(a->frames[i].file, b->frames[i].file);
		assert_memory_equal(&a->frames[i].line, &b->frames[i].line, 4 * sizeof(uint32_t));
	}
}

static void assert_same_naming(const struct naming *a, const struct naming *b)
{
	assert_same_frames(a, b);
	assert_same_text(a->symbol, b->symbol);
	assert_same_text(a->symbol_file, b->symbol_file);
	assert_int_equal(a->symbol_offset, b->symbol_offset);
	assert_int_equal(a->symbol_size, b->symbol_size);
	assert_int_equal(a->alias_count, b->alias_count);
	for (size_t i = 0; i < a->alias_count; i++)
		assert_string_equal(a->aliases[i], b->aliases[i]);
}

static void test_the_compiler_agrees(void **state)
{
	struct truth *truth = truth_of(state);
	size_t own = 0;
	size_t inlined = 0;
	for (size_t i = 0; i < truth->count; i++) {
		const struct naming *naming = &truth->namings[i];
		inlined += naming->frame_count > 1;
		if (!naming->symbol || strcmp(naming->symbol, __func__) != 0 || !naming->frame_count)
			continue;
		assert_string_equal(naming->symbol_file, "test_dwarf.c");
		const struct symv_frame *outermost = &naming->frames[naming->frame_count - 1];
		assert_string_equal(outermost->function, __func__);
		own += outermost->line == __LINE__ - 1 && span_ends_with(span_of_string(outermost->file), __FILE__);
	}
	assert_true(own > 0);
#ifdef __OPTIMIZE__
	assert_true(inlined > truth->count / 20);
#endif
}

/* One reader for all goes over to whole tables; a new one for each reads just that address's share of a unit. */
static void test_an_answer_is_the_same_alone(void **state)
{
	struct truth *truth = truth_of(state);
	scoped(arena_release) struct arena arena = { 0 };
	struct naming_request request = everything(&arena, 1);
	auto_dwarf struct dwarf *lasting = reader_of(truth->elf);
	for (size_t i = 0; i < truth->count; i += truth->count / SAMPLES) {
		auto_dwarf struct dwarf *fresh = reader_of(truth->elf);
		struct naming namings[2] = { 0 };
		assert_null(dwarf_name(fresh, &truth->addresses[i], 1, &request, &namings[0]));
		assert_null(dwarf_name(lasting, &truth->addresses[i], 1, &request, &namings[1]));
		assert_same_frames(&namings[0], &truth->namings[i]);
		assert_same_frames(&namings[1], &truth->namings[i]);
	}
}

static void test_an_answer_is_the_same_on_many_threads(void **state)
{
	struct truth *truth = truth_of(state);
	scoped(arena_release) struct arena arena = { 0 };
	struct naming_request request = everything(&arena, THREADS);
	struct naming *namings = arena_array(&arena, truth->count, sizeof(*namings));
	auto_dwarf struct dwarf *dwarf = reader_of(truth->elf);
	assert_null(dwarf_name(dwarf, truth->addresses, truth->count, &request, namings));
	for (size_t i = 0; i < truth->count; i++)
		assert_same_frames(&namings[i], &truth->namings[i]);
}

static struct blob *build(struct truth *truth, unsigned int threads)
{
	auto_dwarf struct dwarf *dwarf = reader_of(truth->elf);
	const range_list *ranges;
	struct blob *blob;
	assert_null(symbol_table_ranges(truth->symbols, &ranges));
	assert_null(index_build(dwarf, ranges, &key, threads, &blob));
	assert_non_null(blob);
	return blob;
}

static void test_the_index_gives_every_answer_to_every_request(void **state)
{
	struct truth *truth = truth_of(state);
	auto_blob struct blob *blob = build(truth, 1);
	auto_blob struct blob *threaded = build(truth, THREADS);
	assert_true(span_equal(blob_bytes(blob), blob_bytes(threaded)));
	auto_index struct index *index = NULL;
	assert_null(index_open(blob, &(struct digest){ { 9 } }, &index, NULL));
	assert_null(index);
	assert_null(index_open(blob, &key, &index, NULL));
	for (int wanted = 1; wanted <= 3; wanted++) {
		scoped(arena_release) struct arena arena = { 0 };
		struct naming_request request = everything(&arena, THREADS);
		request.lines = wanted & 1;
		request.inlines = wanted & 2;
		struct naming *read = arena_array(&arena, truth->count, sizeof(*read));
		struct naming *indexed = arena_array(&arena, truth->count, sizeof(*indexed));
		auto_dwarf struct dwarf *dwarf = reader_of(truth->elf);
		assert_null(symbol_table_name(truth->symbols, truth->addresses, truth->count, read));
		assert_null(dwarf_name(dwarf, truth->addresses, truth->count, &request, read));
		assert_null(index_name(index, truth->addresses, truth->count, &request, indexed));
		for (size_t i = 0; i < truth->count; i++)
			assert_same_naming(&indexed[i], &read[i]);
	}
}

static struct blob *copy_of(struct span bytes, uint8_t **ret_data)
{
	struct blob *copy;
	assert_null(blob_allocate(bytes.size, ret_data, &copy));
	memcpy(*ret_data, bytes.data, bytes.size);
	return copy;
}

/* Gives the number of lookups that were refused. With `checked`, the others must be right. */
static size_t sample_index(const struct truth *truth, struct blob *blob, bool checked)
{
	auto_index struct index *index = NULL;
	assert_null(index_open(blob, &key, &index, NULL));
	scoped(arena_release) struct arena arena = { 0 };
	struct naming_request request = everything(&arena, 1);
	size_t refused = !index;
	for (size_t i = 0; index && i < truth->count; i += truth->count / SAMPLES) {
		struct naming naming = { 0 };
		auto_error struct symv_error *err = index_name(index, &truth->addresses[i], 1, &request, &naming);
		refused += err != NULL;
		if (!err && checked)
			assert_same_naming(&naming, &truth->namings[i]);
	}
	return refused;
}

static void test_a_damaged_index_never_gives_another_answer(void **state)
{
	struct truth *truth = truth_of(state);
	auto_blob struct blob *good = build(truth, 1);
	size_t noticed = 0;
	for (uint64_t round = 0, random = 0; round < MUTATIONS; round++) {
		uint8_t *data;
		auto_blob struct blob *bad = copy_of(blob_bytes(good), &data);
		data[next_random(&random) % blob_bytes(bad).size] ^= 1 << round % 8;
		noticed += sample_index(truth, bad, true) > 0;
	}
	assert_true(noticed > MUTATIONS / 2);
}

/* A checksum is no defence against someone who writes both it and the page. */
static void test_a_forged_index_is_read_within_bounds(void **state)
{
	struct truth *truth = truth_of(state);
	auto_blob struct blob *good = build(truth, 1);
	size_t size = blob_bytes(good).size;
	size_t pages = (size + INDEX_PAGE_SIZE + 3) / (INDEX_PAGE_SIZE + 4);
	size_t refused = 0;
	for (uint64_t round = 0, random = 0; round < MUTATIONS / 3; round++) {
		uint8_t *data;
		auto_blob struct blob *bad = copy_of(blob_bytes(good), &data);
		struct span body = span_of(data, size - 4 * pages);
		for (uint64_t i = 0; i < round * 8; i++)
			data[INDEX_HEADER_SIZE + next_random(&random) % (body.size - INDEX_HEADER_SIZE)] = random * 37;
		for (size_t page = 0; page < pages; page++) {
			struct span bytes = span_head(span_after(body, page * INDEX_PAGE_SIZE), INDEX_PAGE_SIZE);
			memcpy(data + body.size + 4 * page, &(uint32_t){ htole32(index_checksum(bytes)) }, 4);
		}
		refused += sample_index(truth, bad, round == 0);
		assert_true(round > 0 || refused == 0);
	}
	assert_true(refused > 0);
}

static void test_mutated_debug_information_is_never_an_error(void **state)
{
	static const char *const names[] = { ".debug_info", ".debug_abbrev", ".debug_line", ".debug_rnglists",
					     ".debug_aranges" };
	struct truth *truth = truth_of(state);
	size_t noticed = 0;
	for (uint64_t round = 0, random = 0; round < MUTATIONS; round++) {
		const struct elf_section *section = elf_section_named(truth->elf, names[round % ARRAY_SIZE(names)]);
		uint8_t *data;
		auto_blob struct blob *blob = copy_of(truth->elf->bytes, &data);
		for (uint64_t i = 0; section && i <= round; i++)
			data[section->offset + next_random(&random) % section->size] = next_random(&random);
		auto_elf struct elf *elf = NULL;
		assert_null(elf_create(blob, "mutant", &elf));
		auto_dwarf struct dwarf *dwarf = reader_of(elf);
		scoped(arena_release) struct arena arena = { 0 };
		struct naming_request request = everything(&arena, 1);
		size_t count = SAMPLES;
		elf_vaddr *addresses = arena_array(&arena, count, sizeof(*addresses));
		for (size_t i = 0; i < count; i++)
			addresses[i] = truth->addresses[i * (truth->count / SAMPLES)];
		assert_null(dwarf_name(dwarf, addresses, count, &request,
				       arena_array(&arena, count, sizeof(struct naming))));
		auto_blob struct blob *index = NULL;
		assert_null(index_build(dwarf, &(range_list){ 0 }, &key, 1, &index));
		assert_true(!index == !dwarf_is_intact(dwarf));
		noticed += !index;
	}
	assert_true(noticed > MUTATIONS / 4);
}

static void test_flattening_gives_each_address_the_lowest_value(void **state)
{
	enum {
		SPACE = 200,
		MOST = 90
	};
	scoped(flattener_release) struct flattener flattener = { 0 };
	for (uint64_t count = 1, random = 0; count <= MOST; count++) {
		struct interval intervals[MOST];
		for (size_t i = 0; i < count; i++) {
			uint64_t start = next_random(&random) % SPACE;
			intervals[i] = (struct interval){ start, start + next_random(&random) % 30, random * 7 % 50 };
		}
		auto_array interval_array flat = { 0 };
		assert_true(intervals_flatten(&flattener, intervals, count, &flat));
		for (uint64_t address = 0; address < 2 * SPACE; address++) {
			uint32_t lowest = UINT32_MAX;
			for (size_t i = 0; i < count; i++)
				if (intervals[i].start <= address && address < intervals[i].end)
					lowest = MIN(lowest, intervals[i].value);
			size_t found = intervals_seek(flat.items, flat.count, address);
			bool covered = found < flat.count && flat.items[found].start <= address;
			assert_int_equal(covered ? flat.items[found].value : UINT32_MAX, lowest);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_compiler_agrees),
		cmocka_unit_test(test_an_answer_is_the_same_alone),
		cmocka_unit_test(test_an_answer_is_the_same_on_many_threads),
		cmocka_unit_test(test_the_index_gives_every_answer_to_every_request),
		cmocka_unit_test(test_a_damaged_index_never_gives_another_answer),
		cmocka_unit_test(test_a_forged_index_is_read_within_bounds),
		cmocka_unit_test(test_mutated_debug_information_is_never_an_error),
		cmocka_unit_test(test_flattening_gives_each_address_the_lowest_value),
	};
	return cmocka_run_group_tests(tests, set_up, tear_down);
}
