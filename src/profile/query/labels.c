#include "profile/query/labels.h"

#include "base/io/format.h"
#include "base/io/text.h"
#include "profile/query/stable_name.h"

/* The strings are numbers in labels.names. */
struct label_key {
	uint32_t name;
	uint32_t object;
	uint32_t file;
	uint32_t line;
	uint32_t flags;
};

const char *object_short_name(const char *object)
{
	const char *name = object[0] == '[' ? object : path_basename(object);
	return name[0] ? name : object;
}

void format_unnamed(struct buffer *out, const struct symv_result *result, enum unnamed_place place)
{
	struct span object = span_of_string(result->object ? object_short_name(result->object) : "unknown");
	if (span_starts_with(object, "[") && span_ends_with(object, "]"))
		object = span_of(object.data + 1, object.size - 2);
	buffer_u8(out, '[');
	buffer_append(out, object);
	bool by_function = place == UNNAMED_FUNCTION && (result->flags & SYMV_RESULT_NAMELESS_FUNCTION);
	if ((place == UNNAMED_OFFSET || by_function) && (result->flags & SYMV_RESULT_HAS_OFFSET)) {
		buffer_text(out, "+0x");
		format_hex(out, result->offset - (by_function ? result->symbol_offset : 0));
	}
	if (result->reason != SYMV_REASON_NONE) {
		buffer_text(out, ": ");
		buffer_text(out, symv_reason_name(result->reason));
	}
	buffer_u8(out, ']');
}

void format_twins(struct buffer *out, const struct symv_result *result)
{
	enum {
		LISTED_TWINS = 3
	};
	if (!result->twins)
		return;
	/* Instances of one generic function can have the same name once they are demangled. */
	const char *names[1 + LISTED_TWINS + 1] = { result->frames[result->frame_count - 1].function };
	size_t count = 1;
	for (size_t i = 0; i < result->twins->count && count < ARRAY_SIZE(names); i++) {
		size_t same = 0;
		while (same < count && strcmp(names[same], result->twins->names[i]) != 0)
			same++;
		if (same == count)
			names[count++] = result->twins->names[i];
	}
	if (count == ARRAY_SIZE(names)) {
		buffer_printf(out, " [or %zu others]", result->twins->count);
		return;
	}
	for (size_t i = 1; i < count; i++)
		buffer_printf(out, "%sor %s%s", i == 1 ? " [" : " ", names[i], i + 1 == count ? "]" : "");
}

static struct symv_error *note_builds(struct labels *labels, const struct profile *profile)
{
	for (size_t i = 0; i < profile->location_count; i++) {
		const struct symv_result *result = profile->locations[i].result;
		if (!(result->flags & SYMV_RESULT_NAMELESS_FUNCTION) || !result->object)
			continue;
		struct span build = span_of(result->build_id, result->build_id_size);
		uint32_t number = intern(&labels->object_names, span_of_string(object_short_name(result->object)));
		if (number == INTERN_NONE ||
		    (number == labels->object_builds.count && !array_append(&labels->object_builds, build)))
			return error_no_memory();
		if (!span_equal(labels->object_builds.items[number], build))
			labels->object_builds.items[number].size = 0;
	}
	return NULL;
}

/* An offset means nothing in another build. */
static enum unnamed_place place_to_show(const struct labels *labels, const struct symv_result *result)
{
	if (!labels->comparing)
		return labels->detail & LABEL_BY_LINE ? UNNAMED_OFFSET : UNNAMED_FUNCTION;
	uint32_t number =
		result->object ? intern_find(&labels->object_names, span_of_string(object_short_name(result->object)))
			       : INTERN_NONE;
	return number != INTERN_NONE && labels->object_builds.items[number].size ? UNNAMED_FUNCTION : UNNAMED_OBJECT;
}

