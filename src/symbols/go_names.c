#include "symbols/go_names.h"

#include "base/containers/sort.h"

enum {
	INLINE_DEPTH_LIMIT = 128,
	/* Functions can share one table, so its length must not be theirs to multiply. */
	RUN_LIMIT = 1 << 20,
};

/* A value table, decoded so that the call sites of inlined functions can be looked up in any order. */
struct runs {
	ARRAY(uint64_t) ends;
	ARRAY(int32_t) values;
};

struct decoded {
	const struct go_table *table;
	struct go_function function;
	const char *name;
	uint64_t size;
	struct runs files;
	struct runs lines;
	struct runs inline_indexes;
};

static void decoded_release(struct decoded *decoded)
{
	struct runs *all[] = { &decoded->files, &decoded->lines, &decoded->inline_indexes };
	for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
		free(all[i]->ends.items);
		free(all[i]->values.items);
	}
}

static bool decode_runs(const struct decoded *decoded, uint32_t offset, struct runs *ret)
{
	ret->ends.count = ret->values.count = 0;
	struct go_values values = go_values_at(decoded->table, offset);
	while (values.end < decoded->function.room && ret->ends.count < RUN_LIMIT && go_values_next(&values))
		if (!array_append(&ret->ends, values.end) || !array_append(&ret->values, values.value))
			return false;
	return true;
}

/* Negative if there is none. */
static int32_t value_at(const struct runs *runs, uint64_t offset)
{
	size_t index = count_at_most(runs->ends.items, runs->ends.count, offset);
	return index < runs->values.count ? runs->values.items[index] : -1;
}

static bool decode(struct decoded *decoded)
{
	const struct go_function *function = &decoded->function;
	decoded->name = span_string_at(decoded->table->function_names, function->name);
	if (!decode_runs(decoded, function->files, &decoded->files) ||
	    !decode_runs(decoded, function->lines, &decoded->lines) ||
	    !decode_runs(decoded, function->inline_indexes, &decoded->inline_indexes))
		return false;
	/* The lines end where the padding starts. */
	size_t runs = decoded->lines.ends.count;
	decoded->size = runs ? MIN(decoded->lines.ends.items[runs - 1], function->room) : function->room;
	return true;
}

static struct symv_frame position_at(const struct decoded *decoded, uint64_t offset)
{
	const struct go_table *table = decoded->table;
	int32_t file = value_at(&decoded->files, offset), line = value_at(&decoded->lines, offset);
	struct cursor c = elf_cursor(table->elf, table->unit_files);
	cursor_seek(&c, ((uint64_t)decoded->function.first_unit_file + (uint32_t)file) * sizeof(uint32_t));
	const char *path = span_string_at(table->file_names, cursor_u32(&c));
	if (file < 0 || line < 0 || cursor_failed(&c))
		return (struct symv_frame){ 0 };
	return (struct symv_frame){ .file = path, .line = (uint32_t)line };
}

/* Zero if the chain cannot be followed, since a line alone would be put under the wrong function. */
static uint32_t list_frames(const struct decoded *decoded, uint64_t offset, bool inlines, struct symv_frame *frames)
{
	uint32_t count = 0;
	for (int32_t index; inlines && (index = value_at(&decoded->inline_indexes, offset)) >= 0; count++) {
		struct go_inlined_call call = go_inlined_call_at(decoded->table, &decoded->function, index);
		if (!call.name || count == INLINE_DEPTH_LIMIT)
			return 0;
		frames[count] = position_at(decoded, offset);
		frames[count].function = call.name;
		frames[count].function_line = call.start_line;
		offset = call.call_site;
	}
	frames[count] = position_at(decoded, offset);
	frames[count].function = decoded->name;
	frames[count].function_line = decoded->function.start_line;
	return count + 1;
}

static bool name_one(const struct decoded *decoded, uint64_t offset, const struct naming_request *request,
		     struct naming *ret)
{
	if (!ret->symbol) {
		ret->symbol = decoded->name;
		ret->symbol_offset = offset;
		ret->symbol_size = decoded->size;
	}
	if (ret->frame_count || (!request->lines && !request->inlines))
		return true;
	struct symv_frame frames[INLINE_DEPTH_LIMIT + 1];
	ret->frame_count = list_frames(decoded, offset, request->inlines, frames);
	for (size_t i = 0; !request->lines && i < ret->frame_count; i++)
		frames[i] = (struct symv_frame){ .function = frames[i].function };
	if (ret->frame_count)
		ret->frames = arena_copy(request->arena, frames, ret->frame_count * sizeof(*frames));
	return ret->frames || !ret->frame_count;
}

struct symv_error *go_name(const struct go_table *table, const elf_vaddr *addresses, size_t count,
			   const struct naming_request *request, struct naming *ret)
{
	scoped(decoded_release) struct decoded decoded = { .table = table };
	for (size_t i = 0; i < count; i++) {
		if (ret[i].symbol && ret[i].frame_count)
			continue;
		if (addresses[i].value - decoded.function.start.value >= decoded.function.room) {
			struct go_function function;
			if (!go_function_at(table, addresses[i], &function))
				continue;
			decoded.function = function;
			if (!decode(&decoded))
				return error_no_memory();
		}
		uint64_t offset = addresses[i].value - decoded.function.start.value;
		if (decoded.name && offset < decoded.size && !name_one(&decoded, offset, request, &ret[i]))
			return error_no_memory();
	}
	return NULL;
}

struct symv_error *go_find(const struct go_table *table, struct span name, symbol_list *ret)
{
	scoped(decoded_release) struct decoded decoded = { .table = table };
	for (size_t i = 0; i < table->function_count; i++) {
		if (!go_function_by_index(table, i, &decoded.function))
			continue;
		const char *spelled = span_string_at(table->function_names, decoded.function.name);
		if (!spelled || !span_equal(span_of(spelled, strnlen(spelled, name.size + 1)), name))
			continue;
		uint64_t start = decoded.function.start.value;
		if (!decode(&decoded) || !array_append(ret, (struct symbol){ spelled, start, start + decoded.size,
									     BINDING_GLOBAL, true, true }))
			return error_no_memory();
	}
	return NULL;
}
