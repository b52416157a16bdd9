#include "base/containers/sort.h"
#include "symbols/symbol.h"

enum {
	ALIAS_LIMIT = 1024
};

/* A sweep over the addresses. Where symbols nest, the one that starts last names the code. */
struct sweep {
	struct arena *arena;
	range_list *out;
	range_list open;   /* a stack of the symbols that have started */
	symbol_list group; /* those that start at `position` */
	uint64_t position;
};

static int compare_rank(const struct symbol *a, const struct symbol *b)
{
	return COMPARE(b->typed, a->typed)
		       ?: COMPARE(a->binding, b->binding)
				  ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
}

/* Puts name@VERSION right after name. */
static int compare_preference(const struct symbol *a, const struct symbol *b)
{
	int order = compare_rank(a, b);
	if (order)
		return order;
	size_t a_length = strcspn(a->name, "@"), b_length = strcspn(b->name, "@");
	return COMPARE(a_length, b_length) ?: strcmp(a->name, b->name);
}

static int compare_in_group(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	if (a->sized != b->sized)
		return a->sized ? -1 : 1;
	return COMPARE(b->end, a->end) ?: compare_preference(a, b);
}

static bool same_but_for_version(const char *a, const char *b)
{
	return span_equal(span_of(a, strcspn(a, "@")), span_of(b, strcspn(b, "@")));
}

/* Moves the sweep on to `limit`, and gives what it passes to the innermost open symbol. */
static bool advance(struct sweep *sweep, uint64_t limit)
{
	while (sweep->open.count) {
		struct symbol_range piece = sweep->open.items[sweep->open.count - 1];
		if (piece.end <= sweep->position) {
			sweep->open.count--;
			continue;
		}
		if (sweep->position == limit)
			break;
		piece.start = sweep->position;
		piece.end = sweep->position = MIN(piece.end, limit);
		if (!array_append(sweep->out, piece))
			return false;
	}
	sweep->position = limit;
	return true;
}

/* `equals` have one extent, and the first is the preferred one. */
static bool open_symbol(struct sweep *sweep, const struct symbol *equals, size_t count, uint64_t end)
{
	struct symbol_range range = {
		.end = end,
		.name = equals->name,
		.file = equals->file,
		.symbol_address = equals->start,
		.symbol_size = equals->sized ? end - equals->start : 0,
	};
	const char **aliases = NULL;
	for (size_t i = 1; i < count && range.alias_count < ALIAS_LIMIT; i++) {
		if (same_but_for_version(equals[i].name, equals[i - 1].name))
			continue;
		if (!aliases && !(aliases = arena_array(sweep->arena, MIN(count, ALIAS_LIMIT), sizeof(*aliases))))
			return false;
		aliases[range.alias_count++] = equals[i].name;
		if (range.peer_count < UINT8_MAX && compare_rank(equals, &equals[i]) == 0)
			range.peer_count++;
	}
	range.aliases = aliases;
	return array_append(&sweep->open, range);
}

static size_t count_equals(const struct symbol *symbols, size_t count)
{
	size_t equals = 1;
	while (equals < count && symbols[equals].sized == symbols->sized && symbols[equals].end == symbols->end)
		equals++;
	return equals;
}

static bool open_group(struct sweep *sweep, uint64_t next_start)
{
	struct symbol *group = sweep->group.items;
	size_t count = sweep->group.count;
	if (count > 1)
		array_sort(group, count, sizeof(*group), compare_in_group);
	if (!group->sized) {
		/* A label inside a function does not rename the rest of it. */
		if (sweep->open.count)
			return true;
		uint64_t end = MIN(group->end, next_start);
		if (end - group->start > UNSIZED_SYMBOL_REACH)
			end = group->start + 1;
		return open_symbol(sweep, group, count_equals(group, count), end);
	}
	const struct symbol *best = NULL;
	for (size_t i = 0, equals; i < count && group[i].sized; i += equals) {
		equals = count_equals(&group[i], count - i);
		if (best && compare_preference(best, &group[i]) < 0)
			continue;
		best = &group[i];
		if (!open_symbol(sweep, best, equals, best->end))
			return false;
	}
	return true;
}

static bool sweep_all(struct sweep *sweep, const symbol_list *symbols, const struct keyed *order)
{
	for (size_t i = 0; i < symbols->count;) {
		if (!advance(sweep, order[i].key))
			return false;
		for (sweep->group.count = 0; i < symbols->count && order[i].key == sweep->position; i++)
			if (!array_append(&sweep->group, symbols->items[order[i].value]))
				return false;
		if (!open_group(sweep, i < symbols->count ? order[i].key : UINT64_MAX))
			return false;
	}
	return advance(sweep, UINT64_MAX);
}

struct symv_error *symbols_flatten(const symbol_list *symbols, struct arena *arena, range_list *ret)
{
	auto_free struct keyed *order = calloc(symbols->count + 1, sizeof(*order));
	if (!order)
		return error_no_memory();
	for (size_t i = 0; i < symbols->count; i++)
		order[i] = (struct keyed){ symbols->items[i].start, i };
	struct sweep sweep = { .arena = arena, .out = ret };
	bool done = sort_keyed(order, symbols->count) && array_reserve(ret, symbols->count) &&
		    sweep_all(&sweep, symbols, order);
	free(sweep.open.items);
	free(sweep.group.items);
	return done ? NULL : error_no_memory();
}
