#include "kernel/format/kcore.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/io/file.h"
#include "base/io/text.h"
#include "elf/notes.h"
#include "kernel/format/contents.h"

#define FIRST_HEADER_READ ((size_t)16 << 10)
#define LARGEST_HEADERS ((size_t)64 << 20)
#define LARGEST_TEXT (UINT64_C(1) << 30)
#define COPY_AGAIN "copy it again with symvault kcore"

void kcore_destroy(struct kcore *kcore)
{
	if (!kcore)
		return;
	close_scoped(&kcore->fd);
	free(kcore->segments.items);
	arena_release(&kcore->arena);
	free(kcore);
}

static bool has_all_headers(const struct elf *elf)
{
	for (size_t i = 0; i < elf->segment_count; i++) {
		const struct elf_segment *segment = &elf->segments[i];
		if (segment->type == PT_NOTE && segment->offset < LARGEST_HEADERS &&
		    elf_segment_notes(elf, segment).size < segment->file_size)
			return false;
	}
	return elf->segment_count > 0;
}

static struct symv_error *read_head(const struct kcore *kcore, size_t size, struct elf **ret)
{
	scoped(buffer_release) struct buffer head = { 0 };
	if (!buffer_room(&head, size))
		return error_no_memory();
	TRY(file_read_at(kcore->fd, kcore->name, 0, head.data, size, &head.size));
	auto_blob struct blob *blob = NULL;
	TRY(blob_from_buffer(&head, &blob));
	return elf_create_lenient(blob, kcore->name, ret);
}

static struct symv_error *read_headers(const struct kcore *kcore, struct elf **ret)
{
	for (size_t size = FIRST_HEADER_READ; size <= LARGEST_HEADERS; size *= 8) {
		auto_elf struct elf *elf = NULL;
		struct symv_error *err = read_head(kcore, size, &elf);
		if (err)
			return error_remedy(err, COPY_AGAIN);
		if (elf->type != ET_CORE)
			return error_new(SYMV_ERROR_INVALID, "%s: an ELF file, but not a core; " COPY_AGAIN,
					 kcore->name);
		if (has_all_headers(elf)) {
			*ret = take_ptr(elf);
			return NULL;
		}
		if (elf->bytes.size < size)
			break;
	}
	return error_new(SYMV_ERROR_CORRUPT, "%s: its program headers or notes are cut or missing; " COPY_AGAIN,
			 kcore->name);
}

static bool take_key(struct span line, const char *key, struct span *ret)
{
	*ret = span_after(line, strlen(key));
	return span_starts_with(line, key);
}

static struct symv_error *read_vmcoreinfo(struct kcore *kcore, struct span text)
{
	struct kcore_identity *identity = &kcore->identity;
	for (struct span line, value; text_next_line(&text, &line);) {
		if (take_key(line, "OSRELEASE=", &value)) {
			identity->release = arena_string(&kcore->arena, value);
			if (!identity->release)
				return error_no_memory();
		} else if (take_key(line, "BUILD-ID=", &value)) {
			uint8_t *id = arena_alloc(&kcore->arena, value.size / 2);
			if (!id)
				return error_no_memory();
			if (text_parse_hex_bytes(value, id))
				identity->build_id = span_of(id, value.size / 2);
		} else if (take_key(line, "SYMBOL(_stext)=", &value)) {
			text_parse_hex(value, &identity->stext);
		} else if (take_key(line, "KERNELOFFSET=", &value)) {
			identity->has_kaslr_offset = text_parse_hex(value, &identity->kaslr_offset);
		}
	}
	return NULL;
}

static struct symv_error *read_identity(struct kcore *kcore, const struct elf *elf)
{
	kcore->identity = (struct kcore_identity){
		.is_64 = elf->is_64,
		.big_endian = elf->big_endian,
		.machine = elf->machine,
		.elf_flags = elf->flags,
	};
	for (size_t i = 0; i < elf->segment_count; i++) {
		struct cursor notes = elf_cursor(elf, elf_segment_notes(elf, &elf->segments[i]));
		for (struct elf_note note; notes_next(&notes, 4, &note);) {
			if (span_is(note.owner, "VMCOREINFO"))
				TRY(read_vmcoreinfo(kcore, note.data));
		}
	}
	return NULL;
}

