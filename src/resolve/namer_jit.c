/* Names for code that a process generated, from the perf map or jitdump that it wrote. */
#include "resolve/capture.h"
#include "store/store.h"
#include "symbols/jit/jitdump.h"
#include "symbols/jit/perf_map.h"

struct jit_namer {
	struct namer namer;
	struct blob *file;
	struct perf_map *map; /* one of these three */
	struct jitdump *dump;
	const struct timeline *timeline; /* has the lines of a perf map that was followed */
};

static void name_followed(const struct timeline *timeline, const object_offset *offsets, size_t count,
			  struct naming *ret)
{
	for (size_t i = 0; i < count; i++) {
		struct timeline_jit_symbol symbol = timeline_jit_symbol(timeline, offsets[i]);
		ret[i].symbol = symbol.name;
		ret[i].symbol_offset = symbol.offset;
		ret[i].symbol_size = symbol.size;
	}
}

static struct symv_error *jit_name(struct namer *namer, const object_offset *offsets, size_t count,
				   const struct naming_request *request, struct naming *ret)
{
	const struct jit_namer *jit = container_of(namer, struct jit_namer, namer);
	if (jit->dump)
		return jitdump_name(jit->dump, offsets, count, request, ret);
	if (jit->map)
		perf_map_name(jit->map, offsets, count, ret);
	else
		name_followed(jit->timeline, offsets, count, ret);
	return NULL;
}

static void jit_destroy(struct namer *namer)
{
	struct jit_namer *jit = container_of(namer, struct jit_namer, namer);
	perf_map_destroy(jit->map);
	jitdump_destroy(jit->dump);
	blob_unref(jit->file);
	free(jit);
}

static const struct namer_ops jit_ops = { .name = jit_name, .destroy = jit_destroy };

static struct symv_error *open_followed(const struct timeline *timeline, struct namer_or_reason *ret)
{
	struct jit_namer *jit = malloc(sizeof(*jit));
	if (!jit)
		return error_no_memory();
	*jit = (struct jit_namer){ .namer = { &jit_ops, SYMV_EVIDENCE_CAPTURED }, .timeline = timeline };
	ret->namer = &jit->namer;
	return NULL;
}

struct symv_error *namer_open_jit(const struct symv_object *object, struct namer_or_reason *ret)
{
	const struct symv_capture *capture = object->capture;
	if (timeline_object(capture->timeline, (object_id)(object - capture->objects))->is_followed)
		return open_followed(capture->timeline, ret);
	auto_blob struct blob *file = NULL;
	struct symv_error *err = content_load(&object->contents[CONTENT_FILE], CONTENT_FILE, &file);
	if (!file) {
		ret->reason = err ? SYMV_REASON_CORRUPT : SYMV_REASON_NO_OBJECT;
		return store_tolerate(object->capture->store->files, err);
	}
	struct jit_namer *jit = malloc(sizeof(*jit));
	if (!jit)
		return error_no_memory();
	bool is_dump = object->info->kind == OBJECT_JITDUMP;
	*jit = (struct jit_namer){ { &jit_ops, is_dump ? SYMV_EVIDENCE_CAPTURED : SYMV_EVIDENCE_SNAPSHOT },
				   blob_ref(file) };
	err = is_dump ? jitdump_create(blob_bytes(file), &jit->dump) : perf_map_create(blob_bytes(file), &jit->map);
	if (err)
		jit_destroy(&jit->namer);
	else
		ret->namer = &jit->namer;
	return err;
}
