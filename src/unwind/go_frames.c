#include "unwind/go_frames.h"

#define MAGIC_GO_1_18 UINT32_C(0xfffffff0)
#define MAGIC_GO_1_20 UINT32_C(0xfffffff1)

enum {
	INDEX_ROW_SIZE = 8,
	FRAME_SIZES_FIELD = 16,
	FLAGS_FIELD = 37, /* four more with start lines */
	FRAME_SIZE_LIMIT = 1 << 30,
	VALUE_TABLE_SIZE_LIMIT = 1 << 20,
};

enum go_function_flags {
	GO_FIRST_FUNCTION = 1 << 0,
	GO_SWITCHES_STACKS = 1 << 1,
};

const struct elf_section *go_frames_section(const struct elf *elf)
{
	const struct elf_section *section = elf_section_named(elf, ".gopclntab");
	return section ? section : elf_section_named(elf, ".data.rel.ro.gopclntab");
}

struct go_frames go_frames_of(const struct elf *elf)
{
	struct span table = elf_section_raw(elf, go_frames_section(elf));
	struct cursor c = cursor_over(table);
	uint32_t magic = cursor_u32(&c);
	cursor_skip(&c, 2);
	struct go_frames go = { .instruction_quantum = cursor_u8(&c), .has_start_lines = magic == MAGIC_GO_1_20 };
	uint8_t pointer_size = cursor_u8(&c);
	uint64_t function_count = cursor_u64(&c);
	cursor_skip(&c, WORD_SIZE); /* the number of files */
	go.text_start.value = cursor_u64(&c);
	cursor_skip(&c, UINT64_C(3) * WORD_SIZE); /* the tables of names, units and files */
	go.value_tables = span_after(table, (size_t)cursor_u64(&c));
	go.functions = span_after(table, (size_t)cursor_u64(&c));
	if (cursor_failed(&c) || (magic != MAGIC_GO_1_18 && magic != MAGIC_GO_1_20) || pointer_size != WORD_SIZE ||
	    go.text_start.value == 0 || function_count >= go.functions.size / INDEX_ROW_SIZE)
		return (struct go_frames){ 0 };
	go.function_count = (size_t)function_count;
	return go;
}

static uint32_t field_at(const struct go_frames *go, uint64_t offset, size_t size)
{
	struct cursor c = cursor_over(go->functions);
	cursor_seek(&c, offset);
	return (uint32_t)cursor_uint(&c, size);
}

static uint32_t start_of(const struct go_frames *go, size_t row)
{
	return field_at(go, (uint64_t)row * INDEX_ROW_SIZE, sizeof(uint32_t));
}

/* The table is pairs of a zigzag change of value and the number of instructions that have it. Negative if unknown. */
static int32_t frame_size_at(const struct go_frames *go, uint32_t table_offset, uint64_t offset_in_function)
{
	struct cursor c = cursor_over(span_head(span_after(go->value_tables, table_offset), VALUE_TABLE_SIZE_LIMIT));
	uint64_t value = UINT64_MAX;
	for (uint64_t end = 0; end <= offset_in_function;) {
		uint64_t change = cursor_uleb(&c);
		if (change == 0)
			return -1;
		value += (change >> 1) ^ -(change & 1);
		end += cursor_uleb(&c) * go->instruction_quantum;
	}
	return table_offset && value < FRAME_SIZE_LIMIT ? (int32_t)value : -1;
}

static void make_rule(const struct machine *machine, int32_t frame_size, struct rule *ret)
{
	bool pushes_return = !machine_has_link_register(machine);
	rule_begin_step(ret, machine, frame_size + (pushes_return ? WORD_SIZE : 0));
	int32_t return_slot = pushes_return ? -WORD_SIZE : -frame_size;
	if (pushes_return || frame_size)
		rule_add_saved(ret, machine->return_address, return_slot);
	if (frame_size) {
		rule_add_saved(ret, machine->frame_pointer, return_slot - WORD_SIZE);
		ret->flags = RULE_FRAME_RECORD;
	}
}

bool go_frames_rule(const struct go_frames *go, const struct machine *machine, elf_vaddr address, struct rule *ret)
{
	/* One more row than there are functions holds the end of the last. */
	uint64_t offset = address.value - go->text_start.value;
	size_t row = 0;
	size_t end = go->function_count;
	if (end == 0 || offset < start_of(go, 0) || offset >= start_of(go, end))
		return false;
	while (end - row > 1) {
		size_t middle = row + (end - row) / 2;
		*(start_of(go, middle) <= offset ? &row : &end) = middle;
	}
	uint64_t record = field_at(go, (uint64_t)row * INDEX_ROW_SIZE + sizeof(uint32_t), sizeof(uint32_t));
	uint32_t flags = field_at(go, record + FLAGS_FIELD + (go->has_start_lines ? sizeof(uint32_t) : 0), 1);
	if (flags & GO_FIRST_FUNCTION) {
		*ret = (struct rule){ .kind = RULE_OUTERMOST };
		return true;
	}
	uint32_t table = field_at(go, record + FRAME_SIZES_FIELD, sizeof(uint32_t));
	int32_t frame_size = frame_size_at(go, table, offset - start_of(go, row));
	if (flags & GO_SWITCHES_STACKS || frame_size < 0)
		return false;
	make_rule(machine, frame_size, ret);
	return true;
}
