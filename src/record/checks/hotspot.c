#include "record/checks/hotspot.h"

#include "base/cursor.h"
#include "base/io/text.h"
#include "record/checks/memory.h"

#define FIELD_LIMIT 4096
#define HEADER_LIMIT 1024
#define METHOD_SIZE_LIMIT (16 << 20)
/* A block is a whole number of segments, and can have a few to spare. */
#define LEAST_SEGMENT UINT64_C(32)
#define LARGEST_SEGMENT UINT64_C(256)
#define SPARE_SEGMENTS 8

/* An entry of gHotSpotVMStructs, in a 64-bit JVM. */
struct vm_field {
	uint64_t type_name;
	uint64_t field_name;
	uint64_t type_string;
	uint64_t is_static;
	uint64_t offset;
	uint64_t address;
};

bool hotspot_is_library(const struct code_range *range)
{
	return range->file && span_starts_with(span_of_string(path_basename(range->file->name)), "libjvm.so");
}

static bool has_string(uint32_t tid, uint64_t address, const char *text)
{
	char found[32];
	size_t size = strlen(text) + 1;
	return size <= sizeof(found) && live_read_bytes(tid, address, found, size) && memcmp(found, text, size) == 0;
}

struct hotspot_layout hotspot_read_layout(struct examination *examination, uint32_t tid,
					  const struct code_range *library)
{
	struct hotspot_layout layout = { 0 };
	struct {
		const char *type, *field;
		uint32_t *offset;
	} const wanted[] = {
		{ "HeapBlock::Header", "_used", &layout.used_at },
		{ "CodeBlob", "_size", &layout.size_at },
		{ "CodeBlob", "_header_size", &layout.header_size_at },
		{ "nmethod", "_compile_id", &layout.compile_id_at },
	};
	uint64_t table = examination_find_export(examination, library, "gHotSpotVMStructs"), type_name = 0;
	if (!table || !live_read_bytes(tid, table, &table, sizeof(table)))
		return layout;
	size_t found = 0;
	bool is_type[ARRAY_SIZE(wanted)] = { false };
	struct vm_field field;
	for (size_t i = 0; i < FIELD_LIMIT && found < ARRAY_SIZE(wanted); i++) {
		if (!live_read_bytes(tid, table + i * sizeof(field), &field, sizeof(field)) || !field.type_name)
			break;
		for (size_t j = 0; j < ARRAY_SIZE(wanted); j++) {
			if (field.type_name != type_name)
				is_type[j] = has_string(tid, field.type_name, wanted[j].type);
			if (is_type[j] && !*wanted[j].offset && field.offset < HEADER_LIMIT / 2 &&
			    has_string(tid, field.field_name, wanted[j].field)) {
				*wanted[j].offset = (uint32_t)field.offset;
				found++;
			}
		}
		type_name = field.type_name;
	}
	/* The block's length comes first, and the flag takes as much room again. */
	if (found < ARRAY_SIZE(wanted) || (layout.used_at != sizeof(uint32_t) && layout.used_at != sizeof(uint64_t)))
		return (struct hotspot_layout){ 0 };
	layout.blob_at = 2 * layout.used_at;
	layout.size_at += layout.blob_at;
	layout.header_size_at += layout.blob_at;
	layout.compile_id_at += layout.blob_at;
	return layout;
}

static uint64_t field_of(struct span block, uint32_t offset, size_t size)
{
	struct cursor c = cursor_over(block);
	cursor_skip(&c, offset);
	return cursor_uint(&c, size);
}

/* False unless the bytes start with the header of a block that is in use, and holds a method. */
static bool parse_method(const struct hotspot_layout *layout, struct span block, uint64_t address,
			 struct hotspot_method *ret)
{
	if (block.size <= layout->used_at || block.data[layout->used_at] != 1)
		return false;
	uint64_t segments = field_of(block, 0, layout->used_at);
	uint64_t size = layout->blob_at + field_of(block, layout->size_at, sizeof(uint32_t));
	uint64_t header_size = layout->blob_at + field_of(block, layout->header_size_at, sizeof(uint16_t));
	*ret = (struct hotspot_method){
		.start = address,
		.end = address + size,
		.compile_id = (uint32_t)field_of(block, layout->compile_id_at, sizeof(uint32_t)),
	};
	return ret->compile_id && header_size > layout->compile_id_at &&
	       header_size < MIN(size, (uint64_t)HEADER_LIMIT) && size < METHOD_SIZE_LIMIT &&
	       segments <= size / LEAST_SEGMENT + SPARE_SEGMENTS && segments * LARGEST_SEGMENT >= size;
}

/* The last method that starts before the page. */
static bool find_earlier(const struct hotspot_layout *layout, const struct hotspot_page *page,
			 struct hotspot_method *ret)
{
	uint8_t bytes[CODE_PAGE_SIZE + HEADER_LIMIT];
	if (page->likely_start && live_read_bytes(page->tid, page->likely_start, bytes, HEADER_LIMIT) &&
	    parse_method(layout, span_of(bytes, HEADER_LIMIT), page->likely_start, ret) && ret->end > page->address)
		return true;
	for (uint64_t end = page->address; end >= page->least_start + CODE_PAGE_SIZE; end -= CODE_PAGE_SIZE) {
		uint64_t start = end - CODE_PAGE_SIZE;
		if (!live_read_bytes(page->tid, start, bytes, sizeof(bytes)))
			return false;
		for (uint64_t at = CODE_PAGE_SIZE - LEAST_SEGMENT; at < CODE_PAGE_SIZE; at -= LEAST_SEGMENT)
			if (parse_method(layout, span_of(bytes + at, HEADER_LIMIT), start + at, ret))
				return true;
	}
	return false;
}

/* One that is left out for lack of memory is taken for replaced. */
void hotspot_list_methods(const struct hotspot_layout *layout, const struct hotspot_page *page, hotspot_methods *ret)
{
	struct hotspot_method method;
	if (find_earlier(layout, page, &method) && method.end > page->address && !array_append(ret, method))
		return;
	for (uint64_t at = 0; at < CODE_PAGE_SIZE; at += LEAST_SEGMENT)
		if (parse_method(layout, span_of(page->bytes + at, CODE_PAGE_SIZE - at), page->address + at, &method) &&
		    !array_append(ret, method))
			return;
}

bool hotspot_methods_have(const hotspot_methods *methods, const struct hotspot_method *method)
{
	for (size_t i = 0; i < methods->count; i++)
		if (methods->items[i].start == method->start && methods->items[i].compile_id == method->compile_id)
			return true;
	return false;
}
