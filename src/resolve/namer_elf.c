/* Names in a program, a library or the vDSO: turns the object's offsets into the addresses that its files speak of. */
#include "base/pages.h"
#include "resolve/capture.h"
#include "resolve/object_files.h"

struct elf_namer {
	struct namer namer;
	struct names *names;
	enum symv_reason reason; /* for what has no name, if a better file was refused */
	/* Offsets are file offsets in these segments; or, with `by_address`, addresses that lack `base`. */
	struct code_segment *segments;
	size_t segment_count;
	bool by_address;
	uint64_t base;
};

static struct elf_namer *elf_namer_of(struct namer *namer)
{
	return container_of(namer, struct elf_namer, namer);
}

static bool address_of(const struct elf_namer *self, object_offset offset, elf_vaddr *ret)
{
	if (self->by_address)
		return !__builtin_add_overflow(offset.value, self->base, &ret->value);
	return segments_address_of(self->segments, self->segment_count, (file_offset){ offset.value }, ret);
}

static struct symv_error *elf_name(struct namer *namer, const object_offset *offsets, size_t count,
				   const struct naming_request *request, struct naming *ret)
{
	const struct elf_namer *self = elf_namer_of(namer);
	auto_free elf_vaddr *addresses = pages_allocate(count, sizeof(*addresses));
	if (!addresses)
		return error_no_memory();
	/* Segments need not have the same order in memory as in the file, so each ascending run is one lookup. */
	for (size_t start = 0, end = 0; start < count; start = end = MAX(end, start + 1)) {
		while (end < count && address_of(self, offsets[end], &addresses[end]) &&
		       (end == start || addresses[end].value > addresses[end - 1].value))
			end++;
		if (end > start)
			TRY(names_lookup(self->names, addresses + start, end - start, request, ret + start));
	}
	for (size_t i = 0; self->reason && i < count; i++)
		if (!ret[i].symbol && !ret[i].frame_count)
			ret[i].reason = (uint8_t)self->reason;
	return NULL;
}

struct finding {
	const struct elf_namer *self;
	name_match_visitor *visit;
	void *context;
};

static struct symv_error *pass_on_match(void *context, const struct name_match *found)
{
	const struct finding *finding = context;
	const struct elf_namer *self = finding->self;
	file_offset offset = { found->position - self->base };
	if (!self->by_address &&
	    !segments_offset_of(self->segments, self->segment_count, (elf_vaddr){ found->position }, &offset))
		return NULL;
	return finding->visit(finding->context, &(struct name_match){ found->symbol, offset.value, found->size });
}

static struct symv_error *elf_find(struct namer *namer, struct span name, name_match_visitor *visit, void *context)
{
	const struct elf_namer *self = elf_namer_of(namer);
	return names_find(self->names, name, pass_on_match, &(struct finding){ self, visit, context });
}

static struct symv_error *elf_callee(struct namer *namer, object_offset call, const char **ret)
{
	const struct elf_namer *self = elf_namer_of(namer);
	elf_vaddr address;
	return address_of(self, call, &address) ? names_callee(self->names, address, ret) : NULL;
}

static struct symv_error *elf_place(struct namer *namer, object_offset offset, struct file_place *ret)
{
	const struct elf_namer *self = elf_namer_of(namer);
	if (address_of(self, offset, &ret->address))
		ret->names = self->names;
	return NULL;
}

static void elf_destroy(struct namer *namer)
{
	struct elf_namer *self = elf_namer_of(namer);
	names_destroy(self->names);
	free(self->segments);
	free(self);
}

static const struct namer_ops elf_ops = {
	.name = elf_name, .find = elf_find, .destroy = elf_destroy, .callee = elf_callee, .place = elf_place
};

/* The names may come from another capture's copy of the files, so that these can be closed. */
static struct symv_error *open_names(struct elf_namer *self, const struct symv_object *object,
				     struct object_files *files)
{
	const struct object_info *info = object->info;
	TRY(object_find_code_file(object, true, files));
	const struct elf *code = files->code.elf;
	/* A separate debug file cannot turn file offsets into addresses. */
	if (!code && !info->segment_count)
		return NULL;
	TRY(object_find_debug_file(object, files));
	if (!code && !files->debug.elf)
		return NULL;
	self->segment_count = object_files_segment_count(object, files);
	self->segments = calloc(self->segment_count + 1, sizeof(*self->segments));
	if (!self->segments)
		return error_no_memory();
	for (size_t i = 0; i < self->segment_count; i++)
		self->segments[i] = object_files_segment(object, files, i);
	self->by_address = info->kind == OBJECT_GIVEN_ELF;
	self->base = self->by_address && code ? given_file_base(code) : 0;
	return store_open_names(object->capture->store->files, &files->code, &files->debug, &self->names);
}

struct symv_error *namer_open_elf(const struct symv_object *object, struct namer_or_reason *ret)
{
	struct elf_namer *self = calloc(1, sizeof(*self));
	if (!self)
		return error_no_memory();
	auto_object_files struct object_files files = { 0 };
	struct symv_error *err = open_names(self, object, &files);
	self->namer = (struct namer){ &elf_ops, files.evidence };
	self->reason = files.reason;
	if (self->names) {
		ret->namer = &self->namer;
	} else {
		ret->reason = files.reason;
		elf_destroy(&self->namer);
	}
	return err;
}
