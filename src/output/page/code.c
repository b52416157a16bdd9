#include "output/page/page.h"

static void put_share(struct json *json, const struct annotated_share *share)
{
	json_number(json, NULL, share->self_weight);
	json_number(json, NULL, share->total_weight);
}

static void put_file(struct json *json, const struct annotated_file *file)
{
	json_begin_object(json, NULL);
	json_shown_name(json, "path", file->path);
	json_shown_name(json, "remark", file->remark);
	json_begin_array(json, "lines");
	for (size_t i = 0; i < file->line_count; i++) {
		json_begin_array(json, NULL);
		put_share(json, &file->lines[i].share);
		json_number(json, NULL, file->lines[i].number);
		json_shown_name(json, NULL, file->lines[i].text);
		json_end_array(json);
	}
	json_end_array(json);
	json_end_object(json);
}

static void put_instruction(struct json *json, const struct annotated_instruction *instruction)
{
	json_begin_array(json, NULL);
	put_share(json, &instruction->share);
	json_number(json, NULL, instruction->line ? instruction->line->number : 0);
	json_hex(json, NULL, instruction->address);
	json_shown_name(json, NULL, instruction->text);
	json_shown_name(json, NULL, instruction->target);
	json_shown_name(json, NULL, instruction->frame_count > 1 ? instruction->frames[0].function : NULL);
	json_end_array(json);
}

void page_put_code(struct json *json, const struct annotations *annotations)
{
	json_begin_array(json, "code");
	for (size_t i = 0; i < annotations->count; i++) {
		const struct annotation *annotation = &annotations->items[i];
		json_begin_object(json, NULL);
		json_shown_name(json, "name", annotation->function);
		json_shown_name(json, "object", annotation->object);
		json_number(json, "event", annotation->event);
		json_shown_name(json, "remark", annotation->code_remark);
		json_begin_array(json, "files");
		for (size_t j = 0; j < annotation->file_count; j++)
			put_file(json, &annotation->files[j]);
		json_end_array(json);
		json_begin_array(json, "instructions");
		for (size_t j = 0; annotation->origin && j < annotation->instruction_count; j++)
			put_instruction(json, &annotation->instructions[j]);
		json_end_array(json);
		json_end_object(json);
	}
	json_end_array(json);
}
