#include "input/trace/file.h"

#include <libdeflate.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/io/text.h"

enum {
	LABEL_SIZE = 10, /* of "options  ", "latency  " and "flyrecord", with the NUL */
	SMALLEST_PAGE = 64,
	LARGEST_PAGE = 16 << 20,
	INSTANCE_LIMIT = 4096,
};

struct parser {
	struct trace_file *file;
	struct span bytes;
	uint64_t sections[TRACE_OPTION_COUNT]; /* zero if absent */
	ARRAY(uint64_t) instance_tables;       /* version 6 */
	uint64_t stream_bytes;
	bool has_clock_option;
};

static void parser_release(struct parser *parser)
{
	free(parser->instance_tables.items);
}

void trace_file_release(struct trace_file *file)
{
	blob_unref(file->blob);
	trace_formats_release(&file->formats);
	free(file->instances.items);
	free(file->last_boots.items);
	free(file->streams.items);
	free(file->links.items);
	for (size_t i = 0; i < TRACE_OPTION_COUNT; i++)
		blob_unref(file->inflated[i]);
}

enum trace_inflation trace_inflate(enum trace_compression compression, struct span bytes, uint8_t *ret, size_t size)
{
	if (compression == TRACE_COMPRESSION_ZSTD) {
		size_t inflated = ZSTD_decompress(ret, size, bytes.data, bytes.size);
		if (ZSTD_getErrorCode(inflated) == ZSTD_error_memory_allocation)
			return TRACE_INFLATION_NO_MEMORY;
		return inflated == size ? TRACE_INFLATED : TRACE_INFLATION_DAMAGED;
	}
	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
	if (!inflater)
		return TRACE_INFLATION_NO_MEMORY;
	bool whole = libdeflate_zlib_decompress(inflater, bytes.data, bytes.size, ret, size, NULL) == 0;
	libdeflate_free_decompressor(inflater);
	return whole ? TRACE_INFLATED : TRACE_INFLATION_DAMAGED;
}

static uint64_t place_of(const struct parser *parser, const struct cursor *c)
{
	return (uint64_t)(c->next - parser->bytes.data);
}

static struct symv_error *damaged(const struct parser *parser, uint64_t offset, const char *part)
{
	return error_corrupt(parser->file->name, offset, "cut short or damaged in the trace's %s", part);
}

static struct symv_error *refuse_latency_trace(const struct parser *parser)
{
	return error_new(SYMV_ERROR_UNSUPPORTED,
			 "%s: a latency trace, which is text with no addresses left to name; use trace-cmd report",
			 parser->file->name);
}

static struct cursor cursor_at(const struct parser *parser, uint64_t offset)
{
	struct cursor c = cursor_over_endian(parser->bytes, parser->file->formats.big_endian);
	cursor_seek(&c, offset);
	return c;
}

/* Reads an offset in the file, and remembers where it stands. */
static struct symv_error *take_link(struct parser *parser, struct cursor *c, uint64_t *ret)
{
	uint64_t place = place_of(parser, c);
	*ret = cursor_u64(c);
	return cursor_failed(c) || array_append(&parser->file->links, place) ? NULL : error_no_memory();
}

/* "local [global] counter" gives "global". */
static struct span selected_clock(struct span choices)
{
	choices = span_before_nul(choices);
	for (struct span word; (word = text_next_word(&choices)).size;) {
		if (word.size > 2 && span_starts_with(word, "[") && span_ends_with(word, "]"))
			return span_of(word.data + 1, word.size - 2);
	}
	return span_of(NULL, 0);
}

static struct symv_error *add_instance(struct parser *parser, const char *name)
{
	if (parser->file->instances.count == INSTANCE_LIMIT)
		return error_new(SYMV_ERROR_LIMIT, "%s: more than %d instances", parser->file->name, INSTANCE_LIMIT);
	return array_append(&parser->file->instances, name) ? NULL : error_no_memory();
}

/* Reads the offset and size that are at the cursor. */
static struct symv_error *add_stream(struct parser *parser, struct cursor *c, struct trace_stream stream)
{
	uint64_t offset;
	TRY(take_link(parser, c, &offset));
	uint64_t size = cursor_u64(c);
	if (size == 0)
		return NULL;
	if (stream.page_size < SMALLEST_PAGE || stream.page_size > LARGEST_PAGE)
		return damaged(parser, place_of(parser, c), "page size");
	struct span rest = span_after(parser->bytes, (size_t)MIN(offset, parser->bytes.size));
	parser->file->is_cut |= size > rest.size;
	/* Of compressed data, the size leaves out the count of chunks. */
	stream.bytes = span_head(rest, (size_t)MIN(size, rest.size) + (stream.compressed ? sizeof(uint32_t) : 0));
	/* Streams that overlap would multiply the work. */
	parser->stream_bytes += MIN(size, rest.size);
	if (parser->stream_bytes > parser->bytes.size)
		return damaged(parser, place_of(parser, c), "table of CPUs");
	return array_append(&parser->file->streams, stream) ? NULL : error_no_memory();
}

