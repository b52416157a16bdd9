#include "symbols/jit/jitdump.h"

#include "base/containers/array.h"
#include "base/containers/map.h"
#include "base/containers/sort.h"
#include "base/cursor.h"

enum record_type {
	RECORD_LOAD = 0,
	RECORD_MOVE = 1,
	RECORD_LINES = 2,
};

enum {
	RECORD_HEADER_SIZE = 16,
	RECORD_ALIGNMENT = 8,
	FLAG_CYCLE_TIMES = 1 << 0,
	/* V8 and LLVM add this to the addresses of their lines, to suit the ELF files that `perf inject` makes. */
	LINE_BIAS = 0x40,
};

#define V8_PADDING UINT32_C(0xdeadbeef)

struct reader {
	struct cursor records;
	bool has_times;
	bool from_v8;
};

struct record {
	uint32_t type;
	uint64_t time_ns;
	struct cursor body;
};

struct load {
	struct jit_code code;
	uint64_t number;
	const char *name;
	struct cursor lines; /* the entries of the record that came before it, if any */
	bool ambiguous;
};

struct jitdump {
	ARRAY(struct load) loads;
	ARRAY(uint64_t) offsets; /* of the loads */
	bool from_v8;
};

static struct reader reader_over(struct span bytes)
{
	bool big_endian = span_starts_with(bytes, "JiTD");
	struct reader reader = { .records = cursor_over_endian(bytes, big_endian) };
	struct cursor *c = &reader.records;
	cursor_skip(c, 2 * sizeof(uint32_t)); /* the magic number and the version */
	uint32_t header_size = cursor_u32(c);
	cursor_skip(c, sizeof(uint32_t)); /* the machine */
	reader.from_v8 = cursor_u32(c) == V8_PADDING;
	cursor_skip(c, sizeof(uint32_t) + sizeof(uint64_t)); /* the pid and the time */
	reader.has_times = !(cursor_u64(c) & FLAG_CYCLE_TIMES);
	if (header_size < cursor_offset(c) || (!big_endian && !span_starts_with(bytes, "DTiJ")))
		cursor_fail(c);
	cursor_seek(c, header_size);
	return reader;
}

static bool next_record(struct reader *reader, struct record *ret)
{
	struct cursor *c = &reader->records;
	ret->type = cursor_u32(c);
	uint64_t size = cursor_u32(c);
	ret->time_ns = cursor_u64(c);
	if (!reader->has_times)
		ret->time_ns = 0;
	ret->body = cursor_split(c, size - RECORD_HEADER_SIZE);
	return !cursor_failed(c);
}

static void skip_thread_and_vma(struct cursor *c)
{
	cursor_skip(c, 2 * sizeof(uint32_t) + sizeof(uint64_t));
}

static bool read_load(const struct reader *reader, struct record *record, struct load *ret)
{
	struct cursor *c = &record->body;
	*ret = (struct load){ .code.time_ns = record->time_ns };
	skip_thread_and_vma(c);
	ret->code.address = cursor_u64(c);
	ret->code.size = cursor_u64(c);
	ret->number = cursor_u64(c);
	ret->name = cursor_string(c);
	ret->code.offset.value = cursor_offset(&reader->records) - cursor_remaining(c);
	return cursor_need(c, ret->code.size) && !cursor_failed(c) && ret->code.size;
}

struct visit {
	ARRAY(struct jit_code) loaded;
	struct map by_number;
};

static void visit_release(struct visit *visit)
{
	free(visit->loaded.items);
	map_release(&visit->by_number);
}

static bool read_move(const struct visit *visit, struct record *record, struct jit_code *ret)
{
	struct cursor *c = &record->body;
	skip_thread_and_vma(c);
	cursor_skip(c, sizeof(uint64_t)); /* the old address */
	uint64_t address = cursor_u64(c), size = cursor_u64(c), index = map_get(&visit->by_number, cursor_u64(c));
	if (cursor_failed(c) || index >= visit->loaded.count)
		return false;
	const struct jit_code *code = &visit->loaded.items[index];
	*ret = (struct jit_code){ record->time_ns, address, MIN(size, code->size), code->offset };
	return ret->size;
}

struct symv_error *jitdump_visit(struct span bytes, jit_code_visitor *visitor, void *context)
{
	scoped(visit_release) struct visit visit = { 0 };
	struct reader reader = reader_over(bytes);
	for (struct record record; next_record(&reader, &record);) {
		struct load load;
		if (record.type == RECORD_LOAD && read_load(&reader, &record, &load)) {
			if (!map_put(&visit.by_number, load.number, visit.loaded.count) ||
			    !array_append(&visit.loaded, load.code))
				return error_no_memory();
			TRY(visitor(context, &load.code));
		} else if (record.type == RECORD_MOVE && read_move(&visit, &record, &load.code)) {
			TRY(visitor(context, &load.code));
		}
	}
	return NULL;
}

/*
 * The entries after their count, if they fill the record. Node 20 writes stray memory, NULs included, for a file's
 * name, and all that follows would be misread.
 */
static struct cursor checked_lines(struct cursor body)
{
	uint64_t count = cursor_u64(&body);
	struct cursor c = body;
	for (; count && !cursor_failed(&c); count--) {
		cursor_skip(&c, sizeof(uint64_t) + 2 * sizeof(uint32_t));
		cursor_string(&c);
	}
	size_t padding = cursor_remaining(&c);
	return cursor_failed(&c) || padding >= RECORD_ALIGNMENT ? cursor_over(span_of(NULL, 0)) : body;
}

