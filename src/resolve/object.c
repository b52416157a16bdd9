/* An object opens its namer on first use, so that only what some address needs is ever read. */
#include "resolve/capture.h"
#include "symbols/spelling.h"

static const char *label_of(const struct object_info *info, struct arena *arena)
{
	switch (info->kind) {
	case OBJECT_VDSO:
		return "[vdso]";
	case OBJECT_KERNEL:
		return "[kernel]";
	case OBJECT_BPF:
		return "[bpf]";
	case OBJECT_MODULE:
		return arena_printf(arena, "[%s]", info->name ? info->name : "module");
	case OBJECT_KERNEL_STUB:
		return arena_printf(arena, "[%s]", info->owner ? info->owner : "kernel");
	default:
		return info->name;
	}
}

bool object_init(struct symv_object *object, struct symv_capture *capture, const struct timeline_object *described)
{
	*object = (struct symv_object){
		.capture = capture,
		.info = &described->info,
		.contents = described->contents,
		.label = label_of(&described->info, &capture->arena),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	return object->label || !object_is_kernel_code(described->info.kind);
}

void object_release(struct symv_object *object)
{
	struct namer *namer = take_ptr(object->names.namer);
	if (namer)
		namer->ops->destroy(namer);
}

static namer_opener *opener_for(enum object_kind kind)
{
	if (kind == OBJECT_ELF || kind == OBJECT_VDSO || kind == OBJECT_GIVEN_ELF)
		return namer_open_elf;
	if (kind == OBJECT_PERF_MAP || kind == OBJECT_JITDUMP)
		return namer_open_jit;
	return object_is_kernel_code(kind) ? namer_open_kernel : NULL;
}

static struct symv_error *open_namer(struct symv_object *object)
{
	if (object->opened)
		return NULL;
	namer_opener *opener = opener_for(object->info->kind);
	struct namer_or_reason names = { .reason = object->info->missed };
	if (!names.reason && opener)
		TRY(opener(object, &names));
	if (!names.namer && !names.reason)
		names.reason =
			object->info->kind == OBJECT_UNDESCRIBED ? SYMV_REASON_NO_OBJECT : SYMV_REASON_UNSUPPORTED;
	object->names = names;
	object->opened = true;
	return NULL;
}

struct symv_error *object_name(const struct symv_object *shared, const object_offset *offsets, size_t count,
			       const struct naming_request *request, struct naming *ret)
{
	struct symv_object *object = (struct symv_object *)shared;
	hold_lock(&object->lock);
	TRY(open_namer(object));
	struct namer *namer = object->names.namer;
	if (namer)
		return namer->ops->name(namer, offsets, count, request, ret);
	for (size_t i = 0; i < count; i++)
		ret[i].reason = (uint8_t)object->names.reason;
	return NULL;
}

struct symv_error *object_find(const struct symv_object *shared, struct span name, name_match_visitor *visit,
			       void *context)
{
	struct symv_object *object = (struct symv_object *)shared;
	hold_lock(&object->lock);
	TRY(open_namer(object));
	struct namer *namer = object->names.namer;
	return namer && namer->ops->find ? namer->ops->find(namer, name, visit, context) : NULL;
}

struct symv_error *object_place(const struct symv_object *shared, object_offset offset, struct file_place *ret)
{
	struct symv_object *object = (struct symv_object *)shared;
	hold_lock(&object->lock);
	TRY(open_namer(object));
	struct namer *namer = object->names.namer;
	*ret = (struct file_place){ 0 };
	return namer && namer->ops->place ? namer->ops->place(namer, offset, ret) : NULL;
}

struct symv_error *location_pick_twin(const struct symv_location *return_address, const struct symv_result *callee,
				      ptrdiff_t *ret)
{
	struct symv_object *object = (struct symv_object *)return_address->object;
	hold_lock(&object->lock);
	struct namer *namer = object->names.namer;
	const char *called = NULL;
	if (namer && namer->ops->callee)
		TRY(namer->ops->callee(namer, (object_offset){ return_address->offset - 1 }, &called));
	size_t matches = 0;
	for (size_t i = 0; called && i <= callee->twins->count; i++) {
		const char *function = i ? callee->twins->linkage_names[i - 1]
					 : callee->linkage_frames[callee->frame_count - 1].function;
		if (spells_same_function(called, function)) {
			*ret = (ptrdiff_t)i;
			matches++;
		}
	}
	if (matches != 1)
		*ret = -1;
	return NULL;
}

enum symv_evidence location_evidence(const struct symv_location *location)
{
	const struct symv_object *object = location->object;
	enum symv_evidence evidence = evidence_weaker(object->names.namer->evidence, location->evidence);
	uint64_t flags = object->capture->opts.flags;
	if (evidence != SYMV_EVIDENCE_SNAPSHOT)
		return evidence;
	if (flags & SYMV_CAPTURE_STRICT)
		return SYMV_EVIDENCE_NONE;
	if (object->names.namer->lacks_witness || location->evidence == SYMV_EVIDENCE_FORCED)
		return flags & SYMV_CAPTURE_FORCE ? SYMV_EVIDENCE_FORCED : SYMV_EVIDENCE_NONE;
	return evidence;
}
