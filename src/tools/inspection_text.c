#include "tools/inspection_text.h"

#include <inttypes.h>
#include <time.h>

#include "base/io/format.h"
#include "input/machine.h"

enum {
	TIME_DECIMALS = 6,
	BUILD_ID_COLUMNS = 40,
	SIZE_COLUMNS = 9,
};

static const char *const kind_names[] = {
	[OBJECT_UNDESCRIBED] = "unknown", [OBJECT_ELF] = "file",          [OBJECT_VDSO] = "vdso",
	[OBJECT_KERNEL] = "kernel",       [OBJECT_MODULE] = "module",     [OBJECT_BPF] = "bpf",
	[OBJECT_KERNEL_STUB] = "stub",    [OBJECT_PERF_MAP] = "perf-map", [OBJECT_JITDUMP] = "jitdump",
	[OBJECT_NAMES] = "names",         [OBJECT_GIVEN_ELF] = "file",
};

static const char *const clock_names[CLOCK_KIND_COUNT] = {
	[CLOCK_KIND_UNKNOWN] = "an unknown clock",
	[CLOCK_KIND_MONOTONIC] = "CLOCK_MONOTONIC",
	[CLOCK_KIND_PERF] = "the scheduler's clock",
	[CLOCK_KIND_MONOTONIC_RAW] = "CLOCK_MONOTONIC_RAW",
	[CLOCK_KIND_BOOTTIME] = "CLOCK_BOOTTIME",
	[CLOCK_KIND_REALTIME] = "CLOCK_REALTIME",
	[CLOCK_KIND_TAI] = "CLOCK_TAI",
	[CLOCK_KIND_FTRACE_LOCAL] = "ftrace's local clock",
};

static void put_label(struct buffer *out, const char *label)
{
	buffer_printf(out, "%-17s", label);
}

static void put_text_row(struct buffer *out, const char *label, const char *text)
{
	if (!text || !*text)
		return;
	put_label(out, label);
	format_name(out, text);
	buffer_u8(out, '\n');
}

static void put_count_row(struct buffer *out, const char *label, uint64_t count)
{
	put_label(out, label);
	buffer_printf(out, "%" PRIu64 "\n", count);
}

static void put_machine(struct buffer *out, const struct recording *recording)
{
	put_text_row(out, "Host:", recording->hostname);
	put_text_row(out, "Machine:", machine_name(recording->elf_machine));
	if (recording->cpu_count)
		put_count_row(out, "CPUs:", recording->cpu_count);
	put_text_row(out, "Kernel:", recording->kernel_release);
	if (recording->kernel_build_id.size) {
		put_label(out, "Kernel build ID:");
		format_hex_bytes(out, recording->kernel_build_id);
		buffer_u8(out, '\n');
	}
	if (recording->kernel_text_address) {
		put_label(out, "Kernel _text:");
		buffer_printf(out, "0x%" PRIx64 "\n", recording->kernel_text_address);
	}
	put_text_row(out, "Boot ID:", recording->boot_id);
}

static void put_times(struct buffer *out, const struct recording *recording)
{
	time_t seconds = (time_t)recording->start_date_s;
	struct tm date;
	char text[64];
	if (seconds && gmtime_r(&seconds, &date) && strftime(text, sizeof(text), "%F %T UTC", &date))
		put_text_row(out, "Started:", text);
	if (!recording->start_ns)
		return;
	put_label(out, "Time:");
	format_seconds(out, recording->start_ns, TIME_DECIMALS);
	if (recording->end_ns > recording->start_ns) {
		buffer_text(out, " to ");
		format_seconds(out, recording->end_ns, TIME_DECIMALS);
		buffer_text(out, " (");
		format_seconds(out, recording->end_ns - recording->start_ns, 3);
		buffer_text(out, " s)");
	}
	buffer_printf(out, " on %s\n", clock_names[recording->clock]);
}

static void put_samples(struct buffer *out, const struct inspection *inspection)
{
	const struct recording *recording = &inspection->input->recording;
	uint64_t total = 0;
	for (size_t i = 0; i < recording->sample_type_count; i++)
		total += inspection->sample_counts[i];
	put_count_row(out, "Samples:", total);
	for (size_t i = 0; i < recording->sample_type_count; i++) {
		if (!inspection->sample_counts[i])
			continue;
		put_label(out, "");
		buffer_printf(out, "%" PRIu64 " of ", inspection->sample_counts[i]);
		format_name(out, recording->sample_types[i].name);
		buffer_u8(out, '\n');
	}
	if (inspection->truncated_stacks)
		put_count_row(out, "Short stacks:", inspection->truncated_stacks);
}

static void put_object_name(struct buffer *out, const struct inspected_object *object)
{
	if (object->info.name)
		format_name(out, object->info.name);
	else if (object->info.kind == OBJECT_UNDESCRIBED)
		buffer_printf(out, "object %" PRIu32, object->id);
	else
		buffer_printf(out, "[%s]", kind_names[object->info.kind]);
}

