/* An annotated function as text: its lines in order, or its instructions in order, each below its line. */
#include <inttypes.h>

#include "base/io/format.h"
#include "base/io/text.h"
#include "output/output.h"
#include "output/phrases.h"

enum {
	SHARE_WIDTH = 8,
	LINE_WIDTH = 7,
	INSTRUCTION_WIDTH = 36,
};

struct printer {
	struct writer *writer;
	const struct annotation *annotation;
	const struct event_side *event;
};

static double percent(const struct printer *printer, uint64_t weight)
{
	return 100 * (double)weight / (double)MAX(event_total_weight(printer->event), 1);
}

/* Blank where there are no samples, so that the others stand out. */
static void print_shares(const struct printer *printer, const struct annotated_share *share)
{
	struct buffer *out = &printer->writer->out;
	if (share && share->total_weight)
		buffer_printf(out, "%6.2f%% %6.2f%% ", percent(printer, share->self_weight),
			      percent(printer, share->total_weight));
	else
		buffer_fill(out, ' ', 2 * (size_t)SHARE_WIDTH);
}

static void print_line(const struct printer *printer, const struct annotated_line *line, bool with_shares)
{
	struct buffer *out = &printer->writer->out;
	print_shares(printer, with_shares ? &line->share : NULL);
	format_decimal_padded(out, line->number, LINE_WIDTH - 1, ' ');
	if (line->text && line->text[0]) {
		buffer_text(out, "  ");
		format_name(out, line->text);
	}
	buffer_u8(out, '\n');
}

static void print_remark(struct buffer *out, const char *subject, const char *name, const char *remark)
{
	buffer_printf(out, "# %s", subject);
	format_name(out, name);
	buffer_text(out, ": ");
	format_name(out, remark);
	buffer_u8(out, '\n');
}

static void print_heading(const struct printer *printer, bool with_instructions, bool with_build)
{
	const struct annotation *annotation = printer->annotation;
	struct buffer *out = &printer->writer->out;
	buffer_text(out, "# ");
	format_name(out, annotation->function);
	buffer_text(out, annotation->is_inlined ? " (inlined)" : "");
	buffer_text(out, annotation->object ? " in " : "");
	format_name(out, annotation->object);
	if (with_build && annotation->build_id.size) {
		buffer_text(out, ", build ");
		format_hex_bytes(out, annotation->build_id);
	}
	if (annotation->share.total_weight)
		buffer_printf(out, ": %.2f%% self, %.2f%% total\n", percent(printer, annotation->share.self_weight),
			      percent(printer, annotation->share.total_weight));
	else
		buffer_text(out, ": no samples\n");
	for (size_t i = 0; i < annotation->file_count; i++) {
		const struct annotated_file *file = &annotation->files[i];
		print_remark(out, file->evidence ? "Source" : "No source of ", file->evidence ? NULL : file->path,
			     file->remark);
	}
	if (annotation->file_count == 0)
		buffer_printf(out, "# No lines: they need debug information, from -g or --debug-dir%s\n",
			      with_instructions ? "" : "; --asm shows the instructions");
	if (with_instructions)
		print_remark(out, annotation->origin ? "Instructions" : "No instructions", NULL,
			     annotation->code_remark);
	if (annotation->file_count || annotation->instruction_count)
		buffer_text(out, "#  Self   Total   Line\n");
}

static void print_file_name(const struct printer *printer, const struct annotated_file *file)
{
	if (printer->annotation->file_count == 1)
		return;
	struct buffer *out = &printer->writer->out;
	buffer_fill(out, ' ', 2 * (size_t)SHARE_WIDTH);
	format_name(out, file->path);
	buffer_text(out, ":\n");
}

static void print_gap(struct buffer *out)
{
	buffer_fill(out, ' ', 2 * (size_t)SHARE_WIDTH + LINE_WIDTH - 1 - strlen("..."));
	buffer_text(out, "...\n");
}

static struct symv_error *print_source(const struct printer *printer)
{
	const struct annotation *annotation = printer->annotation;
	for (size_t i = 0; i < annotation->file_count; i++) {
		const struct annotated_file *file = &annotation->files[i];
		print_file_name(printer, file);
		for (size_t j = 0; j < file->line_count; j++) {
			const struct annotated_line *line = &file->lines[j];
			if (!line->text && !line->share.total_weight && annotation->share.total_weight)
				continue;
			if (j && line->text && line->number != line[-1].number + 1)
				print_gap(&printer->writer->out);
			print_line(printer, line, true);
			TRY(writer_pace(printer->writer));
		}
	}
	return NULL;
}

static bool has_same_inlines(const struct annotated_instruction *a, const struct annotated_instruction *b)
{
	if (a->frame_count != b->frame_count)
		return false;
	for (size_t i = 0; i + 1 < a->frame_count; i++)
		if (a->frames[i].line != b->frames[i].line ||
		    !span_equal(span_of_string(a->frames[i].function), span_of_string(b->frames[i].function)))
			return false;
	return true;
}

