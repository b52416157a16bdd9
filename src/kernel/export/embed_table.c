#include "kernel/export/embed_table.h"

#include <inttypes.h>

#include "base/containers/sort.h"
#include "input/trace/copy.h"
#include "kernel/format/kallsyms.h"
#include "kernel/names/sources.h"

enum {
	WARNING_LIMIT = 8
};

/* The addresses between two neighbouring ends of mappings. At any one time they have one owner. */
struct stretch {
	const struct symv_object *owner; /* NULL if it never had one */
	const struct symv_object *rival; /* NULL if there was none, or it is not known */
	bool is_ambiguous;
};

struct table {
	const struct symv_capture *trace;
	ARRAY(uint64_t) starts; /* the last stretch is empty, and only ends the one before */
	struct stretch *stretches;
	struct sample_sink sink;
	struct map listed; /* the objects whose lines are in `out` */
	uint8_t digits;
	struct buffer *out;
};

static void table_release(struct table *table)
{
	free(table->starts.items);
	free(table->stretches);
	map_release(&table->listed);
}

static struct symv_error *add_ends(void *context, const struct timeline_extent *extent)
{
	struct table *table = context;
	uint64_t start = extent->range.start;
	bool added = extent->alias_target || (array_append(&table->starts, start) &&
					      array_append(&table->starts, start + MIN(extent->range.size, ~start)));
	return added ? NULL : error_no_memory();
}

