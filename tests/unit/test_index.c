/* Whatever goes into an index comes out again: seeded random units and symbols, with numbers of every width. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "symbols/index/format.h"
#include "symbols/index/index.h"
#include "symbols/index/join.h"

enum {
	SEEDS = 200,
	UNITS = 4,
	SCOPES = 40,
	STRETCHES = 300,
	SYMBOLS = 60,
	STRINGS = 200,
};

static const struct digest key = { { 7 } };

struct model {
	uint64_t random;
	struct arena arena;
	const char *strings[STRINGS];
	struct dwarf_scope scopes[UNITS][SCOPES];
	struct dwarf_stretch stretches[STRETCHES]; /* ascending, with the units interleaved */
	size_t owners[STRETCHES];
	size_t stretch_count;
	struct symbol_range symbols[SYMBOLS];
	size_t symbol_count;
};

static uint64_t below(struct model *model, uint64_t limit)
{
	return hash_pair(++model->random, 0) % limit;
}

/* Every width up to `bits` is as likely as any other. */
static uint64_t number(struct model *model, unsigned int bits)
{
	return below(model, UINT64_C(1) << below(model, bits + 1));
}

static const char *string(struct model *model)
{
	return model->strings[below(model, STRINGS)];
}

static const char *string_or_none(struct model *model)
{
	return below(model, 8) ? string(model) : NULL;
}

/* Some are empty, some equal, and some cross several pages. */
static void invent_strings(struct model *model)
{
	for (size_t i = 0; i < STRINGS; i++) {
		size_t length = (size_t)number(model, 10);
		char *text = arena_array(&model->arena, length + 1, 1);
		for (size_t j = 0; j < length; j++)
			text[j] = (char)(1 + below(model, UINT8_MAX));
		model->strings[i] = text;
	}
}

static struct symv_frame invent_line(struct model *model)
{
	return (struct symv_frame){ NULL, string_or_none(model), (uint32_t)number(model, 32),
				    (uint32_t)number(model, 32), below(model, 4) ? 0 : (uint32_t)number(model, 32) };
}

static void invent_scopes(struct model *model, struct dwarf_scope *scopes)
{
	for (uint32_t i = 0; i < SCOPES; i++) {
		scopes[i] = (struct dwarf_scope){ .parent = DWARF_NO_SCOPE, .depth = 1 };
		if (i && below(model, 4)) {
			uint32_t parent = (uint32_t)below(model, i);
			scopes[i] = (struct dwarf_scope){ invent_line(model), parent, scopes[parent].depth + 1 };
		}
		scopes[i].frame.function = string_or_none(model);
		scopes[i].frame.function_line = (uint32_t)number(model, 32);
	}
}

static struct dwarf_place invent_place(struct model *model)
{
	struct dwarf_place place = { .scope = below(model, 8) ? (uint32_t)below(model, SCOPES) : DWARF_NO_SCOPE };
	place.has_line = place.scope == DWARF_NO_SCOPE || below(model, 8);
	if (place.has_line)
		place.line = invent_line(model);
	return place;
}

static void invent_stretches(struct model *model, uint64_t address)
{
	model->stretch_count = (size_t)below(model, STRETCHES + 1);
	for (size_t i = 0; i < model->stretch_count; i++) {
		address += i && !below(model, 10) ? number(model, 40) : 0;
		bool repeats = i && !below(model, 5);
		model->stretches[i] =
			(struct dwarf_stretch){ address, address + 1 + number(model, 40),
						repeats ? model->stretches[i - 1].place : invent_place(model) };
		model->owners[i] = i && below(model, 20) ? model->owners[i - 1] : (size_t)below(model, UNITS);
		address = model->stretches[i].end;
	}
}

static void invent_symbols(struct model *model, uint64_t address)
{
	model->symbol_count = (size_t)below(model, SYMBOLS + 1);
	for (size_t i = 0; i < model->symbol_count; i++) {
		struct symbol_range *range = &model->symbols[i];
		range->start = address + (below(model, 2) ? number(model, 40) : 0);
		range->end = address = range->start + 1 + number(model, 40);
		range->name = string(model);
		range->file = string_or_none(model);
		range->symbol_address = range->start - number(model, 40) % (range->start + 1);
		range->symbol_size = number(model, 63);
		range->alias_count = below(model, 3) ? 0 : (uint16_t)number(model, 8);
		range->peer_count = (uint8_t)below(model, range->alias_count + 1U);
		const char **aliases = arena_array(&model->arena, range->alias_count + 1U, sizeof(*aliases));
		for (size_t j = 0; j < range->alias_count; j++)
			aliases[j] = string(model);
		range->aliases = aliases;
	}
}

static struct blob *encode(struct model *model, int64_t string_allowance)
{
	scoped(unit_encoder_release) struct unit_encoder encoder = { 0 };
	struct encoded_unit units[UNITS] = { 0 };
	for (size_t i = 0; i < UNITS; i++) {
		struct dwarf_stretch own[STRETCHES];
		struct dwarf_whole_unit unit = { model->scopes[i], SCOPES, own };
		for (size_t j = 0; j < model->stretch_count; j++)
			if (model->owners[j] == i)
				own[unit.stretch_count++] = model->stretches[j];
		if (unit.stretch_count)
			assert_null(unit_encode(&encoder, &unit, &units[i]));
	}
	range_list symbols = { .items = model->symbols, .count = model->symbol_count };
	struct blob *blob;
	assert_null(index_join(&(struct index_parts){ units, UNITS, &symbols, string_allowance }, &key, &blob));
	return blob;
}

