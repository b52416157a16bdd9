#include "symbols/index/join.h"

#include <endian.h>

#include "base/containers/intern.h"
#include "symbols/index/format.h"

enum {
	RECENT_STRINGS = 1 << 14
};

typedef ARRAY(struct keyed) directory;

/* Most units name the same few inline functions and headers, by the same pointers. */
struct recent_string {
	const char *string;
	uint32_t size;
	uint32_t offset;
};

struct builder {
	const struct encoded_unit *units;
	size_t unit_count;

	struct intern_table strings;
	ARRAY(uint32_t) string_offsets; /* by their number in `strings` */
	struct recent_string *recent;   /* by the hash of the pointer */
	uint64_t strings_end;
	int64_t string_allowance;
	struct buffer string_tables; /* of each unit in turn */
	struct buffer symbols;
	directory symbol_directory; /* by the offset in `symbols` */
	directory block_directory;
	bool failed;
};

static void builder_release(struct builder *builder)
{
	intern_release(&builder->strings);
	free(builder->string_offsets.items);
	free(builder->recent);
	buffer_release(&builder->string_tables);
	buffer_release(&builder->symbols);
	free(builder->symbol_directory.items);
	free(builder->block_directory.items);
}

/* The strings follow the header, so each one's offset is known when it is first seen. */
static uint32_t text_offset(struct builder *builder, struct span text)
{
	uint32_t number = builder->failed ? INTERN_NONE : intern(&builder->strings, text);
	if (number == builder->string_offsets.count) {
		builder->failed = !array_append(&builder->string_offsets, (uint32_t)builder->strings_end);
		builder->strings_end += text.size + 1;
	}
	builder->failed |= number == INTERN_NONE;
	return builder->failed ? 0 : builder->string_offsets.items[number];
}

static uint32_t string_offset(struct builder *builder, const char *string)
{
	if (builder->string_allowance < 0 || builder->strings_end > UINT32_MAX)
		return 0;
	struct recent_string *recent = &builder->recent[hash_pair((uintptr_t)string, 0) % RECENT_STRINGS];
	if (recent->string != string) {
		struct span text = span_of_string(string);
		*recent = (struct recent_string){ string, (uint32_t)text.size, text_offset(builder, text) };
	}
	builder->string_allowance -= recent->size;
	return recent->offset;
}

static void encode_symbol(struct builder *builder, const struct symbol_range *range)
{
	struct buffer *out = &builder->symbols;
	builder->failed |= !array_append(&builder->symbol_directory, (struct keyed){ range->start, out->size });
	buffer_uleb(out, range->end - range->start);
	buffer_uleb(out, range->start - range->symbol_address);
	buffer_uleb(out, range->symbol_size);
	buffer_uleb(out, string_offset(builder, range->name));
	buffer_uleb(out, range->file ? string_offset(builder, range->file) : 0);
	buffer_uleb(out, range->peer_count);
	buffer_uleb(out, range->alias_count);
	for (size_t i = 0; i < range->alias_count; i++)
		buffer_u32(out, string_offset(builder, range->aliases[i]));
}

/* A unit's table lies before it and grows downwards, so one offset finds both. */
static void encode_string_table(struct builder *builder, const struct encoded_unit *unit)
{
	for (size_t i = unit->string_count; i-- > 0;)
		buffer_u32(&builder->string_tables, string_offset(builder, unit->strings[i]));
}

static uint8_t *put_bytes(uint8_t *out, struct span bytes)
{
	return bytes.size ? mempcpy(out, bytes.data, bytes.size) : out;
}

static uint8_t *put_u32(uint8_t *out, uint64_t value)
{
	uint32_t little = htole32((uint32_t)value);
	return mempcpy(out, &little, sizeof(little));
}

static uint8_t *put_directory(uint8_t *out, const directory *entries, uint64_t base)
{
	for (size_t i = 0; i < entries->count; i++) {
		out = put_u32(put_u32(out, entries->items[i].key), entries->items[i].key >> 32);
		out = put_u32(out, base + entries->items[i].value);
	}
	return out;
}

