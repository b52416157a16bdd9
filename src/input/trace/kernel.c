#include "input/trace/kernel.h"

#include "base/io/text.h"
#include "input/machine.h"
#include "input/trace/copy.h"
#include "kernel/describe.h"

static void describe_clock(const struct trace_file *file, struct recording *recording)
{
	static const struct {
		const char *name;
		enum clock_kind kind;
	} clocks[] = {
		{ "", CLOCK_KIND_FTRACE_LOCAL },  { "local", CLOCK_KIND_FTRACE_LOCAL },
		{ "global", CLOCK_KIND_PERF },    { "perf", CLOCK_KIND_PERF },
		{ "mono", CLOCK_KIND_MONOTONIC }, { "mono_raw", CLOCK_KIND_MONOTONIC_RAW },
		{ "boot", CLOCK_KIND_BOOTTIME },  { "tai", CLOCK_KIND_TAI },
		{ "uptime", CLOCK_KIND_UNKNOWN }, { "tsc2nsec", CLOCK_KIND_UNKNOWN },
	};
	recording->time_is_count = file->tsc_multiplier == 0;
	for (size_t i = 0; i < ARRAY_SIZE(clocks); i++) {
		if (span_is(file->clock, clocks[i].name)) {
			recording->clock = clocks[i].kind;
			recording->time_is_count = false;
		}
	}
	recording->shown_time_offset_ns = file->time_offset_ns;
}

struct symv_error *trace_describe_machine(const struct trace_file *file, struct input *input)
{
	struct recording *recording = &input->recording;
	recording->format = RECORDING_TRACE_DAT;
	recording->cpu_count = file->cpu_count;
	recording->all_processes = true;
	recording->instance_names = file->instances.items;
	recording->instance_count = file->instances.count;
	describe_clock(file, recording);

	struct span words = file->uname;
	text_next_word(&words);
	struct span host = text_next_word(&words);
	struct span release = text_next_word(&words);
	recording->elf_machine = machine_from_uname(text_next_word(&words));
	if (!release.size)
		return NULL;
	recording->hostname = arena_string(&input->arena, host);
	recording->kernel_release = arena_string(&input->arena, release);
	return recording->hostname && recording->kernel_release ? NULL : error_no_memory();
}

struct span trace_last_boot_info(const struct trace_file *file, uint32_t instance)
{
	const char *name = file->instances.items[instance];
	for (size_t i = 0; i < file->last_boots.count; i++) {
		struct span rest = span_after(file->last_boots.items[i], strlen(name));
		if (span_starts_with(file->last_boots.items[i], name) && span_starts_with(rest, ":") &&
		    !span_starts_with(rest, ":# Current"))
			return span_after(rest, 1);
	}
	return span_of(NULL, 0);
}

/* Passes on a description, with its one mapping at another start. */
struct moving_sink {
	struct event_sink sink;
	struct event_sink *target;
	uint64_t start;
};

static struct symv_error *move_mapping(struct event_sink *sink, const struct event *event)
{
	const struct moving_sink *moving = container_of(sink, struct moving_sink, sink);
	moving->target->last_object = sink->last_object;
	struct event moved = *event;
	if (event->kind == EVENT_KERNEL_MAP)
		moved.mapping.start = moving->start;
	return event->kind == EVENT_KERNEL_ALIAS ? NULL : event_emit(moving->target, &moved);
}

/* Nothing shows that the boot before ran the same kernel, so these names rest on a snapshot. */
static struct symv_error *describe_last_boot(const struct kernel_layout *layout, struct span info,
					     struct recording *recording, struct event_sink *sink)
{
	struct moving_sink moving = { .sink = { move_mapping, sink->last_object }, .target = sink };
	struct description to = { &moving.sink, 0, SYMV_EVIDENCE_SNAPSHOT };
	for (struct span line; text_next_line(&info, &line);) {
		if (!text_parse_hex(text_next_word(&line), &moving.start))
			continue;
		struct span owner = text_next_word(&line);
		const struct kernel_module *module = kernel_layout_module(layout, owner);
		if (span_is(owner, "[kernel]") && layout->landmarks.text == layout->core_base) {
			recording->kernel_text_address = moving.start;
			TRY(kernel_describe_core(&moving.sink, layout, span_of(NULL, 0), to.evidence, NULL));
		} else if (module) {
			TRY(kernel_describe_module(&to, module, NULL));
		}
	}
	return NULL;
}

/* The marks that `embed` leaves are not names. */
static struct symv_error *describe_marks(const struct kernel_layout *layout, struct event_sink *sink)
{
	for (size_t i = 0; i < layout->generated.count; i++) {
		const struct generated_code *code = &layout->generated.items[i];
		if (strcmp(code->owner, TRACE_MARK_OWNER) != 0 || code->size == 0)
			continue;
		struct event event = { EVENT_KERNEL_UNMAP, .mapping = { code->start, code->size } };
		if (strcmp(code->name, TRACE_MARK_AMBIGUOUS) == 0) {
			event.kind = EVENT_KERNEL_MAP;
			event.mapping.object = event_new_object_id(sink);
			struct object_info info = { OBJECT_KERNEL_STUB, code->name, .missed = SYMV_REASON_AMBIGUOUS };
			TRY(event_emit_object(sink, event.mapping.object, &info));
		}
		TRY(event_emit(sink, &event));
	}
	return NULL;
}

static struct symv_error *parse_kallsyms(const struct trace_file *file, struct kernel_layout *ret)
{
	auto_blob struct blob *kallsyms = NULL;
	TRY(blob_slice(file->inflated[TRACE_OPTION_KALLSYMS] ?: file->blob, file->formats.kallsyms, &kallsyms));
	return kernel_layout_parse(kallsyms, file->modules, ret);
}

struct symv_error *trace_describe_kernel(const struct trace_file *file, struct span last_boot_info, struct input *input,
					 struct event_sink *sink)
{
	if (last_boot_info.size)
		input->recording.clock = CLOCK_KIND_UNKNOWN;
	scoped(kernel_layout_release) struct kernel_layout layout = { 0 };
	auto_error struct symv_error *err = parse_kallsyms(file, &layout);
	if (err && symv_error_code(err) == SYMV_ERROR_NO_MEMORY)
		return take_ptr(err);
	if (err)
		return event_emit(sink, &(struct event){ .kind = EVENT_NOTE,
							 .note = "the trace holds no kernel symbols; "
								 "give them with --with or --kallsyms" });
	if (last_boot_info.size && !layout.restricted)
		return describe_last_boot(&layout, last_boot_info, &input->recording, sink);
	input->recording.kernel_text_address = layout.landmarks.text;
	struct description to = { sink, 0, SYMV_EVIDENCE_SNAPSHOT };
	TRY(kernel_describe(&to, &layout, span_of(NULL, 0), SYMV_EVIDENCE_CAPTURED));
	return describe_marks(&layout, sink);
}