static int compare_segments(const void *left, const void *right)
{
	const struct kcore_segment *a = left, *b = right;
	return COMPARE(a->address, b->address);
}

/* On arm64 the kernel's text and its modules lie inside the vmalloc segment, which is no contradiction. */
static struct symv_error *merge_segments(struct kcore *kcore)
{
	struct kcore_segment *items = kcore->segments.items;
	array_sort(items, kcore->segments.count, sizeof(*items), compare_segments);
	size_t kept = 0;
	for (size_t i = 0; i < kcore->segments.count; i++) {
		struct kcore_segment *last = kept ? &items[kept - 1] : NULL;
		uint64_t inside = last ? items[i].address - last->address : 0;
		if (!last || inside >= last->size)
			items[kept++] = items[i];
		else if (items[i].offset == last->offset + inside)
			last->size = MAX(last->size, inside + items[i].size);
		else
			return error_new(SYMV_ERROR_CORRUPT,
					 "%s: two segments contradict each other, giving different bytes for 0x%" PRIx64
					 "; " COPY_AGAIN,
					 kcore->name, items[i].address);
	}
	kcore->segments.count = kept;
	return NULL;
}

static struct symv_error *read_segments(struct kcore *kcore, const struct elf *elf)
{
	for (size_t i = 0; i < elf->segment_count; i++) {
		const struct elf_segment *segment = &elf->segments[i];
		if (segment->type != PT_LOAD || segment->file_size == 0)
			continue;
		if (segment->file_size - 1 > UINT64_MAX - MAX(segment->address, segment->offset))
			return error_new(SYMV_ERROR_CORRUPT, "%s: segment %zu has an impossible size; " COPY_AGAIN,
					 kcore->name, i);
		if (!array_append(&kcore->segments,
				  (struct kcore_segment){ segment->address, segment->file_size, segment->offset }))
			return error_no_memory();
	}
	return merge_segments(kcore);
}

static struct symv_error *explain_refusal(struct symv_error *err, const char *path)
{
	int cause = symv_error_errno(err);
	if (strcmp(path, "/proc/kcore") != 0)
		return cause == EACCES ? error_remedy(err, "copies of kernel code are private, so run as its owner")
				       : err;
	if (cause == ENOENT)
		return error_remedy(err, "this kernel was built without CONFIG_PROC_KCORE, so use its vmlinux instead");
	return error_remedy(err, "reading kernel code needs root with CAP_SYS_RAWIO, outside a container, on a kernel "
				 "that is not in confidentiality lockdown (see /sys/kernel/security/lockdown)");
}

struct symv_error *kcore_open(const char *path, struct kcore **ret)
{
	auto_kcore struct kcore *kcore = calloc(1, sizeof(*kcore));
	if (!kcore)
		return error_no_memory();
	kcore->fd = -1;
	kcore->name = arena_string(&kcore->arena, span_of_string(path));
	if (!kcore->name)
		return error_no_memory();
	struct symv_error *err = file_open_regular(AT_FDCWD, path, &kcore->fd);
	if (err)
		return explain_refusal(err, path);
	auto_elf struct elf *elf = NULL;
	TRY(read_headers(kcore, &elf));
	TRY(read_identity(kcore, elf));
	TRY(read_segments(kcore, elf));
	*ret = take_ptr(kcore);
	return NULL;
}

const struct kcore_segment *kcore_segments_find(const struct kcore_segment *segments, size_t count, uint64_t address)
{
	size_t low = 0, high = count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct kcore_segment *segment = &segments[middle];
		if (address < segment->address)
			high = middle;
		else if (address - segment->address >= segment->size)
			low = middle + 1;
		else
			return segment;
	}
	return NULL;
}

