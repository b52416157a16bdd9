#include "annotate/code.h"

#include "base/io/text.h"
#include "kernel/format/contents.h"
#include "kernel/names/sources.h"
#include "resolve/capture.h"

void code_cache_release(struct code_cache *cache)
{
	for (size_t i = 0; i < cache->blobs.count; i++)
		blob_unref(cache->blobs.items[i]);
	free(cache->blobs.items);
	map_release(&cache->of_object);
	arena_release(&cache->arena);
}

static struct symv_error *load(struct code_cache *cache, const struct symv_object *object, enum content_kind kind,
			       struct span *ret)
{
	uint64_t index = map_get(&cache->of_object, (uintptr_t)object);
	if (index == MAP_ABSENT) {
		index = cache->blobs.count;
		if (!array_append(&cache->blobs, NULL) || !map_put(&cache->of_object, (uintptr_t)object, index))
			return error_no_memory();
		TRY(store_tolerate(object->capture->store->files,
				   content_load(&object->contents[kind], kind, &cache->blobs.items[index])));
	}
	*ret = blob_bytes(cache->blobs.items[index]);
	return NULL;
}

static struct disasm_target target_of_recording(const struct recording *recording)
{
	uint16_t machine = recording->elf_machine;
	return (struct disasm_target){ .machine = machine,
				       .is_64 = machine != EM_386 && machine != EM_ARM && machine != EM_PPC,
				       .big_endian = machine == EM_S390 || machine == EM_PPC };
}

static struct symv_error *find_in_kernel_copy(struct code_cache *cache, const struct symv_location *start,
					      uint64_t size, struct code *ret)
{
	const struct symv_object *object = start->object;
	struct code code = { .address = object->info->base + start->offset,
			     .target = target_of_recording(object->capture->recording),
			     .origin = CODE_KERNEL_COPY,
			     .remark = "as they ran, from the capture's copy of the kernel's memory" };
	struct span text;
	TRY(load(cache, object, CONTENT_TEXT, &text));
	struct cursor pieces = cursor_over(text);
	for (struct text_piece piece; !code.bytes.size && text_pieces_next(&pieces, &piece);)
		if (code.address - piece.address < piece.bytes.size)
			code.bytes = span_head(span_after(piece.bytes, code.address - piece.address), size);
	if (code.bytes.size != size && object->capture->kernel) {
		uint8_t *room = arena_alloc(&cache->arena, size);
		if (!room)
			return error_no_memory();
		bool is_read;
		TRY(kernel_sources_read_code(object->capture->kernel, object, (object_offset){ start->offset }, room,
					     size, &is_read));
		code.bytes = span_of(room, is_read ? size : 0);
		code.remark = "as they ran, from the kcore";
	}
	if (code.bytes.size == size)
		*ret = code;
	return NULL;
}

static struct symv_error *find_in_file(struct code_cache *cache, const struct symv_location *start, uint64_t size,
				       struct code *ret)
{
	const struct symv_object *object = start->object;
	struct file_place place;
	TRY(object_place(object, (object_offset){ start->offset }, &place));
	const struct elf *file = place.names ? names_file_with_code(place.names) : NULL;
	struct span bytes = file ? span_head(elf_bytes_at(file, place.address), size) : (struct span){ 0 };
	if (!file || bytes.size != size)
		return NULL;
	bool is_kernel = object_is_kernel_code(object->info->kind);
	const char *path = cache->hides_folders ? path_basename(file->name) : file->name;
	const char *name = !is_kernel && content_present(&object->contents[CONTENT_FILE]) ? "the capture" : path;
	*ret = (struct code){
		.bytes = bytes,
		.address = place.address.value,
		.target = { .machine = file->machine, .is_64 = file->is_64, .big_endian = file->big_endian },
		.file = file,
		.origin = is_kernel ? CODE_KERNEL_FILE : CODE_FILE,
		.remark = arena_printf(
			&cache->arena, "from %s%s%s", name,
			location_evidence(start) == SYMV_EVIDENCE_FORCED ? ", which only --force admits" : "",
			is_kernel ? "; the kernel patches its code as it runs, and record --kcore keeps what ran" : ""),
	};
	return ret->remark ? NULL : error_no_memory();
}

static struct symv_error *find_in_jitdump(struct code_cache *cache, const struct symv_location *start, uint64_t size,
					  struct code *ret)
{
	struct span dump;
	TRY(load(cache, start->object, CONTENT_FILE, &dump));
	struct span bytes = span_head(span_after(dump, start->offset), size);
	if (bytes.size == size)
		*ret = (struct code){ .bytes = bytes,
				      .address = start->address,
				      .target = target_of_recording(start->object->capture->recording),
				      .origin = CODE_JITDUMP,
				      .remark = "from the jitdump, as they were first generated" };
	return NULL;
}

static const char *remedy_for(enum object_kind kind)
{
	switch (kind) {
	case OBJECT_KERNEL:
		return "the recording has no copy of the kernel's code; record with --kcore, or give --vmlinux";
	case OBJECT_MODULE:
		return "the recording has no copy of the module's code; record with --kcore, or give its file with "
		       "--debug-dir";
	case OBJECT_BPF:
	case OBJECT_KERNEL_STUB:
		return "the recording has no copy of this generated code; record with --kcore";
	default:
		return "the file that ran is not at hand; give it with -e, or add it with symvault store add";
	}
}

struct symv_error *code_find(struct code_cache *cache, const struct symv_location *start, uint64_t size,
			     struct code *ret)
{
	enum object_kind kind = start->object->info->kind;
	*ret = (struct code){ .remark = remedy_for(kind) };
	if (kind == OBJECT_JITDUMP)
		return find_in_jitdump(cache, start, size, ret);
	if (object_is_kernel_code(kind))
		TRY(find_in_kernel_copy(cache, start, size, ret));
	return ret->origin ? NULL : find_in_file(cache, start, size, ret);
}
