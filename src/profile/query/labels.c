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

void format_unnamed(struct buffer *out, const struct symv_result *result, bool with_offset)
{
	struct span object = span_of_string(result->object ? object_short_name(result->object) : "unknown");
	if (span_starts_with(object, "[") && span_ends_with(object, "]"))
		object = span_of(object.data + 1, object.size - 2);
	buffer_u8(out, '[');
	buffer_append(out, object);
	if (with_offset && (result->flags & SYMV_RESULT_HAS_OFFSET)) {
		buffer_text(out, "+0x");
		format_hex(out, result->offset);
	}
	if (result->reason != SYMV_REASON_NONE) {
		buffer_text(out, ": ");
		buffer_text(out, symv_reason_name(result->reason));
	}
	buffer_u8(out, ']');
}

/* Paths change between builds, so a function's name must do; a row for a whole object has its file's name. */
static const char *object_to_compare(const struct labels *labels, const struct label *label)
{
	return labels->detail & LABEL_NOT_BY_FUNCTION && label->object ? object_short_name(label->object) : NULL;
}

static bool make_key(struct labels *labels, struct span name, const struct label *label, struct label_key *ret)
{
	*ret = (struct label_key){ .name = intern(&labels->names, name), .line = label->line };
	ret->flags = label->flags & LABEL_PLACEHOLDER;
	if (labels->detail & LABEL_BY_INLINING && !labels->comparing)
		ret->flags |= label->flags & LABEL_INLINED;
	if (labels->detail & LABEL_BY_OBJECT) {
		ret->flags |= label->flags & LABEL_KERNEL;
		ret->object = intern(&labels->names, span_of_string(labels->comparing ? object_to_compare(labels, label)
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
	if (frame && frame->function && !labels->comparing)
		return add_label(labels, span_of_string(frame->function), label, ret);

	labels->scratch.size = 0;
	if (frame && frame->function)
		format_stable_name(&labels->scratch, span_of_string(frame->function));
	else
		format_unnamed(&labels->scratch, result, by_line && !labels->comparing);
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
	TRY(label_profile(ret, result->profiles[SIDE_NEW], SIDE_NEW));
	if (ret->comparing)
		TRY(label_profile(ret, result->profiles[SIDE_BASE], SIDE_BASE));
	return labels_add_placeholder(ret, LABEL_UNSAMPLED_NAME, &ret->unsampled);
}

void labels_release(struct labels *labels)
{
	free(labels->list.items);
	intern_release(&labels->keys);
	intern_release(&labels->names);
	buffer_release(&labels->scratch);
	arena_release(&labels->arena);
}
