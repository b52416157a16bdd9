#include "tools/lookup.h"

#include "base/io/text.h"
#include "kernel/format/table.h"
#include "kernel/names/sources.h"

static bool parse_number(struct span text, uint64_t *ret)
{
	bool is_hex = span_starts_with(text, "0x") || span_starts_with(text, "0X");
	return is_hex ? text_parse_hex(text, ret) : text_parse_decimal(text, ret);
}

/* A last word in brackets. Those of C++ names are empty, have a space inside, or have none before them. */
static struct span take_owner(struct span *text)
{
	const uint8_t *space = span_ends_with(*text, "]") ? memrchr(text->data, ' ', text->size) : NULL;
	struct span word = space ? span_after(*text, (size_t)(space + 1 - text->data)) : (struct span){ 0 };
	if (word.size <= 2 || word.data[0] != '[')
		return (struct span){ 0 };
	*text = text_trim(span_head(*text, text->size - word.size));
	return span_of(word.data + 1, word.size - 2);
}

bool lookup_parse(struct span text, struct lookup_query *ret)
{
	text = text_trim(text);
	struct span owner = take_owner(&text);
	*ret = (struct lookup_query){ .name = text, .owner = owner };
	const uint8_t *plus = text.size ? memrchr(text.data, '+', text.size) : NULL;
	struct span name = plus ? span_head(text, (size_t)(plus - text.data)) : text;
	struct span offset = span_after(text, name.size + 1);
	/* The plus may be C++'s operator+. */
	if (offset.size == 0 || hex_digit_values[offset.data[0]] > 15)
		return name.size > 0;
	ret->name = name;
	const uint8_t *slash = memchr(offset.data, '/', offset.size);
	size_t length = slash ? (size_t)(slash - offset.data) : offset.size;
	return name.size && parse_number(span_head(offset, length), &ret->offset) &&
	       (!slash || parse_number(span_after(offset, length + 1), &ret->size));
}

void lookup_release(struct lookup *lookup)
{
	free(lookup->matches.items);
	free(lookup->extents.items);
	arena_release(&lookup->arena);
}

static struct symv_error *note_extent(void *context, const struct timeline_extent *extent)
{
	struct lookup *lookup = context;
	return extent->alias_target || array_append(&lookup->extents, *extent) ? NULL : error_no_memory();
}

static int compare_extents(const void *left, const void *right)
{
	const struct timeline_extent *a = left, *b = right;
	return COMPARE(a->range.object, b->range.object) ?: COMPARE(a->pid, b->pid) ?: COMPARE(a->range.start, b->range.start);
}

static struct symv_error *list_extents(struct lookup *lookup)
{
	if (lookup->listed)
		return NULL;
	const struct symv_capture *capture = lookup->capture;
	uint64_t time_ns = capture->recording->end_ns ? lookup->time_ns : TIME_ANY;
	TRY(timeline_visit_kernel(capture->timeline, time_ns, note_extent, lookup));
	TRY(timeline_visit_user(capture->timeline, lookup->pid, time_ns, note_extent, lookup));
	array_sort(lookup->extents.items, lookup->extents.count, sizeof(*lookup->extents.items), compare_extents);
	lookup->listed = true;
	return NULL;
}

/* The search of one object. */
struct search {
	struct lookup *lookup;
	const struct lookup_query *query;
	const struct symv_object *object;
	const struct timeline_extent *extents;
	size_t extent_count;
};

static struct symv_error *add_match(struct lookup *lookup, const struct lookup_match *match)
{
	const struct lookup_match *last =
		lookup->matches.count ? &lookup->matches.items[lookup->matches.count - 1] : NULL;
	/* A mapping is listed again after every rescan. */
	if (last && last->symbol == match->symbol && last->pid == match->pid &&
	    last->location.address == match->location.address)
		return NULL;
	return array_append(&lookup->matches, *match) ? NULL : error_no_memory();
}

static struct symv_error *add_each_mapping(const struct search *search, struct lookup_match match)
{
	size_t before = search->lookup->matches.count;
	for (size_t i = 0; i < search->extent_count; i++) {
		const struct event_mapping *range = &search->extents[i].range;
		uint64_t inside = match.location.offset - range->offset.value;
		if (inside >= range->size)
			continue;
		match.pid = search->extents[i].pid;
		match.location.address = range->start + inside;
		match.location.evidence = (uint16_t)range->evidence;
		TRY(add_match(search->lookup, &match));
	}
	match.location.reason = SYMV_REASON_UNMAPPED;
	return search->lookup->matches.count == before ? add_match(search->lookup, &match) : NULL;
}