static void assert_same_text(const char *got, const char *expected)
{
	assert_int_equal(!got, !expected);
	if (got)
		assert_string_equal(got, expected);
}

static void check_symbol(const struct model *model, uint64_t address, const struct naming *got)
{
	struct symbol_range expected = { .symbol_address = address };
	for (size_t i = 0; i < model->symbol_count; i++)
		if (model->symbols[i].start <= address && address < model->symbols[i].end)
			expected = model->symbols[i];
	assert_same_text(got->symbol, expected.name);
	assert_same_text(got->symbol_file, expected.file);
	assert_int_equal(got->symbol_offset, address - expected.symbol_address);
	assert_int_equal(got->symbol_size, expected.symbol_size);
	assert_int_equal(got->peer_count, expected.peer_count);
	assert_int_equal(got->alias_count, expected.alias_count);
	for (size_t i = 0; i < expected.alias_count; i++)
		assert_string_equal(got->aliases[i], expected.aliases[i]);
}

static void check_frames(const struct model *model, uint64_t address, const struct naming *got)
{
	size_t found = 0;
	while (found < model->stretch_count && model->stretches[found].end <= address)
		found++;
	if (found == model->stretch_count || address < model->stretches[found].start) {
		assert_int_equal(got->frame_count, 0);
		return;
	}
	const struct dwarf_place *place = &model->stretches[found].place;
	const struct dwarf_scope *scopes = model->scopes[model->owners[found]];
	static const struct dwarf_scope none = { .parent = DWARF_NO_SCOPE, .depth = 1 };
	const struct dwarf_scope *scope = place->scope == DWARF_NO_SCOPE ? &none : &scopes[place->scope];
	assert_int_equal(got->frame_count, scope->depth);
	const struct symv_frame *site = &place->line;
	for (const struct symv_frame *frame = got->frames; frame < got->frames + got->frame_count; frame++) {
		assert_same_text(frame->function, scope->frame.function);
		assert_int_equal(frame->function_line, scope->frame.function_line);
		assert_same_text(frame->file, site->file);
		assert_int_equal(frame->line, site->line);
		assert_int_equal(frame->column, site->column);
		assert_int_equal(frame->discriminator, site->discriminator);
		site = &scope->frame;
		scope = scope->parent == DWARF_NO_SCOPE ? &none : &scopes[scope->parent];
	}
}

static int compare_addresses(const void *a, const void *b)
{
	return COMPARE(((const elf_vaddr *)a)->value, ((const elf_vaddr *)b)->value);
}

/* Both sides of every edge, ascending and distinct. */
static size_t list_edges(const struct model *model, elf_vaddr *ret)
{
	size_t count = 0;
	for (uint64_t back = 0; back <= 1; back++) {
		ret[count++].value = 0 - back;
		for (size_t i = 0; i < model->stretch_count; i++) {
			ret[count++].value = model->stretches[i].start - back;
			ret[count++].value = model->stretches[i].end - back;
		}
		for (size_t i = 0; i < model->symbol_count; i++) {
			ret[count++].value = model->symbols[i].start - back;
			ret[count++].value = model->symbols[i].end - back;
		}
	}
	qsort(ret, count, sizeof(*ret), compare_addresses);
	size_t distinct = 1;
	for (size_t i = 1; i < count; i++)
		if (ret[i].value != ret[distinct - 1].value)
			ret[distinct++] = ret[i];
	return distinct;
}

/* Small batches check only the pages that they read; large ones check all pages first. */
static void check_in_batches(struct model *model, struct blob *blob, size_t batch_size)
{
	elf_vaddr addresses[4 * (STRETCHES + SYMBOLS) + 2];
	size_t count = list_edges(model, addresses);
	struct naming *namings = arena_array(&model->arena, count, sizeof(*namings));
	struct naming_request request = { .lines = true, .inlines = true, .threads = 2, .arena = &model->arena };
	auto_index struct index *index = NULL;
	assert_null(index_open(blob, &key, &index, NULL));
	assert_non_null(index);
	for (size_t i = 0; i < count; i += batch_size)
		assert_null(index_name(index, addresses + i, MIN(batch_size, count - i), &request, namings + i));
	for (size_t i = 0; i < count; i++) {
		check_symbol(model, addresses[i].value, &namings[i]);
		check_frames(model, addresses[i].value, &namings[i]);
	}
}

static void invent(struct model *model, uint64_t seed)
{
	static const uint64_t bases[] = { 0, 0x401000, UINT64_C(0xffff800000000000) - (UINT64_C(1) << 50) };
	*model = (struct model){ .random = seed << 32 };
	invent_strings(model);
	for (size_t i = 0; i < UNITS; i++)
		invent_scopes(model, model->scopes[i]);
	invent_stretches(model, bases[seed % ARRAY_SIZE(bases)]);
	invent_symbols(model, bases[seed % ARRAY_SIZE(bases)]);
}

static void test_every_answer_comes_back(void **state)
{
	struct model model;
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		invent(&model, seed);
		auto_blob struct blob *blob = encode(&model, INT64_MAX);
		check_in_batches(&model, blob, 1 + seed % 4);
		check_in_batches(&model, blob, UINT16_MAX);
		arena_release(&model.arena);
	}
}

static void test_no_index_is_made_past_the_allowance(void **state)
{
	struct model model;
	invent(&model, 1);
	assert_null(encode(&model, 10));
	arena_release(&model.arena);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_answer_comes_back),
		cmocka_unit_test(test_no_index_is_made_past_the_allowance),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
