/* A flame graph as a picture, with the root at the top. It has no script, so it is safe to put in any page. */
#include "base/hash.h"
#include "base/io/format.h"
#include "output/output.h"
#include "output/phrases.h"

enum {
	WIDTH = 1200,
	MARGIN = 10,
	ROW_HEIGHT = 16,
	TEXT_BASELINE = 12,
	TEXT_INSET = 3,
	HEADING_HEIGHT = 3 * ROW_HEIGHT,
	FEWEST_CHARACTERS = 3,
};

#define GRAPH_WIDTH (WIDTH - 2.0 * MARGIN)
#define CHARACTER_WIDTH 7.3
#define NARROWEST_BOX 0.1

struct box {
	const struct call_node *node;
	double x;
	double width;
};

struct graph {
	const struct reported_event *event;
	call_tree tree;
	ARRAY(struct box) boxes;
	uint32_t rows;
};

struct svg {
	struct labels labels;
	ARRAY(struct graph) graphs;
	struct buffer shown;
};

static void svg_release(struct svg *svg)
{
	labels_release(&svg->labels);
	for (size_t i = 0; i < svg->graphs.count; i++) {
		free(svg->graphs.items[i].tree.items);
		free(svg->graphs.items[i].boxes.items);
	}
	free(svg->graphs.items);
	buffer_release(&svg->shown);
}

static struct symv_error *lay_out(struct graph *graph)
{
	double scale = GRAPH_WIDTH / (double)event_total_weight(&graph->event->sides[SIDE_NEW]);
	auto_array ARRAY(double) next_x = { 0 }; /* by depth */
	if (!array_append(&next_x, MARGIN))
		return error_no_memory();
	for (size_t i = 0; i < graph->tree.count; i++) {
		const struct call_node *node = &graph->tree.items[i];
		const struct box box = { .node = node,
					 .x = next_x.items[node->depth],
					 .width = (double)node->total_weight * scale };
		next_x.items[node->depth] += box.width;
		next_x.count = node->depth + 1;
		if (!array_append(&next_x, box.x) || (box.width >= NARROWEST_BOX && !array_append(&graph->boxes, box)))
			return error_no_memory();
		if (box.width >= NARROWEST_BOX)
			graph->rows = MAX(graph->rows, node->depth + 1);
	}
	return NULL;
}

/* At most `limit` characters of text that format_text() has made valid. */
static void put_escaped(struct buffer *out, struct span text, size_t limit)
{
	for (size_t count = 1; text.size; count++) {
		uint32_t code = 0;
		size_t size = MAX(utf8_decode(text, &code), 1);
		if (count == limit && size < text.size) {
			buffer_text(out, "&#8230;");
			return;
		}
		if (code == '<' || code == '>' || code == '&')
			buffer_printf(out, "&#%u;", code);
		else if (code == 0xfffe || code == 0xffff) /* no characters, to XML */
			buffer_text(out, "&#65533;");
		else
			buffer_append(out, span_head(text, size));
		text = span_after(text, size);
	}
}

static void put_colour(struct buffer *out, const struct label *label, const struct call_node *node)
{
	unsigned int shade = (unsigned int)(hash_bytes(span_of_string(label->name)) % 16);
	if (label->flags & LABEL_PLACEHOLDER || label->reason)
		buffer_printf(out, "hsl(220,8%%,%u%%)", 74 + shade / 2);
	else if (node->waiting_weight > node->total_weight / 2)
		buffer_printf(out, "hsl(%u,75%%,75%%)", 202 + shade);
	else if (label->flags & LABEL_KERNEL)
		buffer_printf(out, "hsl(%u,55%%,78%%)", 268 + shade);
	else
		buffer_printf(out, "hsl(%u,90%%,%u%%)", 20 + shade * 3 / 2, label->flags & LABEL_INLINED ? 80 : 68);
}

