#include "input/trace/copy.h"

#include <zstd.h>

enum {
	OPTION_HEADER_SIZE = 6,
};

/* The range is replaced by the bytes, and padding goes in at `moved_from`. What follows that moves by `shift`. */
struct splice {
	const struct trace_file *file;
	struct file_range range;
	struct buffer bytes;
	uint64_t moved_from;
	size_t padding;
	uint64_t shift;       /* wraps if it is negative */
	uint64_t new_options; /* where the chain of options goes on; zero if it does not */
};

static void splice_release(struct splice *splice)
{
	buffer_release(&splice->bytes);
}

static void put(struct splice *splice, uint64_t value, size_t size)
{
	buffer_uint(&splice->bytes, value, size, splice->file->formats.big_endian);
}

/* trace-cmd maps the events page by page, so they may only move by whole pages. */
static void pad_to_pages(struct splice *splice, size_t new_size)
{
	const struct trace_file *file = splice->file;
	int64_t page_size = 1;
	for (size_t i = 0; i < file->streams.count; i++)
		page_size = MAX(page_size, file->streams.items[i].page_size);
	int64_t growth = (int64_t)new_size - (int64_t)splice->range.size;
	splice->padding = (size_t)((page_size - growth % page_size) % page_size);
	splice->shift = (uint64_t)growth + splice->padding;
}

static void put_table(struct splice *splice, struct span kallsyms)
{
	put(splice, kallsyms.size, sizeof(uint32_t));
	buffer_append(&splice->bytes, kallsyms);
}

static void put_section_header(struct splice *splice, enum trace_option id, uint16_t flags, uint64_t size)
{
	struct cursor old = cursor_over_endian(blob_bytes(splice->file->blob), splice->file->formats.big_endian);
	cursor_seek(&old, splice->file->kallsyms_range.offset + 2 * sizeof(uint16_t));
	put(splice, id, sizeof(uint16_t));
	put(splice, flags, sizeof(uint16_t));
	put(splice, splice->range.size ? cursor_u32(&old) : 0, sizeof(uint32_t)); /* its description */
	put(splice, size, sizeof(uint64_t));
}

static struct symv_error *compress_bytes(struct splice *splice)
{
	TRY(buffer_check(&splice->bytes));
	scoped(buffer_release) struct buffer plain = splice->bytes;
	splice->bytes = (struct buffer){ 0 };
	size_t bound = ZSTD_compressBound(plain.size);
	auto_free uint8_t *packed = malloc(bound);
	size_t size = packed ? ZSTD_compress(packed, bound, plain.data, plain.size, ZSTD_CLEVEL_DEFAULT) : 0;
	if (!packed || ZSTD_isError(size))
		return error_no_memory();
	put(splice, size, sizeof(uint32_t));
	put(splice, plain.size, sizeof(uint32_t));
	buffer_append(&splice->bytes, span_of(packed, size));
	return NULL;
}

/* A file that had no such section gets one at its end, and then options that point to it. */
static void put_new_options(struct splice *splice)
{
	splice->new_options = splice->range.offset + splice->bytes.size;
	put_section_header(splice, TRACE_OPTION_DONE, 0, 2 * (OPTION_HEADER_SIZE + sizeof(uint64_t)));
	put(splice, TRACE_OPTION_KALLSYMS, sizeof(uint16_t));
	put(splice, sizeof(uint64_t), sizeof(uint32_t));
	put(splice, splice->range.offset, sizeof(uint64_t));
	put(splice, TRACE_OPTION_DONE, sizeof(uint16_t));
	put(splice, sizeof(uint64_t), sizeof(uint32_t));
	put(splice, 0, sizeof(uint64_t));
}

static struct symv_error *plan_section(struct splice *splice, struct span kallsyms)
{
	const struct trace_file *file = splice->file;
	bool is_new = splice->range.size == 0;
	if (is_new)
		splice->range.offset = blob_bytes(file->blob).size;
	splice->moved_from = splice->range.offset + splice->range.size;
	put_table(splice, kallsyms);
	bool compressed = file->compression == TRACE_COMPRESSION_ZSTD;
	if (compressed)
		TRY(compress_bytes(splice));
	TRY(buffer_check(&splice->bytes));

	scoped(buffer_release) struct buffer body = splice->bytes;
	splice->bytes = (struct buffer){ 0 };
	if (!is_new)
		pad_to_pages(splice, TRACE_SECTION_HEADER_SIZE + body.size);
	put_section_header(splice, TRACE_OPTION_KALLSYMS, compressed ? TRACE_SECTION_COMPRESSED : 0,
			   body.size + splice->padding);
	buffer_append(&splice->bytes, buffer_span(&body));
	if (is_new)
		put_new_options(splice);
	return NULL;
}

static uint64_t moved_link(const struct splice *splice, uint64_t place)
{
	struct cursor c = cursor_over_endian(blob_bytes(splice->file->blob), splice->file->formats.big_endian);
	cursor_seek(&c, place);
	uint64_t target = cursor_u64(&c);
	if (splice->new_options && place == splice->file->last_link)
		return splice->new_options;
	return target >= splice->moved_from ? target + splice->shift : target;
}

static int compare_places(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* `links` is sorted. */
static struct symv_error *copy_range(const struct splice *splice, const uint64_t *links, uint64_t from, uint64_t to,
				     struct writer *writer)
{
	const uint8_t *bytes = blob_bytes(splice->file->blob).data;
	for (size_t i = 0; i < splice->file->links.count; i++) {
		if (links[i] < from || links[i] + sizeof(uint64_t) > to)
			continue;
		TRY(writer_write(writer, span_of(bytes + from, (size_t)(links[i] - from))));
		buffer_uint(&writer->out, moved_link(splice, links[i]), sizeof(uint64_t),
			    splice->file->formats.big_endian);
		from = links[i] + sizeof(uint64_t);
	}
	return writer_write(writer, span_of(bytes + from, (size_t)(to - from)));
}

struct symv_error *trace_copy_with_kallsyms(const struct trace_file *file, struct span kallsyms, struct writer *writer)
{
	if (kallsyms.size >= TRACE_SECTION_LIMIT)
		return error_new(SYMV_ERROR_LIMIT, "%s: the new symbols would take more than 1 GiB", file->name);
	if (file->has_unknown_options)
		return error_new(
			SYMV_ERROR_UNSUPPORTED,
			"%s: it has options of a newer trace-cmd, which a copy could break; use a newer symvault",
			file->name);
	scoped(splice_release) struct splice splice = { .file = file, .range = file->kallsyms_range };
	if (file->has_sections) {
		TRY(plan_section(&splice, kallsyms));
	} else {
		put_table(&splice, kallsyms);
		pad_to_pages(&splice, splice.bytes.size);
		splice.moved_from = file->headers_end;
	}
	TRY(buffer_check(&splice.bytes));
	auto_free uint64_t *links = calloc(file->links.count + 1, sizeof(*links));
	if (!links)
		return error_no_memory();
	for (size_t i = 0; i < file->links.count; i++)
		links[i] = file->links.items[i];
	array_sort(links, file->links.count, sizeof(*links), compare_places);

	TRY(copy_range(&splice, links, 0, splice.range.offset, writer));
	TRY(writer_write(writer, buffer_span(&splice.bytes)));
	TRY(copy_range(&splice, links, splice.range.offset + splice.range.size, splice.moved_from, writer));
	buffer_fill(&writer->out, 0, splice.padding);
	return copy_range(&splice, links, splice.moved_from, blob_bytes(file->blob).size, writer);
}
