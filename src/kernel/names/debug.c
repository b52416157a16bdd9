#include "kernel/names/debug.h"

#include <elf.h>

#include "identity/identity.h"
#include "kernel/format/image.h"
#include "kernel/names/files.h"
#include "kernel/names/listing.h"
#include "kernel/names/role.h"
#include "resolve/capture.h"

struct kernel_debug {
	struct elf *image;
	struct names *names;
	struct placement placement;
};

void kernel_debug_destroy(struct kernel_debug *debug)
{
	if (!debug)
		return;
	names_destroy(debug->names);
	elf_unref(debug->image);
	placement_release(&debug->placement);
	free(debug);
}
DEFINE_SCOPED(struct kernel_debug, kernel_debug_destroy)

struct opening {
	const struct object_info *info;
	const struct kernel_symbols *symbols;
	struct span sections;
};

static struct symv_error *place_module(const struct opening *opening, const struct elf *image, struct placement *ret)
{
	struct loaded_module module = { opening->info->base, opening->sections, blob_bytes(opening->symbols->lines) };
	return module_image_place(image, &module, ret);
}

/* The slide is the distance between the file's anchor and the source's. */
static uint64_t linked_anchor(const struct opening *opening, const struct elf *vmlinux)
{
	struct kernel_landmarks landmarks = kernel_image_landmarks(vmlinux);
	return kernel_anchor_address(&landmarks, opening->info->anchor);
}

static struct symv_error *place_kernel(const struct opening *opening, const struct elf *vmlinux, struct placement *ret)
{
	uint64_t anchor = linked_anchor(opening, vmlinux);
	struct placed_code all = { .address = { anchor }, .size = -anchor };
	return anchor == 0 || array_append(&ret->pieces, all) ? NULL : error_no_memory();
}

/* Without a build ID, a file belongs to the code if kallsyms has its functions at the same distances. */
static struct symv_error *agrees_with_symbols(void *context, const struct elf *candidate, bool *ret)
{
	const struct opening *opening = context;
	const struct kernel_symbols *symbols = opening->symbols;
	if (opening->info->kind == OBJECT_KERNEL)
		return kernel_image_agrees(candidate, blob_bytes(symbols->lines),
					   symbols->base - linked_anchor(opening, candidate), ret);
	scoped(placement_release) struct placement placement = { 0 };
	TRY(place_module(opening, candidate, &placement));
	*ret = placement.agreeing && !placement.disagreeing;
	return NULL;
}

static const char *mismatch_outcome(bool force)
{
	return force ? "it is used because of --force" : "it is left unused, unless with --force";
}

/* All that can be compared without build IDs or kallsyms. */
static bool has_recorded_release(const struct symv_object *object, const struct elf *vmlinux, bool force)
{
	const char *recorded = kernel_sources_release(object->capture->kernel);
	struct span release = kernel_image_release(vmlinux);
	if (!recorded || release.size == 0 || span_is(release, recorded))
		return true;
	notice_warn(&object->capture->store->notices, "%s is of kernel %.*s, but the recording is from %s; %s",
		    vmlinux->name, SPAN_ARGS(release), recorded, mismatch_outcome(force));
	return false;
}

static struct symv_error *check_given(const struct symv_object *object, struct opening *opening,
				      const struct store_file *given, struct found_file *ret)
{
	struct symv_store *store = object->capture->store;
	const struct elf *vmlinux = given->elf;
	bool force = object->capture->opts.flags & SYMV_CAPTURE_FORCE, matches = true;
	if (object->info->build_id.size && vmlinux->build_id.size) {
		matches = build_id_matches(object->info->build_id, vmlinux->build_id);
		struct file_search search = { .build_id = object->info->build_id,
					      .path = "the kernel",
					      .force = force };
		if (!matches)
			store_warn_mismatch(store->files, vmlinux, &search);
	} else if (linked_anchor(opening, vmlinux) == 0) {
		notice_warn(&store->notices, "%s is left unused: it and the kernel's symbols must both list %s",
			    vmlinux->name, object->info->anchor ?: "_text or _stext");
		*ret = (struct found_file){ .reason = SYMV_REASON_UNVERIFIED };
		return NULL;
	} else if (opening->symbols->lines) {
		TRY(agrees_with_symbols(opening, vmlinux, &matches));
		if (!matches)
			notice_warn(&store->notices,
				    "%s is of another build than kallsyms, whose symbols lie elsewhere; %s",
				    vmlinux->name, mismatch_outcome(force));
	} else {
		matches = has_recorded_release(object, vmlinux, force);
	}
	if (matches || force)
		*ret = (struct found_file){ .file = { elf_ref(given->elf), given->version }, .forced = !matches };
	else
		*ret = (struct found_file){ .reason = SYMV_REASON_ID_MISMATCH };
	return NULL;
}

static struct symv_error *find_file(const struct symv_object *object, struct opening *opening, struct found_file *ret)
{
	struct kernel_sources *sources = object->capture->kernel;
	const struct store_file *given = kernel_sources_vmlinux(sources);
	bool is_module = object->info->kind == OBJECT_MODULE;
	if (!is_module && given->elf)
		return check_given(object, opening, given, ret);
	struct kernel_file_search search = {
		.module = is_module ? object->info->name ?: "" : NULL,
		.release = kernel_sources_release(sources),
		.build_id = object->info->build_id,
		.force = object->capture->opts.flags & SYMV_CAPTURE_FORCE,
		.accept = agrees_with_symbols,
		.context = opening,
	};
	/* Without an ID, only a file of the same release is worth comparing, and only kallsyms can vouch for it. */
	bool comparable = opening->symbols->lines && (search.release || given->elf);
	return search.build_id.size || comparable ? kernel_files_find(kernel_sources_files(sources), &search, ret)
						  : NULL;
}

