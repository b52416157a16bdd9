#include "log/machine_code.h"

#include "log/answer.h"

struct symv_error *log_decoder_for(struct log_sources *sources, const struct disasm_target *target,
				   const struct log_decoder **ret)
{
	for (size_t i = 0; i < sources->decoders.count; i++) {
		*ret = &sources->decoders.items[i];
		if ((*ret)->target.machine == target->machine && (*ret)->target.thumb == target->thumb)
			return NULL;
	}
	if (!array_append(&sources->decoders, (struct log_decoder){ .target = *target }))
		return error_no_memory();
	struct log_decoder *decoder = &sources->decoders.items[sources->decoders.count - 1];
	decoder->failure = disasm_create(target, &decoder->disasm);
	*ret = decoder;
	return NULL;
}

/* Capstone 4 does not know the calls that check a signature. */
static bool is_signed_call(struct span code)
{
	struct cursor c = cursor_over_endian(code, false);
	return (cursor_u32(&c) & 0xfefff800) == 0xd63f0800;
}

struct symv_error *log_call_before(struct log_sources *sources, const struct elf *elf, elf_vaddr address,
				   enum log_call *ret, uint64_t *ret_target)
{
	/* An x86 call without its prefixes is a call too. The direct one comes first, for its target. */
	static const uint8_t x86_sizes[] = { 5, 2, 3, 6, 4, 7, 0 }, arm64_sizes[] = { 4, 0 };
	*ret = LOG_CALL_UNKNOWN;
	*ret_target = 0;
	bool is_arm64 = elf->machine == EM_AARCH64;
	if ((!is_arm64 && elf->machine != EM_X86_64 && elf->machine != EM_386) ||
	    elf_bytes_at(elf, (elf_vaddr){ address.value - 1 }).size == 0)
		return NULL;
	const struct log_decoder *decoder;
	TRY(log_decoder_for(sources, &(struct disasm_target){ .machine = elf->machine, .is_64 = elf->is_64 },
			    &decoder));
	if (!decoder->disasm)
		return NULL;
	*ret = LOG_CALL_NONE;
	for (const uint8_t *size = is_arm64 ? arm64_sizes : x86_sizes; *size && *ret == LOG_CALL_NONE; size++) {
		elf_vaddr start = { address.value - *size };
		struct span code = span_head(elf_bytes_at(elf, start), *size);
		struct instruction instruction;
		disasm_decode(decoder->disasm, code, start.value, &instruction);
		if (instruction.size == *size &&
		    (instruction.kind == INSTRUCTION_CALL || (is_arm64 && is_signed_call(code)))) {
			*ret = LOG_CALL_FOUND;
			*ret_target = instruction.target;
		}
	}
	return NULL;
}

bool log_is_signal_return(const struct elf *elf, elf_vaddr address)
{
	/* Each puts the number of sigreturn or rt_sigreturn in its register, and enters the kernel. */
	static const struct {
		uint16_t machine;
		uint8_t size;
		uint8_t code[9];
	} returns[] = {
		{ .machine = EM_X86_64, .size = 9, .code = { 0x48, 0xc7, 0xc0, 0x0f, 0x00, 0x00, 0x00, 0x0f, 0x05 } },
		{ .machine = EM_386, .size = 7, .code = { 0xb8, 0xad, 0x00, 0x00, 0x00, 0xcd, 0x80 } },
		{ .machine = EM_386, .size = 8, .code = { 0x58, 0xb8, 0x77, 0x00, 0x00, 0x00, 0xcd, 0x80 } },
		{ .machine = EM_AARCH64, .size = 8, .code = { 0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4 } },
	};
	struct span code = elf_bytes_at(elf, address);
	for (size_t i = 0; i < ARRAY_SIZE(returns); i++)
		if (elf->machine == returns[i].machine &&
		    span_equal(span_head(code, returns[i].size), span_of(returns[i].code, returns[i].size)))
			return true;
	return false;
}
