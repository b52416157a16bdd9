/* One line of JSON for each instruction of an annotated function. */
#include "output/json.h"
#include "output/location.h"
#include "output/output.h"

static void put_instruction(struct json *json, const struct annotation *annotation,
			    const struct annotated_instruction *instruction)
{
	json_known_string(json, "function", annotation->function);
	json_known_string(json, "object", annotation->object);
	json_known_bytes(json, "build_id", annotation->build_id);
	if (instruction->has_offset)
		json_hex(json, "offset", instruction->offset);
	if (instruction->symbol) {
		json_known_string(json, "symbol", instruction->symbol);
		json_number(json, "symbol_offset", instruction->symbol_offset);
	}
	if (instruction->text) {
		json_hex(json, "address", instruction->address);
		json_known_bytes(json, "bytes", instruction->bytes);
		json_known_string(json, "instruction", instruction->text);
		json_known_string(json, "target", instruction->target);
	}
	if (instruction->frame_count) {
		json_known_string(json, "file", instruction->frames[0].file);
		json_known_number(json, "line", instruction->frames[0].line);
	}
	location_put_frames(json, instruction->frames, instruction->frame_count);
	json_number(json, "samples", instruction->share.samples);
	json_number(json, "period", instruction->share.period);
}

/* An interpreted function has lines alone. */
static struct symv_error *write_lines(const struct annotation *annotation, const char *event, struct writer *writer)
{
	for (const struct annotated_file *file = annotation->files; file != annotation->files + annotation->file_count;
	     file++) {
		for (const struct annotated_line *line = file->lines; line != file->lines + file->line_count; line++) {
			if (!line->has_code)
				continue;
			struct json json = json_begin_line(&writer->out);
			json_known_string(&json, "event", event);
			json_known_string(&json, "function", annotation->function);
			json_known_string(&json, "file", file->path);
			json_number(&json, "line", line->number);
			json_number(&json, "samples", line->share.samples);
			json_number(&json, "period", line->share.period);
			json_end_line(&json);
			TRY(writer_pace(writer));
		}
	}
	return NULL;
}

struct symv_error *output_annotation_jsonl(const struct output_request *request, struct writer *writer)
{
	for (size_t i = 0; i < request->annotations.count; i++) {
		const struct annotation *annotation = &request->annotations.items[i];
		const char *event = request->result->events.list.items[annotation->event].sides[SIDE_NEW].type->name;
		if (annotation->instruction_count == 0)
			TRY(write_lines(annotation, event, writer));
		for (size_t j = 0; j < annotation->instruction_count; j++) {
			struct json json = json_begin_line(&writer->out);
			json_known_string(&json, "event", event);
			put_instruction(&json, annotation, &annotation->instructions[j]);
			json_end_line(&json);
			TRY(writer_pace(writer));
		}
	}
	return NULL;
}