static uint64_t parse_integer(struct span data)
{
	char text[32] = "";
	if (data.size)
		memcpy(text, data.data, MIN(data.size, sizeof(text) - 1));
	return strtoull(text, NULL, 0);
}

/* The options that both versions have. */
static struct symv_error *read_common_option(struct parser *parser, uint16_t id, struct cursor *data)
{
	struct trace_file *file = parser->file;
	switch (id) {
	case TRACE_OPTION_DATE:
		file->time_offset_ns += parse_integer(cursor_rest(data)) * 1000;
		break;
	case TRACE_OPTION_OFFSET:
		file->time_offset_ns += parse_integer(cursor_rest(data));
		break;
	case TRACE_OPTION_CLOCK:
		parser->has_clock_option = true;
		if (!file->clock.size)
			file->clock = selected_clock(cursor_rest(data));
		break;
	case TRACE_OPTION_UNAME:
		file->uname = span_before_nul(cursor_rest(data));
		break;
	case TRACE_OPTION_TSC_TO_NS:
		file->tsc_multiplier = cursor_u32(data);
		file->tsc_shift = cursor_u32(data);
		break;
	case TRACE_OPTION_LAST_BOOT:
		return array_append(&file->last_boots, span_before_nul(cursor_rest(data))) ? NULL : error_no_memory();
	default:
		file->has_unknown_options |= id >= TRACE_OPTION_COUNT;
		break;
	}
	return NULL;
}

/* Version 6 */

static bool take_label(struct cursor *c, const char *label)
{
	if (!span_equal(span_head(cursor_rest(c), LABEL_SIZE), span_of(label, LABEL_SIZE)))
		return false;
	cursor_skip(c, LABEL_SIZE);
	return true;
}

static struct symv_error *read_v6_options(struct parser *parser, struct cursor *c)
{
	for (uint16_t id; (id = cursor_u16(c)) != TRACE_OPTION_DONE;) {
		struct cursor data = cursor_split(c, cursor_u32(c));
		if (id != TRACE_OPTION_BUFFER) {
			TRY(read_common_option(parser, id, &data));
			continue;
		}
		uint64_t table;
		TRY(take_link(parser, &data, &table));
		TRY(add_instance(parser, cursor_string(&data)));
		if (!array_append(&parser->instance_tables, table))
			return error_no_memory();
	}
	return NULL;
}

static struct symv_error *read_v6_streams(struct parser *parser, struct cursor *c, uint32_t instance)
{
	const struct trace_file *file = parser->file;
	if (!take_label(c, "flyrecord"))
		cursor_fail(c);
	/* Tables that overlap would multiply the work too. */
	if (file->links.count > parser->bytes.size / sizeof(uint64_t))
		cursor_fail(c);
	struct trace_stream stream = { .instance = instance, .page_size = file->formats.page_size };
	for (; stream.cpu < file->cpu_count && !cursor_failed(c); stream.cpu++)
		TRY(add_stream(parser, c, stream));
	return NULL;
}

static struct symv_error *read_v6(struct parser *parser, struct cursor *c)
{
	struct trace_file *file = parser->file;
	TRY(trace_formats_read_all(&file->formats, c));
	file->commands = cursor_take(c, cursor_u64(c));
	file->cpu_count = cursor_u32(c);
	if (cursor_failed(c))
		return damaged(parser, cursor_offset(c), "headers");
	struct span kallsyms = file->formats.kallsyms;
	file->kallsyms_range = (struct file_range){ (uint64_t)(kallsyms.data - parser->bytes.data) - sizeof(uint32_t),
						    kallsyms.size + sizeof(uint32_t) };
	TRY(add_instance(parser, ""));
	if (take_label(c, "options  "))
		TRY(read_v6_options(parser, c));
	if (take_label(c, "latency  "))
		return refuse_latency_trace(parser);
	TRY(read_v6_streams(parser, c, 0));
	if (cursor_failed(c))
		return damaged(parser, cursor_offset(c), "options or table of CPUs");
	file->headers_end = cursor_offset(c);

