/* Encodes each unit on the thread that read it, and joins them into a volume. */
#include "symbols/index/format.h"
#include "symbols/index/index.h"
#include "symbols/index/join.h"

/* Names can be tails of one long string, or shared by any number of units: a small file could make endless work. */
enum {
	BASE_STRING_ALLOWANCE = 256 << 20,
	STRING_ALLOWANCE_PER_EFFORT = 4,
};

struct volume_part {
	struct unit_encoder encoder;
	ARRAY(struct encoded_unit) units;
};

void volume_builder_release(struct volume_builder *builder)
{
	for (size_t i = 0; i < builder->part_count; i++) {
		unit_encoder_release(&builder->parts[i].encoder);
		free(builder->parts[i].units.items);
	}
	free(builder->parts);
}

static struct symv_error *encode_one(struct dwarf_instalment *instalment, size_t number, unsigned int thread,
				     const struct dwarf_whole_unit *unit)
{
	struct volume_part *part = &container_of(instalment, struct volume_builder, instalment)->parts[thread];
	struct encoded_unit encoded;
	TRY(unit_encode(&part->encoder, unit, &encoded));
	encoded.number = number;
	return array_append(&part->units, encoded) ? NULL : error_no_memory();
}

struct symv_error *volume_start(struct volume_builder *builder, size_t first_unit, unsigned int threads)
{
	builder->instalment = (struct dwarf_instalment){ first_unit, .visit = encode_one, .end_unit = first_unit };
	builder->parts = calloc(MAX(threads, 1), sizeof(*builder->parts));
	builder->part_count = builder->parts ? MAX(threads, 1) : 0;
	return builder->parts ? NULL : error_no_memory();
}

static int compare_numbers(const void *a, const void *b)
{
	return COMPARE(((const struct encoded_unit *)a)->number, ((const struct encoded_unit *)b)->number);
}

struct symv_error *volume_finish(struct volume_builder *builder, const struct dwarf *dwarf, const range_list *symbols,
				 const struct digest *key, struct blob **ret)
{
	*ret = NULL;
	const struct dwarf_instalment *instalment = &builder->instalment;
	if (!dwarf_is_intact(dwarf) || (!instalment->is_last && instalment->end_unit <= instalment->first_unit))
		return NULL;
	auto_array ARRAY(struct encoded_unit) units = { 0 };
	for (const struct volume_part *part = builder->parts; part < builder->parts + builder->part_count; part++)
		for (size_t i = 0; i < part->units.count; i++)
			if (!array_append(&units, part->units.items[i]))
				return error_no_memory();
	array_sort(units.items, units.count, sizeof(*units.items), compare_numbers);
	const struct index_parts parts = {
		.units = units.items,
		.unit_count = units.count,
		.symbols = instalment->is_last ? symbols : &(range_list){ 0 },
		.string_allowance =
			BASE_STRING_ALLOWANCE + STRING_ALLOWANCE_PER_EFFORT * (int64_t)dwarf_effort(dwarf).full_read,
		.next_unit = instalment->is_last ? INDEX_LAST_VOLUME : (uint32_t)instalment->end_unit,
	};
	return index_join(&parts, key, ret);
}

struct symv_error *index_build(struct dwarf *dwarf, const range_list *symbols, const struct digest *key,
			       unsigned int threads, struct blob **ret)
{
	scoped(volume_builder_release) struct volume_builder builder = { 0 };
	scoped(arena_release) struct arena arena = { 0 };
	TRY(volume_start(&builder, 0, threads));
	TRY(dwarf_name_with(dwarf, NULL, 0, &(struct naming_request){ .threads = threads, .arena = &arena },
			    &builder.instalment, NULL));
	return volume_finish(&builder, dwarf, symbols, key, ret);
}
