/* For each event, a table of functions, lines or groups, with their shares. */
#include <inttypes.h>

#include "base/io/format.h"
#include "output/output.h"
#include "output/phrases.h"
#include "profile/query/shares.h"

enum {
	WIDEST_OBJECT_COLUMN = 28,
	WIDEST_GROUP_COLUMN = 48,
	AMOUNT_WIDTH = 13,
	COLUMN_GAP = 2,
};

struct top {
	const struct share_table *table;
	const struct grouping *grouping;
	const struct reported_event *event;
	bool has_frames;
	bool has_names; /* of functions or files, after the object */
	bool comparing;
	bool amounts_compare;
	size_t group_widths[GROUP_SAMPLE_KEY_COUNT];
	size_t object_width;
};

static const char *object_column(const struct label *label)
{
	return label->object ? object_short_name(label->object) : "-";
}

static void measure_columns(struct top *top, size_t row_count)
{
	top->object_width = strlen("Object");
	for (size_t column = 0; column < top->grouping->sample_key_count; column++)
		top->group_widths[column] = strlen(group_key_title(top->grouping->sample_keys[column]));
	for (size_t i = 0; i < row_count; i++) {
		const struct share_row *row = &top->table->rows.items[i];
		if (row->label)
			top->object_width =
				MAX(top->object_width, strnlen(object_column(row->label), WIDEST_OBJECT_COLUMN));
		for (size_t column = 0; column < top->grouping->sample_key_count; column++) {
			size_t width =
				strnlen(groups_cell(&top->table->groups, row->group, column), WIDEST_GROUP_COLUMN);
			top->group_widths[column] = MAX(top->group_widths[column], width);
		}
	}
}

/* The last column of a line has a width of zero. */
static void format_cell(struct buffer *out, const char *text, size_t width)
{
	buffer_fill(out, ' ', COLUMN_GAP);
	size_t end = out->size + width;
	format_name(out, text);
	buffer_fill(out, ' ', end - MIN(end, out->size));
}

/* Of the row, or with NULL of the titles. */
static void format_group_cells(struct buffer *out, const struct top *top, const struct share_row *row)
{
	size_t count = top->grouping->sample_key_count;
	for (size_t i = 0; i < count; i++) {
		format_cell(out,
			    row ? groups_cell(&top->table->groups, row->group, i)
				: group_key_title(top->grouping->sample_keys[i]),
			    top->has_frames || i + 1 < count ? top->group_widths[i] : 0);
	}
}

static bool names_functions(const struct top *top)
{
	return grouping_has(top->grouping, GROUP_FUNCTION) || grouping_has(top->grouping, GROUP_LINE);
}

static void format_titles(struct buffer *out, const struct top *top)
{
	const char *amount = event_is_timed(&top->event->sides[SIDE_NEW]) ? "Time" : "Events";
	buffer_text(out, top->has_frames ? "#  Self" : "# Share");
	buffer_text(out, top->comparing ? "    Change" : "");
	if (top->has_frames)
		buffer_text(out, top->comparing ? "    Total    Change" : "    Total");
	else
		buffer_printf(out, " %*s", AMOUNT_WIDTH, amount);
	if (top->amounts_compare)
		buffer_printf(out, " %*s", AMOUNT_WIDTH, top->has_frames ? "Self change" : "Change");
	if (top->amounts_compare && top->has_frames)
		buffer_printf(out, " %*s", AMOUNT_WIDTH, "Total change");
	buffer_text(out, "   Samples");
	format_group_cells(out, top, NULL);
	if (top->has_frames) {
		format_cell(out, "Evidence", 0);
		format_cell(out, "Object", top->has_names ? top->object_width : 0);
	}
	if (top->has_names)
		format_cell(out, names_functions(top) ? "Function" : "File", 0);
	buffer_u8(out, '\n');
}

static void format_figures(struct buffer *out, const struct top *top, const struct share_row *row)
{
	const struct event_side *side = &top->event->sides[SIDE_NEW];
	buffer_printf(out, "%6.2f%%", row->self[SIDE_NEW]);
	if (top->comparing)
		buffer_printf(out, " %+7.2fpt", share_change(row->self));
	if (top->has_frames) {
		buffer_printf(out, " %7.2f%%", row->total[SIDE_NEW]);
	} else {
		buffer_u8(out, ' ');
		format_amount(out, side, (double)row->self_weight[SIDE_NEW], false, AMOUNT_WIDTH);
	}
	if (top->comparing && top->has_frames)
		buffer_printf(out, " %+7.2fpt", share_change(row->total));
	for (int total = 0; top->amounts_compare && total <= top->has_frames; total++) {
		buffer_u8(out, ' ');
		format_amount(out, side, weight_change(total ? row->total_weight : row->self_weight), true,
			      AMOUNT_WIDTH);
	}
	buffer_printf(out, " %9" PRIu64, row->self_samples);
}

static void format_frame_cells(struct buffer *out, const struct top *top, const struct label *label)
{
	format_cell(out, symv_evidence_name(label->evidence) ?: "-", strlen("Evidence"));
	format_cell(out, label->flags & LABEL_PLACEHOLDER && !top->has_names ? label->name : object_column(label),
		    top->has_names ? top->object_width : 0);
	if (!top->has_names)
		return;
	if (!names_functions(top)) {
		format_cell(out, label->flags & LABEL_PLACEHOLDER ? label->name : label->file ?: "-", 0);
		return;
	}
	buffer_fill(out, ' ', COLUMN_GAP);
	format_label(out, label);
}

static struct symv_error *write_table(const struct output_request *request, struct share_table *table,
				      const struct reported_event *event, struct writer *writer)
{
	struct buffer *out = &writer->out;
	struct top top = {
		.table = table,
		.grouping = &table->groups.grouping,
		.event = event,
		.has_frames = grouping_has_frame_key(&table->groups.grouping),
		.comparing = table->labels.comparing,
		.amounts_compare = event_amounts_compare(event),
	};
	top.has_names = names_functions(&top) || grouping_has(top.grouping, GROUP_FILE);
	size_t all = table->rows.count;
	share_table_cut(table, request->row_limit ?: all);
	size_t shown = table->rows.count;
	measure_columns(&top, shown);
	format_event_heading(out, request->result, event);
	format_titles(out, &top);
	for (size_t i = 0; i < shown; i++) {
		const struct share_row *row = &table->rows.items[i];
		format_figures(out, &top, row);
		format_group_cells(out, &top, row);
		if (row->label)
			format_frame_cells(out, &top, row->label);
		buffer_u8(out, '\n');
		TRY(writer_pace(writer));
	}
	if (shown < all)
		buffer_printf(out, "# and %zu more; --rows %zu shows all\n", all - shown, all);
	return NULL;
}

struct symv_error *output_top(const struct output_request *request, struct writer *writer)
{
	if (request->function)
		return output_relatives(request, writer);
	const struct reported_events *events = &request->result->events;
	struct grouping grouping = request->grouping.keys ? request->grouping : grouping_by(GROUP_FUNCTION);
	if (request->lines)
		grouping.keys |= grouping_by(GROUP_LINE).keys;
	scoped(share_table_release) struct share_table table = { 0 };
	TRY(share_table_init(&table, request->result, grouping));
	for (size_t i = 0; i < events->list.count; i++) {
		if (i)
			buffer_u8(&writer->out, '\n');
		TRY(share_table_fill(&table, &events->list.items[i]));
		TRY(write_table(request, &table, &events->list.items[i], writer));
	}
	return NULL;
}
