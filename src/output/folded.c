/* One line for each distinct stack, as flamegraph.pl reads: frames from the root, and then a count. */
#include "base/io/format.h"
#include "output/output.h"
#include "output/text_list.h"
#include "profile/query/call_tree.h"

#define NS_PER_MICROSECOND 1000.0

/* A semicolon would end the frame, and a last word of digits would pass for a count. */
static void replace_separators(struct buffer *out, size_t start)
{
	for (size_t i = start; i < out->size; i++) {
		if (out->data[i] == ';')
			out->data[i] = ':';
	}
	size_t end = out->size;
	while (end > start && strchr("0123456789.", out->data[end - 1]))
		end--;
	if (end > start && out->data[end - 1] == ' ')
		out->data[end - 1] = '_';
}

static void format_frame(struct buffer *out, const struct label *label)
{
	size_t start = out->size;
	format_name(out, label->name);
	if (label->file) {
		buffer_text(out, " (");
		format_name(out, label->file);
		buffer_u8(out, ':');
		format_decimal(out, label->line);
		buffer_u8(out, ')');
	}
	replace_separators(out, start);
}

/* Turns one side's weights into whole counts. What rounding takes from one line goes to the next, so sums stay right.
 */
struct scale {
	double weight_of_one;
	double carried;
	bool carries;
};

/* Counts are samples where all weigh the same. Otherwise they are events, or for a time microseconds. */
static struct scale scale_of(const struct reported_event *event, enum side side)
{
	const struct event_side *now = &event->sides[SIDE_NEW];
	double unit = now->even_period ? (double)now->even_period : event_is_timed(now) ? NS_PER_MICROSECOND : 1;
	double stretch = (double)event_total_weight(&event->sides[side]) / (double)event_total_weight(now);
	/* A base of even samples is only stretched, and each of its lines is rounded alone. */
	bool is_even_base = side == SIDE_BASE && now->even_period && event->sides[side].even_period;
	return (struct scale){ .weight_of_one = unit * stretch, .carries = !is_even_base };
}

static uint64_t scale_count(struct scale *scale, uint64_t weight)
{
	if (weight == 0 || scale->weight_of_one == 1)
		return weight;
	double exact = (double)weight / scale->weight_of_one + scale->carried;
	uint64_t count = (uint64_t)MIN(MAX(exact + 0.5, 0.0), (double)INT64_MAX);
	scale->carried = scale->carries ? exact - (double)count : 0;
	return count;
}

static void format_line(struct buffer *out, struct span path, const struct reported_event *event,
			const struct call_node *node, struct scale scales[SIDE_COUNT])
{
	uint64_t base = scale_count(&scales[SIDE_BASE], node->weight[SIDE_BASE]);
	uint64_t count = scale_count(&scales[SIDE_NEW], node->weight[SIDE_NEW]);
	if (!count && !base)
		return;
	buffer_append(out, path);
	if (event->sides[SIDE_BASE].profile) {
		buffer_u8(out, ' ');
		format_decimal(out, base);
	}
	buffer_u8(out, ' ');
	format_decimal(out, count);
	buffer_u8(out, '\n');
}

static struct symv_error *write_event(struct labels *labels, struct text_list *frames,
				      const struct reported_event *event, bool name_event, struct writer *writer)
{
	auto_array call_tree tree = { 0 };
	TRY(call_tree_build(labels, event, &tree));
	while (frames->ends.count < labels->list.count) {
		format_frame(&frames->text, &labels->list.items[frames->ends.count]);
		TRY(text_list_end(frames));
	}

	struct scale scales[SIDE_COUNT] = { scale_of(event, SIDE_NEW), scale_of(event, SIDE_BASE) };
	scoped(buffer_release) struct buffer path = { 0 };
	auto_array ARRAY(size_t) path_sizes = { 0 }; /* by depth */
	if (name_event)
		format_frame(&path, &(struct label){ .name = event->sides[SIDE_NEW].type->name });
	if (!array_append(&path_sizes, path.size))
		return error_no_memory();
	for (size_t i = 0; i < tree.count; i++) {
		const struct call_node *node = &tree.items[i];
		path.size = path_sizes.items[node->depth];
		if (path.size)
			buffer_u8(&path, ';');
		buffer_append(&path, text_list_get(frames, node->label));
		path_sizes.count = node->depth + 1;
		if (path.failed || !array_append(&path_sizes, path.size))
			return error_no_memory();
		format_line(&writer->out, buffer_span(&path), event, node, scales);
		TRY(writer_pace(writer));
	}
	return NULL;
}

struct symv_error *output_folded(const struct output_request *request, struct writer *writer)
{
	const struct reported_events *events = &request->result->events;
	scoped(labels_release) struct labels labels = { 0 };
	scoped(text_list_release) struct text_list frames = { 0 };
	TRY(labels_build(request->result, request->lines ? LABEL_BY_LINE : 0, &labels));
	for (size_t i = 0; i < events->list.count; i++)
		TRY(write_event(&labels, &frames, &events->list.items[i], events->list.count > 1, writer));
	return NULL;
}
