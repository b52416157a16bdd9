/* For each event, the tree of one function's callers or callees. */
#include <inttypes.h>

#include "base/containers/sort.h"
#include "base/io/format.h"
#include "output/output.h"
#include "output/phrases.h"
#include "profile/query/call_tree.h"
#include "profile/query/function_name.h"

enum {
	INDENT = 2
};

/* Chooses the heaviest nodes. A parent weighs no less than its children and comes before them, so it is among them. */
static struct symv_error *choose_rows(const call_tree *tree, size_t count, bool *ret)
{
	auto_free struct keyed *order = calloc(tree->count + 1, sizeof(*order));
	if (!order)
		return error_no_memory();
	for (size_t i = 0; i < tree->count; i++)
		order[i] = (struct keyed){ UINT64_MAX - tree->items[i].total_weight, i };
	if (!sort_keyed(order, tree->count))
		return error_no_memory();
	for (size_t i = 0; i < count; i++)
		ret[order[i].value] = true;
	return NULL;
}

static void format_node(struct buffer *out, const struct call_node *node, const struct label *label,
			const struct event_side *event)
{
	buffer_printf(out, "%6.2f%% %9" PRIu64 "  ",
		      100 * (double)node->total_weight / (double)event_total_weight(event), node->total_samples);
	buffer_fill(out, ' ', (size_t)node->depth * INDENT);
	format_label(out, label);
	buffer_u8(out, '\n');
}

static struct symv_error *write_tree(const struct output_request *request, struct labels *labels,
				     const bool *is_function, const struct reported_event *event, struct writer *writer)
{
	auto_array call_tree tree = { 0 };
	TRY(call_tree_of_function(labels, event, is_function, request->direction, &tree));
	size_t shown = request->row_limit ? MIN(request->row_limit, tree.count) : tree.count;
	auto_free bool *is_shown = calloc(tree.count + 1, sizeof(*is_shown));
	if (!is_shown)
		return error_no_memory();
	TRY(choose_rows(&tree, shown, is_shown));
	format_event_heading(&writer->out, request->result, event);
	buffer_printf(&writer->out, "# Share   Samples  Function, and below it its %s\n",
		      request->direction == TOWARD_CALLERS ? "callers" : "callees");
	for (size_t i = 0; i < tree.count; i++) {
		if (is_shown[i])
			format_node(&writer->out, &tree.items[i], &labels->list.items[tree.items[i].label],
				    &event->sides[SIDE_NEW]);
		TRY(writer_pace(writer));
	}
	if (shown < tree.count)
		buffer_printf(&writer->out, "# and %zu smaller ones; --rows %zu shows all\n", tree.count - shown,
			      tree.count);
	return NULL;
}

struct symv_error *output_relatives(const struct output_request *request, struct writer *writer)
{
	const struct reported_events *events = &request->result->events;
	if (events->list.count == 0)
		return NULL;
	scoped(labels_release) struct labels labels = { 0 };
	TRY(labels_build(request->result, LABEL_BY_OBJECT | (request->lines ? LABEL_BY_LINE : 0), &labels));
	auto_free bool *is_function = calloc(labels.list.count, sizeof(*is_function));
	if (!is_function)
		return error_no_memory();
	TRY(labels_find_function(&labels, request->result->profiles[SIDE_NEW], request->function, is_function));
	for (size_t i = 0; i < events->list.count; i++) {
		if (i)
			buffer_u8(&writer->out, '\n');
		TRY(write_tree(request, &labels, is_function, &events->list.items[i], writer));
	}
	return NULL;
}