struct symv_error *kcore_read(const struct kcore *kcore, uint64_t address, void *ret, size_t size)
{
	const struct kcore_segment *segment = kcore_segment_at(kcore, address);
	if (!segment || size > segment->size - (address - segment->address))
		return error_new(SYMV_ERROR_CORRUPT, "%s: no segment holds the code at 0x%" PRIx64 "; " COPY_AGAIN,
				 kcore->name, address);
	size_t got = 0;
	TRY(file_read_at(kcore->fd, kcore->name, segment->offset + (address - segment->address), ret, size, &got));
	if (got < size)
		return error_new(SYMV_ERROR_CORRUPT,
				 "%s: the file is cut before the code at 0x%" PRIx64 "; " COPY_AGAIN, kcore->name,
				 address + got);
	return NULL;
}

struct symv_error *kcore_read_piece(const struct kcore *kcore, uint64_t address, uint64_t size, struct buffer *ret)
{
	if (size > LARGEST_TEXT)
		return error_new(SYMV_ERROR_LIMIT, "%s: more than 1 GiB of code at 0x%" PRIx64, kcore->name, address);
	uint8_t *room = text_pieces_append(ret, address, (size_t)size);
	return room ? kcore_read(kcore, address, room, (size_t)size) : error_no_memory();
}

struct symv_error *kcore_text(const struct kcore *kcore, const struct kernel_layout *layout, struct kcore_segment *ret)
{
	uint64_t start = layout->landmarks.stext ?: layout->landmarks.text, end = layout->landmarks.etext;
	if (start == 0 || end <= start || end - start > LARGEST_TEXT)
		return error_new(
			SYMV_ERROR_INVALID,
			"%s: its kallsyms does not show where _stext and _etext are; copy the whole table, as root",
			kcore->name);
	const struct kcore_segment *segment = kcore_segment_at(kcore, start);
	if (!segment || end - segment->address > segment->size)
		return error_new(SYMV_ERROR_MISMATCH,
				 "%s: it does not cover _stext to _etext, which kallsyms puts at 0x%" PRIx64
				 "; the two may be from different boots, so copy both again with symvault kcore",
				 kcore->name, start);
	ret->address = MAX(kernel_page_start(start), segment->address);
	ret->size = MIN(kernel_page_end(end - 1) - segment->address, segment->size) - (ret->address - segment->address);
	ret->offset = segment->offset + (ret->address - segment->address);
	return NULL;
}

/* Without a note to go by: on x86-64 the text has a segment of its own, which starts where the text does. */
static uint64_t stext_by_kcore(const struct kcore *kcore, const struct kernel_landmarks *marks)
{
	if (kcore->identity.stext)
		return kcore->identity.stext;
	const struct kcore_segment *segment = kcore_segment_at(kcore, marks->stext);
	if (!segment || kcore->identity.machine != EM_X86_64 || segment->address == kernel_page_start(marks->text) ||
	    segment->address == kernel_page_start(marks->stext))
		return marks->stext;
	return segment->address;
}

/* Reads the last byte that the kcore claims to have of the range. */
static struct symv_error *check_not_cut(const struct kcore *kcore, uint64_t address, uint64_t size)
{
	const struct kcore_segment *segment = kcore_segment_at(kcore, address);
	if (!segment || size == 0)
		return NULL;
	uint8_t byte;
	return kcore_read(kcore, address + MIN(size, segment->size - (address - segment->address)) - 1, &byte, 1);
}

struct symv_error *kcore_check(const struct kcore *kcore, const struct kernel_layout *layout, const char *kallsyms_name)
{
	uint64_t stext = stext_by_kcore(kcore, &layout->landmarks);
	if (layout->landmarks.stext && stext != layout->landmarks.stext)
		return error_new(SYMV_ERROR_MISMATCH,
				 "%s is from another boot than %s: _stext is at 0x%" PRIx64 " in one and 0x%" PRIx64
				 " in the other; copy both again with symvault kcore",
				 kallsyms_name, kcore->name, layout->landmarks.stext, stext);
	struct kcore_segment text = { 0 };
	TRY(kcore_text(kcore, layout, &text));
	TRY(check_not_cut(kcore, text.address, text.size));
	for (size_t i = 0; i < layout->modules.count; i++)
		TRY(check_not_cut(kcore, layout->modules.items[i].base, layout->modules.items[i].text_size));
	for (size_t i = 0; i < layout->generated.count; i++)
		TRY(check_not_cut(kcore, layout->generated.items[i].start, layout->generated.items[i].size));
	return NULL;
}
