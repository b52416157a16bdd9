#include "capture/coding/manifest.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/io/text.h"
#include "capture/coding/wire.h"

#define MANIFEST_MAGIC "symvault capture\n"
/* A reader that took waits for plain events would count them, where it must add up their lengths. */
#define FEATURE_WAITS "waits"
#define FEATURE_NAMES "names"

/* The fields that are not in a layout below. */
enum {
	FIELD_VERSION = 1,
	FIELD_REQUIRED_FEATURE = 2,
	FIELD_SAMPLE_TYPE = 3,
};

#define RECORDING(field, type, member) WIRE_MEMBER(field, type, struct recording, member)
static const struct wire_member recording_layout[] = {
	RECORDING(4, WIRE_STRING, writer),         RECORDING(5, WIRE_STRING, hostname),
	RECORDING(6, WIRE_STRING, kernel_release), RECORDING(7, WIRE_STRING, boot_id),
	RECORDING(8, WIRE_SPAN, kernel_build_id),  RECORDING(9, WIRE_INTEGER, kernel_text_address),
	RECORDING(10, WIRE_INTEGER, elf_machine),  RECORDING(11, WIRE_INTEGER, cpu_count),
	RECORDING(12, WIRE_INTEGER, clock),        RECORDING(13, WIRE_INTEGER, start_ns),
	RECORDING(14, WIRE_BOOL, all_processes),   RECORDING(15, WIRE_BOOL, has_kernel_maps),
	RECORDING(16, WIRE_BOOL, is_snapshot),     RECORDING(17, WIRE_INTEGER, start_date_s),
	RECORDING(18, WIRE_STRING, command),       RECORDING(19, WIRE_BOOL, is_shrunk),
	RECORDING(20, WIRE_BOOL, is_of_damaged),   { 0 },
};

static const struct wire_member sample_type_layout[] = {
	WIRE_MEMBER(1, WIRE_STRING, struct sample_type, name),
	WIRE_MEMBER(2, WIRE_INTEGER, struct sample_type, flags),
	WIRE_MEMBER(3, WIRE_INTEGER, struct sample_type, unit),
	{ 0 },
};

/* CPU time is stored as a flag, and any other unit in a field of its own. */
#define STORED_FLAG_CPU_TIME (1U << 4)

static struct sample_type type_as_stored(struct sample_type type)
{
	if (type.unit == UNIT_CPU_TIME)
		return (struct sample_type){ .name = type.name, .flags = type.flags | STORED_FLAG_CPU_TIME };
	return type;
}

static struct sample_type type_from_stored(struct sample_type type)
{
	if (type.flags & STORED_FLAG_CPU_TIME)
		type.unit = UNIT_CPU_TIME;
	else if (type.unit != UNIT_WAIT_TIME)
		type.unit = UNIT_EVENTS;
	type.flags &= ~STORED_FLAG_CPU_TIME;
	return type;
}

void manifest_encode(struct buffer *out, const struct recording *recording)
{
	buffer_text(out, MANIFEST_MAGIC);
	wire_put_integer(out, FIELD_VERSION, CAPTURE_FORMAT_VERSION);
	wire_put_struct(out, recording_layout, recording);
	if (recording->is_shrunk)
		wire_put_bytes(out, FIELD_REQUIRED_FEATURE, span_of_string(FEATURE_NAMES));
	for (size_t i = 0; i < recording->sample_type_count; i++) {
		size_t mark = wire_begin(out, wire_bytes_tag(FIELD_SAMPLE_TYPE));
		const struct sample_type type = type_as_stored(recording->sample_types[i]);
		wire_put_struct(out, sample_type_layout, &type);
		wire_end(out, mark);
		if (type.unit == UNIT_WAIT_TIME)
			wire_put_bytes(out, FIELD_REQUIRED_FEATURE, span_of_string(FEATURE_WAITS));
	}
}

static struct symv_error *check_requirements(struct span fields, const char *file, size_t *ret_type_count)
{
	struct cursor c = cursor_over(fields);
	for (struct wire_field field; wire_next_field(&c, &field);) {
		if (field.number == FIELD_VERSION && field.integer > CAPTURE_FORMAT_VERSION)
			return error_new(SYMV_ERROR_UNSUPPORTED,
					 "%s: the capture has format version %" PRIu64 "; use a newer symvault", file,
					 field.integer);
		if (field.number == FIELD_REQUIRED_FEATURE && !span_is(field.bytes, FEATURE_WAITS) &&
		    !span_is(field.bytes, FEATURE_NAMES))
			return error_new(SYMV_ERROR_UNSUPPORTED,
					 "%s: the capture needs the feature \"%.*s\"; use a newer symvault", file,
					 SPAN_ARGS(field.bytes));
		*ret_type_count += field.number == FIELD_SAMPLE_TYPE;
	}
	return NULL;
}

static bool get_sample_types(struct span fields, struct sample_type *types)
{
	struct cursor c = cursor_over(fields);
	for (struct wire_field field; wire_next_field(&c, &field);) {
		if (field.number != FIELD_SAMPLE_TYPE)
			continue;
		struct sample_type type = { .name = "" };
		if (!wire_get_struct(field.bytes, sample_type_layout, &type))
			return false;
		*types++ = type_from_stored(type);
	}
	return true;
}

struct symv_error *manifest_decode(struct span bytes, struct arena *arena, struct recording *recording)
{
	if (!span_starts_with(bytes, MANIFEST_MAGIC))
		return error_new(SYMV_ERROR_INVALID, "%s: an archive, but not a capture", recording->name);
	struct span fields = span_after(bytes, strlen(MANIFEST_MAGIC));
	size_t type_count = 0;
	TRY(check_requirements(fields, recording->name, &type_count));
	fields.data = arena_copy(arena, fields.data, fields.size);
	struct sample_type *types = arena_array(arena, MIN(type_count, SAMPLE_TYPE_LIMIT), sizeof(*types));
	if (!fields.data || !types)
		return error_no_memory();
	if (type_count > SAMPLE_TYPE_LIMIT || !wire_get_struct(fields, recording_layout, recording) ||
	    !get_sample_types(fields, types))
		return error_new(SYMV_ERROR_CORRUPT, "%s: the capture's manifest is damaged", recording->name);
	if (recording->clock >= CLOCK_KIND_COUNT)
		recording->clock = CLOCK_KIND_UNKNOWN;
	recording->format = RECORDING_CAPTURE;
	recording->sample_types = types;
	recording->sample_type_count = type_count;
	return NULL;
}

struct member_name member_name_numbered(const char *prefix, uint64_t number)
{
	struct member_name name;
	snprintf(name.text, sizeof(name.text), "%s%08" PRIu64, prefix, number);
	return name;
}

bool member_name_parse(const char *name, const char *prefix, uint64_t *ret_number)
{
	struct span text = span_of_string(name);
	return span_starts_with(text, prefix) && text_parse_decimal(span_after(text, strlen(prefix)), ret_number);
}

struct member_name member_name_of_part(const struct content_ref *content, uint32_t part)
{
	static const char *const kinds[] = { "file", "debug", "symbols", "sections", "lines", "text", "names" };
	_Static_assert(ARRAY_SIZE(kinds) == CONTENT_KIND_COUNT, "each kind of content needs a name");
	struct member_name name;
	snprintf(name.text, sizeof(name.text), "objects/%" PRIu32 "/%s.%" PRIu32 ".%05" PRIu32, content->object,
		 kinds[content->kind], content->serial, part);
	return name;
}