static void pad_column(struct buffer *out, size_t start, size_t width)
{
	size_t used = out->size - start;
	buffer_fill(out, ' ', (used < width ? width - used : 0) + 2);
}

static void put_objects(struct buffer *out, const struct inspection *inspection)
{
	if (inspection->objects.count)
		buffer_printf(out, "\n%6s  %-8s  %-*s  %-*s  NAME\n", "OBJECT", "KIND", SIZE_COLUMNS, "STORED",
			      BUILD_ID_COLUMNS, "BUILD ID");
	for (size_t i = 0; i < inspection->objects.count; i++) {
		const struct inspected_object *object = &inspection->objects.items[i];
		buffer_printf(out, "%6" PRIu32 "  %-8s  ", object->id, kind_names[object->info.kind]);
		size_t start = out->size;
		if (object->stored_size)
			format_size(out, object->stored_size);
		else if (object->info.same_contents_as)
			buffer_printf(out, "as %" PRIu32, object->info.same_contents_as);
		else
			buffer_text(out, inspected_object_is_missed(object) ? "missed"
					 : object->has_contents             ? "yes"
									    : "-");
		pad_column(out, start, SIZE_COLUMNS);
		start = out->size;
		format_hex_bytes(out, object->info.build_id);
		buffer_text(out, object->info.build_id.size ? "" : "-");
		pad_column(out, start, BUILD_ID_COLUMNS);
		put_object_name(out, object);
		buffer_u8(out, '\n');
	}
}

static const char *format_name_of(const struct recording *recording)
{
	return recording->is_snapshot ? "capture (a snapshot)" : input_format_title(recording->format);
}

void inspection_format_info(struct buffer *out, const struct inspection *inspection)
{
	const struct recording *recording = &inspection->input->recording;
	put_text_row(out, "File:", recording->name);
	put_text_row(out, "Format:", format_name_of(recording));
	put_text_row(out, "Written by:", recording->writer);
	put_text_row(out, "Command:", recording->command);
	put_machine(out, recording);
	put_times(out, recording);
	/* A trace.dat says nothing of processes. */
	if (recording->format != RECORDING_TRACE_DAT) {
		put_count_row(out, "Processes:", inspection->processes.count);
		put_count_row(out, "Mappings:", inspection->mapping_count);
	}
	put_count_row(out, "Kernel mappings:", inspection->kernel_mapping_count);
	put_count_row(out, "Gaps:", inspection->gaps.count);
	put_samples(out, inspection);
	for (size_t i = 0; i < inspection->notes.count; i++)
		put_text_row(out, "Note:", inspection->notes.items[i]);
	put_objects(out, inspection);
}

static const char *lost_things(uint32_t scope)
{
	if (scope & GAP_PROCESSES)
		return "events";
	if (scope & GAP_KERNEL)
		return "kernel events";
	if (scope & GAP_UNPLACED)
		return "a module's symbols";
	return scope & GAP_SAMPLES ? "samples" : "something that a newer symvault knows";
}

static void put_gap(struct buffer *out, const struct event *event)
{
	const struct event_gap *gap = &event->gap;
	buffer_text(out, "gap: ");
	if (gap->lost_count)
		buffer_printf(out, "%" PRIu64 " ", gap->lost_count);
	buffer_text(out, lost_things(gap->scope));
	buffer_text(out, " lost from ");
	format_seconds(out, event->time_ns, TIME_DECIMALS);
	buffer_text(out, " to ");
	if (gap->end_ns == UINT64_MAX)
		buffer_text(out, "the end");
	else
		format_seconds(out, MAX(gap->end_ns, event->time_ns), TIME_DECIMALS);
	buffer_u8(out, '\n');
}

static void put_missed(struct buffer *out, const struct inspected_object *object)
{
	const char *reason = symv_reason_name(object->info.missed);
	buffer_text(out, "missed: ");
	put_object_name(out, object);
	buffer_text(out, ": ");
	format_name(out, object->info.missed_detail ?: reason ?: "the recording ends before it is described");
	buffer_u8(out, '\n');
}

static void put_line(struct buffer *out, const char *prefix, const char *text)
{
	buffer_text(out, prefix);
	format_name(out, text);
	buffer_u8(out, '\n');
}

void inspection_format_check(struct buffer *out, const struct inspection *inspection)
{
	for (size_t i = 0; i < inspection->damage.count; i++)
		put_line(out, "damage: ", inspection->damage.items[i]);
	for (size_t i = 0; i < inspection->gaps.count; i++)
		put_gap(out, &inspection->gaps.items[i]);
	size_t missed = 0;
	for (size_t i = 0; i < inspection->objects.count; i++) {
		if (inspected_object_is_missed(&inspection->objects.items[i])) {
			put_missed(out, &inspection->objects.items[i]);
			missed++;
		}
	}
	for (size_t i = 0; i < inspection->notes.count; i++)
		put_line(out, "note: ", inspection->notes.items[i]);
	format_name(out, inspection->input->recording.name);
	buffer_printf(out, ": %s; gaps: %zu; files missed: %zu\n", inspection->damage.count ? "damaged" : "intact",
		      inspection->gaps.count, missed);
}
