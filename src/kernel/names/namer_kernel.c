/* The kernel and its modules: symbols from kallsyms, and lines from a debug file. Either is enough for a name. */
#include "kernel/names/debug.h"
#include "resolve/capture.h"
#include "store/store.h"

struct kernel_namer {
	struct namer namer;
	const struct symv_object *object;
	struct shared_table *shared;
	struct kernel_symbols symbols; /* a copy of its, whose lines are borrowed */
	struct kernel_debug_or_reason file;
	bool file_sought;
	bool frugal; /* the symbols are loaded for each call, and not kept */
};

static void drop_symbols(struct kernel_namer *namer)
{
	shared_table_unref(take_ptr(namer->shared));
	namer->symbols.lines = NULL;
}

static struct symv_error *load_symbols(struct kernel_namer *namer)
{
	TRY(shared_table_get(namer->object, &namer->shared));
	namer->symbols = namer->shared->symbols;
	return NULL;
}

static struct symv_error *name_from_table(const struct kernel_namer *namer, const object_offset *offsets, size_t count,
					  struct arena *arena, struct naming *ret)
{
	hold_lock(&namer->shared->lock);
	return kallsyms_table_name(&namer->shared->table, namer->symbols.base, offsets, count, arena, ret);
}

static struct symv_error *find_in_table(const struct kernel_namer *namer, struct span name, name_match_visitor *visit,
					void *context)
{
	if (!namer->shared)
		return NULL;
	hold_lock(&namer->shared->lock);
	return kallsyms_table_find(&namer->shared->table, namer->symbols.base, name, visit, context);
}

static struct symv_error *begin_call(struct kernel_namer *namer)
{
	return namer->frugal ? load_symbols(namer) : NULL;
}

static struct symv_error *end_call(struct kernel_namer *namer, struct symv_error *err)
{
	if (namer->frugal)
		drop_symbols(namer);
	return err;
}

static struct symv_error *seek_file(struct kernel_namer *namer)
{
	if (namer->file_sought)
		return NULL;
	namer->file_sought = true;
	return kernel_debug_open(namer->object, &namer->symbols, &namer->file);
}

/* kallsyms's symbol stays, so that names do not depend on the file, unless the file knows a closer one. */
static struct symv_error *merge(const struct naming *from_file, struct arena *arena, struct naming *ret)
{
	if (!ret->symbol || (from_file->symbol && from_file->symbol_offset < ret->symbol_offset)) {
		*ret = *from_file;
		return NULL;
	}
	if (from_file->symbol && from_file->symbol_offset == ret->symbol_offset && from_file->symbol_size)
		ret->symbol_size = from_file->symbol_size;
	if (from_file->frame_count == 0)
		return NULL;
	struct symv_frame *frames = arena_copy(arena, from_file->frames, from_file->frame_count * sizeof(*frames));
	if (!frames)
		return error_no_memory();
	/* Assembly has lines but no functions, and kallsyms also knows the labels inside it. */
	struct symv_frame *outermost = &frames[from_file->frame_count - 1];
	if (!outermost->function || (from_file->symbol && from_file->symbol_offset > ret->symbol_offset &&
				     strcmp(outermost->function, from_file->symbol) == 0))
		outermost->function = ret->symbol;
	ret->frames = frames;
	ret->frame_count = from_file->frame_count;
	return NULL;
}

static struct symv_error *name_offsets(struct kernel_namer *namer, const object_offset *offsets, size_t count,
				       const struct naming_request *request, struct naming *ret)
{
	if (!namer->symbols.lines)
		return namer->file.debug ? kernel_debug_name(namer->file.debug, offsets, count, request, ret) : NULL;
	TRY(name_from_table(namer, offsets, count, request->arena, ret));
	if (request->lines || request->inlines)
		TRY(seek_file(namer));
	if (!namer->file.debug)
		return NULL;
	auto_free struct naming *from_file = calloc(count + 1, sizeof(*from_file));
	if (!from_file)
		return error_no_memory();
	TRY(kernel_debug_name(namer->file.debug, offsets, count, request, from_file));
	for (size_t i = 0; i < count; i++)
		TRY(merge(&from_file[i], request->arena, &ret[i]));
	return NULL;
}

static struct symv_error *kernel_name(struct namer *base, const object_offset *offsets, size_t count,
				      const struct naming_request *request, struct naming *ret)
{
	struct kernel_namer *namer = container_of(base, struct kernel_namer, namer);
	return end_call(namer, begin_call(namer) ?: name_offsets(namer, offsets, count, request, ret));
}

struct counted_visitor {
	name_match_visitor *visit;
	void *context;
	size_t count;
};

