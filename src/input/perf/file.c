#include "input/perf/file.h"

#include "perf/throttling.h"

#define MAGIC "PERFILE2"
#define SWAPPED_MAGIC "2ELIFREP"

enum {
	PIPE_HEADER_SIZE = 16,
	FEATURELESS_HEADER_SIZE = 72,
	FEATURE_BITS = 256,
	SECTION_SIZE = 16,
	WORD_SIZE = 8,
	ID_INDEX_ENTRY_WORDS = 4,
	EVENT_UPDATE_NAME = 2,
};

bool perf_file_has_magic(struct span bytes)
{
	return span_starts_with(bytes, MAGIC) || span_starts_with(bytes, SWAPPED_MAGIC);
}

void perf_file_release(struct perf_file *file)
{
	for (size_t i = 0; i < file->parts.count; i++)
		blob_unref(file->parts.items[i].blob);
	free(file->parts.items);
	free(file->attrs.items);
	map_release(&file->attr_indexes);
	buffer_release(&file->build_id_records);
	arena_release(&file->arena);
}

/* A big-endian compiler fills each byte of bit-fields from its top. */
static uint64_t take_flags(struct cursor *c, bool big_endian)
{
	uint64_t stored = cursor_u64(c);
	uint64_t flags = big_endian ? 0 : stored;
	for (unsigned int bit = 0; big_endian && bit < 64; bit++)
		flags |= (stored >> (63 - bit) & 1) << bit;
	return flags;
}

/* An older attr is shorter, and what it lacks reads as zero. */
static struct perf_attr decode_attr(struct span bytes, bool big_endian)
{
	struct cursor c = cursor_over_endian(bytes, big_endian);
	struct perf_attr attr = { .type = cursor_u32(&c), .layout.big_endian = big_endian };
	cursor_seek(&c, offsetof(struct perf_event_attr, config));
	attr.config = cursor_u64(&c);
	uint64_t period = cursor_u64(&c);
	attr.layout.sample_type = cursor_u64(&c);
	attr.layout.read_format = cursor_u64(&c);
	attr.flags = take_flags(&c, big_endian);
	attr.layout.fixed_period = attr.flags & ATTR_FREQUENCY ? 1 : period;
	attr.interval_ns = throttling_interval_ns(attr.type, attr.config, attr.flags & ATTR_FREQUENCY, period);
	attr.layout.sample_id_all = attr.flags & ATTR_SAMPLE_ID_ALL;
	cursor_seek(&c, offsetof(struct perf_event_attr, branch_sample_type));
	attr.layout.branch_sample_type = cursor_u64(&c);
	attr.layout.user_register_mask = cursor_u64(&c);
	cursor_seek(&c, offsetof(struct perf_event_attr, clockid));
	attr.clock_id = cursor_u32(&c);
	cursor_seek(&c, offsetof(struct perf_event_attr, sample_max_stack));
	attr.stack_limit = cursor_u16(&c);
	return attr;
}

static struct symv_error *add_attr(struct perf_file *file, struct span bytes, struct span ids)
{
	if (file->attrs.count == SAMPLE_TYPE_LIMIT)
		return error_new(SYMV_ERROR_LIMIT, "%s: more than %zu events", file->name, SAMPLE_TYPE_LIMIT);
	struct perf_attr attr = decode_attr(bytes, file->big_endian);
	attr.id_count = ids.size / WORD_SIZE;
	struct cursor c = cursor_over_endian(ids, file->big_endian);
	for (size_t i = 0; i < attr.id_count; i++) {
		if (!map_put(&file->attr_indexes, cursor_u64(&c), file->attrs.count))
			return error_no_memory();
	}
	return array_append(&file->attrs, attr) ? NULL : error_no_memory();
}

/* False if it is not all in the file. */
static bool take_section(struct cursor *c, struct span bytes, struct span *ret)
{
	uint64_t offset = cursor_u64(c);
	uint64_t size = cursor_u64(c);
	return span_slice(bytes, size ? offset : 0, size, ret) && !cursor_failed(c);
}

