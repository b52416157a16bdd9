#include "input/core/input.h"

#include <inttypes.h>

#include "base/io/text.h"
#include "input/core/images.h"
#include "input/core/signal.h"

enum {
	SIGNAL_STOP = 19,
	MOST_REGISTERS = 33,
	/* In perf's order, of both machines. */
	X86_STACK_POINTER = 7,
	ARM64_STACK_POINTER = 31,
};

struct core_input {
	struct input input;
	struct core_file file;
};

static struct core_file *core_of(const struct input *input)
{
	return &container_of(input, struct core_input, input)->file;
}

static struct symv_error *read_events(struct input *input, struct event_sink *sink)
{
	const struct core_file *core = core_of(input);
	if (!core->threads.count)
		return NULL;
	TRY(event_emit(sink, &(struct event){ .kind = EVENT_SCAN, .pid = core->pid, .tid = core->pid }));
	/* A core has the name of no other thread. */
	struct event leader = { .kind = EVENT_THREAD, .pid = core->pid, .tid = core->pid };
	leader.comm = arena_string(&input->arena, core->comm);
	TRY(leader.comm ? event_emit(sink, &leader) : error_no_memory());
	return core_emit_code(core, sink);
}

/* Puts the registers in perf's order. */
static struct user_state state_of(const struct core_file *core, const struct core_thread *thread, uint64_t *registers)
{
	/* Where user_regs_struct has ax, bx, cx, dx, si, di, bp, sp, ip, and r8 to r15. */
	static const uint8_t x86_places[] = { 10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0 };
	bool is_x86 = core->elf->machine == EM_X86_64;
	struct cursor c = cursor_over(thread->registers);
	for (size_t i = 0; i < (is_x86 ? ARRAY_SIZE(x86_places) : MOST_REGISTERS); i++) {
		cursor_seek(&c, (is_x86 ? x86_places[i] : i) * sizeof(uint64_t));
		registers[i] = cursor_u64(&c);
	}
	return (struct user_state){
		.register_mask = is_x86 ? 0xff01ff : (UINT64_C(1) << MOST_REGISTERS) - 1,
		.registers = registers,
		.stack = core_bytes_at(core, registers[is_x86 ? X86_STACK_POINTER : ARM64_STACK_POINTER]),
		.stack_lasts = true,
		.is_of_core = true,
	};
}

static struct symv_error *read_samples(struct input *input, struct sample_sink *sink)
{
	const struct core_file *core = core_of(input);
	scoped(buffer_release) struct buffer cause = { 0 };
	for (size_t i = 0; i < core->threads.count; i++) {
		const struct core_thread *thread = &core->threads.items[i];
		uint64_t registers[MOST_REGISTERS];
		const struct user_state user = state_of(core, thread, registers);
		struct sample sample = {
			.head = { .period = 1, .pid = core->pid, .tid = thread->tid, .cpu = SAMPLE_NO_CPU },
			.user = &user,
		};
		/* A debugger stops a process only to look at it. */
		if (i == 0 && thread->signal && thread->signal != SIGNAL_STOP) {
			sample.head.signal = thread->signal;
			core_signal_format_cause(&cause, thread->signal, core->signal_info, core->pid);
			TRY(buffer_check(&cause));
			sample.text = buffer_span(&cause);
		}
		TRY(sink->accept(sink, &sample));
	}
	return NULL;
}

static size_t read_memory(const struct input *input, uint64_t address, void *ret, size_t size)
{
	return core_read(core_of(input), address, ret, size);
}

static void destroy(struct input *input)
{
	core_file_release(core_of(input));
}

bool core_input_has_magic(struct span start)
{
	struct cursor c = cursor_over_endian(start, start.size > EI_DATA && start.data[EI_DATA] == ELFDATA2MSB);
	cursor_skip(&c, EI_NIDENT);
	return elf_has_magic(start) && cursor_u16(&c) == ET_CORE;
}

static void note_damage(struct input *input, const struct core_file *core)
{
	if (core->whole_size > core->elf->bytes.size)
		input_note_damage(input,
				  "the core is cut: it has %zu of its %" PRIu64 " bytes; for the next one, raise "
				  "`ulimit -c` or systemd's ExternalSizeMax=, or make room on the disk",
				  core->elf->bytes.size, core->whole_size);
	else if (core->damage)
		input_note_damage(input, "%s", core->damage);
}

struct symv_error *core_input_open(struct blob *file, const char *name, struct notices *notices, struct input **ret)
{
	static const struct input_ops ops = {
		.read_events = read_events, .read_samples = read_samples, .destroy = destroy, .read_memory = read_memory
	};
	static const struct sample_type thread_type = { .name = "thread", .flags = SAMPLE_TYPE_HAS_CALL_CHAIN };
	auto_input struct input *input = input_allocate(sizeof(struct core_input), &ops, name, notices);
	if (!input)
		return error_no_memory();
	struct core_file *core = core_of(input);
	TRY(core_file_parse(file, name, core));
	struct recording *recording = &input->recording;
	recording->format = RECORDING_CORE;
	recording->elf_machine = core->elf->machine;
	recording->sample_types = &thread_type;
	recording->sample_type_count = 1;
	recording->command = arena_string(&input->arena, text_trim(core->arguments));
	if (!recording->command)
		return error_no_memory();
	note_damage(input, core);
	*ret = take_ptr(input);
	return NULL;
}
