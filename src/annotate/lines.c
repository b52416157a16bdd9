#include "annotate/lines.h"

#include "base/containers/search.h"
#include "base/io/text.h"

enum {
	LONGEST_STRETCH = 60, /* of lines without code that are shown */
	LONGEST_LINE = 1000,
	TAB_WIDTH = 8,
};

/* A line that has code. */
struct code_line {
	const char *file;
	uint32_t number;
	uint32_t function_line;
	struct symv_location place; /* of some of that code; without an object if unknown */
};

typedef ARRAY(struct code_line) code_line_list;

static bool add_line(code_line_list *lines, const struct symv_frame *frame, struct symv_location place)
{
	const struct code_line *last = lines->count ? &lines->items[lines->count - 1] : NULL;
	if (!frame->file || !frame->line || (last && last->file == frame->file && last->number == frame->line))
		return true;
	return array_append(lines, (struct code_line){ .file = frame->file,
						       .number = frame->line,
						       .function_line = frame->function_line,
						       .place = place });
}

/* Every byte is asked for, so that the lines need neither the code nor a decoder. */
static struct symv_error *add_lines_of_piece(struct annotator *annotator, const struct subject *subject,
					     const struct piece *piece, code_line_list *lines)
{
	auto_free struct symv_location *places = calloc(piece->size, sizeof(*places));
	if (!places)
		return error_no_memory();
	for (size_t i = 0; i < piece->size; i++) {
		places[i] = piece->start;
		places[i].offset += i;
	}
	const struct symv_batch *batch;
	TRY(annotator_name(annotator, places, piece->size, &batch));
	for (size_t i = 0; i < piece->size; i++) {
		const struct symv_result *result = symv_batch_result(batch, i);
		size_t frame = subject_find_frame(subject, result);
		if (frame < result->frame_count && !add_line(lines, &result->frames[frame], places[i]))
			return error_no_memory();
	}
	return NULL;
}

static int by_file_and_number(const void *left, const void *right)
{
	const struct code_line *a = left, *b = right;
	return strcmp(a->file, b->file) ?: COMPARE(a->number, b->number);
}

static struct symv_error *gather(struct annotator *annotator, const struct subject *subject,
				 const struct annotation *annotation, code_line_list *ret)
{
	for (size_t i = 0; i < subject->locations.count; i++) {
		const struct profile_location *location = &annotator->profile->locations[subject->locations.items[i]];
		struct label_run run = annotator->labels.of_location[SIDE_NEW][subject->locations.items[i]];
		struct symv_location place = subject->object ? *location->place : (struct symv_location){ 0 };
		for (size_t j = 0; j < location->result->frame_count; j++)
			if (run.labels[j] == subject->label && !add_line(ret, &location->result->frames[j], place))
				return error_no_memory();
	}
	for (size_t i = 0, piece = 0; annotation->origin && i < annotation->instruction_count; i++) {
		const struct annotated_instruction *instruction = &annotation->instructions[i];
		while (piece + 1 < subject->pieces.count && subject->pieces.items[piece].symbol != instruction->symbol)
			piece++;
		if (instruction->text && instruction->frame_count &&
		    !add_line(ret, &instruction->frames[instruction->frame_count - 1],
			      subject->pieces.items[piece].start))
			return error_no_memory();
	}
	for (size_t i = 0; !annotation->origin && i < subject->pieces.count; i++)
		TRY(add_lines_of_piece(annotator, subject, &subject->pieces.items[i], ret));
	array_sort(ret->items, ret->count, sizeof(*ret->items), by_file_and_number);
	return NULL;
}

static const char *text_without_tabs(struct arena *arena, struct span line)
{
	scoped(buffer_release) struct buffer text = { 0 };
	for (size_t i = 0; i < line.size && text.size < LONGEST_LINE; i++) {
		if (line.data[i] == '\t')
			buffer_fill(&text, ' ', TAB_WIDTH - text.size % TAB_WIDTH);
		else
			buffer_u8(&text, line.data[i] && line.data[i] != '\f' ? line.data[i] : ' ');
	}
	return text.failed ? NULL : arena_string(arena, buffer_span(&text));
}

static struct symv_error *copy_text(struct arena *arena, struct span source, struct annotated_file *file)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	struct span rest = span_after(source, span_starts_with(source, byte_order_mark) ? strlen(byte_order_mark) : 0);
	struct annotated_line *line = file->lines, *end = file->lines + file->line_count;
	struct span text;
	for (uint32_t number = 1; line != end && text_next_line(&rest, &text); number++) {
		if (number != line->number)
			continue;
		line->text = text_without_tabs(arena, text);
		if (!line++->text)
			return error_no_memory();
	}
	return NULL;
}

