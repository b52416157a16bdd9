#include "profile/query/shares.h"

#include "base/containers/sort.h"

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
	groups_release(&table->groups);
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

static void add_count(struct share_table *table, const struct event_side *event, enum side side,
		      const struct profile_count *count)
{
	const struct label_run *runs = table->labels.of_location[side];
	const struct profile_stack *stack = &event->profile->stacks[count->stack];
	bool has_frames = grouping_has_frame_key(&table->groups.grouping);
	size_t depth = has_frames ? stack->depth : 0;
	uint64_t weight = event_weight(event, count);
	uint32_t leaf = has_frames && stack->is_unsampled ? table->labels.unsampled : table->no_stack;
	if (depth)
		leaf = runs[stack->locations[profile_own_depth(event->profile, count)]].labels[0];
	tallies_of(table, leaf)[side].self += weight;
	tallies_of(table, leaf)[side].self_samples += count->samples;
	add_total(table, leaf, side, count, weight);
	for (size_t i = 0; i < depth; i++) {
		struct label_run run = runs[stack->locations[i]];
		for (size_t j = 0; j < run.count; j++)
			add_total(table, run.labels[j], side, count, weight);
	}
}

/* Turns the tallies into the group's rows. */
static struct symv_error *end_group(struct share_table *table, const struct reported_event *event, uint32_t group)
{
	bool has_frames = grouping_has_frame_key(&table->groups.grouping);
	for (size_t i = 0; i < table->seen.count; i++) {
		struct tally *tallies = tallies_of(table, table->seen.items[i]);
		struct share_row row = { .label = has_frames ? &table->labels.list.items[table->seen.items[i]] : NULL,
					 .group = group,
					 .self_samples = tallies[SIDE_NEW].self_samples };
		for (enum side side = 0; side < SIDE_COUNT; side++) {
			double whole = (double)MAX(event_total_weight(&event->sides[side]), 1);
			row.self_weight[side] = tallies[side].self;
			row.total_weight[side] = tallies[side].total;
			row.self[side] = 100 * (double)tallies[side].self / whole;
			row.total[side] = 100 * (double)tallies[side].total / whole;
			tallies[side] = (struct tally){ 0 };
		}
		if (!array_append(&table->rows, row))
			return error_no_memory();
	}
	table->seen.count = 0;
	return NULL;
}

static int compare_by_share(const void *a, const void *b)
{
	const struct share_row *x = a;
	const struct share_row *y = b;
	int order = COMPARE(share_change(y->self), share_change(x->self));
	if (!order)
		order = COMPARE(share_change(y->total), share_change(x->total));
	if (!order && x->label)
		order = strcmp(x->label->name, y->label->name) ?: COMPARE(x->label, y->label);
	return order ? order : COMPARE(x->group, y->group);
}

static int compare_by_growth(const void *a, const void *b)
{
	const struct share_row *x = a;
	const struct share_row *y = b;
	int order = COMPARE(y->growth, x->growth);
	return order ? order : compare_by_share(a, b);
}

/*
 * Where a program has one hot function, no share changes, and only the time says that it is slower. Its callers grow as
 * much, so a little of its own time puts it before them, and so does a change of share that goes the same way.
 */
static double growth_with_time(const struct share_row *row, const struct reported_event *event, double points)
{
	enum {
		OWN_TIME_PARTS = 4
	};
	uint64_t whole = MAX(event_total_weight(&event->sides[SIDE_NEW]), event_total_weight(&event->sides[SIDE_BASE]));
	double added = weight_change(row->total_weight) + weight_change(row->self_weight) / OWN_TIME_PARTS;
	double percent = 100 * added / (double)MAX(whole, 1);
	return percent + MIN(MAX(points, MIN(percent, 0)), MAX(percent, 0));
}

struct symv_error *share_table_fill(struct share_table *table, const struct reported_event *event)
{
	auto_array ARRAY(struct keyed) order = { 0 }; /* of the counts of both sides, by group */
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		for (size_t i = 0; i < event->sides[side].count_count; i++) {
			uint32_t group;
			TRY(groups_find(&table->groups, event->sides[side].profile, event->sides[side].counts[i],
					&group));
			if (!array_append(&order, (struct keyed){ group, i * SIDE_COUNT + side }))
				return error_no_memory();
		}
	}
	if (table->groups.grouping.sample_key_count && !sort_keyed(order.items, order.count))
		return error_no_memory();
	table->rows.count = 0;
	for (size_t i = 0; i < order.count; i++) {
		enum side side = order.items[i].value % SIDE_COUNT;
		add_count(table, &event->sides[side], side,
			  event->sides[side].counts[order.items[i].value / SIDE_COUNT]);
		if (i + 1 == order.count || order.items[i + 1].key != order.items[i].key)
			TRY(end_group(table, event, (uint32_t)order.items[i].key));
	}
	bool compares_times = table->labels.comparing && event_is_of_whole_runs(event);
	/* Counting both changes puts a slower function first even if its time is spent in a helper that others use too.
	 */
	for (size_t i = 0; i < table->rows.count; i++) {
		struct share_row *row = &table->rows.items[i];
		double points = share_change(row->self) + share_change(row->total);
		row->growth = compares_times ? growth_with_time(row, event, points) : points;
	}
	array_sort(table->rows.items, table->rows.count, sizeof(struct share_row),
		   table->labels.comparing ? compare_by_growth : compare_by_share);
	return NULL;
}

void share_table_cut(struct share_table *table, size_t count)
{
	if (count >= table->rows.count)
		return;
	struct share_row *rows = table->rows.items, *end = rows + table->rows.count;
	size_t grown = 0, shrunk = 0;
	while (table->labels.comparing && grown + shrunk < count) {
		if (rows[grown].growth >= -(end - 1 - shrunk)->growth)
			grown++;
		else
			shrunk++;
	}
	memmove(rows + grown, end - shrunk, shrunk * sizeof(*rows));
	table->rows.count = count;
}

static unsigned int label_detail_of(const struct grouping *grouping)
{
	bool by_line = grouping_has(grouping, GROUP_LINE);
	return LABEL_BY_OBJECT | (by_line ? LABEL_BY_LINE : 0U) |
	       (grouping_has(grouping, GROUP_FILE) ? LABEL_BY_FILE : 0U) |
	       (by_line || grouping_has(grouping, GROUP_FUNCTION) ? 0U : LABEL_NOT_BY_FUNCTION);
}

struct symv_error *share_table_init(struct share_table *table, const struct query_result *result,
				    struct grouping grouping)
{
	TRY(labels_build(result, label_detail_of(&grouping), &table->labels));
	TRY(labels_add_placeholder(&table->labels, LABEL_NO_STACK_NAME, &table->no_stack));
	table->groups = (struct groups){ .grouping = grouping, .comparing = table->labels.comparing };
	size_t count = table->labels.list.count;
	table->tallies = calloc(count, SIDE_COUNT * sizeof(*table->tallies));
	return table->tallies && array_reserve(&table->seen, count) ? NULL : error_no_memory();
}
