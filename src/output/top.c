/* For each event, a table of functions or lines with their self and total shares. */
#include <inttypes.h>

#include "base/io/format.h"
#include "output/output.h"
#include "profile/query/shares.h"

enum {
	WIDEST_OBJECT_COLUMN = 28
};

static void format_side_title(struct buffer *out, const struct event_side *side)
{
	format_name(out, side->type->name);
	buffer_printf(out, ": %" PRIu64 " sample%s", side->samples, side->samples == 1 ? "" : "s");
	if (side->type->unit != UNIT_EVENTS && side->period) {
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

static void format_row(struct buffer *out, const struct share_row *row, bool comparing, size_t object_width)
{
	const struct label *label = row->label;
	if (comparing)
		buffer_printf(out, "%6.2f%% %+7.2f%% %7.2f%% %+7.2f%%", row->self[SIDE_NEW], share_change(row->self),
			      row->total[SIDE_NEW], share_change(row->total));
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

static struct symv_error *write_table(const struct share_table *table, const struct reported_event *event,
				      size_t row_limit, struct writer *writer)
{
	size_t shown = row_limit ? MIN(row_limit, table->rows.count) : table->rows.count;
	size_t object_width = strlen("Object");
	for (size_t i = 0; i < shown; i++) {
		size_t width = strnlen(object_column(table->rows.items[i].label), WIDEST_OBJECT_COLUMN);
		object_width = MAX(object_width, width);
	}
	format_heading(&writer->out, event, object_width);
	for (size_t i = 0; i < shown; i++) {
		format_row(&writer->out, &table->rows.items[i], table->labels.comparing, object_width);
		TRY(writer_pace(writer));
	}
	if (shown < table->rows.count)
		buffer_printf(&writer->out, "# and %zu more; --rows %zu shows all\n", table->rows.count - shown,
			      table->rows.count);
	return NULL;
}

struct symv_error *output_top(const struct output_request *request, struct writer *writer)
{
	const struct reported_events *events = &request->result->events;
	scoped(share_table_release) struct share_table table = { 0 };
	TRY(share_table_init(&table, request->result, request->lines));
	for (size_t i = 0; i < events->list.count; i++) {
		if (i)
			buffer_u8(&writer->out, '\n');
		share_table_fill(&table, &events->list.items[i]);
		TRY(write_table(&table, &events->list.items[i], request->row_limit, writer));
	}
	return NULL;
}
