/* One line for each distinct stack, as flamegraph.pl reads: frames from the root, and then the sample count. */
#include "base/io/format.h"
#include "output/output.h"
#include "output/text_list.h"
#include "profile/query/call_tree.h"

/* A semicolon would end the frame, and a last word of digits would pass for a count. */
static void defuse_separators(struct buffer *out, size_t start)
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
	defuse_separators(out, start);
}

static void format_counts(struct buffer *out, const struct reported_event *event, const struct call_node *node)
{
	if (event->sides[SIDE_BASE].profile) {
		double scale = (double)event->sides[SIDE_NEW].samples / (double)event->sides[SIDE_BASE].samples;
		buffer_u8(out, ' ');
		format_decimal(out, (uint64_t)((double)node->samples[SIDE_BASE] * scale + 0.5));
	}
	buffer_u8(out, ' ');
	format_decimal(out, node->samples[SIDE_NEW]);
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
		if (node->samples[SIDE_NEW] || node->samples[SIDE_BASE]) {
			buffer_append(&writer->out, buffer_span(&path));
			format_counts(&writer->out, event, node);
			TRY(writer_pace(writer));
		}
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
