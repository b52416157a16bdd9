#include "capture/coding/names.h"

#include "capture/coding/wire.h"

enum {
	TAG_STRING = 1,
	TAG_PLACE = 2,

	PLACE_IS_RETURN = 1 << 0,
	PLACE_IS_IN_PERF_MAP = 1 << 1,
	KEPT_RESULT_FLAGS = SYMV_RESULT_HAS_OFFSET | SYMV_RESULT_KERNEL | SYMV_RESULT_NAMELESS_FUNCTION,
	/* Each takes a byte at least. */
	NUMBERS_OF_A_FRAME = 6,
};

void names_encoder_release(struct names_encoder *encoder)
{
	buffer_release(&encoder->out);
	intern_release(&encoder->strings);
	intern_release(&encoder->places);
	buffer_release(&encoder->scratch);
}

/* Writes the record unless it is there already. */
static uint32_t number_record(struct names_encoder *encoder, struct intern_table *table, uint64_t tag,
			      struct span payload)
{
	size_t known = table->keys.count;
	uint32_t number = intern(table, payload);
	encoder->out.failed |= number == INTERN_NONE;
	if (number == known) {
		buffer_uleb(&encoder->out, tag);
		buffer_uleb(&encoder->out, payload.size + (tag == TAG_STRING));
		buffer_append(&encoder->out, payload);
		buffer_fill(&encoder->out, 0, tag == TAG_STRING);
	}
	return number;
}

static void put_bytes(struct names_encoder *encoder, const void *data, size_t size)
{
	buffer_uleb(&encoder->scratch,
		    data ? number_record(encoder, &encoder->strings, TAG_STRING, span_of(data, size)) + 1 : 0);
}

static void put_string(struct names_encoder *encoder, const char *text)
{
	put_bytes(encoder, text, text ? strlen(text) : 0);
}

static void put_strings(struct names_encoder *encoder, const char *const *texts, size_t count)
{
	buffer_uleb(&encoder->scratch, count);
	for (size_t i = 0; i < count; i++)
		put_string(encoder, texts[i]);
}

/* Where a recording does not say where the kernel starts, an offset in it is the address itself. */
static bool reveals_address(const struct symv_result *result)
{
	return result->flags & SYMV_RESULT_KERNEL && (result->offset == result->address || result->offset > UINT32_MAX);
}

uint32_t names_encoder_add(struct names_encoder *encoder, const struct profile_location *location)
{
	const struct symv_result *result = location->result;
	uint32_t flags = result->flags & KEPT_RESULT_FLAGS & ~(reveals_address(result) ? SYMV_RESULT_HAS_OFFSET : 0U);
	const uint64_t numbers[] = {
		location->kind,
		(location->is_return ? PLACE_IS_RETURN : 0U) | (location->is_in_perf_map ? PLACE_IS_IN_PERF_MAP : 0U),
		flags,
		result->evidence,
		result->reason,
		flags & SYMV_RESULT_HAS_OFFSET ? result->offset : 0,
		result->symbol_offset,
		result->symbol_size,
	};
	struct buffer *place = &encoder->scratch;
	place->size = 0;
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		buffer_uleb(place, numbers[i]);
	put_string(encoder, result->object);
	put_bytes(encoder, result->build_id, result->build_id_size);
	put_string(encoder, result->symbol);
	put_string(encoder, result->symbol_file);
	buffer_uleb(place, result->frame_count);
	for (size_t i = 0; i < result->frame_count; i++) {
		const struct symv_frame *frame = &result->frames[i];
		put_string(encoder, frame->function);
		put_string(encoder, frame->file);
		buffer_uleb(place, frame->line);
		buffer_uleb(place, frame->column);
		buffer_uleb(place, frame->discriminator);
		buffer_uleb(place, frame->function_line);
	}
	put_strings(encoder, result->aliases, result->alias_count);
	put_strings(encoder, result->twins ? result->twins->names : NULL, result->twins ? result->twins->count : 0);
	encoder->out.failed |= place->failed;
	return number_record(encoder, &encoder->places, TAG_PLACE, buffer_span(place));
}

struct decoder {
	struct arena *arena;
	ARRAY(struct span) strings; /* without their NULs */
	struct cursor c;
	bool is_damaged;
	bool lacks_memory;
};

static void decoder_release(struct decoder *decoder)
{
	free(decoder->strings.items);
}

static uint64_t get_below(struct decoder *decoder, uint64_t limit)
{
	uint64_t number = cursor_uleb(&decoder->c);
	decoder->is_damaged |= number >= limit;
	return number < limit ? number : 0;
}

static struct span get_bytes(struct decoder *decoder)
{
	size_t number = (size_t)get_below(decoder, decoder->strings.count + 1);
	return number ? decoder->strings.items[number - 1] : span_of(NULL, 0);
}

static const char *get_string(struct decoder *decoder)
{
	return (const char *)get_bytes(decoder).data;
}

