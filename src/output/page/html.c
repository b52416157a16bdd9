#include "base/io/text.h"
#include "output/page/page.h"
#include "output/summary.h"

struct html {
	struct writer *writer;
	struct json json;
	const struct query_result *result;
	struct page_labels labels;
	struct intern_table strings;
};

static void html_release(struct html *html)
{
	labels_release(&html->labels.boxes);
	labels_release(&html->labels.functions);
	labels_release(&html->labels.lines);
	free(html->labels.is_line_used);
	intern_release(&html->strings);
}

static struct symv_error *make_labels(struct page_labels *labels, const struct output_request *request)
{
	unsigned int box_detail = LABEL_BY_OBJECT | LABEL_BY_INLINING | (request->lines ? LABEL_BY_LINE : 0);
	TRY(labels_build(request->result, box_detail, &labels->boxes));
	TRY(labels_build(request->result, LABEL_BY_OBJECT, &labels->functions));
	TRY(labels_build(request->result, LABEL_BY_OBJECT | LABEL_BY_LINE, &labels->lines));
	TRY(labels_add_placeholder(&labels->boxes, LABEL_TRUNCATED_NAME, &labels->truncated));
	TRY(labels_add_placeholder(&labels->boxes, LABEL_NO_STACK_NAME, &labels->no_stack));
	labels->is_line_used = calloc(labels->lines.list.count, sizeof(*labels->is_line_used));
	return labels->is_line_used ? NULL : error_no_memory();
}

static void put_string_number(struct html *html, const char *text)
{
	uint32_t number = intern(&html->strings, span_of_string(text));
	html->json.out->failed |= number == INTERN_NONE;
	json_number(&html->json, NULL, number);
}

static void put_label(struct html *html, const struct label *label, uint32_t function)
{
	json_begin_array(&html->json, NULL);
	put_string_number(html, label->name);
	put_string_number(html, label->object);
	put_string_number(html, label->file);
	json_number(&html->json, NULL, label->line);
	json_number(&html->json, NULL, label->flags);
	put_string_number(html, symv_evidence_name(label->evidence));
	put_string_number(html, symv_reason_name(label->reason));
	json_number(&html->json, NULL, function);
	json_end_array(&html->json);
}

/* A placeholder is a function of its own. */
static struct symv_error *find_functions(struct html *html, const struct labels *labels, uint32_t *ret)
{
	struct labels *functions = &html->labels.functions;
	for (size_t i = 0; i < labels->list.count; i++)
		if (labels->list.items[i].flags & LABEL_PLACEHOLDER)
			TRY(labels_add_placeholder(functions, labels->list.items[i].name, &ret[i]));
	for (enum side side = 0; side < SIDE_COUNT && html->result->profiles[side]; side++) {
		for (size_t i = 0; i < html->result->profiles[side]->location_count; i++) {
			struct label_run run = labels->of_location[side][i];
			for (size_t j = 0; j < run.count; j++)
				ret[run.labels[j]] = functions->of_location[side][i].labels[j];
		}
	}
	return NULL;
}

/* `is_used` may be NULL. */
static struct symv_error *put_labels(struct html *html, const char *key, const struct labels *labels,
				     const bool *is_used)
{
	auto_free uint32_t *functions = calloc(labels->list.count, sizeof(*functions));
	if (!functions)
		return error_no_memory();
	TRY(find_functions(html, labels, functions));
	json_begin_array(&html->json, key);
	for (size_t i = 0; i < labels->list.count; i++) {
		TRY(writer_pace(html->writer));
		if (is_used && !is_used[i])
			json_number(&html->json, NULL, 0);
		else
			put_label(html, &labels->list.items[i], functions[i]);
	}
	json_end_array(&html->json);
	return NULL;
}

