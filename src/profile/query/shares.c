#include "profile/query/shares.h"

/* What the stacks of one side add up to for one label. */
struct tally {
	uint64_t self_samples;
	uint64_t self;
	uint64_t total;
	const struct profile_count *counted_for; /* so that recursion counts once */
};

void share_table_release(struct share_table *table)
{
	labels_release(&table->labels);
	free(table->tallies);
	free(table->seen.items);
	free(table->rows.items);
}

static struct tally *tallies_of(const struct share_table *table, uint32_t label)
{
	return &table->tallies[(size_t)label * SIDE_COUNT];
}

static void add_total(struct share_table *table, uint32_t label, enum side side, const struct profile_count *count,
		      uint64_t weight)
{
	struct tally *tallies = tallies_of(table, label);
	if (tallies[side].counted_for == count)
		return;
	if (!tallies[SIDE_NEW].counted_for && !tallies[SIDE_BASE].counted_for)
		table->seen.items[table->seen.count++] = label;
	tallies[side].counted_for = count;
	tallies[side].total += weight;
}

static void add_side(struct share_table *table, const struct event_side *event, enum side side)
{
	const struct label_run *runs = table->labels.of_location[side];
	for (size_t i = 0; i < event->count_count; i++) {
		const struct profile_count *count = event->counts[i];
		const struct profile_stack *stack = &event->profile->stacks[count->stack];
		uint64_t weight = event_weight(event, count);
		uint32_t leaf = stack->depth ? runs[stack->locations[0]].labels[0] : table->no_stack;
		tallies_of(table, leaf)[side].self += weight;
		tallies_of(table, leaf)[side].self_samples += count->samples;
		add_total(table, leaf, side, count, weight);
		for (size_t j = 0; j < stack->depth; j++) {
			struct label_run run = runs[stack->locations[j]];
			for (size_t k = 0; k < run.count; k++)
				add_total(table, run.labels[k], side, count, weight);
		}
	}
}

static int compare_by_share(const void *a, const void *b)
{
	const struct share_row *x = a;
	const struct share_row *y = b;
	int order = COMPARE(share_change(y->self), share_change(x->self));
	if (!order)
		order = COMPARE(share_change(y->total), share_change(x->total));
	if (!order)
		order = strcmp(x->label->name, y->label->name);
	return order ? order : COMPARE(x->label, y->label);
}

/* Counting both changes puts a slower function first even if its time is spent in a helper that others use too. */
static int compare_by_growth(const void *a, const void *b)
{
	const struct share_row *x = a;
	const struct share_row *y = b;
	int order =
		COMPARE(share_change(y->self) + share_change(y->total), share_change(x->self) + share_change(x->total));
	return order ? order : compare_by_share(a, b);
}

void share_table_fill(struct share_table *table, const struct reported_event *event)
{
	table->seen.count = table->rows.count = 0;
	for (enum side side = 0; side < SIDE_COUNT; side++)
		add_side(table, &event->sides[side], side);
	for (size_t i = 0; i < table->seen.count; i++) {
		struct tally *tallies = tallies_of(table, table->seen.items[i]);
		struct share_row row = { &table->labels.list.items[table->seen.items[i]],
					 tallies[SIDE_NEW].self_samples };
		for (enum side side = 0; side < SIDE_COUNT; side++) {
			double whole = (double)MAX(event_total_weight(&event->sides[side]), 1);
			row.self[side] = 100 * (double)tallies[side].self / whole;
			row.total[side] = 100 * (double)tallies[side].total / whole;
			tallies[side] = (struct tally){ 0 };
		}
		table->rows.items[table->rows.count++] = row;
	}
	array_sort(table->rows.items, table->rows.count, sizeof(struct share_row),
		   table->labels.comparing ? compare_by_growth : compare_by_share);
}

struct symv_error *share_table_init(struct share_table *table, const struct query_result *result, bool by_line)
{
	TRY(labels_build(result, LABEL_BY_OBJECT | (by_line ? LABEL_BY_LINE : 0), &table->labels));
	TRY(labels_add_placeholder(&table->labels, "[no stack]", &table->no_stack));
	size_t count = table->labels.list.count;
	table->tallies = calloc(count, SIDE_COUNT * sizeof(*table->tallies));
	if (!table->tallies || !array_reserve(&table->seen, count) || !array_reserve(&table->rows, count))
		return error_no_memory();
	return NULL;
}
