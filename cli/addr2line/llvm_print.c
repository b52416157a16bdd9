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
			  const struct symv_frame *frame, struct buffer *out)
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
}

static void print_place(const struct llvm_format *format, const struct symv_frame *frame, struct buffer *out)
{
	format_name(out, file_of(format, frame) ?: "??");
	buffer_u8(out, ':');
	format_decimal(out, frame->line);
	if (format->style == STYLE_LLVM) {
		buffer_u8(out, ':');
		format_decimal(out, frame->column);
	} else if (frame->discriminator) {
		buffer_printf(out, " (discriminator %u)", frame->discriminator);
	}
	buffer_u8(out, '\n');
}

static void print_code(const struct llvm_format *format, const struct symv_result *result, struct buffer *out)
{
	for (size_t i = 0; i < MAX(result->frame_count, 1); i++) {
		const struct symv_frame shown = session_frame(result, i), *frame = &shown;
		if (format->functions) {
			if (format->pretty && i > 0)
				buffer_text(out, " (inlined by) ");
			format_name(out, frame->function && *frame->function ? frame->function : "??");
			buffer_text(out, format->pretty ? " at " : "\n");
		}
		if (format->verbose)
			print_verbose(format, result, i, frame, out);
		else
			print_place(format, frame, out);
	}
}

static const char *variable_of(const struct symv_result *result)
{
	return result->symbol ? result->frames[result->frame_count - 1].function : NULL;
}

static void print_text(const struct llvm_format *format, const struct request *request,
		       const struct symv_result *result, struct buffer *out)
{
	if (format->addresses && request->has_address) {
		buffer_text(out, "0x");
		format_hex(out, request->address);
		buffer_text(out, format->pretty ? ": " : "\n");
	}
	if (request->command == COMMAND_CODE) {
		print_code(format, result, out);
	} else if (request->command == COMMAND_DATA) {
		format_name(out, variable_of(result) ?: "??");
		buffer_printf(out, "\n%" PRIu64 " %" PRIu64 "\n??:?\n", symbol_start(result), result->symbol_size);
	} else {
		buffer_text(out, "??\n");
	}
	if (format->style == STYLE_LLVM)
		buffer_u8(out, '\n');
}

static void print_json_text(const char *before, const char *text, struct buffer *out)
{
	buffer_text(out, before);
	format_json(out, span_of_string(text));
}

static void print_json_frames(const struct llvm_format *format, const struct symv_result *result, struct buffer *out)
{
	for (size_t i = 0; i < MAX(result->frame_count, 1); i++) {
		const struct symv_frame shown = session_frame(result, i), *frame = &shown;
		buffer_printf(out, "%s{\"Column\":%u,\"Discriminator\":%u", i ? "," : ",\"Symbol\":[", frame->column,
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

static void print_json(const struct llvm_format *format, const struct request *request,
		       const struct symv_result *result, struct buffer *out)
{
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
		buffer_text(out, "\"Frame\":[],");
	}
	print_json_text("\"ModuleName\":", request->module, out);
	if (!request->failure && request->command == COMMAND_CODE)
		print_json_frames(format, result, out);
	buffer_u8(out, '}');
}

void llvm_print(struct llvm_format *format, const struct request *request, const struct symv_result *result,
		struct buffer *out)
{
	if (format->style != STYLE_JSON) {
		print_text(format, request, result, out);
		return;
	}
	if (format->in_array)
		buffer_u8(out, format->printed++ ? ',' : '[');
	print_json(format, request, result, out);
	if (!format->in_array)
		buffer_u8(out, '\n');
}
