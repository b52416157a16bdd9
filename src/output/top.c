/* For each event, a table of functions or lines with their self and total shares. */
#include <inttypes.h>

#include "base/format.h"
#include "output/labels.h"

enum {
	WIDEST_OBJECT_COLUMN = 28
};

struct row {
	const struct label *label;
	uint64_t self_samples;
	double self[SIDE_COUNT]; /* percent */
	double total[SIDE_COUNT];
};

/* What the stacks of one side add up to for one label. */
struct tally {
	uint64_t self_samples;
	uint64_t self;
	uint64_t total;
	const struct profile_count *counted_for; /* so that recursion counts once */
};

struct table {
	const struct labels *labels;
	uint32_t no_stack;     /* the label of samples without frames */
	struct tally *tallies; /* by label, then side; zeroed between events */
	ARRAY(uint32_t) seen;  /* the labels that this event has */
	ARRAY(struct row) rows;
};

static void table_release(struct table *table)
{
	free(table->tallies);
	free(table->seen.items);
	free(table->rows.items);
}

static struct tally *tallies_of(const struct table *table, uint32_t label)
{
	return &table->tallies[(size_t)label * SIDE_COUNT];
}

static void add_total(struct table *table, uint32_t label, enum side side, const struct profile_count *count,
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

static void add_side(struct table *table, const struct event_side *event, enum side side)
{
	const struct label_run *runs = table->labels->of_location[side];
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

static double change(const double shares[SIDE_COUNT])
{
	return shares[SIDE_NEW] - shares[SIDE_BASE];
}

static int compare_by_share(const void *a, const void *b)
{
	const struct row *x = a;
	const struct row *y = b;
	int order = COMPARE(change(y->self), change(x->self));
	if (!order)
		order = COMPARE(change(y->total), change(x->total));
	if (!order)
		order = strcmp(x->label->name, y->label->name);
	return order ? order : COMPARE(x->label, y->label);
}

/* Counting both changes puts a slower function first even if its time is spent in a helper that others use too. */
static int compare_by_growth(const void *a, const void *b)
{
	const struct row *x = a;
	const struct row *y = b;
	int order = COMPARE(change(y->self) + change(y->total), change(x->self) + change(x->total));
	return order ? order : compare_by_share(a, b);
}

static void fill_rows(struct table *table, const struct reported_event *event)
{
	table->seen.count = table->rows.count = 0;
	for (enum side side = 0; side < SIDE_COUNT; side++)
		add_side(table, &event->sides[side], side);
	for (size_t i = 0; i < table->seen.count; i++) {
		struct tally *tallies = tallies_of(table, table->seen.items[i]);
		struct row row = { &table->labels->list.items[table->seen.items[i]], tallies[SIDE_NEW].self_samples };
		for (enum side side = 0; side < SIDE_COUNT; side++) {
			double whole = (double)MAX(event_total_weight(&event->sides[side]), 1);
			row.self[side] = 100 * (double)tallies[side].self / whole;
			row.total[side] = 100 * (double)tallies[side].total / whole;
			tallies[side] = (struct tally){ 0 };
		}
		table->rows.items[table->rows.count++] = row;
	}
	array_sort(table->rows.items, table->rows.count, sizeof(struct row),
		   table->labels->comparing ? compare_by_growth : compare_by_share);
}

static void format_side_title(struct buffer *out, const struct event_side *side)
{
	format_name(out, side->type->name);
	buffer_printf(out, ": %" PRIu64 " sample%s", side->samples, side->samples == 1 ? "" : "s");
	if (side->type->flags & SAMPLE_TYPE_NANOSECONDS && side->period) {
		buffer_text(out, ", ");
		format_seconds(out, side->period, 3);
		buffer_text(out, " s");
	} else if (side->period > side->samples) {
		buffer_printf(out, ", %" PRIu64 " events", side->period);
	}
}

static void format_heading(struct buffer *out, const struct reported_event *event, size_t object_width)
{
	buffer_text(out, "# ");
	format_side_title(out, &event->sides[SIDE_NEW]);
	if (event->sides[SIDE_BASE].profile) {
		buffer_text(out, "; base ");
		format_side_title(out, &event->sides[SIDE_BASE]);
		buffer_text(out, "\n#  Self   Change    Total   Change");
	} else {
		buffer_text(out, "\n#  Self    Total");
	}
	buffer_printf(out, "   Samples  Evidence  %-*s  Function\n", (int)object_width, "Object");
}

static const char *object_column(const struct label *label)
{
	return label->object ? object_short_name(label->object) : "-";
}

static void format_row(struct buffer *out, const struct row *row, bool comparing, size_t object_width)
{
	const struct label *label = row->label;
	if (comparing)
		buffer_printf(out, "%6.2f%% %+7.2f%% %7.2f%% %+7.2f%%", row->self[SIDE_NEW], change(row->self),
			      row->total[SIDE_NEW], change(row->total));
	else
		buffer_printf(out, "%6.2f%% %7.2f%%", row->self[SIDE_NEW], row->total[SIDE_NEW]);
	const char *evidence = symv_evidence_name(label->evidence);
	buffer_printf(out, " %9" PRIu64 "  %-8s  ", row->self_samples, evidence ? evidence : "-");
	size_t object_end = out->size + object_width;
	format_name(out, object_column(label));
	buffer_fill(out, ' ', object_end - MIN(object_end, out->size) + 2);
	format_name(out, label->name);
	if (label->flags & LABEL_INLINED)
		buffer_text(out, " (inlined)");
	if (label->file) {
		buffer_text(out, "  ");
		format_name(out, label->file);
		buffer_u8(out, ':');
		format_decimal(out, label->line);
	}
	buffer_u8(out, '\n');
}

static struct symv_error *write_table(const struct table *table, const struct reported_event *event, size_t row_limit,
				      struct writer *writer)
{
	size_t shown = row_limit ? MIN(row_limit, table->rows.count) : table->rows.count;
	size_t object_width = strlen("Object");
	for (size_t i = 0; i < shown; i++) {
		size_t width = strnlen(object_column(table->rows.items[i].label), WIDEST_OBJECT_COLUMN);
		object_width = MAX(object_width, width);
	}
	format_heading(&writer->out, event, object_width);
	for (size_t i = 0; i < shown; i++) {
		format_row(&writer->out, &table->rows.items[i], table->labels->comparing, object_width);
		TRY(writer_pace(writer));
	}
	if (shown < table->rows.count)
		buffer_printf(&writer->out, "# and %zu more; --rows %zu shows all\n", table->rows.count - shown,
			      table->rows.count);
	return NULL;
}

struct symv_error *output_top(const struct output_request *request, struct writer *writer)
{
	scoped(reported_events_release) struct reported_events events = { 0 };
	scoped(labels_release) struct labels labels = { 0 };
	scoped(table_release) struct table table = { .labels = &labels };
	TRY(reported_events_find(request, &events));
	TRY(labels_build(request, LABEL_BY_OBJECT | (request->lines ? LABEL_BY_LINE : 0), &labels));
	TRY(labels_add_placeholder(&labels, "[no stack]", &table.no_stack));
	table.tallies = calloc(labels.list.count, SIDE_COUNT * sizeof(*table.tallies));
	if (!table.tallies || !array_reserve(&table.seen, labels.list.count) ||
	    !array_reserve(&table.rows, labels.list.count))
		return error_no_memory();
	for (size_t i = 0; i < events.list.count; i++) {
		if (i)
			buffer_u8(&writer->out, '\n');
		fill_rows(&table, &events.list.items[i]);
		TRY(write_table(&table, &events.list.items[i], request->row_limit, writer));
	}
	return NULL;
}