static int compare_addresses(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static struct symv_error *cut_into_stretches(struct table *table, const struct symv_capture *with)
{
	TRY(timeline_visit_kernel(table->trace->timeline, TIME_ANY, add_ends, table));
	if (with)
		TRY(timeline_visit_kernel(with->timeline, TIME_ANY, add_ends, table));
	uint64_t *starts = table->starts.items;
	array_sort(starts, table->starts.count, sizeof(*starts), compare_addresses);
	size_t count = 0;
	for (size_t i = 0; i < table->starts.count; i++) {
		if (count == 0 || starts[i] != starts[count - 1])
			starts[count++] = starts[i];
	}
	table->starts.count = count;
	table->stretches = calloc(count + 1, sizeof(*table->stretches));
	return table->stretches ? NULL : error_no_memory();
}

/* Below the first start this is one more stretch, which never has an owner. */
static struct stretch *stretch_at(const struct table *table, uint64_t address)
{
	size_t count = count_at_most(table->starts.items, table->starts.count, address);
	return &table->stretches[count ? count - 1 : table->starts.count];
}

/* Whether a table would list the two alike, as it does a program or module that was loaded again in its old place. */
static bool list_alike(const struct symv_object *a, const struct symv_object *b)
{
	if (!a || !b)
		return false;
	const struct object_info *x = a->info, *y = b->info;
	return x->kind == y->kind &&
	       (x->kind == OBJECT_KERNEL ||
		(x->base == y->base && span_equal(span_of_string(x->name), span_of_string(y->name)) &&
		 (!x->build_id.size || !y->build_id.size || span_equal(x->build_id, y->build_id))));
}

static void find_owners(const struct table *table, uint64_t address, struct stretch *stretch)
{
	const struct recording *recording = table->trace->recording;
	bool strict = table->trace->opts.flags & SYMV_CAPTURE_STRICT;
	bool had_nameless_owner = false;
	for (uint64_t time_ns = recording->start_ns; !stretch->rival;) {
		struct located found =
			capture_locate_frame(table->trace, PID_ANY, time_ns, frame_at(FRAME_KERNEL, address, false));
		const struct symv_location *location = &found.location;
		if (location->reason || (strict && location->evidence == SYMV_EVIDENCE_SNAPSHOT))
			had_nameless_owner |= found.mapping != NULL;
		else if (!stretch->owner)
			stretch->owner = location->object;
		else if (!list_alike(stretch->owner, location->object))
			stretch->rival = location->object;
		if (found.until_ns > recording->end_ns || found.until_ns <= time_ns)
			break;
		time_ns = found.until_ns;
	}
	stretch->is_ambiguous = stretch->rival || (stretch->owner && had_nameless_owner);
}

/* An event at a time when the owner is in doubt must not get the name that holds at other times. */
static void doubt_if_unknown(struct table *table, uint64_t time_ns, uint64_t address)
{
	struct stretch *stretch = stretch_at(table, address);
	if (!stretch->owner || stretch->is_ambiguous || stretch->owner->info->kind == OBJECT_KERNEL)
		return;
	uint16_t reason = capture_locate_frame(table->trace, PID_ANY, time_ns, frame_at(FRAME_KERNEL, address, false))
				  .location.reason;
	stretch->is_ambiguous = reason && reason != SYMV_REASON_UNMAPPED;
}

static struct symv_error *check_addresses(struct sample_sink *sink, const struct sample *sample)
{
	struct table *table = container_of(sink, struct table, sink);
	for (size_t i = 0; i < sample->depth; i++) {
		if (frame_kind_is_kernel(sample->frames[i].kind))
			doubt_if_unknown(table, sample->head.time_ns, sample->frames[i].value);
	}
	for (size_t i = 0; i < sample->text_address_count; i++)
		doubt_if_unknown(table, sample->head.time_ns, sample->text_addresses[i].address);
	return NULL;
}

static bool is_sole_owner(const struct stretch *stretch, const struct symv_object *object)
{
	return !stretch->is_ambiguous && list_alike(stretch->owner, object);
}

static void put_line(struct table *table, uint64_t address, const char *name, const char *owner)
{
	kallsyms_format(table->out, &(struct kallsyms_line){ address, 't', table->digits, span_of_string(name),
							     span_of_string(owner) });
}

/* A module's data lies outside its mapping, and is listed only if the module had its base to itself. */
static struct symv_error *list_symbols(struct table *table, const struct symv_object *object, bool *ret_listed)
{
	struct kernel_symbols symbols = { 0 };
	TRY(kernel_sources_symbols(object->capture->kernel, object, &symbols));
	auto_blob struct blob *lines = symbols.lines;
	*ret_listed = lines != NULL;
	bool lists_data =
		object->info->kind == OBJECT_KERNEL || is_sole_owner(stretch_at(table, object->info->base), object);
	struct kallsyms_reader reader = { .rest = blob_bytes(lines) };
	for (struct kallsyms_line line; kallsyms_next(&reader, &line);) {
		const struct stretch *stretch = stretch_at(table, line.address);
		table->digits = line.digits;
		if (line.name.size && (stretch->owner ? is_sole_owner(stretch, object) : lists_data))
			kallsyms_format(table->out, &line);
	}
	return NULL;
}

static bool has_own_lines(const struct symv_object *object)
{
	return object->info->kind == OBJECT_KERNEL || object->info->kind == OBJECT_MODULE;
}

static struct symv_error *list_kernel_and_modules(struct table *table, enum object_kind kind)
{
	for (size_t i = 0; i < table->starts.count; i++) {
		struct stretch *stretch = &table->stretches[i];
		if (!stretch->owner || stretch->is_ambiguous || stretch->owner->info->kind != kind)
			continue;
		uint64_t key = kind == OBJECT_KERNEL
				       ? 0
				       : hash_pair(stretch->owner->info->base,
						   hash_bytes(span_of_string(stretch->owner->info->name)));
		bool listed = map_get(&table->listed, key) == true;
		if (map_get(&table->listed, key) == MAP_ABSENT)
			TRY(list_symbols(table, stretch->owner, &listed));
		if (!map_put(&table->listed, key, listed))
			return error_no_memory();
		if (!listed)
			stretch->owner = NULL;
	}
	return NULL;
}

static const char *name_of(const struct symv_object *object)
{
	return !object ? "unknown code" : object->info->name ?: "the kernel";
}

/* Generated code has one symbol, so what is left of it after an ambiguous start cannot be named either. */
static void list_the_rest(struct table *table)
{
	struct notices *notices = &table->trace->store->notices;
	size_t ambiguous_count = 0;
	struct stretch before = { 0 };
	for (size_t i = 0; i < table->starts.count; before = table->stretches[i++]) {
		struct stretch *stretch = &table->stretches[i];
		const struct symv_object *owner = stretch->owner;
		uint64_t start = table->starts.items[i];
		if (stretch->is_ambiguous && !before.is_ambiguous) {
			put_line(table, start, TRACE_MARK_AMBIGUOUS, TRACE_MARK_OWNER);
			if (++ambiguous_count <= WARNING_LIMIT)
				notice_warn(notices,
					    "the range from 0x%" PRIx64 " is named %s: both %s and %s were there",
					    start, TRACE_MARK_AMBIGUOUS, name_of(owner), name_of(stretch->rival));
		} else if (stretch->is_ambiguous ||
			   (owner && (has_own_lines(owner) || is_sole_owner(&before, owner)))) {
			continue;
		} else if (owner && owner->info->base == start && owner->info->name) {
			put_line(table, start, owner->info->name, owner->info->owner ?: KALLSYMS_OWNER_BPF);
		} else if (owner && before.is_ambiguous) {
			stretch->is_ambiguous = true;
		} else if (owner || before.is_ambiguous || (before.owner && !has_own_lines(before.owner))) {
			put_line(table, start, TRACE_MARK_UNKNOWN, TRACE_MARK_OWNER);
		}
	}
	if (ambiguous_count)
		notice_warn(notices,
			    "ambiguous ranges: %zu; a table has no times, but symvault report --with names them",
			    ambiguous_count);
}

struct symv_error *embed_table_build(const struct symv_capture *trace, const struct symv_capture *with,
				     struct buffer *ret)
{
	scoped(table_release) struct table table = {
		.trace = trace,
		.sink = { .accept = check_addresses, .wants_text = true },
		.digits = 2 * sizeof(uint64_t),
		.out = ret,
	};
	TRY(cut_into_stretches(&table, with));
	for (size_t i = 0; i + 1 < table.starts.count; i++)
		find_owners(&table, table.starts.items[i], &table.stretches[i]);
	if (with)
		TRY(trace->input->ops->read_samples(trace->input, &table.sink));
	TRY(list_kernel_and_modules(&table, OBJECT_KERNEL));
	if (ret->size == 0)
		return error_new(
			SYMV_ERROR_INVALID,
			"%s: the sources have no kernel symbols with addresses to put in it; give a capture or a "
			"kallsyms that was made as root",
			trace->recording->name);
	TRY(list_kernel_and_modules(&table, OBJECT_MODULE));
	list_the_rest(&table);
	return buffer_check(ret);
}
