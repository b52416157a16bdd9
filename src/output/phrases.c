#include "output/phrases.h"

#include <inttypes.h>

#include "base/io/format.h"
#include "base/time.h"

enum {
	TIME_DECIMALS = 3
};

static void format_time(struct buffer *out, const char *before, uint64_t time_ns, const char *after)
{
	buffer_text(out, before);
	format_seconds(out, time_ns, TIME_DECIMALS);
	buffer_text(out, " s");
	buffer_text(out, after);
}

static void format_side(struct buffer *out, const struct event_side *side)
{
	static const char *const kinds[] = {
		[UNIT_CPU_TIME] = " of CPU time", [UNIT_WAIT_TIME] = " of waiting", [UNIT_WALL_TIME] = " of wall time"
	};
	format_name(out, side->type->name);
	buffer_printf(out, ": %" PRIu64 " sample%s", side->samples, side->samples == 1 ? "" : "s");
	if (event_is_timed(side))
		format_time(out, ", ", side->period, kinds[side->type->unit]);
	else if (side->period > side->samples)
		buffer_printf(out, ", %" PRIu64 " events", side->period);
	if (side->type->unit == UNIT_WALL_TIME) {
		format_time(out, " (", side->period - side->waiting_period, " running");
		format_time(out, ", ", side->waiting_period, " waiting)");
	}
}

void format_amount(struct buffer *out, const struct event_side *side, double weight, bool is_change, int width)
{
	if (event_is_timed(side))
		buffer_printf(out, is_change ? "%+*.3fs" : "%*.3fs", MAX(width - 1, 0), weight / (double)NS_PER_SECOND);
	else
		buffer_printf(out, is_change ? "%+*.0f" : "%*.0f", width, weight);
}

void format_event_totals(struct buffer *out, const struct reported_event *event)
{
	const struct event_side *now = &event->sides[SIDE_NEW], *base = &event->sides[SIDE_BASE];
	format_side(out, now);
	if (base->profile) {
		buffer_text(out, "; base ");
		format_side(out, base);
	}
	if (event_amounts_compare(event)) {
		double change = (double)event_total_weight(now) - (double)event_total_weight(base);
		buffer_text(out, "; change ");
		format_amount(out, now, change, true, 0);
		buffer_printf(out, " (%+.1f%%)", 100 * change / (double)event_total_weight(base));
	}
}

void format_what_is_left_out(struct buffer *out, const struct query_result *result)
{
	const struct profile *profile = result->profiles[SIDE_NEW];
	bool is_damaged = false;
	for (size_t i = 0; i < profile->recording_count; i++)
		is_damaged |= profile->recordings[i]->damage != NULL;
	scoped(buffer_release) struct buffer selection = { 0 };
	query_format_selection(&selection, result->query);
	if (is_damaged)
		buffer_text(out,
			    selection.size ? "the recording is cut or damaged; " : "the recording is cut or damaged");
	if (selection.size)
		buffer_text(out, "only what this selects: ");
	format_text(out, buffer_span(&selection));
	out->failed |= selection.failed;
}

void format_event_heading(struct buffer *out, const struct query_result *result, const struct reported_event *event)
{
	buffer_text(out, "# ");
	format_event_totals(out, event);
	if (result->selections[SIDE_NEW].whole) {
		buffer_text(out, "\n# ");
		format_what_is_left_out(out, result);
	}
	buffer_u8(out, '\n');
}

void format_label(struct buffer *out, const struct label *label)
{
	format_name(out, label->name);
	if (label->flags & LABEL_INLINED)
		buffer_text(out, " (inlined)");
	if (label->file) {
		buffer_text(out, "  ");
		format_name(out, label->file);
	}
	if (label->file && label->line) {
		buffer_u8(out, ':');
		format_decimal(out, label->line);
	}
}