struct layout {
	uint64_t symbols;
	uint64_t symbol_directory;
	uint64_t block_directory;
	uint64_t body_size;
	uint32_t next_unit;
};

static bool lay_out(struct builder *builder, struct layout *ret)
{
	uint64_t offset = builder->strings_end;
	for (size_t i = 0; i < builder->unit_count; i++) {
		const struct encoded_unit *unit = &builder->units[i];
		offset += unit->string_count * sizeof(uint32_t);
		for (size_t j = 0; j < unit->block_count; j++)
			if (!array_append(&builder->block_directory,
					  (struct keyed){ unit->blocks[j].key, offset + unit->blocks[j].value }))
				return false;
		offset += unit->bytes.size;
	}
	ret->symbols = offset;
	ret->symbol_directory = ret->symbols + builder->symbols.size;
	ret->block_directory = ret->symbol_directory + builder->symbol_directory.count * INDEX_ENTRY_SIZE;
	ret->body_size = ret->block_directory + builder->block_directory.count * INDEX_ENTRY_SIZE + 1;
	return sort_keyed(builder->block_directory.items, builder->block_directory.count);
}

static void write_index(const struct builder *builder, const struct layout *layout, const struct digest *key,
			uint8_t *start)
{
	uint8_t *out = put_u32(put_bytes(start, span_of_string(INDEX_MAGIC)), INDEX_VERSION);
	out = put_u32(put_u32(put_bytes(out, digest_span(key)), layout->body_size), layout->next_unit);
	out = put_u32(put_u32(out, layout->symbol_directory), builder->symbol_directory.count);
	out = put_u32(put_u32(out, layout->block_directory), builder->block_directory.count);
	for (size_t i = 0; i < builder->strings.keys.count; i++)
		out = mempcpy(out, builder->strings.keys.items[i].data, builder->strings.keys.items[i].size + 1);
	struct span tables = buffer_span(&builder->string_tables);
	for (size_t i = 0; i < builder->unit_count; i++) {
		size_t table_size = builder->units[i].string_count * sizeof(uint32_t);
		out = put_bytes(put_bytes(out, span_head(tables, table_size)), builder->units[i].bytes);
		tables = span_after(tables, table_size);
	}
	out = put_bytes(out, buffer_span(&builder->symbols));
	out = put_directory(out, &builder->symbol_directory, layout->symbols);
	out = put_directory(out, &builder->block_directory, 0);
	*out++ = 0;
	for (struct span rest = span_of(start, (size_t)layout->body_size); rest.size;
	     rest = span_after(rest, INDEX_PAGE_SIZE))
		out = put_u32(out, index_checksum(span_head(rest, INDEX_PAGE_SIZE)));
}

struct symv_error *index_join(const struct index_parts *parts, const struct digest *key, struct blob **ret)
{
	*ret = NULL;
	scoped(builder_release) struct builder builder = { parts->units, parts->unit_count,
							   .strings_end = INDEX_HEADER_SIZE,
							   .string_allowance = parts->string_allowance };
	builder.recent = calloc(RECENT_STRINGS, sizeof(*builder.recent));
	if (!builder.recent)
		return error_no_memory();
	for (size_t i = 0; i < parts->symbols->count; i++)
		encode_symbol(&builder, &parts->symbols->items[i]);
	for (size_t i = 0; i < builder.unit_count; i++)
		encode_string_table(&builder, &builder.units[i]);
	struct layout layout = { .next_unit = parts->next_unit };
	if (builder.failed || builder.symbols.failed || builder.string_tables.failed || !lay_out(&builder, &layout))
		return error_no_memory();
	uint64_t size = layout.body_size + index_page_count(layout.body_size) * sizeof(uint32_t);
	if (size > UINT32_MAX || builder.string_allowance < 0)
		return NULL;
	uint8_t *data;
	TRY(blob_allocate((size_t)size, &data, ret));
	write_index(&builder, &layout, key, data);
	return NULL;
}
