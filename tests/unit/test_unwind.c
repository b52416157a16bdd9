#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "elf/elf.h"
#include "stack/cfi/expression.h"
#include "stack/cfi/frame_program.h"
#include "stack/rule_cache.h"
#include "stack/tables.h"

#define BYTES(...) span_of((const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))
#define REFUSED UINT64_C(0xdeadbeef)

enum {
	RSP = 7,
	RIP = 16,
	STACK = 0x7000,
};

static uint64_t evaluate(struct span operations, uint64_t instruction_pointer)
{
	scoped(buffer_release) struct buffer block = { 0 };
	buffer_uleb(&block, operations.size);
	buffer_append(&block, operations);
	struct registers registers = { 0 };
	register_set(&registers, RSP, STACK);
	register_set(&registers, RIP, instruction_pointer);
	struct stack_memory stack = { STACK, BYTES(1, 2, 0, 0, 0, 0, 0, 0, 9, 0, 0, 0, 0, 0, 0, 0) };
	uint64_t value;
	return expression_evaluate(buffer_span(&block), &registers, &stack, NULL, &value) ? value : REFUSED;
}

static void expressions_compute(void **state)
{
	/* The linker's, for a PLT: rsp + 8, and 8 more once the entry has pushed. */
	struct span plt = BYTES(0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22);
	assert_int_equal(evaluate(plt, 0x1036), STACK + 8);
	assert_int_equal(evaluate(plt, 0x103b), STACK + 16);
	assert_int_equal(evaluate(BYTES(0x77, 8, 0x06, 0x23, 1), 0), 10);                  /* deref, plus_uconst */
	assert_int_equal(evaluate(BYTES(0x77, 1, 0x94, 1), 0), 2);                         /* deref_size */
	assert_int_equal(evaluate(BYTES(0x0b, 0xf8, 0xff, 0x32, 0x1b, 0x19), 0), 4);       /* abs(-8 / 2) */
	assert_int_equal(evaluate(BYTES(0x31, 0x32, 0x35, 0x17, 0x1c, 0x1e), 0), -5);      /* rot: 5 * (1 - 2) */
	assert_int_equal(evaluate(BYTES(0x33, 0x31, 0x1c, 0x12, 0x28, 0xfa, 0xff), 0), 0); /* counts down */
}

static void bad_expressions_are_refused(void **state)
{
	const struct span bad[] = {
		BYTES(0x2f, 0xfd, 0xff),       /* jumps to itself */
		BYTES(0x30, 0x2f, 0xfc, 0xff), /* pushes for ever */
		BYTES(0x30, 0x2f, 0x10, 0x00), /* jumps outside */
		BYTES(0x31, 0x30, 0x1b),       /* divides by zero */
		BYTES(0x31, 0x22),             /* lacks an operand */
		BYTES(0x77, 9, 0x06),          /* reads past the copy */
		BYTES(0x77, 0x78, 0x06),       /* reads below it */
		BYTES(0x73, 0),                /* needs a register that is not known */
		BYTES(0x0c, 1),                /* is cut */
	};
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_int_equal(evaluate(bad[i], 0), REFUSED);
}

/* The CFA's offset at an address, or -1 if the instructions are refused. */
static int frame_size(struct span instructions, uint64_t address)
{
	struct frame_section section = { .bytes = instructions };
	struct frame_entry entry = {
		.code_alignment = 1,
		.data_alignment = -8,
		.return_register = RIP,
		.initial_instructions = BYTES(0x0c, RSP, 8, 0x80 | RIP, 1),
		.instructions = instructions,
	};
	auto_free struct rule *rule = malloc(RULE_LARGEST_SIZE);
	frame_program_compile(machine_of(EM_X86_64), &section, &entry, (elf_vaddr){ address }, rule);
	return rule->kind == RULE_STEP ? rule->cfa.operand : -1;
}

static void rows_are_remembered_within_a_limit(void **state)
{
	struct span early_return = BYTES(0x41, 0x0e, 32, 0x44, 0x0a, 0x0e, 8, 0x41, 0x0b);
	const int sizes[] = { 8, 32, 32, 32, 32, 8, 32 };
	for (size_t address = 0; address < ARRAY_SIZE(sizes); address++)
		assert_int_equal(frame_size(early_return, address), sizes[address]);
	uint8_t remembers[17];
	memset(remembers, 0x0a, sizeof(remembers));
	assert_int_equal(frame_size(span_of(remembers, 16), 0), 8);
	assert_int_equal(frame_size(span_of(remembers, 17), 0), -1);
	assert_int_equal(frame_size(BYTES(0x0b), 0), -1);
	assert_int_equal(frame_size(BYTES(0x0e, 0x80, 0x80, 0x80, 0x80, 0x10), 0), -1);
}