static void print_indent(struct buffer *out)
{
	buffer_fill(out, ' ', 2 * (size_t)SHARE_WIDTH + LINE_WIDTH + 1);
}

static void print_inlines(struct buffer *out, const struct annotated_instruction *instruction)
{
	for (size_t level = 1; level < instruction->frame_count; level++) {
		const struct symv_frame *frame = &instruction->frames[instruction->frame_count - 1 - level];
		print_indent(out);
		buffer_fill(out, ' ', level);
		buffer_text(out, "inlined ");
		format_name(out, frame->function ?: "??");
		if (frame->file) {
			buffer_text(out, " at ");
			format_name(out, path_basename(frame->file));
			buffer_printf(out, ":%" PRIu32, frame->line);
		}
		buffer_u8(out, '\n');
	}
}

static void print_instruction(const struct printer *printer, const struct annotated_instruction *instruction)
{
	struct buffer *out = &printer->writer->out;
	const struct annotated_share *share = &instruction->share;
	print_indent(out);
	if (share->self_weight)
		buffer_printf(out, "%6.2f%% ", percent(printer, share->self_weight));
	else
		buffer_fill(out, ' ', SHARE_WIDTH);
	buffer_printf(out, "%c %" PRIx64 ":", instruction->is_jump_target ? '>' : ' ', instruction->address);
	if (instruction->text)
		buffer_printf(out, "  %-*s", instruction->target ? INSTRUCTION_WIDTH : 0, instruction->text);
	if (instruction->target) {
		buffer_text(out, " <");
		format_name(out, instruction->target);
		buffer_u8(out, '>');
	} else if (!instruction->text && instruction->symbol) {
		buffer_text(out, "  ");
		format_name(out, instruction->symbol);
		buffer_printf(out, "+0x%" PRIx64, instruction->symbol_offset);
	}
	if (share->total_weight > share->self_weight)
		buffer_printf(out, "  (%.2f%% below)", percent(printer, share->total_weight - share->self_weight));
	buffer_u8(out, '\n');
}

static void print_run_start(const struct printer *printer, const struct annotated_instruction *instruction,
			    bool is_first)
{
	struct buffer *out = &printer->writer->out;
	if (!is_first)
		print_gap(out);
	if (!instruction->text || !instruction->symbol ||
	    (!is_first && span_equal(span_of_string(instruction->symbol), span_of_string(instruction[-1].symbol))))
		return;
	buffer_fill(out, ' ', 2 * (size_t)SHARE_WIDTH);
	format_name(out, instruction->symbol);
	buffer_text(out, ":\n");
}

/* A line comes again wherever the compiler moved some of its code, but has its shares once. */
static struct symv_error *print_instructions(const struct printer *printer)
{
	const struct annotation *annotation = printer->annotation;
	scoped(map_release) struct map printed = { 0 };
	const struct annotated_instruction *last = &(struct annotated_instruction){ 0 };
	const struct annotated_file *last_file = NULL;
	for (size_t i = 0; i < annotation->instruction_count; i++) {
		const struct annotated_instruction *instruction = &annotation->instructions[i];
		if (instruction->starts_run)
			print_run_start(printer, instruction, i == 0);
		bool starts_line = instruction->starts_run || instruction->line != last->line ||
				   !has_same_inlines(instruction, last);
		if (starts_line && instruction->line) {
			if (instruction->file != last_file)
				print_file_name(printer, last_file = instruction->file);
			print_line(printer, instruction->line,
				   map_get(&printed, (uintptr_t)instruction->line) == MAP_ABSENT);
			if (!map_put(&printed, (uintptr_t)instruction->line, 0))
				return error_no_memory();
		} else if (starts_line && last->line) {
			buffer_fill(&printer->writer->out, ' ', 2 * (size_t)SHARE_WIDTH + LINE_WIDTH - 2);
			buffer_text(&printer->writer->out, "?\n");
		}
		if (starts_line)
			print_inlines(&printer->writer->out, instruction);
		print_instruction(printer, instruction);
		last = instruction;
		TRY(writer_pace(printer->writer));
	}
	return NULL;
}

struct symv_error *output_annotation_text(const struct output_request *request, struct writer *writer)
{
	const struct annotation *items = request->annotations.items;
	size_t count = request->annotations.count;
	for (size_t i = 0; i < count; i++) {
		const struct reported_event *event = &request->result->events.list.items[items[i].event];
		struct printer printer = { .writer = writer,
					   .annotation = &items[i],
					   .event = &event->sides[SIDE_NEW] };
		bool follows_same = i && items[i - 1].event == items[i].event;
		if (i)
			buffer_u8(&writer->out, '\n');
		if (!follows_same)
			format_event_heading(&writer->out, request->result, event);
		print_heading(&printer, items[i].code_remark != NULL,
			      follows_same || (i + 1 < count && items[i + 1].event == items[i].event));
		TRY(items[i].instruction_count ? print_instructions(&printer) : print_source(&printer));
	}
	return NULL;
}