	struct span clock = parser->has_clock_option ? selected_clock(cursor_take(c, cursor_u64(c))) : span_of(NULL, 0);
	if (clock.size) {
		file->clock = clock;
		file->headers_end = cursor_offset(c);
	}
	for (size_t i = 0; i < parser->instance_tables.count; i++) {
		struct cursor table = cursor_at(parser, parser->instance_tables.items[i]);
		TRY(read_v6_streams(parser, &table, (uint32_t)i + 1));
		file->is_cut |= cursor_failed(&table);
	}
	return NULL;
}

/* Version 7 */

struct section {
	uint16_t id;
	bool compressed;
	struct cursor data; /* has failed if the section is not all there */
};

static struct section section_at(const struct parser *parser, uint64_t offset)
{
	struct cursor c = cursor_at(parser, offset);
	struct section section;
	section.id = cursor_u16(&c);
	section.compressed = cursor_u16(&c) & TRACE_SECTION_COMPRESSED;
	cursor_skip(&c, sizeof(uint32_t));
	section.data = cursor_split(&c, cursor_u64(&c));
	return section;
}

/* An absent section gives an empty cursor. */
static struct symv_error *open_section(struct parser *parser, enum trace_option id, struct cursor *ret)
{
	struct trace_file *file = parser->file;
	*ret = cursor_over(span_of(NULL, 0));
	if (!parser->sections[id])
		return NULL;
	struct section section = section_at(parser, parser->sections[id]);
	if (id == TRACE_OPTION_KALLSYMS)
		file->kallsyms_range =
			(struct file_range){ parser->sections[id],
					     TRACE_SECTION_HEADER_SIZE + cursor_remaining(&section.data) };
	if (cursor_failed(&section.data) || section.id != id)
		return damaged(parser, parser->sections[id], "section");
	*ret = section.data;
	if (!section.compressed)
		return NULL;
	uint32_t packed_size = cursor_u32(&section.data);
	uint32_t size = cursor_u32(&section.data);
	struct span packed = cursor_take(&section.data, packed_size);
	if (cursor_failed(&section.data) || size > TRACE_SECTION_LIMIT)
		return damaged(parser, parser->sections[id], "compressed section");
	uint8_t *bytes;
	TRY(blob_allocate(size, &bytes, &file->inflated[id]));
	enum trace_inflation outcome = size ? trace_inflate(file->compression, packed, bytes, size) : TRACE_INFLATED;
	if (outcome == TRACE_INFLATION_NO_MEMORY)
		return error_no_memory();
	if (outcome != TRACE_INFLATED)
		return damaged(parser, parser->sections[id], "compressed section");
	*ret = cursor_over_endian(span_of(bytes, size), file->formats.big_endian);
	return NULL;
}

static struct symv_error *read_v7_buffer(struct parser *parser, struct cursor *data)
{
	struct trace_file *file = parser->file;
	uint64_t offset;
	TRY(take_link(parser, data, &offset));
	const char *name = cursor_string(data);
	struct span clock = span_of_string(cursor_string(data));
	if (!*name || !file->clock.size)
		file->clock = clock;
	struct trace_stream stream = {
		.instance = *name ? (uint32_t)file->instances.count : 0,
		.page_size = cursor_u32(data),
		.compressed = section_at(parser, offset).compressed,
	};
	if (*name)
		TRY(add_instance(parser, name));
	for (uint32_t count = cursor_u32(data); count && !cursor_failed(data); count--) {
		stream.cpu = cursor_u32(data);
		file->cpu_count = MAX(file->cpu_count, stream.cpu + 1);
		TRY(add_stream(parser, data, stream));
	}
	return NULL;
}

static struct symv_error *read_v7_option(struct parser *parser, uint16_t id, struct cursor *data)
{
	switch (id) {
	case TRACE_OPTION_BUFFER:
		return read_v7_buffer(parser, data);
	case TRACE_OPTION_LATENCY_TEXT:
		return refuse_latency_trace(parser);
	case TRACE_OPTION_CPU_COUNT: {
		uint32_t count = cursor_u32(data);
		parser->file->cpu_count = MAX(parser->file->cpu_count, count);
		return NULL;
	}
	case TRACE_OPTION_HEADERS ... TRACE_OPTION_COMMANDS:
	case TRACE_OPTION_BTF:
	case TRACE_OPTION_MODULES:
		return take_link(parser, data, &parser->sections[id]);
	default:
		return read_common_option(parser, id, data);
	}
}

