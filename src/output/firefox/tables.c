#include "output/firefox/tables.h"

/* A row of each table is an array of numbers, in these columns. */
enum {
	RESOURCE_NAME
};

enum {
	FUNCTION_NAME,
	FUNCTION_RESOURCE,
	FUNCTION_FILE,
	FUNCTION_LINE
};

enum {
	FRAME_FUNCTION,
	FRAME_CATEGORY,
	FRAME_INLINE_DEPTH,
	FRAME_LINE
};

enum {
	STACK_FRAME,
	STACK_PREFIX,
	STACK_CATEGORY
};

#define LIBRARY_RESOURCE "1"

void firefox_tables_release(struct firefox_tables *tables)
{
	intern_release(&tables->strings);
	intern_release(&tables->resources);
	intern_release(&tables->functions);
	intern_release(&tables->frames);
	intern_release(&tables->stacks);
	map_release(&tables->of_profile_stack);
}

static uint32_t add_row(struct firefox_tables *tables, struct intern_table *table, struct span row)
{
	uint32_t number = intern(table, row);
	tables->failed |= number == INTERN_NONE;
	return number;
}

static uint32_t add_string(struct firefox_tables *tables, const char *text)
{
	return text ? add_row(tables, &tables->strings, span_of_string(text)) : FIREFOX_NONE;
}

static enum firefox_category category_of(const struct label *label)
{
	if (label->flags & LABEL_PLACEHOLDER)
		return CATEGORY_OTHER;
	if (label->reason)
		return CATEGORY_UNNAMED;
	return label->flags & LABEL_KERNEL ? CATEGORY_KERNEL : CATEGORY_USER;
}

/* One step down from `prefix`. `source` may be NULL. */
static uint32_t add_frame(struct firefox_tables *tables, uint32_t prefix, const struct label *label,
			  const struct symv_frame *source, size_t inline_depth, bool waits)
{
	uint32_t object = add_string(tables, label->object ? object_short_name(label->object) : NULL);
	uint32_t resource =
		label->object ? add_row(tables, &tables->resources, span_of(&object, sizeof(object))) : FIREFOX_NONE;
	uint32_t name = add_string(tables, label->name);
	const uint32_t function[] = { name, resource, add_string(tables, source ? source->file : NULL),
				      source && source->function_line ? source->function_line : FIREFOX_NONE };
	enum firefox_category category = waits ? CATEGORY_WAITING : category_of(label);
	const uint32_t frame[] = { add_row(tables, &tables->functions, span_of(function, sizeof(function))), category,
				   (uint32_t)inline_depth, source && source->line ? source->line : FIREFOX_NONE };
	const uint32_t stack[] = { add_row(tables, &tables->frames, span_of(frame, sizeof(frame))), prefix, category };
	return add_row(tables, &tables->stacks, span_of(stack, sizeof(stack)));
}

static uint32_t add_marker(struct firefox_tables *tables, const char *name, bool waits)
{
	return add_frame(tables, FIREFOX_NONE, &(struct label){ .name = name, .flags = LABEL_PLACEHOLDER }, NULL, 0,
			 waits);
}

static uint32_t add_frames(struct firefox_tables *tables, const struct profile_stack *stack, bool is_wait)
{
	if (stack->depth == 0)
		return add_marker(tables, stack->is_unsampled ? LABEL_UNSAMPLED_NAME : LABEL_NO_STACK_NAME, is_wait);
	uint32_t row = stack->truncated ? add_marker(tables, LABEL_TRUNCATED_NAME, false) : FIREFOX_NONE;
	for (size_t i = stack->depth; i-- > 0;) {
		const struct symv_result *result = tables->profile->locations[stack->locations[i]].result;
		struct label_run run = tables->labels->of_location[SIDE_NEW][stack->locations[i]];
		for (size_t j = run.count; j-- > 0;) {
			row = add_frame(tables, row, &tables->labels->list.items[run.labels[j]],
					j < result->frame_count ? &result->frames[j] : NULL, run.count - 1 - j,
					is_wait && i == 0 && j == 0);
		}
	}
	return row;
}