static struct symv_error *count_match(void *context, const struct name_match *match)
{
	struct counted_visitor *counted = context;
	counted->count++;
	return counted->visit(counted->context, match);
}

static struct symv_error *kernel_find(struct namer *base, struct span name, name_match_visitor *visit, void *context)
{
	struct kernel_namer *namer = container_of(base, struct kernel_namer, namer);
	struct counted_visitor counted = { visit, context, 0 };
	TRY(end_call(namer, begin_call(namer) ?: find_in_table(namer, name, count_match, &counted)));
	/* Most kernels leave their variables out of kallsyms. */
	return counted.count == 0 && namer->file.debug ? kernel_debug_find(namer->file.debug, name, visit, context)
						       : NULL;
}

static struct symv_error *kernel_place(struct namer *base, object_offset offset, struct file_place *ret)
{
	struct kernel_namer *namer = container_of(base, struct kernel_namer, namer);
	TRY(end_call(namer, begin_call(namer) ?: seek_file(namer)));
	if (namer->file.debug)
		kernel_debug_place(namer->file.debug, offset, ret);
	return NULL;
}

static void kernel_destroy(struct namer *base)
{
	struct kernel_namer *namer = container_of(base, struct kernel_namer, namer);
	kernel_debug_destroy(namer->file.debug);
	drop_symbols(namer);
	free(namer);
}

static const struct namer_ops ops = {
	.name = kernel_name, .find = kernel_find, .destroy = kernel_destroy, .place = kernel_place
};

void kernel_namers_trim(const struct symv_capture *capture)
{
	for (size_t i = 1; i < capture->object_count; i++) {
		struct symv_object *object = &capture->objects[i];
		hold_lock(&object->lock);
		if (!object->names.namer || object->names.namer->ops != &ops)
			continue;
		struct kernel_namer *namer = container_of(object->names.namer, struct kernel_namer, namer);
		namer->frugal |= namer->symbols.lines != NULL;
		drop_symbols(namer);
	}
}

struct symv_error *kernel_follows_tracepoint(const struct symv_object *asked, object_offset offset, bool *ret)
{
	*ret = false;
	if (asked->info->kind != OBJECT_KERNEL && asked->info->kind != OBJECT_MODULE)
		return NULL;
	/* This opens the namer. */
	scoped(arena_release) struct arena arena = { 0 };
	TRY(object_name(asked, &offset, 1, &(struct naming_request){ .threads = 1, .arena = &arena },
			&(struct naming){ 0 }));
	struct symv_object *object = &asked->capture->objects[asked - asked->capture->objects];
	hold_lock(&object->lock);
	if (!object->names.namer)
		return NULL;
	struct kernel_namer *namer = container_of(object->names.namer, struct kernel_namer, namer);
	TRY(end_call(namer, begin_call(namer) ?: seek_file(namer)));
	return namer->file.debug ? kernel_debug_follows_tracepoint(namer->file.debug, offset, ret) : NULL;
}

static struct symv_error *load(struct kernel_namer *namer)
{
	const struct symv_object *object = namer->object;
	struct kernel_sources *sources = object->capture->kernel;
	const struct kernel_symbols *symbols = &namer->symbols;
	TRY(load_symbols(namer));
	/* Beside kallsyms, a file is only looked for once lines are wanted. */
	if (!symbols->lines || (object->info->kind == OBJECT_KERNEL && kernel_sources_vmlinux(sources)->elf))
		TRY(seek_file(namer));
	bool file_decides = namer->file.debug && (!symbols->lines || namer->file.evidence == SYMV_EVIDENCE_FORCED ||
						  namer->file.evidence == SYMV_EVIDENCE_BUILD_ID);
	namer->namer.evidence =
		file_decides && symbols->evidence != SYMV_EVIDENCE_FORCED ? namer->file.evidence : symbols->evidence;
	return NULL;
}

struct symv_error *namer_open_kernel(const struct symv_object *object, struct namer_or_reason *ret)
{
	if (object->info->kind == OBJECT_BPF || object->info->kind == OBJECT_KERNEL_STUB)
		return namer_open_generated(object, ret);
	struct kernel_namer *namer = calloc(1, sizeof(*namer));
	if (!namer)
		return error_no_memory();
	namer->namer.ops = &ops;
	namer->object = object;
	struct symv_error *err = load(namer);
	if (!err && (namer->symbols.lines || namer->file.debug)) {
		*ret = (struct namer_or_reason){ .namer = &namer->namer };
		return NULL;
	}
	*ret = (struct namer_or_reason){ .reason = namer->file.reason ?: namer->symbols.reason };
	kernel_destroy(&namer->namer);
	return err;
}
