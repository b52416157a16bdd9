#include "log/kernel/code_lines.h"

#include "log/dialects/scan.h"
#include "log/kernel/code_text.h"
#include "log/kernel/kernel.h"

/* One pass over a batch of lines. */
struct reading {
	struct log_code_lines *code;
	struct log_kernel *kernel;
	const struct log_context *context;
	const uint8_t *boot_start; /* or that of the batch, as for the next */
	const uint8_t *report_start;
};

void log_code_lines_release(struct log_code_lines *code)
{
	free(code->lines.items);
	free(code->verdicts.items);
	arena_release(&code->texts);
	buffer_release(&code->pc_line);
	buffer_release(&code->plain_line);
}

bool log_code_verdict_apply(const struct log_code_verdict *verdict)
{
	struct log_image *image = verdict->image;
	bool before = image->has_other_code;
	/* A report can have several Code: lines, and one that differs is enough. */
	image->has_other_code = verdict->differs || (before && image->judged_report == verdict->report);
	image->judged_report = verdict->report;
	return image->has_other_code != before;
}

static bool read_pc(struct span line, struct log_frame *ret)
{
	struct log_frames frames = { .rest = line };
	return log_next_frame(&frames, ret) && ret->machine;
}

static struct symv_error *add_verdict(struct reading *reading, struct log_image *image, bool differs)
{
	struct log_code_lines *code = reading->code;
	struct log_code_verdict verdict = {
		.from = reading->report_start, .report = code->report, .image = image, .differs = differs
	};
	/* A boot has one kernel, so the first word on it also holds for the reports before. */
	if (image->file.elf->type != ET_REL && image->compared_boot != code->boot + 1)
		verdict.from = reading->boot_start;
	image->compared_boot = code->boot + 1;
	if (!array_append(&code->verdicts, verdict))
		return error_no_memory();
	struct log_code_verdict *verdicts = code->verdicts.items;
	size_t at = code->verdicts.count - 1;
	for (; at > 0 && verdicts[at - 1].from > verdict.from; at--)
		verdicts[at] = verdicts[at - 1];
	verdicts[at] = verdict;
	return NULL;
}

/* The code must be that of one of the functions that have the PC's name and size. */
static struct symv_error *compare(const struct reading *reading, struct log_image *image, struct disasm *disasm,
				  const struct log_frame *pc, const struct log_code *code, enum identity *ret)
{
	auto_array image_functions functions = { 0 };
	TRY(image_index_find(&image->index, pc->symbol, &functions));
	*ret = IDENTITY_UNKNOWN;
	for (size_t i = 0; i < functions.count; i++) {
		const struct image_function *function = &functions.items[i];
		if (!log_function_fit(function, pc, reading->context))
			continue;
		struct running_code running = {
			.bytes = span_of(code->bytes, code->size),
			.start = { function->start.value + pc->offset - code->pc },
			.function = function->start,
			.function_size = function->size,
		};
		if (code->pc > pc->offset) {
			running.bytes = span_after(running.bytes, code->pc - pc->offset);
			running.start = function->start;
		}
		TRY(patches_compare(image->file.elf, &image->patch_sites, disasm, &running, ret));
		if (*ret != IDENTITY_DIFFERENT)
			break;
	}
	return NULL;
}

static struct symv_error *judge(struct reading *reading, struct disasm *disasm, const struct log_frame *pc,
				const struct log_code *code, struct buffer *out)
{
	struct log_sources *sources = reading->kernel->sources;
	struct log_image *image;
	TRY(log_image_of(reading->kernel, reading->context, pc, &image));
	if (!image || image->file.elf->machine != pc->machine)
		return NULL;
	enum identity identity;
	TRY(compare(reading, image, disasm, pc, code, &identity));
	bool differs = identity == IDENTITY_DIFFERENT;
	if (differs)
		buffer_text(out, " (the file has other code here)");
	/* With its build ID in the log the file is right, and it is the running code that was damaged. */
	bool has_id = pc->object.size ? pc->build_id.size != 0 : reading->context->build_id != NULL;
	if (identity == IDENTITY_UNKNOWN || has_id)
		return NULL;
	if (differs)
		log_warn(sources, "the log's Code: line differs from %s, which seems to be of another build; %s",
			 image->file.elf->name, log_mismatch_outcome(sources));
	return sources->force ? NULL : add_verdict(reading, image, differs);
}

