/* Locations that are given as a build ID and a file offset, with no process. */
#include "identity/identity.h"
#include "resolve/capture.h"

/* Makes an object that has nothing but its ID, for the store to find a file for. */
static struct symv_object *make_bare_object(struct symv_capture *capture, struct span build_id, enum symv_reason missed)
{
	struct timeline_object *described = arena_array(&capture->arena, 1, sizeof(*described));
	struct symv_object *object = arena_array(&capture->arena, 1, sizeof(*object));
	if (!described || !object)
		return NULL;
	described->info = (struct object_info){ .kind = OBJECT_ELF, .build_id = build_id, .missed = missed };
	return object_init(object, capture, described) ? object : NULL;
}

/* In what an offset means. */
static bool differ(const struct object_info *a, const struct object_info *b)
{
	for (size_t i = 0; i < MIN(a->segment_count, b->segment_count); i++)
		if (a->segments[i].offset.value != b->segments[i].offset.value)
			return true;
	return identity_of_digests(&a->code_digest, &b->code_digest) == IDENTITY_DIFFERENT;
}

static struct symv_object *choose_object(struct symv_capture *capture, struct span build_id)
{
	struct symv_object *found = NULL;
	for (size_t i = 1; i < capture->object_count; i++) {
		struct symv_object *object = &capture->objects[i];
		const struct object_info *info = object->info;
		if ((info->kind != OBJECT_ELF && info->kind != OBJECT_VDSO) || info->missed ||
		    !build_id_matches(build_id, info->build_id))
			continue;
		if (found && differ(found->info, info))
			return make_bare_object(capture, build_id, SYMV_REASON_AMBIGUOUS);
		if (!found || !content_present(&found->contents[CONTENT_FILE]))
			found = object;
	}
	return found ? found : make_bare_object(capture, build_id, SYMV_REASON_NONE);
}

struct symv_error *symv_locate_build_id(struct symv_capture *capture, const uint8_t *build_id, size_t build_id_size,
					uint64_t offset, uint32_t query_flags, struct symv_location *ret)
{
	if (build_id_size == 0)
		return error_new(SYMV_ERROR_INVALID, "a build ID cannot be empty");
	if (query_flags & ~(uint32_t)SYMV_QUERY_RETURN_ADDRESS)
		return error_new(SYMV_ERROR_UNSUPPORTED,
				 "a query has a flag that symvault %s lacks; upgrade the library", symv_version());
	hold_lock(&capture->lock);
	if (!array_reserve(&capture->by_build_id, capture->build_ids.keys.count + 1))
		return error_no_memory();
	uint32_t number = intern(&capture->build_ids, span_of(build_id, build_id_size));
	if (number == INTERN_NONE)
		return error_no_memory();
	if (number == capture->by_build_id.count)
		capture->by_build_id.items[capture->by_build_id.count++] = NULL;
	struct symv_object **object = &capture->by_build_id.items[number];
	if (!*object)
		*object = choose_object(capture, capture->build_ids.keys.items[number]);
	if (!*object)
		return error_no_memory();
	*ret = (struct symv_location){
		.object = *object,
		.offset = offset,
		.flags = offset ? query_flags : query_flags & ~(uint32_t)SYMV_QUERY_RETURN_ADDRESS,
		.evidence = SYMV_EVIDENCE_BUILD_ID,
		.reason = (uint16_t)(*object)->info->missed,
	};
	return NULL;
}