/* Gives the offset of the next section of options, or zero. */
static struct symv_error *read_v7_options(struct parser *parser, uint64_t *offset, uint64_t *bytes_read)
{
	struct section section = section_at(parser, *offset);
	/* A chain that loops comes to hold more than the file does. */
	*bytes_read += TRACE_SECTION_HEADER_SIZE + cursor_remaining(&section.data);
	if (section.id != TRACE_OPTION_DONE || section.compressed || *bytes_read > parser->bytes.size)
		cursor_fail(&section.data);
	for (;;) {
		uint16_t id = cursor_u16(&section.data);
		struct cursor data = cursor_split(&section.data, cursor_u32(&section.data));
		uint64_t next = 0;
		parser->file->last_link = place_of(parser, &data);
		TRY(id == TRACE_OPTION_DONE ? take_link(parser, &data, &next) : read_v7_option(parser, id, &data));
		if (cursor_failed(&data))
			return damaged(parser, *offset, "options, without which its events cannot be found,");
		if (id == TRACE_OPTION_DONE) {
			*offset = next;
			return NULL;
		}
	}
}

static struct symv_error *read_v7_section(struct parser *parser, enum trace_option id)
{
	struct trace_file *file = parser->file;
	struct cursor c;
	TRY(open_section(parser, id, &c));
	if (id == TRACE_OPTION_HEADERS)
		trace_formats_read_headers(&file->formats, &c);
	else if (!cursor_remaining(&c))
		return NULL;
	else if (id == TRACE_OPTION_FTRACE_FORMATS)
		TRY(trace_formats_read_system(&file->formats, &c, "ftrace"));
	else if (id == TRACE_OPTION_EVENT_FORMATS)
		TRY(trace_formats_read_systems(&file->formats, &c));
	else if (id == TRACE_OPTION_KALLSYMS)
		file->formats.kallsyms = cursor_take(&c, cursor_u32(&c));
	else if (id == TRACE_OPTION_PRINTK)
		file->formats.printk_formats = cursor_take(&c, cursor_u32(&c));
	else if (id == TRACE_OPTION_COMMANDS)
		file->commands = cursor_take(&c, cursor_u64(&c));
	else
		file->modules = cursor_rest(&c);
	return cursor_failed(&c) ? damaged(parser, parser->sections[id], "section") : NULL;
}

/* Damage to it costs only the names of arguments. */
static struct symv_error *read_v7_btf(struct parser *parser)
{
	struct cursor c;
	auto_error struct symv_error *err = open_section(parser, TRACE_OPTION_BTF, &c);
	if (!err)
		parser->file->btf = cursor_rest(&c);
	return err && symv_error_code(err) == SYMV_ERROR_NO_MEMORY ? take_ptr(err) : NULL;
}

static struct symv_error *read_v7(struct parser *parser, struct cursor *c)
{
	struct trace_file *file = parser->file;
	file->has_sections = true;
	const char *compression = cursor_string(c);
	cursor_string(c); /* its version */
	uint64_t offset;
	TRY(take_link(parser, c, &offset));
	if (cursor_failed(c) || offset == 0)
		return damaged(parser, cursor_offset(c), "headers");
	if (strcmp(compression, "zstd") == 0)
		file->compression = TRACE_COMPRESSION_ZSTD;
	else if (strcmp(compression, "zlib") == 0)
		file->compression = TRACE_COMPRESSION_ZLIB;
	else if (strcmp(compression, "none") != 0)
		return error_new(SYMV_ERROR_UNSUPPORTED,
				 "%s: compressed with \"%.32s\"; use trace-cmd convert --compression zstd", file->name,
				 compression);

	TRY(add_instance(parser, ""));
	for (uint64_t bytes_read = 0; offset;)
		TRY(read_v7_options(parser, &offset, &bytes_read));
	for (int id = TRACE_OPTION_HEADERS; id <= TRACE_OPTION_COMMANDS; id++)
		TRY(read_v7_section(parser, (enum trace_option)id));
	TRY(read_v7_btf(parser));
	return read_v7_section(parser, TRACE_OPTION_MODULES);
}

struct symv_error *trace_file_parse(struct blob *blob, const char *name, struct trace_file *ret)
{
	ret->blob = blob_ref(blob);
	ret->name = name;
	scoped(parser_release) struct parser parser = { .file = ret, .bytes = blob_bytes(blob) };
	if (!span_starts_with(parser.bytes, TRACING_MAGIC))
		return error_new(SYMV_ERROR_INVALID, "%s: not a trace.dat", name);
	struct cursor c = cursor_over(parser.bytes);
	trace_formats_read_start(&ret->formats, &c);
	if (cursor_failed(&c))
		return damaged(&parser, cursor_offset(&c), "headers");
	if (strcmp(ret->formats.version, "6") == 0)
		return read_v6(&parser, &c);
	if (strcmp(ret->formats.version, "7") == 0)
		return read_v7(&parser, &c);
	return error_new(SYMV_ERROR_UNSUPPORTED, "%s: trace.dat version \"%.16s\"; only 6 and 7 can be read", name,
			 ret->formats.version);
}
