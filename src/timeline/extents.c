/* Lists what is, or ever was, mapped. The kernel's mappings are treated as one more address space. */
#include "base/containers/sort.h"
#include "timeline/internal.h"

struct listing {
	const struct address_space *space;
	timeline_extent_visitor *visit;
	void *context;
};

static struct symv_error *list_extent(const struct listing *listing, const struct timeline_mapping *mapping,
				      uint64_t start, uint64_t end, uint64_t until_ns)
{
	if (!mapping || mapping->unmaps)
		return NULL;
	struct timeline_extent extent = {
		.pid = listing->space->pid,
		.range = mapping->range,
		.from_ns = MAX(mapping->time_ns, listing->space->from_ns),
		.until_ns = MIN(until_ns, timeline_space_end(listing->space)),
	};
	extent.range.offset.value += start - extent.range.start;
	extent.range.start = start;
	extent.range.size = end - start;
	return listing->visit(listing->context, &extent);
}

/* Cuts the addresses at every boundary of the space and its ancestors, and joins the pieces that share a mapping. */
static struct symv_error *list_at(const struct listing *listing, uint64_t time_ns)
{
	auto_array ARRAY(struct keyed) bounds = { 0 };
	for (const struct address_space *space = listing->space; space; space = space->parent)
		for (size_t i = 0; space->mappings.leaf_count && i <= space->mappings.leaf_count; i++)
			if (!array_append(&bounds, (struct keyed){ space->mappings.bounds[i] }))
				return error_no_memory();
	if (!sort_keyed(bounds.items, bounds.count))
		return error_no_memory();

	const struct timeline_mapping *open = NULL;
	uint64_t start = 0;
	uint64_t open_until_ns = TIME_FOREVER;
	for (size_t i = 0; i < bounds.count; i++) {
		uint64_t until_ns = TIME_FOREVER;
		const struct timeline_mapping *mapping =
			space_find(listing->space, bounds.items[i].key, time_ns, &until_ns);
		if (mapping != open) {
			TRY(list_extent(listing, open, start, bounds.items[i].key, open_until_ns));
			open = mapping;
			start = bounds.items[i].key;
			open_until_ns = until_ns;
		}
		open_until_ns = MAX(open_until_ns, until_ns);
	}
	return NULL;
}

static struct symv_error *list_space(const struct listing *listing, uint64_t time_ns)
{
	const struct address_space *space = listing->space;
	if (time_ns != TIME_ANY)
		return time_ns >= space->from_ns && time_ns < timeline_space_end(space) ? list_at(listing, time_ns)
											: NULL;
	if (space->from_ns >= timeline_space_end(space))
		return NULL;
	TRY(list_at(listing, space->from_ns));
	for (size_t i = 0; i < space->mappings.mappings.count; i++) {
		const struct timeline_mapping *mapping = &space->mappings.mappings.items[i];
		if (mapping->time_ns <= space->from_ns)
			continue;
		/* It lasts while either of its ends does. */
		uint64_t end = mapping->range.start + mapping->range.size;
		uint64_t start_until_ns = TIME_FOREVER;
		uint64_t end_until_ns = TIME_FOREVER;
		mapping_set_find(&space->mappings, mapping->range.start, mapping->time_ns, &start_until_ns);
		mapping_set_find(&space->mappings, end - 1, mapping->time_ns, &end_until_ns);
		TRY(list_extent(listing, mapping, mapping->range.start, end, MAX(start_until_ns, end_until_ns)));
	}
	return NULL;
}

struct symv_error *timeline_visit_user(const struct timeline *timeline, uint32_t pid, uint64_t time_ns,
				       timeline_extent_visitor *visit, void *context)
{
	/* The history has the spaces by pid, and then by time. */
	for (size_t i = 0; i < timeline->space_of_pid.entries.count; i++) {
		const struct history_entry *entry = &timeline->space_of_pid.entries.items[i];
		if (pid == PID_ANY || pid == entry->key)
			TRY(list_space(&(struct listing){ entry->value, visit, context }, time_ns));
	}
	return NULL;
}

struct symv_error *timeline_visit_kernel(const struct timeline *timeline, uint64_t time_ns,
					 timeline_extent_visitor *visit, void *context)
{
	struct address_space kernel = { .exit_ns = TIME_FOREVER,
					.until_ns = TIME_FOREVER,
					.mappings = timeline->kernel };
	TRY(list_space(&(struct listing){ &kernel, visit, context }, time_ns));
	for (size_t i = 0; i < timeline->aliases.mappings.count; i++) {
		const struct event_mapping *alias = &timeline->aliases.mappings.items[i].range;
		struct timeline_hit target = timeline_locate_kernel(timeline, time_ns, alias->start);
		struct timeline_extent extent = {
			.range = { alias->start, alias->size, target.offset, target.object,
				   .evidence = target.evidence },
			.until_ns = TIME_FOREVER,
			.alias_target = alias->offset.value,
		};
		TRY(visit(context, &extent));
	}
	return NULL;
}