static struct symv_error *read_attrs(struct perf_file *file, struct cursor *header, struct span bytes)
{
	uint64_t stride = cursor_u64(header);
	struct span table;
	if (!take_section(header, bytes, &table) || stride < PERF_ATTR_SIZE_VER0 + SECTION_SIZE || table.size < stride)
		return error_corrupt(file->name, cursor_offset(header), "cut short or damaged in its list of events");
	uint64_t id_bytes = 0;
	for (struct cursor c = cursor_over_endian(table, file->big_endian); cursor_remaining(&c) >= stride;) {
		struct span attr = cursor_take(&c, stride - SECTION_SIZE);
		struct span ids;
		/* Lists that overlap would multiply the work. */
		if (!take_section(&c, bytes, &ids) || (id_bytes += ids.size) > bytes.size)
			return error_corrupt(file->name, (uint64_t)(attr.data - bytes.data),
					     "cut short or damaged in the IDs of an event");
		TRY(add_attr(file, attr, ids));
	}
	return NULL;
}

static bool has_feature(struct span bitmap, bool big_endian, size_t long_size, size_t feature)
{
	struct cursor c = cursor_over_endian(bitmap, big_endian);
	cursor_seek(&c, feature / (long_size * 8) * long_size);
	return cursor_uint(&c, long_size) >> feature % (long_size * 8) & 1;
}

static void read_features(struct perf_file *file, struct span bitmap, struct span table, struct span bytes)
{
	/* The width of the bitmap's longs is not stated, but every perf writes the host's name. */
	size_t long_size = has_feature(bitmap, file->big_endian, WORD_SIZE, FEATURE_HOSTNAME) ||
					   !has_feature(bitmap, file->big_endian, sizeof(uint32_t), FEATURE_HOSTNAME)
				   ? WORD_SIZE
				   : sizeof(uint32_t);
	struct cursor c = cursor_over_endian(table, file->big_endian);
	for (size_t feature = 0; feature < FEATURE_BITS; feature++) {
		struct span section = { 0 };
		if (has_feature(bitmap, file->big_endian, long_size, feature) && !take_section(&c, bytes, &section))
			file->damage = "cut short or damaged after its samples, where its build IDs and names are";
		else if (feature < FEATURE_COUNT)
			file->features[feature] = section;
	}
}

static struct symv_error *add_part(struct perf_file *file, struct blob *blob, struct span records)
{
	if (!array_append(&file->parts, (struct perf_part){ blob, records }))
		return error_no_memory();
	blob_ref(blob);
	return NULL;
}

struct symv_error *perf_file_add_part(struct perf_file *file, struct blob *blob)
{
	return add_part(file, blob, blob_bytes(blob));
}

struct symv_error *perf_file_parse(struct blob *blob, const char *name, struct perf_file *ret)
{
	struct span bytes = blob_bytes(blob);
	ret->name = name;
	ret->big_endian = span_starts_with(bytes, SWAPPED_MAGIC);
	struct cursor c = cursor_over_endian(bytes, ret->big_endian);
	cursor_skip(&c, strlen(MAGIC));
	uint64_t header_size = cursor_u64(&c);
	if (header_size == PIPE_HEADER_SIZE)
		return add_part(ret, blob, cursor_rest(&c));
	if (header_size < FEATURELESS_HEADER_SIZE || header_size > bytes.size)
		return error_corrupt(name, cursor_offset(&c), "cut short or damaged in its header");

	TRY(read_attrs(ret, &c, bytes));
	uint64_t offset = cursor_u64(&c);
	uint64_t size = cursor_u64(&c);
	if (offset < header_size || offset > bytes.size)
		return error_corrupt(name, cursor_offset(&c), "cut short or damaged before its samples");
	struct span records = span_after(bytes, (size_t)offset);
	if (size == 0 || size > records.size) {
		ret->is_cut = true;
		ret->damage = size ? "cut short; every intact sample was read, but its build IDs are lost"
				   : "perf record did not end properly; every intact sample was read, but the file "
				     "has no build IDs";
		return add_part(ret, blob, records);
	}
	struct span bitmap = span_after(span_head(bytes, (size_t)header_size), FEATURELESS_HEADER_SIZE);
	read_features(ret, bitmap, span_after(records, (size_t)size), bytes);
	return add_part(ret, blob, span_head(records, (size_t)size));
}

struct perf_attr *perf_file_attr_by_id(const struct perf_file *file, uint64_t id)
{
	uint64_t index = map_get(&file->attr_indexes, id);
	return index < file->attrs.count ? &file->attrs.items[index] : NULL;
}