static void put_box(struct buffer *out, struct svg *svg, const struct graph *graph, const struct box *box, size_t top)
{
	const struct event_side *event = &graph->event->sides[SIDE_NEW];
	const struct label *label = &svg->labels.list.items[box->node->label];
	size_t y = top + (size_t)box->node->depth * ROW_HEIGHT;
	svg->shown.size = 0;
	format_label(&svg->shown, label);
	buffer_text(out, "<g><title>");
	put_escaped(out, buffer_span(&svg->shown), SIZE_MAX);
	buffer_printf(out, " (%.2f%%, ", 100 * box->width / GRAPH_WIDTH);
	format_amount(out, event, (double)box->node->total_weight, false, 0);
	buffer_printf(out, ")</title><rect x=\"%.2f\" y=\"%zu\" width=\"%.2f\" height=\"%d\" fill=\"", box->x, y,
		      box->width, ROW_HEIGHT - 1);
	put_colour(out, label, box->node);
	buffer_text(out, "\"/>");
	double room = (box->width - TEXT_INSET) / CHARACTER_WIDTH;
	if (room >= FEWEST_CHARACTERS) {
		buffer_printf(out, "<text x=\"%.2f\" y=\"%zu\">", box->x + TEXT_INSET, y + TEXT_BASELINE);
		put_escaped(out, buffer_span(&svg->shown), (size_t)room);
		buffer_text(out, "</text>");
	}
	buffer_text(out, "</g>\n");
}

static void put_heading(struct buffer *out, struct svg *svg, const struct query_result *result,
			const struct graph *graph, size_t top)
{
	svg->shown.size = 0;
	format_event_totals(&svg->shown, graph->event);
	size_t totals_size = svg->shown.size;
	format_what_is_left_out(&svg->shown, result);
	struct span lines[] = { span_head(buffer_span(&svg->shown), totals_size),
				span_after(buffer_span(&svg->shown), totals_size) };
	for (size_t i = 0; i < ARRAY_SIZE(lines) && lines[i].size; i++) {
		buffer_printf(out, "<text x=\"%d\" y=\"%zu\" font-weight=\"bold\">", MARGIN,
			      top + MARGIN + TEXT_BASELINE + i * ROW_HEIGHT);
		put_escaped(out, lines[i], (size_t)(GRAPH_WIDTH / CHARACTER_WIDTH));
		buffer_text(out, "</text>\n");
	}
}

static size_t height_of(const struct graph *graph)
{
	return HEADING_HEIGHT + (size_t)graph->rows * ROW_HEIGHT;
}

struct symv_error *output_svg(const struct output_request *request, struct writer *writer)
{
	const struct reported_events *events = &request->result->events;
	scoped(svg_release) struct svg svg = { 0 };
	TRY(labels_build(request->result, LABEL_BY_OBJECT | LABEL_BY_INLINING | (request->lines ? LABEL_BY_LINE : 0),
			 &svg.labels));
	size_t height = MARGIN;
	for (size_t i = 0; i < events->list.count; i++) {
		if (!array_append(&svg.graphs, (struct graph){ .event = &events->list.items[i] }))
			return error_no_memory();
		TRY(call_tree_build(&svg.labels, &events->list.items[i], &svg.graphs.items[i].tree));
		TRY(lay_out(&svg.graphs.items[i]));
		height += height_of(&svg.graphs.items[i]);
	}
	buffer_printf(&writer->out,
		      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" viewBox=\"0 0 %d %zu\" "
		      "font-family=\"monospace\" font-size=\"12\">\n<rect width=\"100%%\" height=\"100%%\" "
		      "fill=\"white\"/>\n",
		      WIDTH, height, WIDTH, height);
	for (size_t i = 0, top = 0; i < svg.graphs.count; top += height_of(&svg.graphs.items[i++])) {
		const struct graph *graph = &svg.graphs.items[i];
		put_heading(&writer->out, &svg, request->result, graph, top);
		for (size_t j = 0; j < graph->boxes.count; j++) {
			put_box(&writer->out, &svg, graph, &graph->boxes.items[j], top + HEADING_HEIGHT);
			TRY(writer_pace(writer));
		}
	}
	buffer_text(&writer->out, "</svg>\n");
	return buffer_check(&svg.shown);
}
