#include "proc/image.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "base/io/file.h"
#include "elf/elf.h"

#define PIECE_SIZE ((size_t)256 << 10)
#define PAGE_ALIGNMENT UINT64_C(4096)
#define HEADERS_LIMIT (UINT64_C(16) << 20)
#define NOTES_LIMIT (UINT64_C(1) << 20) /* for each segment or section of them */
#define MORE_RANGES_LIMIT (UINT64_C(256) << 20)
#define EMBEDDED_SEARCH_LIMIT (UINT64_C(256) << 20)
#define IMAGE_NAME "its ELF header"

struct sparse_copy {
	int source;
	uint64_t origin; /* of the ELF file inside the source */
	uint64_t size;
	int fd;
	uint64_t position;
	uint64_t budget;
	struct digester *digester;
};

void live_image_release(struct live_image *image)
{
	if (image->elf)
		elf_unref(image->elf);
	blob_unref(image->sparse);
	*image = (struct live_image){ 0 };
}

struct symv_error *live_read_pieces(int fd, uint64_t offset, uint64_t size, live_piece_visitor *visit, void *context)
{
	auto_free uint8_t *piece = malloc((size_t)MIN(size + 1, PIECE_SIZE));
	if (!piece)
		return error_no_memory();
	for (uint64_t done = 0; done < size;) {
		size_t wanted = (size_t)MIN(size - done, PIECE_SIZE), got;
		TRY(file_read_at(fd, "it", offset + done, piece, wanted, &got));
		if (got < wanted)
			return error_new(SYMV_ERROR_MISMATCH, "it was truncated while it was being copied");
		TRY(visit(context, span_of(piece, got)));
		done += got;
	}
	return NULL;
}

static void sparse_copy_release(struct sparse_copy *copy)
{
	close_scoped(&copy->fd);
	digester_destroy(copy->digester);
}

static struct symv_error *store_piece(void *context, struct span piece)
{
	struct sparse_copy *copy = context;
	if (pwrite(copy->fd, piece.data, piece.size, (off_t)copy->position) != (ssize_t)piece.size)
		return error_no_memory();
	copy->position += piece.size;
	digester_add(copy->digester, piece);
	return NULL;
}

/* As much of the range as the file has and the budget allows. */
static struct symv_error *load(struct sparse_copy *copy, uint64_t offset, uint64_t size)
{
	if (offset >= copy->size)
		return NULL;
	size = MIN(size, copy->size - offset);
	size = MIN(size, copy->budget);
	copy->budget -= size;
	copy->position = offset;
	return live_read_pieces(copy->source, copy->origin + offset, size, store_piece, copy);
}

static struct symv_error *load_section(struct sparse_copy *copy, const struct elf_section *section, uint64_t limit)
{
	return elf_section_has_bytes(section) ? load(copy, section->offset, MIN(section->size, limit)) : NULL;
}

/* Where the ELF header says that the rest is. The parser needs those bytes before it can be asked. */
struct header_tables {
	uint64_t segments_offset;
	uint64_t segments_size;
	uint64_t sections_offset;
	uint64_t sections_size;
	uint16_t section_names;
};

static struct header_tables locate_tables(struct span header)
{
	size_t word = header.data[EI_CLASS] == ELFCLASS64 ? sizeof(uint64_t) : sizeof(uint32_t);
	struct cursor c = cursor_over_endian(header, header.data[EI_DATA] == ELFDATA2MSB);
	cursor_skip(&c, offsetof(Elf64_Ehdr, e_entry) + word);
	struct header_tables tables = { .segments_offset = cursor_uint(&c, word) };
	tables.sections_offset = cursor_uint(&c, word);
	cursor_skip(&c, sizeof(uint32_t) + sizeof(uint16_t)); /* the flags and the header's size */
	tables.segments_size = cursor_u16(&c);
	tables.segments_size *= cursor_u16(&c);
	tables.sections_size = cursor_u16(&c);
	tables.sections_size *= cursor_u16(&c);
	tables.section_names = cursor_u16(&c);
	return tables;
}

/* The mapped copy shows each later load, so parsing again sees more. */
static struct symv_error *parse(struct live_image *image)
{
	if (image->elf)
		elf_unref(take_ptr(image->elf));
	return elf_create_lenient(image->sparse, IMAGE_NAME, &image->elf);
}

static struct symv_error *load_notes(struct sparse_copy *copy, const struct elf *elf)
{
	for (size_t i = 0; i < elf->segment_count; i++)
		if (elf->segments[i].type == PT_NOTE)
			TRY(load(copy, elf->segments[i].offset, MIN(elf->segments[i].file_size, NOTES_LIMIT)));
	for (size_t i = 0; i < elf->section_count; i++)
		if (elf->sections[i].type == SHT_NOTE)
			TRY(load_section(copy, &elf->sections[i], NOTES_LIMIT));
	return NULL;
}