/* Objects are renamed between builds, so a function's name must do, unless that would join two rows of one profile. */
static const char *object_to_compare(const struct labels *labels, struct span name, const struct label *label)
{
	const char *object = label->object ? object_short_name(label->object) : NULL;
	if (labels->detail & LABEL_NOT_BY_FUNCTION)
		return object;
	bool is_in_both = intern_find(&labels->objects[SIDE_NEW], span_of_string(object)) != INTERN_NONE &&
			  intern_find(&labels->objects[SIDE_BASE], span_of_string(object)) != INTERN_NONE;
	return is_in_both && intern_find(&labels->shared_names, name) != INTERN_NONE ? object : NULL;
}

static bool make_key(struct labels *labels, struct span name, const struct label *label, struct label_key *ret)
{
	*ret = (struct label_key){ .name = intern(&labels->names, name), .line = label->line };
	ret->flags = label->flags & LABEL_PLACEHOLDER;
	if (labels->detail & LABEL_BY_INLINING && !labels->comparing)
		ret->flags |= label->flags & LABEL_INLINED;
	if (labels->detail & LABEL_BY_OBJECT) {
		ret->flags |= label->flags & LABEL_KERNEL;
		ret->object =
			intern(&labels->names, span_of_string(labels->comparing ? object_to_compare(labels, name, label)
										: label->object));
	}
	if (labels->detail & (LABEL_BY_LINE | LABEL_BY_FILE)) {
		const char *file = labels->comparing && label->file ? path_basename(label->file) : label->file;
		ret->file = intern(&labels->names, span_of_string(file));
	}
	return ret->name != INTERN_NONE && ret->object != INTERN_NONE && ret->file != INTERN_NONE;
}

static struct symv_error *add_label(struct labels *labels, struct span name, struct label label, uint32_t *ret)
{
	struct label_key key;
	if (!make_key(labels, name, &label, &key))
		return error_no_memory();
	*ret = intern(&labels->keys, span_of(&key, sizeof(key)));
	if (*ret == INTERN_NONE)
		return error_no_memory();
	if (*ret == labels->list.count) {
		label.name = intern_string(&labels->names, key.name);
		return array_append(&labels->list, label) ? NULL : error_no_memory();
	}
	struct label *known = &labels->list.items[*ret];
	known->evidence = MAX(known->evidence, label.evidence);
	if (!(label.flags & LABEL_INLINED))
		known->flags &= (uint8_t)~LABEL_INLINED;
	return NULL;
}

struct symv_error *labels_add_placeholder(struct labels *labels, const char *name, uint32_t *ret)
{
	return add_label(labels, span_of_string(name), (struct label){ .flags = LABEL_PLACEHOLDER }, ret);
}

static void format_function(struct labels *labels, const struct profile_location *location, size_t index)
{
	const struct symv_result *result = location->result;
	const char *function = result->frame_count ? result->frames[index].function : NULL;
	labels->scratch.size = 0;
	if (!function) {
		format_unnamed(&labels->scratch, result, place_to_show(labels, result));
		return;
	}
	if (labels->comparing)
		format_stable_name(&labels->scratch, span_of_string(function));
	else
		buffer_text(&labels->scratch, function);
	namesakes_format(&labels->namesakes, location, index, &labels->scratch);
	if (index + 1 == result->frame_count)
		format_twins(&labels->scratch, result);
}

static struct symv_error *note_shared_names(struct labels *labels, const struct profile *profile, enum side side)
{
	scoped(intern_release) struct intern_table names = { 0 };
	auto_array ARRAY(const char *) objects = { 0 }; /* the first of each name */
	for (size_t i = 0; i < profile->location_count; i++) {
		const struct symv_result *result = profile->locations[i].result;
		if (!result->object)
			continue;
		const char *object = object_short_name(result->object);
		if (intern(&labels->objects[side], span_of_string(object)) == INTERN_NONE)
			return error_no_memory();
		for (size_t frame = 0; frame < result->frame_count; frame++) {
			format_function(labels, &profile->locations[i], frame);
			struct span name = buffer_span(&labels->scratch);
			uint32_t number = intern(&names, name);
			if (number == INTERN_NONE || (number == objects.count && !array_append(&objects, object)) ||
			    (strcmp(objects.items[number], object) != 0 &&
			     intern(&labels->shared_names, name) == INTERN_NONE))
				return error_no_memory();
		}
	}
	return buffer_check(&labels->scratch);
}