struct one_file {
	struct process_view view;
	struct unwind_tables *tables;
};

static struct code_place find_in_file(struct process_view *view, uint64_t address)
{
	return (struct code_place){ CODE_IN_FILE, container_of(view, struct one_file, view)->tables, { address }, 1 };
}

static uint64_t next_random(uint64_t *seed)
{
	return *seed = hash_pair(*seed, 1);
}

/* This program's own tables, with bytes changed at random, walked over a stack of addresses in its code. */
static void damaged_tables_never_crash_or_hang(void **state)
{
	auto_blob struct blob *original = NULL;
	auto_blob struct blob *copy = NULL;
	auto_elf struct elf *elf = NULL;
	auto_unwinder struct unwinder *unwinder = NULL;
	uint8_t *bytes;
	assert_null(blob_open("/proc/self/exe", BLOB_MAP, &original));
	assert_null(elf_create(original, "self", &elf));
	assert_null(blob_allocate(elf->bytes.size, &bytes, &copy));
	assert_null(unwinder_create(elf->machine, &unwinder));
	if (!unwind_register_mask(elf->machine))
		skip();
	memcpy(bytes, elf->bytes.data, elf->bytes.size);
	const struct elf_section *text = elf_section_named(elf, ".text");
	uint64_t seed = 1;
	size_t stepped = 0;
	for (uint64_t round = 0; round < 300; round++) {
		const struct elf_section *section = elf_section_named(elf, round % 4 ? ".eh_frame" : ".eh_frame_hdr");
		for (size_t i = 0; i < section->size / 16; i++)
			bytes[section->offset + next_random(&seed) % section->size] = next_random(&seed);
		auto_unwind_tables struct unwind_tables *tables = NULL;
		assert_null(unwind_tables_create(copy, "self", &tables));
		struct one_file file = { { find_in_file, round }, tables };
		uint64_t words[256];
		for (size_t i = 0; i < ARRAY_SIZE(words); i++)
			words[i] = text->offset + next_random(&seed) % text->size;
		for (size_t i = 0; i < 100; i++) {
			/* With all registers alike, a frame pointer points into the stack too. */
			uint64_t registers[64];
			for (size_t j = 0; j < ARRAY_SIZE(registers); j++)
				registers[j] = words[i];
			struct user_state user = { unwind_register_mask(elf->machine), registers, false,
						   span_of(words, sizeof(words)) };
			struct sample sample = { .user = &user };
			stack_complete(unwinder, &file.view, &sample);
			assert_in_range(sample.depth, 1, UNWIND_DEPTH_LIMIT);
			stepped += sample.depth > 1;
		}
		memcpy(bytes + section->offset, elf->bytes.data + section->offset, section->size);
	}
	assert_in_range(stepped, 300 * 100 / 10, 300 * 100);
}

static void rules_stay_right_when_the_pool_fills(void **state)
{
	auto_blob struct blob *self = NULL;
	auto_elf struct elf *elf = NULL;
	assert_null(blob_open("/proc/self/exe", BLOB_MAP, &self));
	assert_null(elf_create(self, "self", &elf));
	auto_free struct rule_cache *cache = calloc(1, sizeof(*cache));
	auto_free struct rule *fresh = malloc(RULE_LARGEST_SIZE);
	if (!(cache->machine = machine_of(elf->machine)))
		skip();
	const struct elf_section *text = elf_section_named(elf, ".text");
	for (uint64_t round = 0, refills = 0; refills < 2; round++) {
		auto_unwind_tables struct unwind_tables *tables = NULL;
		assert_null(unwind_tables_create(self, "self", &tables));
		struct one_file file = { { find_in_file, round }, tables };
		for (uint64_t i = 0; i < 2 * text->size; i++) {
			size_t used = cache->pool_used;
			file_offset offset = { text->offset + i % text->size };
			const struct rule *rule = rule_cache_find(cache, &file.view, offset.value, false);
			unwind_tables_compile(tables, cache->machine, offset, false, fresh);
			assert_int_equal(rule->kind, fresh->kind);
			assert_int_equal(rule->cfa.operand, fresh->cfa.operand);
			assert_int_equal(rule->recovery_count, fresh->recovery_count);
			refills += cache->pool_used < used;
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(expressions_compute),
		cmocka_unit_test(bad_expressions_are_refused),
		cmocka_unit_test(rows_are_remembered_within_a_limit),
		cmocka_unit_test(damaged_tables_never_crash_or_hang),
		cmocka_unit_test(rules_stay_right_when_the_pool_fills),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