static void put_events(struct html *html)
{
	static const char *const units[] = {
		[UNIT_CPU_TIME] = "CPU time", [UNIT_WAIT_TIME] = "waiting", [UNIT_WALL_TIME] = "wall time"
	};
	json_begin_array(&html->json, "events");
	for (size_t i = 0; i < html->result->events.list.count; i++) {
		const struct reported_event *event = &html->result->events.list.items[i];
		const struct event_side *side = &event->sides[SIDE_NEW];
		json_begin_object(&html->json, NULL);
		json_shown_name(&html->json, "name", side->type->name);
		json_shown_name(&html->json, "time", event_is_timed(side) ? units[side->type->unit] : NULL);
		json_bool(&html->json, "amountsCompare", event_amounts_compare(event));
		json_bool(&html->json, "isOfWholeRuns", event_is_of_whole_runs(event));
		json_end_object(&html->json);
	}
	json_end_array(&html->json);
}

static void put_tasks(struct html *html, const struct profile *profile)
{
	json_begin_array(&html->json, "processes");
	for (size_t i = 0; i < profile->process_count; i++) {
		json_begin_array(&html->json, NULL);
		put_string_number(html, profile->processes[i].comm);
		json_signed(&html->json, NULL, (int32_t)profile->processes[i].pid);
		json_end_array(&html->json);
	}
	json_end_array(&html->json);
	json_begin_array(&html->json, "threads");
	for (size_t i = 0; i < profile->thread_count; i++) {
		json_begin_array(&html->json, NULL);
		put_string_number(html, profile->threads[i].comm);
		json_signed(&html->json, NULL, (int32_t)profile->threads[i].tid);
		json_number(&html->json, NULL, profile->threads[i].process);
		json_end_array(&html->json);
	}
	json_end_array(&html->json);
}

static void put_finding(void *context, const char *finding, const char *remedy)
{
	struct html *html = context;
	json_begin_array(&html->json, NULL);
	json_shown_name(&html->json, NULL, finding);
	json_shown_name(&html->json, NULL, remedy);
	json_end_array(&html->json);
}

static struct symv_error *put_side(struct html *html, const struct profile *profile)
{
	bool is_damaged = false;
	json_begin_object(&html->json, NULL);
	json_begin_array(&html->json, "inputs");
	for (size_t i = 0; i < profile->recording_count; i++) {
		const char *name = profile->recordings[i]->name;
		json_shown_name(&html->json, NULL, name ? path_basename(name) : NULL);
		is_damaged |= profile->recordings[i]->damage != NULL;
	}
	json_end_array(&html->json);
	json_bool(&html->json, "isDamaged", is_damaged);
	json_begin_array(&html->json, "findings");
	TRY(summary_visit(profile, SIZE_MAX, put_finding, html));
	json_end_array(&html->json);
	json_end_object(&html->json);
	return NULL;
}

static struct symv_error *put_description(struct html *html)
{
	json_begin_array(&html->json, "sides");
	for (enum side side = 0; side < SIDE_COUNT && html->result->profiles[side]; side++)
		TRY(put_side(html, html->result->profiles[side]));
	json_end_array(&html->json);
	scoped(buffer_release) struct buffer selection = { 0 };
	query_format_selection(&selection, html->result->query);
	json_shown_name(&html->json, "selection", buffer_string(&selection));
	put_events(html);
	put_tasks(html, html->result->profiles[SIDE_NEW]);
	return buffer_check(&selection);
}

/* Last, since all else adds to them. */
static struct symv_error *put_strings(struct html *html)
{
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
	scoped(html_release) struct html html = { .writer = writer,
						  .json = { .out = out, .is_in_html = true },
						  .result = request->result };
	struct page_labels *labels = &html.labels;
	TRY(make_labels(labels, request));
	buffer_text(out, page_before_data);
	json_begin_object(&html.json, NULL);
	TRY(put_description(&html));
	page_put_code(&html.json, &request->annotations);
	TRY(page_put_samples(&html.json, request->result, labels));
	TRY(put_labels(&html, "boxes", &labels->boxes, NULL));
	TRY(put_labels(&html, "lines", &labels->lines, labels->is_line_used));
	TRY(put_labels(&html, "functions", &labels->functions, NULL));
	TRY(put_strings(&html));
	json_end_object(&html.json);
	buffer_text(out, page_after_data);
	return NULL;
}
