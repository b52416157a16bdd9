/*
 * A core lists mapped files by path alone, and a path proves nothing. It also holds the first page of each ELF file,
 * which has the build ID and says where the rest belongs. A mapping takes its identity from that page.
 */
#include "input/core/images.h"

#include "base/containers/intern.h"
#include "elf/notes.h"
#include "identity/identity.h"
#include "model/mapping_name.h"

enum {
	FIRST_PAGE_SIZE = 4096,
};

/* A file as the loader placed it. */
struct image {
	struct elf *headers; /* of its first page */
	const char *path;
	uint64_t bias;
	object_id object; /* once some of its code is mapped */
};

struct code_emitter {
	const struct core_file *core;
	struct event_sink *sink;
	struct image image; /* the last one that began */
	bool has_headers;   /* of any file */
	struct intern_table paths;
	ARRAY(object_id) objects;                      /* by path */
	ARRAY(const struct core_mapped_file *) strays; /* possible code that belongs to no image */
};

static void code_emitter_release(struct code_emitter *self)
{
	elf_unref(self->image.headers);
	intern_release(&self->paths);
	free(self->objects.items);
	free(self->strays.items);
}

static struct symv_error *emit_mapping(const struct code_emitter *self, const struct core_mapped_file *range,
				       object_id object)
{
	const struct event_mapping mapping = {
		.start = range->start,
		.size = range->size,
		.offset = { range->offset.value },
		.object = object,
		.evidence = SYMV_EVIDENCE_CAPTURED,
	};
	return event_emit(self->sink, &(struct event){ .kind = EVENT_MAP, .pid = self->core->pid, .mapping = mapping });
}

/* Leaves `ret` NULL unless the bytes begin a program or a library. */
static struct symv_error *parse_headers(const struct core_file *core, struct span bytes, struct elf **ret)
{
	if (!elf_has_magic(bytes))
		return NULL;
	auto_blob struct blob *blob = NULL;
	auto_elf struct elf *elf = NULL;
	TRY(blob_slice(core->elf->blob, bytes, &blob));
	auto_error struct symv_error *err = elf_create_lenient(blob, core->elf->name, &elf);
	if (err)
		return symv_error_code(err) == SYMV_ERROR_NO_MEMORY ? take_ptr(err) : NULL;
	*ret = elf->code_segment_count ? take_ptr(elf) : NULL;
	return NULL;
}

static uint64_t bias_of(const struct elf *headers, uint64_t start)
{
	const struct elf_segment *first = headers->segments;
	while (first->type != PT_LOAD)
		first++;
	return start - (first->address - first->offset);
}

static struct symv_error *try_to_begin_image(struct code_emitter *self, const struct core_mapped_file *file)
{
	struct elf *headers = NULL;
	TRY(parse_headers(self->core, span_head(core_bytes_at(self->core, file->start), FIRST_PAGE_SIZE), &headers));
	if (!headers)
		return NULL;
	elf_unref(self->image.headers);
	self->image = (struct image){ .headers = headers, .path = file->path, .bias = bias_of(headers, file->start) };
	self->has_headers = true;
	return NULL;
}

/* Whether the mapping is where the image has a segment with all of these flags. */
static bool image_has(const struct image *image, const struct core_mapped_file *file, uint32_t flags)
{
	if (!image->headers || strcmp(image->path, file->path) != 0)
		return false;
	uint64_t address = file->start - image->bias;
	for (size_t i = 0; i < image->headers->segment_count; i++) {
		const struct elf_segment *segment = &image->headers->segments[i];
		if (segment->type == PT_LOAD && (segment->flags & flags) == flags &&
		    segment->address - segment->offset == address - file->offset.value &&
		    address < segment->address + segment->file_size && segment->address < address + file->size)
			return true;
	}
	return false;
}

/* patchelf moves the notes to the end of the file, into a segment that is dumped once the loader has written to it. */
static struct span build_id_of(const struct core_file *core, const struct image *image)
{
	struct span id = image->headers->build_id;
	for (size_t i = 0; !id.size && i < image->headers->segment_count; i++) {
		const struct elf_segment *segment = &image->headers->segments[i];
		struct span notes = core_bytes_at(core, image->bias + segment->address);
		if (segment->type == PT_NOTE)
			id = notes_build_id(span_head(notes, MIN(segment->file_size, FIRST_PAGE_SIZE)), false);
	}
	return id;
}