struct symv_error *kernel_debug_open(const struct symv_object *object, const struct kernel_symbols *symbols,
				     struct kernel_debug_or_reason *ret)
{
	auto_blob struct blob *sections = NULL;
	TRY(kernel_object_content(object, CONTENT_SECTIONS, &sections));
	struct opening opening = { object->info, symbols, blob_bytes(sections) };
	auto_found_file struct found_file found = { 0 };
	TRY(find_file(object, &opening, &found));
	const struct elf *image = found.file.elf;
	if (!image) {
		ret->reason = found.reason == SYMV_REASON_NO_OBJECT ? SYMV_REASON_NONE : found.reason;
		return NULL;
	}
	scoped(kernel_debug_destroy_scoped) struct kernel_debug *debug = calloc(1, sizeof(*debug));
	if (!debug)
		return error_no_memory();
	TRY((object->info->kind == OBJECT_MODULE ? place_module : place_kernel)(&opening, image, &debug->placement));
	TRY(store_open_names(object->capture->store->files, NULL, &found.file, &debug->names));
	debug->image = elf_ref(found.file.elf);
	bool by_id = object->info->build_id.size && image->build_id.size;
	ret->evidence = found.forced ? SYMV_EVIDENCE_FORCED : by_id ? SYMV_EVIDENCE_BUILD_ID : SYMV_EVIDENCE_GIVEN;
	ret->debug = take_ptr(debug);
	return NULL;
}

void kernel_debug_place(const struct kernel_debug *debug, object_offset offset, struct file_place *ret)
{
	for (size_t i = 0; i < debug->placement.pieces.count; i++) {
		const struct placed_code *piece = &debug->placement.pieces.items[i];
		uint64_t inside = offset.value - piece->start.value;
		if (inside < piece->size)
			*ret = (struct file_place){ debug->names, { piece->address.value + inside } };
	}
}

struct symv_error *kernel_debug_name(struct kernel_debug *debug, const object_offset *offsets, size_t count,
				     const struct naming_request *request, struct naming *ret)
{
	auto_free elf_vaddr *addresses = calloc(count + 1, sizeof(*addresses));
	if (!addresses)
		return error_no_memory();
	size_t next = 0;
	for (size_t i = 0; i < debug->placement.pieces.count; i++) {
		const struct placed_code *piece = &debug->placement.pieces.items[i];
		while (next < count && offsets[next].value < piece->start.value)
			next++;
		size_t first = next;
		for (; next < count && offsets[next].value - piece->start.value < piece->size; next++)
			addresses[next].value = piece->address.value + (offsets[next].value - piece->start.value);
		if (next > first)
			TRY(names_lookup(debug->names, addresses + first, next - first, request, ret + first));
	}
	return NULL;
}

/* Only the forms that compilers use for a tracepoint's call. */
static bool follows_call(const struct elf *image, uint64_t address)
{
	enum {
		LONGEST = 5
	};
	struct span code = span_head(elf_bytes_at(image, (elf_vaddr){ address - LONGEST }), LONGEST);
	if (code.size < LONGEST)
		return false;
	if (image->machine == EM_X86_64)
		return code.data[0] == 0xe8 || (code.data[3] == 0xff && (code.data[4] & 0xf8) == 0xd0);
	struct cursor c = cursor_over(span_after(code, 1));
	uint32_t word = cursor_u32(&c);
	/* bl and blr */
	return image->machine == EM_AARCH64 && ((word & 0xfc000000) == 0x94000000 || (word & 0xfffffc1f) == 0xd63f0000);
}

struct symv_error *kernel_debug_follows_tracepoint(struct kernel_debug *debug, object_offset offset, bool *ret)
{
	*ret = false;
	for (size_t i = 0; i < debug->placement.pieces.count; i++) {
		const struct placed_code *piece = &debug->placement.pieces.items[i];
		uint64_t inside = offset.value - 1 - piece->start.value, address = piece->address.value + inside + 1;
		if (inside >= piece->size || !follows_call(debug->image, address))
			continue;
		scoped(arena_release) struct arena arena = { 0 };
		struct naming_request request = { .lines = true, .inlines = true, .threads = 1, .arena = &arena };
		struct naming call = { 0 };
		TRY(names_lookup(debug->names, &(elf_vaddr){ address - 1 }, 1, &request, &call));
		*ret = kernel_is_inlined_tracepoint(call.frames, call.frame_count) ||
		       kernel_role_of(call.symbol) == KERNEL_ROLE_TRACEPOINT;
	}
	return NULL;
}

struct finding {
	const struct kernel_debug *debug;
	name_match_visitor *visit;
	void *context;
};

static struct symv_error *visit_placed(void *context, const struct name_match *linked)
{
	const struct finding *finding = context;
	const struct placement *placement = &finding->debug->placement;
	for (size_t i = 0; i < placement->pieces.count; i++) {
		const struct placed_code *piece = &placement->pieces.items[i];
		uint64_t inside = linked->position - piece->address.value;
		if (inside < piece->size) {
			struct name_match match = { linked->symbol, piece->start.value + inside, linked->size };
			return finding->visit(finding->context, &match);
		}
	}
	return NULL;
}

struct symv_error *kernel_debug_find(struct kernel_debug *debug, struct span name, name_match_visitor *visit,
				     void *context)
{
	return names_find(debug->names, name, visit_placed, &(struct finding){ debug, visit, context });
}