static struct symv_error *label_frame(struct labels *labels, const struct profile_location *location, size_t index,
				      uint32_t *ret)
{
	const struct symv_result *result = location->result;
	const struct symv_frame *frame = result->frame_count ? &result->frames[index] : NULL;
	bool by_line = labels->detail & LABEL_BY_LINE;
	struct label label = { .object = result->object, .reason = (uint8_t)result->reason };
	if (frame_kind_is_kernel(location->kind) || result->flags & SYMV_RESULT_KERNEL)
		label.flags |= LABEL_KERNEL;
	if (index + 1 < result->frame_count)
		label.flags |= LABEL_INLINED;
	if (frame)
		label.evidence = (uint8_t)result->evidence;
	if (frame && frame->file && labels->detail & (LABEL_BY_LINE | LABEL_BY_FILE)) {
		label.file = frame->file;
		label.line = by_line ? frame->line : 0;
	}
	if (labels->detail & LABEL_NOT_BY_FUNCTION)
		return add_label(labels, span_of_string(""), label, ret);

	format_function(labels, location, index);
	TRY(buffer_check(&labels->scratch));
	return add_label(labels, buffer_span(&labels->scratch), label, ret);
}

static struct symv_error *label_profile(struct labels *labels, const struct profile *profile, enum side side)
{
	struct label_run *runs = arena_array(&labels->arena, profile->location_count + 1, sizeof(*runs));
	if (!runs)
		return error_no_memory();
	labels->of_location[side] = runs;
	for (size_t i = 0; i < profile->location_count; i++) {
		size_t count = MAX(profile->locations[i].result->frame_count, 1);
		uint32_t *numbers = arena_array(&labels->arena, count, sizeof(*numbers));
		if (!numbers)
			return error_no_memory();
		for (size_t frame = 0; frame < count; frame++)
			TRY(label_frame(labels, &profile->locations[i], frame, &numbers[frame]));
		runs[i] = (struct label_run){ numbers, count };
	}
	return NULL;
}

struct symv_error *labels_build(const struct query_result *result, unsigned int detail, struct labels *ret)
{
	ret->detail = detail;
	ret->comparing = result->profiles[SIDE_BASE] != NULL;
	for (enum side side = 0; ret->comparing && side < SIDE_COUNT; side++)
		TRY(note_builds(ret, result->profiles[side]));
	if (!(detail & LABEL_NOT_BY_FUNCTION))
		TRY(namesakes_find(result, &ret->namesakes));
	for (enum side side = 0; ret->comparing && detail & LABEL_BY_OBJECT && side < SIDE_COUNT; side++)
		TRY(note_shared_names(ret, result->profiles[side], side));
	TRY(label_profile(ret, result->profiles[SIDE_NEW], SIDE_NEW));
	if (ret->comparing)
		TRY(label_profile(ret, result->profiles[SIDE_BASE], SIDE_BASE));
	return labels_add_placeholder(ret, LABEL_UNSAMPLED_NAME, &ret->unsampled);
}

void labels_release(struct labels *labels)
{
	free(labels->list.items);
	namesakes_release(&labels->namesakes);
	intern_release(&labels->object_names);
	free(labels->object_builds.items);
	intern_release(&labels->shared_names);
	for (enum side side = 0; side < SIDE_COUNT; side++)
		intern_release(&labels->objects[side]);
	intern_release(&labels->keys);
	intern_release(&labels->names);
	buffer_release(&labels->scratch);
	arena_release(&labels->arena);
}