static struct symv_error *load_range(void *context, file_offset start, uint64_t size)
{
	return load(context, start.value, size);
}

static uint64_t end_of_embedded(const struct elf *elf, const struct header_tables *tables)
{
	uint64_t end = tables->sections_offset + tables->sections_size;
	for (size_t i = 0; i < elf->segment_count; i++)
		end = MAX(end, elf->segments[i].offset + elf->segments[i].file_size);
	for (size_t i = 0; i < elf->section_count; i++)
		if (elf_section_has_bytes(&elf->sections[i]))
			end = MAX(end, elf->sections[i].offset + elf->sections[i].size);
	return MIN(end, elf->bytes.size);
}

static void describe(struct live_image *image, enum object_kind kind, uint64_t origin, uint64_t size)
{
	image->info = (struct object_info){
		.kind = kind,
		.build_id = image->elf->build_id,
		.size = size,
		.segments = image->elf->code_segments,
		.segment_count = image->elf->code_segment_count,
		.embedded_at = { origin },
	};
}

static struct symv_error *read_elf_at(const struct live_image_request *request, uint64_t origin,
				      struct live_image *image)
{
	scoped(sparse_copy_release) struct sparse_copy copy = {
		.source = request->fd,
		.origin = origin,
		.size = request->file_size - origin,
		.fd = memfd_create("symvault", MFD_CLOEXEC),
		.budget = HEADERS_LIMIT,
	};
	if (copy.fd < 0 || ftruncate(copy.fd, (off_t)copy.size))
		return error_os(errno, "there is no room for its headers");
	copy.digester = digester_create();
	if (!copy.digester)
		return error_no_memory();
	TRY(load(&copy, 0, sizeof(Elf64_Ehdr)));
	TRY(blob_from_fd(copy.fd, IMAGE_NAME, BLOB_MAP, &image->sparse));
	struct header_tables tables = locate_tables(blob_bytes(image->sparse));
	TRY(load(&copy, tables.segments_offset, tables.segments_size));
	TRY(load(&copy, tables.sections_offset, tables.sections_size));
	TRY(parse(image));
	if (tables.section_names < image->elf->section_count)
		TRY(load_section(&copy, &image->elf->sections[tables.section_names], UINT64_MAX));
	TRY(load_notes(&copy, image->elf));
	TRY(parse(image));
	TRY(load_section(&copy, elf_section_named(image->elf, ".gnu_debuglink"), NOTES_LIMIT));
	copy.budget = MORE_RANGES_LIMIT;
	if (request->list_more)
		TRY(request->list_more(image->sparse, IMAGE_NAME, load_range, &copy));
	image->digest = digester_result(copy.digester);
	describe(image, OBJECT_ELF, origin, origin ? end_of_embedded(image->elf, &tables) : copy.size);
	return NULL;
}

static struct symv_error *has_elf_at(int fd, uint64_t offset, bool *ret)
{
	uint8_t header[sizeof(Elf32_Ehdr)];
	size_t size;
	TRY(file_read_at(fd, "it", offset, header, sizeof(header), &size));
	*ret = size == sizeof(header) && elf_has_magic(span_of(header, size));
	return NULL;
}

struct symv_error *live_image_read(const struct live_image_request *request, struct live_image *ret)
{
	scoped(live_image_release) struct live_image image = { 0 };
	const struct live_mapping *mapping = request->mapping;
	bool found = false;
	if (request->file_size >= sizeof(Elf32_Ehdr))
		TRY(has_elf_at(request->fd, 0, &found));
	if (found)
		TRY(read_elf_at(request, 0, &image));
	/* A library inside an archive starts on a page at or before its mapping. A JIT's shared memory holds none. */
	bool may_embed = !found && !mapping->shared && mapping->offset < request->file_size;
	uint64_t origin = may_embed ? mapping->offset & ~(PAGE_ALIGNMENT - 1) : 0;
	for (; origin && mapping->offset - origin < EMBEDDED_SEARCH_LIMIT; origin -= PAGE_ALIGNMENT) {
		TRY(has_elf_at(request->fd, origin, &found));
		if (!found || request->file_size - origin < sizeof(Elf32_Ehdr))
			continue;
		TRY(read_elf_at(request, origin, &image));
		if (mapping->offset - origin < image.info.size)
			break;
		live_image_release(&image);
	}
	*ret = image;
	image = (struct live_image){ 0 };
	return NULL;
}

