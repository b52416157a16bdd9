/* The lines of a log. A second part stands for the vmlinux or module that its Code: lines are compared with. */
#include "base/io/text.h"
#include "harness.h"
#include "log/dialects/dialects.h"
#include "log/kernel/code_text.h"
#include "log/kernel/patches.h"
#include "log/user/function_names.h"

static void read_code(const struct log_code *code, const struct log_frame *pc, const struct elf *image)
{
	auto_disasm struct disasm *disasm = NULL;
	struct disasm_target target = { .machine = code->word_size == 1 ? EM_X86_64 : EM_AARCH64, .is_64 = true };
	if (!succeeded(disasm_create(&target, &disasm)))
		return;
	scoped(buffer_release) struct buffer text = { 0 };
	log_format_code(&text, disasm, code, pc);
	if (!image)
		return;
	elf_vaddr addresses[FUZZ_ADDRESSES];
	struct patch_sites sites = { 0 };
	enum identity identity;
	for (size_t i = fuzz_addresses(image, addresses); i-- > 0;) {
		struct running_code running = { .bytes = span_of(code->bytes, code->size),
						.start = addresses[i],
						.function = addresses[i],
						.function_size = code->size };
		succeeded(patches_compare(image, &sites, disasm, &running, &identity));
	}
	free(sites.ranges.items);
}

static void read_line(struct span line, const struct elf *image)
{
	static const struct symv_frame known = { .function = "app::run(int)" };
	struct log_facts facts;
	if (log_line_facts(line, &facts))
		hash_pair(hash_bytes(facts.release) ^ hash_bytes(facts.file),
			  hash_bytes(facts.build_id) ^ hash_bytes(log_build_in(facts.build).date));
	log_line_time(line);
	struct log_frames frames = { .rest = line };
	struct log_frame last = { 0 };
	for (struct log_frame frame; log_next_frame(&frames, &frame); last = frame) {
		hash_pair(hash_bytes(frame.symbol) ^ hash_bytes(frame.object), hash_bytes(frame.build_id));
		enum identity identity;
		succeeded(log_compare_function(frame.function, frame.function_offset,
					       &(struct symv_result){ .frames = &known, .frame_count = 1 }, &identity));
	}
	struct log_code code;
	if (log_line_code(line, &code))
		read_code(&code, &last, image);
}

void fuzz_one(struct span input)
{
	struct span lines = fuzz_next_part(&input);
	auto_blob struct blob *file = fuzz_blob(fuzz_next_part(&input));
	auto_elf struct elf *image = NULL;
	succeeded(elf_create(file, "input", &image));
	for (struct span text; text_next_line(&lines, &text);) {
		scoped(buffer_release) struct buffer scratch = { 0 };
		auto_blob struct blob *line = fuzz_blob(log_plain_line(text, &scratch));
		read_line(blob_bytes(line), image);
	}
}