/* perf makes all events keep the ID in one place, so the first event's layout finds it. */
const struct perf_attr *perf_file_find_attr(const struct perf_file *file, uint32_t type, struct span record)
{
	if (file->attrs.count == 0)
		return NULL;
	const struct perf_attr *first = file->attrs.items;
	uint64_t fields = first->layout.sample_type;
	bool is_sample = type == PERF_RECORD_SAMPLE;
	if (!(fields & (PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER)) || (!is_sample && !first->layout.sample_id_all))
		return first;
	uint64_t between = is_sample ? PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR
				     : PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
	uint64_t words = fields & PERF_SAMPLE_IDENTIFIER ? 0 : (uint64_t)__builtin_popcountll(fields & between);
	struct cursor c = cursor_over_endian(record, file->big_endian);
	cursor_seek(&c, is_sample ? PERF_HEADER_SIZE + words * WORD_SIZE : record.size - (words + 1) * WORD_SIZE);
	uint64_t id = cursor_u64(&c);
	/* What perf itself made up has no ID. */
	return id ? perf_file_attr_by_id(file, id) : first;
}

static struct symv_error *take_attr_record(struct perf_file *file, struct cursor body)
{
	struct cursor size_field = body;
	cursor_skip(&size_field, offsetof(struct perf_event_attr, size));
	struct span attr = cursor_take(&body, cursor_u32(&size_field) ?: PERF_ATTR_SIZE_VER0);
	if (attr.size < PERF_ATTR_SIZE_VER0)
		return error_new(SYMV_ERROR_CORRUPT, "%s: the description of an event is damaged", file->name);
	return add_attr(file, attr, cursor_rest(&body));
}

static void take_id_index(struct perf_file *file, struct cursor *body)
{
	file->has_id_index = true;
	for (uint64_t count = cursor_u64(body); count && !cursor_failed(body); count--) {
		struct cursor entry = cursor_split(body, (uint64_t)ID_INDEX_ENTRY_WORDS * WORD_SIZE);
		struct perf_attr *attr = perf_file_attr_by_id(file, cursor_u64(&entry));
		cursor_seek(&entry, (uint64_t)(ID_INDEX_ENTRY_WORDS - 1) * WORD_SIZE);
		if (attr && (uint32_t)cursor_u64(&entry) == UINT32_MAX)
			attr->cpu_wide_id_count++;
	}
}

static struct symv_error *take_event_update(struct perf_file *file, struct cursor *body)
{
	uint64_t what = cursor_u64(body);
	struct perf_attr *attr = perf_file_attr_by_id(file, cursor_u64(body));
	if (what != EVENT_UPDATE_NAME || !attr)
		return NULL;
	attr->name = arena_string(&file->arena, cursor_rest(body));
	return attr->name ? NULL : error_no_memory();
}

static struct symv_error *keep_feature(struct perf_file *file, uint64_t feature, struct span bytes)
{
	if (feature >= FEATURE_COUNT)
		return NULL;
	const char *copy = arena_string(&file->arena, bytes);
	file->features[feature] = span_of(copy, copy ? bytes.size : 0);
	return copy ? NULL : error_no_memory();
}

struct symv_error *perf_file_take_tool_record(struct perf_file *file, const struct perf_header *header,
					      struct span record)
{
	struct cursor body = cursor_over_endian(span_after(record, PERF_HEADER_SIZE), file->big_endian);
	switch (header->type) {
	case TOOL_RECORD_ATTR:
		return take_attr_record(file, body);
	case TOOL_RECORD_TRACING_DATA: {
		size_t size = cursor_u32(&body);
		/* perf pads the size field, and simpleperf does not. */
		if (!span_starts_with(cursor_rest(&body), TRACING_MAGIC))
			cursor_skip(&body, sizeof(uint32_t));
		return keep_feature(file, FEATURE_TRACING_DATA, span_head(cursor_rest(&body), size));
	}
	case TOOL_RECORD_BUILD_ID:
		buffer_append(&file->build_id_records, record);
		return buffer_check(&file->build_id_records);
	case TOOL_RECORD_ID_INDEX:
		take_id_index(file, &body);
		return NULL;
	case TOOL_RECORD_EVENT_UPDATE:
		return take_event_update(file, &body);
	case TOOL_RECORD_FEATURE: {
		uint64_t feature = cursor_u64(&body);
		return keep_feature(file, feature, cursor_rest(&body));
	}
	default:
		return NULL;
	}
}