static struct symv_error *visit_match(void *context, const struct name_match *found)
{
	const struct search *search = context;
	const struct lookup_query *query = search->query;
	const struct object_info *info = search->object->info;
	if (found->size &&
	    (query->offset >= found->size + query->returns || (query->size && query->size != found->size)))
		return NULL;
	struct lookup_match match = {
		.symbol = arena_string(&search->lookup->arena, span_of_string(found->symbol)),
		.size = found->size,
		.location = { .object = search->object,
			      .offset = found->position + query->offset,
			      .flags = query->returns && query->offset ? SYMV_QUERY_RETURN_ADDRESS : 0,
			      .evidence = SYMV_EVIDENCE_GIVEN },
	};
	if (!match.symbol)
		return error_no_memory();
	if (search->object == search->lookup->capture->given) {
		match.location.address = match.location.offset;
	} else if (!object_is_kernel_code(info->kind)) {
		return add_each_mapping(search, match);
	} else if (info->base == 0) {
		match.location.reason = SYMV_REASON_RESTRICTED;
	} else {
		/* Not through its mappings, which leave out a module's variables. */
		match.location.address = info->base + match.location.offset;
		match.location.evidence =
			(uint16_t)(search->extent_count ? search->extents[0].range.evidence : SYMV_EVIDENCE_SNAPSHOT);
	}
	return add_match(search->lookup, &match);
}

/* A restricted kernel has no namer, but its table still tells which names exist. */
static struct symv_error *find_in_restricted(struct search *search)
{
	auto_blob struct blob *lines = NULL;
	TRY(kernel_object_content(search->object, CONTENT_SYMBOLS, &lines));
	scoped(kallsyms_table_release) struct kallsyms_table table = { .lines = blob_bytes(lines) };
	return kallsyms_table_find(&table, 0, search->query->name, visit_match, search);
}

static bool is_called(const struct symv_object *object, struct span name)
{
	struct span label = span_of_string(object->label);
	if (object_is_kernel_code(object->info->kind))
		return span_equal(span_after(span_head(label, label.size - 1), 1), name);
	return label.size && span_is(name, path_basename(object->label));
}

static struct symv_error *search_object(struct search *search)
{
	const struct object_info *info = search->object->info;
	if (search->query->owner.size && !is_called(search->object, search->query->owner))
		return NULL;
	if (info->missed == SYMV_REASON_RESTRICTED)
		return find_in_restricted(search);
	bool never_mapped =
		object_is_kernel_code(info->kind) ? info->size == 0 : search->object == search->lookup->capture->given;
	if (search->extent_count == 0 && !never_mapped)
		return NULL;
	return object_find(search->object, search->query->name, visit_match, search);
}

static void prefer_exact_names(struct lookup *lookup, struct span name)
{
	size_t kept = 0;
	for (size_t i = 0; i < lookup->matches.count; i++)
		kept += span_is(name, lookup->matches.items[i].symbol);
	if (kept == 0)
		return;
	kept = 0;
	for (size_t i = 0; i < lookup->matches.count; i++) {
		if (span_is(name, lookup->matches.items[i].symbol))
			lookup->matches.items[kept++] = lookup->matches.items[i];
	}
	lookup->matches.count = kept;
}

struct symv_error *lookup_run(struct lookup *lookup, const struct lookup_query *query)
{
	TRY(list_extents(lookup));
	lookup->matches.count = 0;
	arena_release(&lookup->arena);
	size_t next = 0;
	for (object_id id = 0; id < lookup->capture->object_count; id++) {
		size_t first = next;
		while (next < lookup->extents.count && lookup->extents.items[next].range.object == id)
			next++;
		struct search search = { lookup, query, &lookup->capture->objects[id],
					 next > first ? &lookup->extents.items[first] : NULL, next - first };
		if (id != OBJECT_NONE)
			TRY(search_object(&search));
	}
	if (!query->variants)
		prefer_exact_names(lookup, query->name);
	return NULL;
}