/* Zero if nothing tells it. Only x86 prints single bytes. */
static uint16_t machine_of(const struct log_kernel *kernel, const struct log_frame *pc, const struct log_code *code)
{
	uint16_t machine = pc->machine ?: kernel->given ? kernel->given->file.elf->machine : EM_NONE;
	bool is_x86 = machine == EM_X86_64 || machine == EM_386;
	if (code->word_size == 1)
		return is_x86 ? machine : EM_X86_64;
	return is_x86 ? EM_NONE : machine;
}

static struct symv_error *read_code_line(struct reading *reading, const uint8_t *line, const struct log_code *code)
{
	struct log_code_lines *self = reading->code;
	struct log_sources *sources = reading->kernel->sources;
	struct log_frame pc;
	if (!read_pc(buffer_span(&self->pc_line), &pc))
		pc = (struct log_frame){ 0 };
	pc.time_ns = log_line_time(buffer_span(&self->pc_line));
	/* x86 prints the code right after its PC. Once it did so at the end of a report, after the PCs of interrupts.
	 */
	if (pc.kind != LOG_FRAME_KERNEL || (code->word_size == 1 && !self->follows_pc))
		pc.symbol.size = 0;
	uint16_t machine = machine_of(reading->kernel, &pc, code);
	if (!machine)
		return NULL;
	struct disasm_target target = { .machine = machine,
					.is_64 = machine != EM_386 && machine != EM_ARM,
					.thumb = machine == EM_ARM && code->word_size == 2 };
	const struct log_decoder *decoder;
	TRY(log_decoder_for(sources, &target, &decoder));
	if (!decoder->disasm) {
		log_warn(sources, "Code: lines are neither decoded nor checked: %s",
			 symv_error_message(decoder->failure));
		return NULL;
	}
	scoped(buffer_release) struct buffer text = { 0 };
	log_format_code(&text, decoder->disasm, code, &pc);
	if (pc.symbol.size)
		TRY(judge(reading, decoder->disasm, &pc, code, &text));
	TRY(buffer_check(&text));
	struct log_code_line decoded = { line, arena_string(&self->texts, buffer_span(&text)) };
	return decoded.text && array_append(&self->lines, decoded) ? NULL : error_no_memory();
}

static void enter_stretch(struct reading *reading, const struct log_stretch *stretch)
{
	struct log_code_lines *code = reading->code;
	const struct log_facts *facts = &stretch->facts;
	reading->context = &stretch->context;
	if (facts->starts_boot) {
		code->boot++;
		reading->boot_start = stretch->start;
	}
	if (facts->starts_boot || facts->starts_report || (facts->release.size && code->report_has_header)) {
		code->report++;
		code->report_has_header = false;
		code->pc_line.size = 0;
		reading->report_start = stretch->start;
	}
	code->report_has_header |= facts->release.size != 0;
}

struct symv_error *log_code_lines_read(struct log_code_lines *code, struct log_kernel *kernel,
				       const struct log_contexts *contexts, struct span lines)
{
	code->lines.count = code->verdicts.count = 0;
	arena_release(&code->texts);
	const struct log_stretch *next = contexts->stretches.items, *end = next + contexts->stretches.count;
	struct reading reading = { .code = code,
				   .kernel = kernel,
				   .context = &next->context,
				   .boot_start = lines.data,
				   .report_start = lines.data };
	for (struct span line; text_next_line(&lines, &line);) {
		for (; next < end && next->start <= line.data; next++)
			enter_stretch(&reading, next);
		bool has_code = contains(line, "Code:");
		if (!has_code && !contains(line, "IP") && !contains(line, "pc") && !contains(line, " ip")) {
			code->follows_pc = false;
			continue;
		}
		struct span plain = log_plain_line(line, &code->plain_line);
		struct log_code bytes;
		struct log_frame pc;
		if (has_code && log_line_code(plain, &bytes))
			TRY(read_code_line(&reading, line.data, &bytes));
		code->follows_pc = !has_code && read_pc(plain, &pc);
		if (has_code || code->follows_pc)
			code->pc_line.size = 0;
		if (code->follows_pc)
			buffer_append(&code->pc_line, plain);
	}
	TRY(buffer_check(&code->plain_line));
	return buffer_check(&code->pc_line);
}
