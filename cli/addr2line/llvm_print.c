#include <inttypes.h>

#include "addr2line/llvm.h"
#include "base/io/format.h"
#include "base/io/text.h"

static const char *file_of(const struct llvm_format *format, const struct symv_frame *frame)
{
	return frame->file && format->basenames ? path_basename(frame->file) : frame->file;
}

static uint64_t symbol_start(const struct symv_result *result)
{
	return result->symbol ? result->address - result->symbol_offset : 0;
}

static bool is_outermost(const struct symv_result *result, size_t index)
{
	return result->symbol && index + 1 == result->frame_count;
}

static void print_verbose(const struct llvm_format *format, const struct symv_result *result, size_t index,
			  const struct symv_frame *frame, bool is_approximate, struct buffer *out)
{
	buffer_text(out, "  Filename: ");
	format_name(out, file_of(format, frame) ?: "??");
	if (frame->function_line)
		buffer_printf(out, "\n  Function start line: %u", frame->function_line);
	if (is_outermost(result, index))
		buffer_printf(out, "\n  Function start address: 0x%" PRIx64, symbol_start(result));
	buffer_printf(out, "\n  Line: %u\n  Column: %u\n", frame->line, frame->column);
	if (frame->discriminator)
		buffer_printf(out, "  Discriminator: %u\n", frame->discriminator);
	if (is_approximate)
		buffer_text(out, "  Approximate: true\n");
}

static void print_place(const struct llvm_format *format, const struct symv_frame *frame, bool is_approximate,
			struct buffer *out)
{
	format_name(out, file_of(format, frame) ?: "??");
	buffer_u8(out, ':');
	format_decimal(out, frame->line);
	if (format->style == STYLE_LLVM) {
		buffer_u8(out, ':');
		format_decimal(out, frame->column);
	}
	if (is_approximate)
		buffer_text(out, " (approximate)");
	if (format->style != STYLE_LLVM && frame->discriminator)
		buffer_printf(out, " (discriminator %u)", frame->discriminator);
	buffer_u8(out, '\n');
}

static void print_code(const struct llvm_format *format, const struct llvm_answer *answer, struct buffer *out)
{
	const struct symv_result *result = &answer->result;
	for (size_t i = 0; i < MAX(result->frame_count, 1); i++) {
		const struct symv_frame shown = session_frame(result, i), *frame = &shown;
		if (format->functions) {
			if (format->pretty && i > 0)
				buffer_text(out, " (inlined by) ");
			format_name(out, frame->function && *frame->function ? frame->function : "??");
			buffer_text(out, format->pretty ? " at " : "\n");
		}
		if (format->verbose)
			print_verbose(format, result, i, frame, i == 0 && answer->is_approximate, out);
		else
			print_place(format, frame, i == 0 && answer->is_approximate, out);
	}
}

static const char *variable_of(const struct symv_result *result)
{
	return result->symbol ? result->frames[result->frame_count - 1].function : NULL;
}

static void print_data(const struct llvm_answer *answer, struct buffer *out)
{
	const struct symv_result *result = &answer->result;
	const struct symv_variable *variable = answer->variables.count ? answer->variables.items : NULL;
	format_name(out, variable_of(result) ?: "??");
	buffer_printf(out, "\n%" PRIu64 " %" PRIu64 "\n", symbol_start(result), result->symbol_size);
	const char *file = variable ? variable->file : result->symbol_file;
	format_name(out, file ?: "??:?");
	if (file)
		buffer_printf(out, ":%u", variable ? variable->line : 0);
	buffer_u8(out, '\n');
}

static void print_local(const struct symv_variable *variable, struct buffer *out)
{
	const char *const names[] = { variable->function, variable->name, variable->file };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		buffer_text(out, i ? "\n" : "");
		format_name(out, names[i] ?: "??");
	}
	buffer_printf(out, ":%u\n", variable->line);
	if (variable->flags & SYMV_VARIABLE_HAS_FRAME_OFFSET)
		buffer_printf(out, "%" PRId64 " ", variable->frame_offset);
	else
		buffer_text(out, "?? ");
	if (variable->flags & SYMV_VARIABLE_HAS_SIZE)
		buffer_printf(out, "%" PRIu64 " ", variable->size);
	else
		buffer_text(out, "?? ");
	if (variable->flags & SYMV_VARIABLE_HAS_TAG_OFFSET)
		buffer_printf(out, "%" PRIu64 "\n", variable->tag_offset);
	else
		buffer_text(out, "??\n");
}

