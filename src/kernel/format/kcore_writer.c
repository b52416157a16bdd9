/*
 * The file is the ELF header, a section header only if the number of segments needs one, the notes, the program headers
 * and, from the next page, the code. The pieces lie end to end, since BPF functions are far smaller than a page.
 */
#include "kernel/format/kcore_writer.h"

#include <elf.h>
#include <inttypes.h>

#include "base/io/format.h"

typedef ARRAY(struct kcore_segment) segment_list;

struct encoder {
	struct buffer *out;
	const struct kcore_identity *identity;
};

static void put(const struct encoder *encoder, uint64_t value, size_t size)
{
	buffer_uint(encoder->out, value, size, encoder->identity->big_endian);
}

static void put_word(const struct encoder *encoder, uint64_t value)
{
	put(encoder, value, encoder->identity->is_64 ? sizeof(uint64_t) : sizeof(uint32_t));
}

#define SIZE_OF(identity, type) ((identity)->is_64 ? sizeof(Elf64_##type) : sizeof(Elf32_##type))

static void put_note(const struct encoder *encoder, const char *owner, uint32_t type, struct span data)
{
	size_t owner_size = strlen(owner) + 1;
	put(encoder, owner_size, 4);
	put(encoder, data.size, 4);
	put(encoder, type, 4);
	buffer_append(encoder->out, span_of(owner, owner_size));
	buffer_fill(encoder->out, 0, -owner_size % 4);
	buffer_append(encoder->out, data);
	buffer_fill(encoder->out, 0, -data.size % 4);
}

/* VMCOREINFO is where the kernel itself keeps these, under the same keys. */
static struct symv_error *encode_notes(const struct kcore_identity *identity, struct buffer *ret)
{
	scoped(buffer_release) struct buffer info = { 0 };
	if (identity->release)
		buffer_printf(&info, "OSRELEASE=%.*s\n", (int)strcspn(identity->release, "\n"), identity->release);
	if (identity->build_id.size) {
		buffer_text(&info, "BUILD-ID=");
		format_hex_bytes(&info, identity->build_id);
		buffer_u8(&info, '\n');
	}
	buffer_printf(&info, "SYMBOL(_stext)=%" PRIx64 "\n", identity->stext);
	if (identity->has_kaslr_offset)
		buffer_printf(&info, "KERNELOFFSET=%" PRIx64 "\n", identity->kaslr_offset);
	TRY(buffer_check(&info));

	struct encoder encoder = { ret, identity };
	put_note(&encoder, "VMCOREINFO", 0, buffer_span(&info));
	if (identity->build_id.size)
		put_note(&encoder, "GNU", NT_GNU_BUILD_ID, identity->build_id);
	return buffer_check(ret);
}

static void put_file_header(const struct encoder *encoder, uint64_t headers_offset, size_t header_count)
{
	const struct kcore_identity *identity = encoder->identity;
	bool extended = header_count >= PN_XNUM;
	buffer_text(encoder->out, ELFMAG);
	buffer_u8(encoder->out, identity->is_64 ? ELFCLASS64 : ELFCLASS32);
	buffer_u8(encoder->out, identity->big_endian ? ELFDATA2MSB : ELFDATA2LSB);
	buffer_u8(encoder->out, EV_CURRENT);
	buffer_fill(encoder->out, 0, EI_NIDENT - EI_OSABI);
	put(encoder, ET_CORE, 2);
	put(encoder, identity->machine, 2);
	put(encoder, EV_CURRENT, 4);
	put_word(encoder, 0);
	put_word(encoder, headers_offset);
	put_word(encoder, extended ? SIZE_OF(identity, Ehdr) : 0);
	put(encoder, identity->elf_flags, 4);
	put(encoder, SIZE_OF(identity, Ehdr), 2);
	put(encoder, SIZE_OF(identity, Phdr), 2);
	put(encoder, extended ? PN_XNUM : header_count, 2);
	put(encoder, extended ? SIZE_OF(identity, Shdr) : 0, 2);
	put(encoder, extended, 2);
	put(encoder, SHN_UNDEF, 2);
	if (!extended)
		return;
	/* The null section's sh_info holds the count. */
	size_t info_offset = identity->is_64 ? offsetof(Elf64_Shdr, sh_info) : offsetof(Elf32_Shdr, sh_info);
	buffer_fill(encoder->out, 0, info_offset);
	put(encoder, header_count, 4);
	buffer_fill(encoder->out, 0, SIZE_OF(identity, Shdr) - info_offset - 4);
}

