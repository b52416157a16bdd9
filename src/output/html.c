/* One offline page. This file writes its data; page/profile.js describes and reads it. */
#include "base/io/text.h"
#include "output/json.h"
#include "output/output.h"
#include "output/page.h"
#include "output/summary.h"
#include "profile/query/call_tree.h"
#include "profile/query/shares.h"

enum {
	HOT_LINE_LIMIT = 5000,
	SHARE_DIGITS = 6,
};

struct html {
	struct writer *writer;
	struct json json;
	struct labels boxes;
	struct share_table functions;
	struct share_table lines;
	struct intern_table strings;
};

static void html_release(struct html *html)
{
	labels_release(&html->boxes);
	share_table_release(&html->functions);
	share_table_release(&html->lines);
	intern_release(&html->strings);
}

static void put_string_number(struct html *html, const char *text)
{
	uint32_t number = intern(&html->strings, span_of_string(text));
	html->json.out->failed |= number == INTERN_NONE;
	json_number(&html->json, NULL, number);
}

static void put_label(struct html *html, const struct label *label)
{
	put_string_number(html, label->name);
	put_string_number(html, label->object);
	put_string_number(html, label->file);
	json_number(&html->json, NULL, label->line);
	json_number(&html->json, NULL, label->flags);
	put_string_number(html, symv_evidence_name(label->evidence));
	put_string_number(html, symv_reason_name(label->reason));
}

static struct symv_error *put_rows(struct html *html, struct share_table *table, const struct reported_event *event)
{
	bool hot_lines = table == &html->lines;
	size_t left = hot_lines ? HOT_LINE_LIMIT : SIZE_MAX;
	TRY(share_table_fill(table, event));
	json_begin_array(&html->json, hot_lines ? "lines" : "functions");
	for (size_t i = 0; i < table->rows.count && left; i++) {
		const struct share_row *row = &table->rows.items[i];
		if (hot_lines && (!row->label->file || row->self[SIDE_NEW] + row->self[SIDE_BASE] == 0))
			continue;
		left--;
		TRY(writer_pace(html->writer));
		json_begin_array(&html->json, NULL);
		put_label(html, row->label);
		json_number(&html->json, NULL, row->self_samples);
		for (enum side side = 0; side < SIDE_COUNT; side++) {
			json_real(&html->json, NULL, row->self[side], SHARE_DIGITS);
			json_real(&html->json, NULL, row->total[side], SHARE_DIGITS);
		}
		json_end_array(&html->json);
	}
	json_end_array(&html->json);
	return NULL;
}

static struct symv_error *put_event(struct html *html, const struct reported_event *event)
{
	auto_array call_tree tree = { 0 };
	TRY(call_tree_build(&html->boxes, event, &tree));
	json_begin_object(&html->json, NULL);
	json_shown_name(&html->json, "name", event->sides[SIDE_NEW].type->name);
	json_begin_array(&html->json, "nodes");
	for (size_t i = 0; i < tree.count; i++) {
		TRY(writer_pace(html->writer));
		json_number(&html->json, NULL, tree.items[i].depth);
		json_number(&html->json, NULL, tree.items[i].label);
		for (enum side side = 0; side < SIDE_COUNT && event->sides[side].profile; side++) {
			json_number(&html->json, NULL, tree.items[i].samples[side]);
			json_number(&html->json, NULL, tree.items[i].weight[side]);
		}
	}
	json_end_array(&html->json);
	TRY(put_rows(html, &html->functions, event));
	TRY(put_rows(html, &html->lines, event));
	json_end_object(&html->json);
	return NULL;
}

static void put_finding(void *context, const char *finding, const char *remedy)
{
	struct html *html = context;
	json_begin_array(&html->json, NULL);
	json_shown_name(&html->json, NULL, finding);
	json_shown_name(&html->json, NULL, remedy);
	json_end_array(&html->json);
}

static struct symv_error *put_description(struct html *html, const struct profile *profile)
{
	json_begin_object(&html->json, NULL);
	json_begin_array(&html->json, "inputs");
	for (size_t i = 0; i < profile->recording_count; i++) {
		const char *name = profile->recordings[i]->name;
		json_shown_name(&html->json, NULL, name ? path_basename(name) : NULL);
	}
	json_end_array(&html->json);
	json_number(&html->json, "nanoseconds", profile->last_ns - profile->first_ns);
	json_begin_array(&html->json, "findings");
	TRY(summary_visit(profile, SIZE_MAX, put_finding, html));
	json_end_array(&html->json);
	json_end_object(&html->json);
	return NULL;
}

/* Last, since the events add to both. */
static struct symv_error *put_labels_and_strings(struct html *html)
{
	json_begin_array(&html->json, "labels");
	for (size_t i = 0; i < html->boxes.list.count; i++) {
		TRY(writer_pace(html->writer));
		json_begin_array(&html->json, NULL);
		put_label(html, &html->boxes.list.items[i]);
		json_end_array(&html->json);
	}
	json_end_array(&html->json);
	json_begin_array(&html->json, "strings");
	for (uint32_t i = 0; i < html->strings.keys.count; i++) {
		TRY(writer_pace(html->writer));
		json_shown_name(&html->json, NULL, intern_string(&html->strings, i));
	}
	json_end_array(&html->json);
	return NULL;
}

struct symv_error *output_html(const struct output_request *request, struct writer *writer)
{
	struct buffer *out = &writer->out;
	const struct reported_events *events = &request->result->events;
	scoped(html_release) struct html html = { .writer = writer, .json = { .out = out, .is_in_html = true } };
	TRY(labels_build(request->result, LABEL_BY_OBJECT | LABEL_BY_INLINING | (request->lines ? LABEL_BY_LINE : 0),
			 &html.boxes));
	TRY(share_table_init(&html.functions, request->result, grouping_by(GROUP_FUNCTION)));
	TRY(share_table_init(&html.lines, request->result, grouping_by(GROUP_LINE)));

	buffer_text(out, page_before_data);
	json_begin_object(&html.json, NULL);
	json_begin_array(&html.json, "sides");
	TRY(put_description(&html, request->result->profiles[SIDE_NEW]));
	if (request->result->profiles[SIDE_BASE])
		TRY(put_description(&html, request->result->profiles[SIDE_BASE]));
	json_end_array(&html.json);
	json_begin_array(&html.json, "events");
	for (size_t i = 0; i < events->list.count; i++)
		TRY(put_event(&html, &events->list.items[i]));
	json_end_array(&html.json);
	TRY(put_labels_and_strings(&html));
	json_end_object(&html.json);
	buffer_text(out, page_after_data);
	return NULL;
}