static void print_text(const struct llvm_format *format, const struct request *request,
		       const struct llvm_answer *answer, struct buffer *out)
{
	if (format->addresses && request->has_address) {
		buffer_text(out, "0x");
		format_hex(out, request->address);
		buffer_text(out, format->pretty ? ": " : "\n");
	}
	if (request->command == COMMAND_CODE) {
		print_code(format, answer, out);
	} else if (request->command == COMMAND_DATA) {
		print_data(answer, out);
	} else if (answer->variables.count == 0) {
		buffer_text(out, "??\n");
	}
	for (size_t i = 0; request->command == COMMAND_FRAME && i < answer->variables.count; i++)
		print_local(&answer->variables.items[i], out);
	if (format->style == STYLE_LLVM)
		buffer_u8(out, '\n');
}

static void print_json_text(const char *before, const char *text, struct buffer *out)
{
	buffer_text(out, before);
	format_json(out, span_of_string(text));
}

static void print_json_frames(const struct llvm_format *format, const struct llvm_answer *answer, struct buffer *out)
{
	const struct symv_result *result = &answer->result;
	for (size_t i = 0; i < MAX(result->frame_count, 1); i++) {
		const struct symv_frame shown = session_frame(result, i), *frame = &shown;
		buffer_printf(out, "%s{%s\"Column\":%u,\"Discriminator\":%u", i ? "," : ",\"Symbol\":[",
			      i == 0 && answer->is_approximate ? "\"Approximate\":true," : "", frame->column,
			      frame->discriminator);
		print_json_text(",\"FileName\":", file_of(format, frame), out);
		print_json_text(",\"FunctionName\":", format->functions ? frame->function : NULL, out);
		buffer_printf(out, ",\"Line\":%u,\"StartAddress\":\"", frame->line);
		if (is_outermost(result, i))
			buffer_printf(out, "0x%" PRIx64, symbol_start(result));
		buffer_printf(out, "\",\"StartFileName\":\"\",\"StartLine\":%u}", frame->function_line);
	}
	buffer_u8(out, ']');
}

static void print_json_locals(const struct llvm_answer *answer, struct buffer *out)
{
	buffer_text(out, "\"Frame\":[");
	for (size_t i = 0; i < answer->variables.count; i++) {
		const struct symv_variable *variable = &answer->variables.items[i];
		print_json_text(i ? ",{\"DeclFile\":" : "{\"DeclFile\":", variable->file, out);
		buffer_printf(out, ",\"DeclLine\":%u", variable->line);
		if (variable->flags & SYMV_VARIABLE_HAS_FRAME_OFFSET)
			buffer_printf(out, ",\"FrameOffset\":%" PRId64, variable->frame_offset);
		print_json_text(",\"FunctionName\":", variable->function, out);
		print_json_text(",\"Name\":", variable->name, out);
		buffer_text(out, ",\"Size\":\"");
		if (variable->flags & SYMV_VARIABLE_HAS_SIZE)
			buffer_printf(out, "0x%" PRIx64, variable->size);
		buffer_text(out, "\",\"TagOffset\":\"");
		if (variable->flags & SYMV_VARIABLE_HAS_TAG_OFFSET)
			buffer_printf(out, "0x%" PRIx64, variable->tag_offset);
		buffer_text(out, "\"}");
	}
	buffer_text(out, "],");
}

static void print_json(const struct llvm_format *format, const struct request *request,
		       const struct llvm_answer *answer, struct buffer *out)
{
	const struct symv_result *result = &answer->result;
	buffer_u8(out, '{');
	if (request->has_address)
		buffer_printf(out, "\"Address\":\"0x%" PRIx64 "\",", request->address);
	if (request->failure) {
		print_json_text("\"Error\":{\"Message\":", request->failure, out);
		buffer_text(out, "},");
	} else if (request->command == COMMAND_DATA) {
		print_json_text("\"Data\":{\"Name\":", variable_of(result), out);
		buffer_printf(out, ",\"Size\":\"0x%" PRIx64 "\",\"Start\":\"0x%" PRIx64 "\"},", result->symbol_size,
			      symbol_start(result));
	} else if (request->command == COMMAND_FRAME) {
		print_json_locals(answer, out);
	}
	print_json_text("\"ModuleName\":", request->module, out);
	if (!request->failure && request->command == COMMAND_CODE)
		print_json_frames(format, answer, out);
	buffer_u8(out, '}');
}

void llvm_print(struct llvm_format *format, const struct request *request, const struct llvm_answer *answer,
		struct buffer *out)
{
	if (format->style != STYLE_JSON) {
		print_text(format, request, answer, out);
		return;
	}
	if (format->in_array)
		buffer_u8(out, format->printed++ ? ',' : '[');
	print_json(format, request, answer, out);
	if (!format->in_array)
		buffer_u8(out, '\n');
}