/* Room for as many items as the next number says. */
static void *get_room(struct decoder *decoder, size_t least_stored_size, size_t item_size, size_t *ret_count)
{
	*ret_count = (size_t)get_below(decoder, cursor_remaining(&decoder->c) / least_stored_size + 1);
	void *room = *ret_count ? arena_array(decoder->arena, *ret_count, item_size) : NULL;
	if (*ret_count && !room) {
		decoder->lacks_memory = true;
		*ret_count = 0;
	}
	return room;
}

static const char *const *get_strings(struct decoder *decoder, size_t *ret_count)
{
	const char **texts = get_room(decoder, 1, sizeof(*texts), ret_count);
	for (size_t i = 0; i < *ret_count; i++)
		decoder->is_damaged |= !(texts[i] = get_string(decoder));
	return texts;
}

static void get_frames(struct decoder *decoder, struct symv_result *result)
{
	struct symv_frame *frames = get_room(decoder, NUMBERS_OF_A_FRAME, sizeof(*frames), &result->frame_count);
	for (size_t i = 0; i < result->frame_count; i++) {
		frames[i].function = get_string(decoder);
		frames[i].file = get_string(decoder);
		frames[i].line = (uint32_t)cursor_uleb(&decoder->c);
		frames[i].column = (uint32_t)cursor_uleb(&decoder->c);
		frames[i].discriminator = (uint32_t)cursor_uleb(&decoder->c);
		frames[i].function_line = (uint32_t)cursor_uleb(&decoder->c);
		decoder->is_damaged |= !frames[i].function && frames[i].function_line;
	}
	result->frames = result->linkage_frames = frames;
}

static struct profile_location get_place(struct decoder *decoder)
{
	struct cursor *c = &decoder->c;
	struct profile_location place = { .mapping = PROFILE_NO_MAPPING,
					  .kind = (uint8_t)get_below(decoder, FRAME_KIND_COUNT) };
	uint64_t flags = cursor_uleb(c);
	place.is_return = flags & PLACE_IS_RETURN;
	place.is_in_perf_map = flags & PLACE_IS_IN_PERF_MAP;
	struct symv_result result = { .flags =
					      (uint32_t)(cursor_uleb(c) & KEPT_RESULT_FLAGS) | SYMV_RESULT_NO_ADDRESS };
	result.evidence = (enum symv_evidence)get_below(decoder, SYMV_EVIDENCE_FORCED + 1);
	result.reason = (enum symv_reason)get_below(decoder, SYMV_REASON_CODE_CHANGED + 1);
	result.offset = cursor_uleb(c);
	result.symbol_offset = cursor_uleb(c);
	result.symbol_size = cursor_uleb(c);
	result.object = get_string(decoder);
	struct span build_id = get_bytes(decoder);
	result.build_id = build_id.size ? build_id.data : NULL;
	result.build_id_size = build_id.size;
	result.symbol = get_string(decoder);
	result.symbol_file = get_string(decoder);
	get_frames(decoder, &result);
	result.aliases = get_strings(decoder, &result.alias_count);
	struct symv_twins twins = { 0 };
	twins.names = twins.linkage_names = get_strings(decoder, &twins.count);
	decoder->lacks_memory |= twins.count && !(result.twins = arena_copy(decoder->arena, &twins, sizeof(twins)));
	bool is_named = result.frame_count > 0;
	decoder->is_damaged |=
		cursor_failed(c) || is_named != !result.reason || is_named != !!result.evidence ||
		(twins.count && !(is_named && result.frames[result.frame_count - 1].function)) ||
		(span_is(span_of_string(result.object), PYTHON_OBJECT) && is_named && !result.frames->function);
	decoder->lacks_memory |= !(place.result = arena_copy(decoder->arena, &result, sizeof(result)));
	return place;
}

struct symv_error *names_decode(struct span bytes, struct arena *arena, named_places *ret, bool *ret_damaged)
{
	scoped(decoder_release) struct decoder decoder = { .arena = arena };
	struct cursor c = cursor_over(bytes);
	for (struct wire_record record;
	     !decoder.is_damaged && !decoder.lacks_memory && wire_next_record(&c, &record);) {
		struct span payload = record.payload;
		if (record.tag == TAG_STRING) {
			decoder.is_damaged = !payload.size || payload.data[payload.size - 1];
			decoder.lacks_memory = !array_append(&decoder.strings, span_head(payload, payload.size - 1));
		} else if (record.tag == TAG_PLACE) {
			decoder.c = cursor_over(payload);
			struct profile_location place = get_place(&decoder);
			decoder.lacks_memory |= !decoder.is_damaged && !array_append(ret, place);
		}
	}
	*ret_damaged = decoder.is_damaged || cursor_failed(&c);
	return decoder.lacks_memory ? error_no_memory() : NULL;
}