static bool list_loads(struct jitdump *dump, struct reader *reader)
{
	struct cursor lines = { 0 };
	uint64_t lines_address = 0;
	for (struct record record; next_record(reader, &record);) {
		struct load load;
		if (record.type == RECORD_LINES) {
			lines_address = cursor_u64(&record.body);
			lines = checked_lines(record.body);
		} else if (record.type == RECORD_LOAD && read_load(reader, &record, &load)) {
			load.lines = lines_address == load.code.address ? lines : cursor_over(span_of(NULL, 0));
			lines_address = 0;
			if (!array_append(&dump->loads, load) || !array_append(&dump->offsets, load.code.offset.value))
				return false;
		}
	}
	return true;
}

typedef ARRAY(struct jit_code) code_list;

static struct symv_error *append_code(void *context, const struct jit_code *code)
{
	return array_append((code_list *)context, *code) ? NULL : error_no_memory();
}

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct jit_code *)a)->address, ((const struct jit_code *)b)->address);
}

/* The last one that starts at or before the offset, or NULL. */
static struct load *load_at(const struct jitdump *dump, uint64_t offset)
{
	size_t after = count_at_most(dump->offsets.items, dump->offsets.count, offset);
	return after ? &dump->loads.items[after - 1] : NULL;
}

/* Without times, nothing says which of two pieces of code was at their shared address. */
static struct symv_error *mark_overlaps(struct jitdump *dump, struct span bytes)
{
	auto_array code_list placed = { 0 };
	TRY(jitdump_visit(bytes, append_code, &placed));
	array_sort(placed.items, placed.count, sizeof(*placed.items), by_address);
	const struct jit_code *furthest = placed.items;
	for (size_t i = 1; i < placed.count; i++) {
		const struct jit_code *code = &placed.items[i];
		if (code->address - furthest->address < furthest->size)
			load_at(dump, code->offset.value)->ambiguous =
				load_at(dump, furthest->offset.value)->ambiguous = true;
		if (code->address + code->size > furthest->address + furthest->size)
			furthest = code;
	}
	return NULL;
}

DEFINE_SCOPED(struct jitdump, jitdump_destroy)

struct symv_error *jitdump_create(struct span bytes, struct jitdump **ret)
{
	struct reader reader = reader_over(bytes);
	scoped(jitdump_destroy_scoped) struct jitdump *dump = calloc(1, sizeof(*dump));
	if (!dump || !list_loads(dump, &reader))
		return error_no_memory();
	dump->from_v8 = reader.from_v8;
	if (!reader.has_times)
		TRY(mark_overlaps(dump, bytes));
	*ret = take_ptr(dump);
	return NULL;
}

void jitdump_destroy(struct jitdump *dump)
{
	if (!dump)
		return;
	free(dump->loads.items);
	free(dump->offsets.items);
	free(dump);
}

/* Walks one load's lines, which ascend as the queries do. */
struct line_walk {
	const struct load *load;
	struct cursor entries;
	uint64_t base;
	struct symv_frame frame;
};

static struct line_walk start_walk(const struct jitdump *dump, const struct load *load)
{
	struct cursor first = load->lines;
	bool biased = dump->from_v8 || cursor_u64(&first) == load->code.address + LINE_BIAS;
	return (struct line_walk){ load, load->lines, load->code.address + (biased ? LINE_BIAS : 0), { load->name } };
}

static void walk_to(const struct jitdump *dump, struct line_walk *walk, uint64_t offset_in_code)
{
	for (;;) {
		struct cursor c = walk->entries;
		uint64_t offset = cursor_u64(&c) - walk->base;
		uint32_t line = cursor_u32(&c), detail = cursor_u32(&c);
		const char *file = cursor_string(&c);
		if (cursor_failed(&c) || offset > offset_in_code)
			return;
		walk->entries = c;
		walk->frame.line = line;
		*(dump->from_v8 ? &walk->frame.column : &walk->frame.discriminator) = detail;
		if (strcmp(file, "\xff") != 0) /* the same file as before */
			walk->frame.file = *file ? file : NULL;
	}
}

struct symv_error *jitdump_name(const struct jitdump *dump, const object_offset *offsets, size_t count,
				const struct naming_request *request, struct naming *ret)
{
	struct line_walk walk = { 0 };
	for (size_t i = 0; i < count; i++) {
		const struct load *load = load_at(dump, offsets[i].value);
		if (!load || offsets[i].value - load->code.offset.value >= load->code.size || !*load->name)
			continue;
		if (load->ambiguous) {
			ret[i].reason = SYMV_REASON_AMBIGUOUS;
			continue;
		}
		ret[i].symbol = load->name;
		ret[i].symbol_offset = offsets[i].value - load->code.offset.value;
		ret[i].symbol_size = load->code.size;
		if (!request->lines)
			continue;
		if (walk.load != load)
			walk = start_walk(dump, load);
		walk_to(dump, &walk, ret[i].symbol_offset);
		ret[i].frames = arena_copy(request->arena, &walk.frame, sizeof(walk.frame));
		ret[i].frame_count = 1;
		if (!ret[i].frames)
			return error_no_memory();
	}
	return NULL;
}
