/* The encodings and their meanings are as objdump shows them. */
#include <elf.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/io/text.h"
#include "disasm/disasm.h"

#define ADDRESS UINT64_C(0xffffffff81000000)

struct example {
	const char *hex;
	enum instruction_kind kind;
	const char *text;
	int64_t distance; /* to the target; zero if there is none */
};

static struct instruction decode(struct disasm_target target, const char *hex)
{
	uint8_t bytes[16];
	assert_true(text_parse_hex_bytes(span_of_string(hex), bytes));
	auto_disasm struct disasm *disasm = NULL;
	assert_null(disasm_create(&target, &disasm));
	struct instruction instruction;
	disasm_decode(disasm, span_of(bytes, strlen(hex) / 2), ADDRESS, &instruction);
	return instruction;
}

static void check(struct disasm_target target, const struct example *examples)
{
	for (const struct example *example = examples; example->hex; example++) {
		struct instruction instruction = decode(target, example->hex);
		assert_string_equal(instruction.text, example->text);
		assert_int_equal(instruction.size, strlen(example->hex) / 2);
		assert_int_equal(instruction.kind, example->kind);
		assert_int_equal(instruction.has_target, example->distance != 0);
		assert_int_equal(instruction.target, example->distance ? ADDRESS + example->distance : 0);
	}
}

static void x86_64(void **state)
{
	static const struct example examples[] = {
		{ "4889e5", INSTRUCTION_PLAIN, "mov %rsp, %rbp" },
		{ "f30f1efa", INSTRUCTION_PLAIN, "endbr64" },
		{ "c5fb93c1", INSTRUCTION_PLAIN, "kmovd %k1, %eax" },
		{ "0f01d5", INSTRUCTION_PLAIN, "xend" },
		{ "90", INSTRUCTION_NOP, "nop" },
		{ "0f1f00", INSTRUCTION_NOP, "nop (%rax)" },
		{ "e80b000000", INSTRUCTION_CALL, "call 0xffffffff81000010", 0x10 },
		{ "ffd0", INSTRUCTION_CALL, "call *%rax" },
		{ "75f0", INSTRUCTION_JUMP, "jnz 0xffffffff80fffff2", -14 },
		{ "c3", INSTRUCTION_RETURN, "ret" },
		{ "06", INSTRUCTION_BYTES, ".byte 0x06" },
		{ "e8", INSTRUCTION_BYTES, ".byte 0xe8" },
		{ 0 },
	};
	struct disasm_target target = { .machine = EM_X86_64, .is_64 = true };
	check(target, examples);
	struct instruction through_slot = decode(target, "ff2510000000");
	assert_true(through_slot.kind == INSTRUCTION_JUMP && !through_slot.has_target && through_slot.has_reference);
	assert_int_equal(through_slot.reference, ADDRESS + 0x16);
	assert_non_null(strstr(through_slot.text, " *0x10(%rip)"));
	assert_int_equal(decode(target, "").size, 0);
}

static void arm64(void **state)
{
	static const struct example examples[] = {
		{ "200040f9", INSTRUCTION_PLAIN, "ldr x0, [x1]" },
		{ "1f2003d5", INSTRUCTION_NOP, "nop" },
		{ "04000094", INSTRUCTION_CALL, "bl #0xffffffff81000010", 0x10 },
		{ "20003fd6", INSTRUCTION_CALL, "blr x1" },
		{ "ffffff17", INSTRUCTION_JUMP, "b #0xffffffff80fffffc", -4 },
		{ "41000054", INSTRUCTION_JUMP, "b.ne #0xffffffff81000008", 8 },
		{ "40001836", INSTRUCTION_JUMP, "tbz w0, #3, #0xffffffff81000008", 8 },
		{ "c0035fd6", INSTRUCTION_RETURN, "ret" },
		{ "ffffffff", INSTRUCTION_BYTES, ".byte 0xff, 0xff, 0xff, 0xff" },
		{ "c003", INSTRUCTION_BYTES, ".byte 0xc0, 0x03" },
		{ 0 },
	};
	check((struct disasm_target){ .machine = EM_AARCH64, .is_64 = true }, examples);
}

static void big_endian_machines(void **state)
{
	check((struct disasm_target){ .machine = EM_PPC64, .is_64 = true, .big_endian = true },
	      (struct example[]){ { "48000011", INSTRUCTION_CALL, "bl 0xffffffff81000010", 0x10 },
				  { "4e800020", INSTRUCTION_RETURN, "blr" },
				  { 0 } });
	check((struct disasm_target){ .machine = EM_S390, .is_64 = true, .big_endian = true },
	      (struct example[]){ { "b9040012", INSTRUCTION_PLAIN, "lgr %r1, %r2" }, { 0 } });
}

static void unknown_machine_is_an_error(void **state)
{
	struct disasm *disasm = NULL;
	auto_error struct symv_error *err = disasm_create(&(struct disasm_target){ .machine = EM_VAX }, &disasm);
	assert_int_equal(symv_error_code(err), SYMV_ERROR_UNSUPPORTED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(x86_64),
		cmocka_unit_test(arm64),
		cmocka_unit_test(big_endian_machines),
		cmocka_unit_test(unknown_machine_is_an_error),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