uint32_t firefox_tables_add_stack(struct firefox_tables *tables, uint32_t profile_stack, bool is_wait)
{
	uint64_t key = (uint64_t)profile_stack << 1 | is_wait;
	uint64_t row = map_get(&tables->of_profile_stack, key);
	if (row == MAP_ABSENT) {
		row = add_frames(tables, &tables->profile->stacks[profile_stack], is_wait);
		tables->failed |= !map_put(&tables->of_profile_stack, key, row);
	}
	return (uint32_t)row;
}

/* `none` is how the format spells FIREFOX_NONE in this column. */
static void put_column(struct json *json, const char *key, const struct intern_table *table, size_t column,
		       const char *none)
{
	json_begin_array(json, key);
	for (size_t i = 0; i < table->keys.count; i++) {
		uint32_t value = ((const uint32_t *)table->keys.items[i].data)[column];
		if (value == FIREFOX_NONE)
			json_copy(json, NULL, span_of_string(none));
		else
			json_number(json, NULL, value);
	}
	json_end_array(json);
}

static void put_constant(struct json *json, const char *key, const struct intern_table *table, const char *value)
{
	json_begin_array(json, key);
	for (size_t i = 0; i < table->keys.count; i++)
		json_copy(json, NULL, span_of_string(value));
	json_end_array(json);
}

static void begin_table(struct json *json, const char *key, const struct intern_table *table)
{
	json_begin_object(json, key);
	json_number(json, "length", table->keys.count);
}

/* Frames have no address, so that the viewer never asks a server about them. */
static void put_frames(struct json *json, const struct intern_table *frames)
{
	begin_table(json, "frameTable", frames);
	put_column(json, "func", frames, FRAME_FUNCTION, "null");
	put_column(json, "category", frames, FRAME_CATEGORY, "null");
	put_column(json, "inlineDepth", frames, FRAME_INLINE_DEPTH, "null");
	put_column(json, "line", frames, FRAME_LINE, "null");
	put_constant(json, "address", frames, "-1");
	put_constant(json, "subcategory", frames, "0");
	static const char *const unused[] = { "column", "nativeSymbol", "innerWindowID", "implementation" };
	for (size_t i = 0; i < ARRAY_SIZE(unused); i++)
		put_constant(json, unused[i], frames, "null");
	json_end_object(json);
}

static void put_functions(struct json *json, const struct intern_table *functions)
{
	begin_table(json, "funcTable", functions);
	put_column(json, "name", functions, FUNCTION_NAME, "null");
	put_column(json, "resource", functions, FUNCTION_RESOURCE, "-1");
	put_column(json, "fileName", functions, FUNCTION_FILE, "null");
	put_column(json, "lineNumber", functions, FUNCTION_LINE, "null");
	put_constant(json, "columnNumber", functions, "null");
	put_constant(json, "isJS", functions, "false");
	put_constant(json, "relevantForJS", functions, "false");
	json_end_object(json);
}

void firefox_tables_put(struct json *json, const struct firefox_tables *tables)
{
	begin_table(json, "stackTable", &tables->stacks);
	put_column(json, "frame", &tables->stacks, STACK_FRAME, "null");
	put_column(json, "prefix", &tables->stacks, STACK_PREFIX, "null");
	put_column(json, "category", &tables->stacks, STACK_CATEGORY, "null");
	put_constant(json, "subcategory", &tables->stacks, "0");
	json_end_object(json);
	put_frames(json, &tables->frames);
	put_functions(json, &tables->functions);
	begin_table(json, "resourceTable", &tables->resources);
	put_column(json, "name", &tables->resources, RESOURCE_NAME, "null");
	put_constant(json, "type", &tables->resources, LIBRARY_RESOURCE);
	put_constant(json, "lib", &tables->resources, "null");
	put_constant(json, "host", &tables->resources, "null");
	json_end_object(json);
	json_begin_array(json, "stringArray");
	for (uint32_t i = 0; i < tables->strings.keys.count; i++)
		json_shown_name(json, NULL, intern_string(&tables->strings, i));
	json_end_array(json);
}