static struct symv_error *describe_file(struct code_emitter *self, const char *path, struct object_info info,
					object_id *ret)
{
	struct span name = span_of_string(path);
	if (span_ends_with(name, DELETED_SUFFIX))
		name.size -= strlen(DELETED_SUFFIX);
	auto_free char *bare = strndup(path, name.size);
	uint32_t number = intern(&self->paths, span_of_string(path));
	*ret = event_new_object_id(self->sink);
	if (!bare || number == INTERN_NONE || (number == self->objects.count && !array_append(&self->objects, *ret)))
		return error_no_memory();
	info.kind = OBJECT_ELF;
	info.name = bare;
	return event_emit_object(self->sink, *ret, &info);
}

static struct symv_error *describe_image(struct code_emitter *self, struct image *image)
{
	const struct object_info info = {
		.build_id = build_id_of(self->core, image),
		.has_first_page = true,
		.go_build = identity_digest_of_go_build(image->headers),
		.segments = image->headers->code_segments,
		.segment_count = image->headers->code_segment_count,
	};
	return describe_file(self, image->path, info, &image->object);
}

static struct symv_error *emit_file(struct code_emitter *self, const struct core_mapped_file *file)
{
	struct image *image = &self->image;
	/* Several segments can begin in the first page, so a header is not always a new image. */
	if (file->offset.value == 0 && !image_has(image, file, 0))
		TRY(try_to_begin_image(self, file));
	const struct core_region *region = core_region_at(self->core, file->start);
	if (region && !region->is_executable)
		return NULL;
	if (!image_has(image, file, 0))
		return array_append(&self->strays, file) ? NULL : error_no_memory();
	if (!region && !image_has(image, file, PF_X))
		return NULL;
	if (!image->object)
		TRY(describe_image(self, image));
	return emit_mapping(self, file, image->object);
}

/* V8 maps a part of its program a second time. One path is one file, unless the file was deleted. */
static struct symv_error *emit_stray(struct code_emitter *self, const struct core_mapped_file *file)
{
	struct span path = span_of_string(file->path);
	if (path_is_anonymous_memory(path))
		return NULL;
	uint32_t number = span_ends_with(path, DELETED_SUFFIX) ? INTERN_NONE : intern_find(&self->paths, path);
	if (number != INTERN_NONE)
		return emit_mapping(self, file, self->objects.items[number]);
	/* gdb does not say whether it is code. It is data, unless no header was dumped to tell. */
	if (self->has_headers && !core_region_at(self->core, file->start))
		return NULL;
	object_id object;
	TRY(describe_file(self, file->path, (struct object_info){ 0 }, &object));
	return emit_mapping(self, file, object);
}

static struct symv_error *emit_vdso(struct code_emitter *self)
{
	uint64_t start = core_auxiliary_value(self->core, AT_SYSINFO_EHDR);
	const struct core_region *region = start ? core_region_at(self->core, start) : NULL;
	if (!region || region->start != start)
		return NULL;
	auto_elf struct elf *elf = NULL;
	TRY(parse_headers(self->core, region->bytes, &elf));
	struct object_info info = { .kind = OBJECT_VDSO, .name = "[vdso]" };
	if (elf)
		info.build_id = elf->build_id;
	object_id object = event_new_object_id(self->sink);
	TRY(event_emit_object(self->sink, object, &info));
	if (elf && region->bytes.size == region->size)
		TRY(event_emit_content(self->sink, object, CONTENT_FILE, elf->blob));
	return emit_mapping(self, &(struct core_mapped_file){ .start = start, .size = region->size }, object);
}

struct symv_error *core_emit_code(const struct core_file *core, struct event_sink *sink)
{
	scoped(code_emitter_release) struct code_emitter self = { .core = core, .sink = sink };
	/* All code is anonymous until a file's mapping replaces it. */
	for (size_t i = 0; i < core->regions.count; i++) {
		const struct core_region *region = &core->regions.items[i];
		const struct core_mapped_file range = { .start = region->start, .size = region->size };
		if (region->is_executable)
			TRY(emit_mapping(&self, &range, OBJECT_NONE));
	}
	for (size_t i = 0; i < core->files.count; i++)
		TRY(emit_file(&self, &core->files.items[i]));
	for (size_t i = 0; i < self.strays.count; i++)
		TRY(emit_stray(&self, self.strays.items[i]));
	return emit_vdso(&self);
}
