#include "symbols/index/unit.h"

#include "symbols/index/format.h"

/* So that the length fits beside the flags. */
#define LONGEST_STRETCH (UINT64_MAX >> STRETCH_FLAG_BITS)

void unit_encoder_release(struct unit_encoder *encoder)
{
	arena_release(&encoder->arena);
	buffer_release(&encoder->bytes);
	map_release(&encoder->string_numbers);
	free(encoder->strings.items);
	free(encoder->scope_offsets.items);
	free(encoder->blocks.items);
}

/* Room is reserved once a record, not once a number as in buffer_uleb(): there are millions. */
static uint8_t *put(uint8_t *out, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		*out++ = (uint8_t)(number | 0x80);
	*out++ = (uint8_t)number;
	return out;
}

static uint32_t string_number(struct unit_encoder *encoder, const char *string)
{
	if (!string)
		return 0;
	uint64_t number = map_get(&encoder->string_numbers, (uintptr_t)string);
	if (number == MAP_ABSENT) {
		number = encoder->strings.count + 1;
		encoder->failed |= !array_append(&encoder->strings, string) ||
				   !map_put(&encoder->string_numbers, (uintptr_t)string, number);
	}
	return (uint32_t)number;
}

/* Its parent must have been written. */
static void write_scope(struct unit_encoder *encoder, const struct dwarf_scope *scope, uint32_t *ret_offset)
{
	struct buffer *bytes = &encoder->bytes;
	uint8_t *out = buffer_room(bytes, INDEX_LONGEST_RECORD);
	*ret_offset = (uint32_t)bytes->size;
	if (!out)
		return;
	bool is_inlined = scope->parent != DWARF_NO_SCOPE;
	uint64_t distance = is_inlined ? bytes->size - encoder->scope_offsets.items[scope->parent] : 0;
	out = put(out, distance << 1 | (scope->frame.discriminator != 0));
	out = put(out, string_number(encoder, scope->frame.function));
	out = put(out, scope->frame.function_line);
	if (is_inlined) {
		out = put(out, string_number(encoder, scope->frame.file));
		out = put(out, scope->frame.line);
		out = put(out, scope->frame.column);
	} else {
		out = put(out, scope->extent.start);
		out = put(out, scope->extent.size);
		out = put(out, string_number(encoder, scope->twin));
	}
	if (scope->frame.discriminator)
		out = put(out, scope->frame.discriminator);
	bytes->size = (size_t)(out - bytes->data);
}

/* Leaves out those that no stretch reaches, such as C++ functions for which another unit answers. */
static void write_scopes(struct unit_encoder *encoder, const struct dwarf_whole_unit *unit)
{
	/* Until it is written, a scope's offset says whether it is needed. */
	uint32_t *offsets = encoder->scope_offsets.items;
	for (size_t i = 0; i < unit->scope_count; i++)
		offsets[i] = false;
	for (size_t i = 0; i < unit->stretch_count; i++)
		for (uint32_t scope = unit->stretches[i].place.scope; scope != DWARF_NO_SCOPE && !offsets[scope];
		     scope = unit->scopes[scope].parent)
			offsets[scope] = true;
	/* Offset zero is "no scope". */
	buffer_u8(&encoder->bytes, 0);
	for (size_t i = 0; i < unit->scope_count; i++)
		if (offsets[i])
			write_scope(encoder, &unit->scopes[i], &offsets[i]);
}

static bool same_answer(const struct dwarf_place *a, const struct dwarf_place *b)
{
	return a->line.line == b->line.line && a->line.column == b->line.column && a->scope == b->scope &&
	       a->line.file == b->line.file && a->line.discriminator == b->line.discriminator &&
	       a->has_line == b->has_line;
}

static uint32_t scope_offset(const struct unit_encoder *encoder, const struct dwarf_place *place)
{
	return place->scope == DWARF_NO_SCOPE ? 0 : encoder->scope_offsets.items[place->scope];
}

static uint8_t *put_stretch(struct unit_encoder *encoder, uint8_t *out, uint64_t length,
			    const struct dwarf_place *place, const struct dwarf_place *before)
{
	bool new_scope = place->scope != before->scope;
	bool new_file = place->line.file != before->line.file || place->has_line != before->has_line;
	out = put(out, MIN(length, LONGEST_STRETCH) << STRETCH_FLAG_BITS | (new_scope ? STRETCH_NEW_SCOPE : 0U) |
			       (new_file ? STRETCH_NEW_FILE : 0U) |
			       (place->line.discriminator ? STRETCH_DISCRIMINATOR : 0U));
	out = put(out, zigzag_encode(place->line.line - before->line.line));
	out = put(out, place->line.column);
	if (new_scope)
		out = put(out, zigzag_encode(scope_offset(encoder, place) - scope_offset(encoder, before)));
	if (new_file)
		out = put(out, place->has_line ? string_number(encoder, place->line.file) + 1 : STRETCH_WITHOUT_LINE);
	return place->line.discriminator ? put(out, place->line.discriminator) : out;
}

/* A block holds stretches with no gap between them. Gives the first that is left. */
static const struct dwarf_stretch *write_block(struct unit_encoder *encoder, const struct dwarf_stretch *next,
					       const struct dwarf_stretch *end)
{
	static const struct dwarf_place nowhere = { .scope = DWARF_NO_SCOPE };
	uint8_t stretches[INDEX_STRETCHES_PER_BLOCK * INDEX_LONGEST_RECORD];
	uint8_t *out = stretches;
	const struct dwarf_place *before = &nowhere;
	uint64_t address = next->start;
	encoder->failed |= !array_append(&encoder->blocks, (struct keyed){ address, encoder->bytes.size });
	for (size_t i = 0; i < INDEX_STRETCHES_PER_BLOCK && next < end && next->start == address; i++) {
		const struct dwarf_stretch *first = next;
		do
			address = next++->end;
		while (next < end && next->start == address && same_answer(&next->place, &first->place));
		out = put_stretch(encoder, out, address - first->start, &first->place, before);
		before = &first->place;
	}
	buffer_uleb(&encoder->bytes, encoder->bytes.size);
	buffer_uleb(&encoder->bytes, (size_t)(out - stretches));
	buffer_append(&encoder->bytes, span_of(stretches, (size_t)(out - stretches)));
	return next;
}

struct symv_error *unit_encode(struct unit_encoder *encoder, const struct dwarf_whole_unit *unit,
			       struct encoded_unit *ret)
{
	encoder->bytes.size = encoder->strings.count = encoder->blocks.count = 0;
	map_release(&encoder->string_numbers);
	if (!array_reserve(&encoder->scope_offsets, unit->scope_count))
		return error_no_memory();
	write_scopes(encoder, unit);
	for (const struct dwarf_stretch *next = unit->stretches, *end = next + unit->stretch_count; next < end;)
		next = write_block(encoder, next, end);
	TRY(buffer_check(&encoder->bytes));

	struct arena *arena = &encoder->arena;
	*ret = (struct encoded_unit){
		.bytes = span_of(arena_copy(arena, encoder->bytes.data, encoder->bytes.size), encoder->bytes.size),
		.strings = arena_copy(arena, encoder->strings.items, encoder->strings.count * sizeof(const char *)),
		.string_count = encoder->strings.count,
		.blocks = arena_copy(arena, encoder->blocks.items, encoder->blocks.count * sizeof(struct keyed)),
		.block_count = encoder->blocks.count,
	};
	return encoder->failed || !ret->bytes.data || !ret->strings || !ret->blocks ? error_no_memory() : NULL;
}