/* With text, the lines between those that have code are shown too, from where the function is declared. */
static struct symv_error *number_lines(struct arena *arena, const struct code_line *lines, size_t count, bool has_text,
				       struct annotated_file *ret)
{
	auto_array ARRAY(struct annotated_line) list = { 0 };
	uint64_t next = lines[0].function_line ?: lines[0].number;
	for (size_t i = 0; i < count; i++) {
		uint32_t number = lines[i].number;
		if (i && number == lines[i - 1].number)
			continue;
		for (; has_text && next < number && number - next <= LONGEST_STRETCH; next++)
			if (!array_append(&list, (struct annotated_line){ .number = (uint32_t)next }))
				return error_no_memory();
		if (!array_append(&list, (struct annotated_line){ .number = number, .has_code = true }))
			return error_no_memory();
		next = (uint64_t)number + 1;
	}
	ret->line_count = list.count;
	ret->lines = arena_copy(arena, list.items, list.count * sizeof(*list.items));
	return ret->lines ? NULL : error_no_memory();
}

static struct symv_error *make_file(struct annotator *annotator, const struct subject *subject,
				    const struct code_line *lines, size_t count, struct annotated_file *ret)
{
	struct source_search search = { .opts = &annotator->opts,
					.path = lines[0].file,
					.function = subject->definitions.count ? subject->definitions.items[0].function
									       : NULL,
					.last_line = lines[count - 1].number,
					.place = lines[0].place };
	scoped(source_release) struct source source = { 0 };
	TRY(source_find(&search, &annotator->arena, &source));
	*ret = (struct annotated_file){ .path = lines[0].file, .evidence = source.evidence, .remark = source.remark };
	TRY(number_lines(&annotator->arena, lines, count, source.evidence && !source.has_only_code_lines, ret));
	return copy_text(&annotator->arena, buffer_span(&source.text), ret);
}

static struct annotated_line *line_of(const struct annotation *annotation, const struct symv_frame *frame,
				      const struct annotated_file **ret_file)
{
	if (!frame->file || !frame->line)
		return NULL;
	const struct annotated_file *files = annotation->files;
	const struct annotated_file *file =
		&files[partition_point(i, 0, annotation->file_count, strcmp(files[i].path, frame->file) < 0)];
	*ret_file = file;
	return &file->lines[partition_point(i, 0, file->line_count, file->lines[i].number < frame->line)];
}

static struct symv_error *link_samples(struct annotator *annotator, const struct subject *subject,
				       struct annotation *annotation)
{
	for (size_t i = 0; i < subject->locations.count; i++) {
		uint32_t number = subject->locations.items[i];
		const struct symv_result *result = annotator->profile->locations[number].result;
		struct label_run run = annotator->labels.of_location[SIDE_NEW][number];
		for (size_t j = 0; j < run.count; j++) {
			if (run.labels[j] != subject->label)
				continue;
			TRY(weights_link(&annotator->weights, number, &annotation->share, j == 0));
			const struct annotated_file *file;
			struct annotated_line *line =
				result->frame_count ? line_of(annotation, &result->frames[j], &file) : NULL;
			if (line)
				TRY(weights_link(&annotator->weights, number, &line->share, j == 0));
		}
	}
	return NULL;
}

struct symv_error *lines_list(struct annotator *annotator, const struct subject *subject, struct annotation *annotation)
{
	auto_array code_line_list lines = { 0 };
	TRY(gather(annotator, subject, annotation, &lines));
	auto_array ARRAY(struct annotated_file) files = { 0 };
	for (size_t first = 0, end = 0; first < lines.count; first = end) {
		while (end < lines.count && strcmp(lines.items[end].file, lines.items[first].file) == 0)
			end++;
		if (!array_append(&files, (struct annotated_file){ 0 }))
			return error_no_memory();
		TRY(make_file(annotator, subject, &lines.items[first], end - first, &files.items[files.count - 1]));
	}
	annotation->file_count = files.count;
	annotation->files =
		files.count ? arena_copy(&annotator->arena, files.items, files.count * sizeof(*files.items)) : NULL;
	if (files.count && !annotation->files)
		return error_no_memory();
	for (size_t i = 0; i < annotation->instruction_count; i++) {
		struct annotated_instruction *instruction = &annotation->instructions[i];
		if (instruction->frame_count)
			instruction->line = line_of(annotation, &instruction->frames[instruction->frame_count - 1],
						    &instruction->file);
	}
	return link_samples(annotator, subject, annotation);
}
