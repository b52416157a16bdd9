/* One offline page. This file writes its data; page/profile.js describes and reads it. */
#include "base/io/format.h"
#include "base/io/text.h"
#include "output/page.h"
#include "output/summary.h"
#include "profile/query/call_tree.h"
#include "profile/query/shares.h"

enum {
	HOT_LINE_LIMIT = 5000
};

struct html {
	struct writer *writer;
	struct buffer *out;
	struct labels boxes;
	struct share_table functions;
	struct share_table lines;
	struct intern_table strings;
	struct buffer shown;
	struct buffer quoted;
};

static void html_release(struct html *html)
{
	labels_release(&html->boxes);
	share_table_release(&html->functions);
	share_table_release(&html->lines);
	intern_release(&html->strings);
	buffer_release(&html->shown);
	buffer_release(&html->quoted);
}

/* Every value is followed by a comma, which the end of its array or object replaces. */
static void close_with(struct buffer *out, uint8_t bracket)
{
	if (out->size && out->data[out->size - 1] == ',')
		out->size--;
	buffer_u8(out, bracket);
	buffer_u8(out, ',');
}

static void put_number(struct buffer *out, uint64_t value)
{
	format_decimal(out, value);
	buffer_u8(out, ',');
}

/* Control characters are made visible, and no "<" is left that could end the script element. */
static void put_text(struct html *html, const char *text)
{
	html->shown.size = html->quoted.size = 0;
	format_name(&html->shown, text);
	format_json(&html->quoted, buffer_span(&html->shown));
	for (size_t i = 0; i < html->quoted.size; i++) {
		if (html->quoted.data[i] == '<')
			buffer_text(html->out, "\\u003c");
		else
			buffer_u8(html->out, html->quoted.data[i]);
	}
	buffer_u8(html->out, ',');
	html->out->failed |= html->shown.failed || html->quoted.failed;
}

static void put_string_number(struct html *html, const char *text)
{
	uint32_t number = intern(&html->strings, span_of_string(text));
	html->out->failed |= number == INTERN_NONE;
	put_number(html->out, number);
}

static void put_label(struct html *html, const struct label *label)
{
	put_string_number(html, label->name);
	put_string_number(html, label->object);
	put_string_number(html, label->file);
	put_number(html->out, label->line);
	put_number(html->out, label->flags);
	put_string_number(html, symv_evidence_name(label->evidence));
	put_string_number(html, symv_reason_name(label->reason));
}

static struct symv_error *put_rows(struct html *html, struct share_table *table, const struct reported_event *event)
{
	bool hot_lines = table == &html->lines;
	size_t left = hot_lines ? HOT_LINE_LIMIT : SIZE_MAX;
	share_table_fill(table, event);
	buffer_text(html->out, hot_lines ? "\"lines\":[" : "\"functions\":[");
	for (size_t i = 0; i < table->rows.count && left; i++) {
		const struct share_row *row = &table->rows.items[i];
		if (hot_lines && (!row->label->file || row->self[SIDE_NEW] + row->self[SIDE_BASE] == 0))
			continue;
		left--;
		TRY(writer_pace(html->writer));
		buffer_u8(html->out, '[');
		put_label(html, row->label);
		put_number(html->out, row->self_samples);
		for (enum side side = 0; side < SIDE_COUNT; side++)
			buffer_printf(html->out, "%.6g,%.6g,", row->self[side], row->total[side]);
		close_with(html->out, ']');
	}
	close_with(html->out, ']');
	return NULL;
}

static struct symv_error *put_event(struct html *html, const struct reported_event *event)
{
	struct buffer *out = html->out;
	auto_array call_tree tree = { 0 };
	TRY(call_tree_build(&html->boxes, event, &tree));
	buffer_text(out, "{\"name\":");
	put_text(html, event->sides[SIDE_NEW].type->name);
	buffer_text(out, "\"nodes\":[");
	for (size_t i = 0; i < tree.count; i++) {
		TRY(writer_pace(html->writer));
		put_number(out, tree.items[i].depth);
		put_number(out, tree.items[i].label);
		for (enum side side = 0; side < SIDE_COUNT && event->sides[side].profile; side++) {
			put_number(out, tree.items[i].samples[side]);
			put_number(out, tree.items[i].weight[side]);
		}
	}
	close_with(out, ']');
	TRY(put_rows(html, &html->functions, event));
	TRY(put_rows(html, &html->lines, event));
	close_with(out, '}');
	return NULL;
}

static void put_finding(void *context, const char *finding, const char *remedy)
{
	struct html *html = context;
	buffer_u8(html->out, '[');
	put_text(html, finding);
	put_text(html, remedy);
	close_with(html->out, ']');
}

static struct symv_error *put_description(struct html *html, const struct profile *profile)
{
	struct buffer *out = html->out;
	buffer_text(out, "{\"inputs\":[");
	for (size_t i = 0; i < profile->recording_count; i++) {
		const char *name = profile->recordings[i]->name;
		put_text(html, name ? path_basename(name) : NULL);
	}
	close_with(out, ']');
	buffer_text(out, "\"nanoseconds\":");
	put_number(out, profile->last_ns - profile->first_ns);
	buffer_text(out, "\"findings\":[");
	TRY(summary_visit(profile, SIZE_MAX, put_finding, html));
	close_with(out, ']');
	close_with(out, '}');
	return NULL;
}

/* Last, since the events add to both. */
static struct symv_error *put_labels_and_strings(struct html *html)
{
	buffer_text(html->out, "\"labels\":[");
	for (size_t i = 0; i < html->boxes.list.count; i++) {
		TRY(writer_pace(html->writer));
		buffer_u8(html->out, '[');
		put_label(html, &html->boxes.list.items[i]);
		close_with(html->out, ']');
	}
	close_with(html->out, ']');
	buffer_text(html->out, "\"strings\":[");
	for (uint32_t i = 0; i < html->strings.keys.count; i++) {
		TRY(writer_pace(html->writer));
		put_text(html, intern_string(&html->strings, i));
	}
	close_with(html->out, ']');
	return NULL;
}

struct symv_error *output_html(const struct output_request *request, struct writer *writer)
{
	struct buffer *out = &writer->out;
	scoped(reported_events_release) struct reported_events events = { 0 };
	scoped(html_release) struct html html = { .writer = writer, .out = out };
	TRY(reported_events_find(request, &events));
	TRY(labels_build(request, LABEL_BY_OBJECT | LABEL_BY_INLINING | (request->lines ? LABEL_BY_LINE : 0),
			 &html.boxes));
	TRY(share_table_init(&html.functions, request, false));
	TRY(share_table_init(&html.lines, request, true));

	buffer_text(out, page_before_data);
	buffer_text(out, "{\"sides\":[");
	TRY(put_description(&html, request->profile));
	if (request->base)
		TRY(put_description(&html, request->base));
	close_with(out, ']');
	buffer_text(out, "\"events\":[");
	for (size_t i = 0; i < events.list.count; i++)
		TRY(put_event(&html, &events.list.items[i]));
	close_with(out, ']');
	TRY(put_labels_and_strings(&html));
	close_with(out, '}');
	TRY(buffer_check(out));
	out->size--; /* no comma follows the whole */
	buffer_text(out, page_after_data);
	return NULL;
}