static void put_program_header(const struct encoder *encoder, uint32_t type, const struct kcore_segment *segment)
{
	bool is_load = type == PT_LOAD;
	uint32_t flags = is_load ? PF_R | PF_X : 0;
	bool page_aligned = (segment->offset - segment->address) % KERNEL_PAGE_SIZE == 0;
	put(encoder, type, 4);
	if (encoder->identity->is_64)
		put(encoder, flags, 4);
	put_word(encoder, segment->offset);
	put_word(encoder, segment->address);
	put_word(encoder, 0);
	put_word(encoder, segment->size);
	put_word(encoder, is_load ? segment->size : 0);
	if (!encoder->identity->is_64)
		put(encoder, flags, 4);
	put_word(encoder, !is_load ? 4 : page_aligned ? KERNEL_PAGE_SIZE : 1);
}

static int compare_pieces(const void *left, const void *right)
{
	const struct text_piece *a = left, *b = right;
	return a->address != b->address ? COMPARE(a->address, b->address) : COMPARE(b->bytes.size, a->bytes.size);
}

/* One segment for each run of adjoining pieces. Offsets count from the first byte of code. */
static struct symv_error *lay_out_pieces(struct kcore_plan *plan, segment_list *ret)
{
	array_sort(plan->pieces.items, plan->pieces.count, sizeof(*plan->pieces.items), compare_pieces);
	uint64_t offset = 0, end = 0;
	for (size_t i = 0; i < plan->pieces.count; i++) {
		struct text_piece *piece = &plan->pieces.items[i];
		if (piece->address < end) {
			piece->bytes = span_after(piece->bytes, (size_t)MIN(end - piece->address, piece->bytes.size));
			piece->address = end;
		}
		if (piece->bytes.size == 0)
			continue;
		if (ret->count && piece->address == end)
			ret->items[ret->count - 1].size += piece->bytes.size;
		else if (!array_append(ret, (struct kcore_segment){ piece->address, piece->bytes.size, offset }))
			return error_no_memory();
		offset += piece->bytes.size;
		end = piece->address + piece->bytes.size;
	}
	return NULL;
}

static struct symv_error *lay_out_aliases(const struct kcore_plan *plan, segment_list *segments)
{
	size_t copied = segments->count;
	for (size_t i = 0; i < plan->aliases.count; i++) {
		const struct kcore_alias *alias = &plan->aliases.items[i];
		const struct kcore_segment *home = kcore_segments_find(segments->items, copied, alias->target);
		uint64_t inside = home ? alias->target - home->address : 0;
		if (!home || alias->size > home->size - inside)
			continue;
		struct kcore_segment segment = { alias->address, alias->size, home->offset + inside };
		if (!array_append(segments, segment))
			return error_no_memory();
	}
	return NULL;
}

static void put_headers(const struct encoder *encoder, struct span notes, const segment_list *segments)
{
	const struct kcore_identity *identity = encoder->identity;
	size_t header_count = segments->count + 1;
	size_t notes_offset = SIZE_OF(identity, Ehdr) + (header_count >= PN_XNUM ? SIZE_OF(identity, Shdr) : 0);
	size_t headers_offset = (notes_offset + notes.size + 7) & ~(size_t)7;
	uint64_t headers_end = headers_offset + header_count * SIZE_OF(identity, Phdr);
	uint64_t code_offset = kernel_page_end(headers_end - 1);

	put_file_header(encoder, headers_offset, header_count);
	buffer_append(encoder->out, notes);
	buffer_fill(encoder->out, 0, headers_offset - notes_offset - notes.size);
	put_program_header(encoder, PT_NOTE, &(struct kcore_segment){ .size = notes.size, .offset = notes_offset });
	for (size_t i = 0; i < segments->count; i++) {
		struct kcore_segment segment = segments->items[i];
		segment.offset += code_offset;
		put_program_header(encoder, PT_LOAD, &segment);
	}
	buffer_fill(encoder->out, 0, (size_t)(code_offset - headers_end));
}

struct symv_error *kcore_write(struct kcore_plan *plan, struct writer *writer)
{
	auto_array segment_list segments = { 0 };
	TRY(lay_out_pieces(plan, &segments));
	TRY(lay_out_aliases(plan, &segments));
	scoped(buffer_release) struct buffer notes = { 0 };
	TRY(encode_notes(&plan->identity, &notes));
	put_headers(&(struct encoder){ &writer->out, &plan->identity }, buffer_span(&notes), &segments);
	for (size_t i = 0; i < plan->pieces.count; i++)
		TRY(writer_write(writer, plan->pieces.items[i].bytes));
	return writer_flush(writer);
}