/* Offsets count from the start of the ELF file. */
struct digest_pass {
	const struct live_image *image;
	const struct live_digest_request *request;
	struct digester *code;
	struct digester *content;
	uint64_t content_end; /* of what that has been given */
	size_t segment;
	uint64_t position;
	bool is_in_code;
	bool extends_content;
};

static void digest_pass_release(struct digest_pass *pass)
{
	digester_destroy(pass->code);
	digester_destroy(pass->content);
}

static struct symv_error *digest_piece(void *context, struct span piece)
{
	struct digest_pass *pass = context;
	if (pass->is_in_code)
		digester_add(pass->code, piece);
	if (pass->is_in_code && pass->request->on_code)
		pass->request->on_code(pass->request->code_context, pass->segment, pass->position, piece);
	pass->position += piece.size;
	if (pass->extends_content) {
		digester_add(pass->content, piece);
		pass->content_end += piece.size;
	}
	return pass->request->progress ? pass->request->progress(pass->request->context, piece) : NULL;
}

static struct symv_error *digest_range(struct digest_pass *pass, uint64_t start, uint64_t size, bool is_code)
{
	const struct live_digest_request *request = pass->request;
	uint64_t offset = pass->image->info.embedded_at.value + start;
	pass->position = start;
	pass->is_in_code = is_code;
	pass->extends_content = request->whole_file && start == pass->content_end;
	if (request->bytes)
		return digest_piece(pass, span_head(span_after(blob_bytes(request->bytes), offset), size));
	return live_read_pieces(request->fd, offset, size, digest_piece, pass);
}

static struct symv_error *digest_content_up_to(struct digest_pass *pass, uint64_t end)
{
	bool is_due = pass->request->whole_file && pass->content_end < end;
	return is_due ? digest_range(pass, pass->content_end, end - pass->content_end, false) : NULL;
}

/* One reading serves both digests, unless segments overlap or are out of order. */
struct symv_error *live_image_digest(struct live_image *image, const struct live_digest_request *request)
{
	struct object_info *info = &image->info;
	scoped(digest_pass_release) struct digest_pass pass = { image, request, digester_create(), digester_create() };
	if (!pass.code || !pass.content)
		return error_no_memory();
	uint64_t budget = info->size;
	for (size_t i = 0; i < info->segment_count; i++) {
		const struct code_segment *segment = &info->segments[i];
		uint64_t start = MAX(segment->offset.value, image->elf->headers_end);
		uint64_t end = MIN(segment->offset.value + segment->size, info->size);
		if (start >= end)
			continue;
		uint64_t size = MIN(end - start, budget);
		budget -= size;
		TRY(digest_content_up_to(&pass, start));
		pass.segment = i;
		TRY(digest_range(&pass, start, size, true));
	}
	TRY(digest_content_up_to(&pass, info->size));
	if (info->segment_count)
		info->code_digest = digester_result(pass.code);
	if (request->whole_file)
		info->content_digest = digester_result(pass.content);
	return NULL;
}

bool live_vdso_is_ours(const struct live_mapping *mapping)
{
	/* Each ABI has its own, and only that of a 32-bit process is always below 4 GiB. */
	return sizeof(void *) == sizeof(uint64_t) && mapping->start > UINT32_MAX && getauxval(AT_SYSINFO_EHDR);
}

static struct symv_error *read_memory(int process, uint64_t address, uint8_t *bytes, size_t size)
{
	auto_close int memory = openat(process, "mem", O_RDONLY | O_CLOEXEC);
	size_t got = 0;
	if (memory >= 0)
		TRY(file_read_at(memory, "it", address, bytes, size, &got));
	return got < size ? error_new(SYMV_ERROR_MISMATCH, "its process was gone or cannot be read") : NULL;
}

struct symv_error *live_vdso_read(int process, const struct live_mapping *mapping, struct live_image *ret)
{
	scoped(live_image_release) struct live_image image = { 0 };
	size_t size = (size_t)MIN(mapping->size, HEADERS_LIMIT);
	uint8_t *bytes;
	TRY(blob_allocate(size, &bytes, &image.sparse));
	if (live_vdso_is_ours(mapping))
		memcpy(bytes, (const void *)getauxval(AT_SYSINFO_EHDR), size);
	else
		TRY(read_memory(process, mapping->start, bytes, size));
	TRY(parse(&image));
	describe(&image, OBJECT_VDSO, 0, size);
	image.digest = image.info.content_digest = digest_of(blob_bytes(image.sparse));
	TRY(elf_code_digest(image.elf, &image.info.code_digest));
	*ret = image;
	image = (struct live_image){ 0 };
	return NULL;
}
