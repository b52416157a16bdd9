#include "input/perf/input.h"

#include <dirent.h>
#include <errno.h>

#include "base/io/text.h"
#include "input/perf/events/events.h"
#include "input/perf/off_cpu.h"

struct perf_input {
	struct input input;
	struct perf_file file;
	struct perf_scan scan;
	struct trace_formats formats;
};

static struct perf_input *perf_of(const struct input *input)
{
	return container_of(input, struct perf_input, input);
}

static struct symv_error *read_trace_formats(struct perf_input *perf)
{
	struct cursor c = perf_file_feature(&perf->file, FEATURE_TRACING_DATA);
	if (!cursor_remaining(&c))
		return NULL;
	trace_formats_read_start(&perf->formats, &c);
	TRY(trace_formats_read_all(&perf->formats, &c));
	if (cursor_failed(&c))
		input_note_damage(&perf->input, "the formats of its tracepoints are damaged");
	return NULL;
}

/* Without an index of IDs, the sign of `perf record -a` is that it lists the kernel's own threads. */
static bool lists_kernel_threads(const struct perf_scan *scan)
{
	for (size_t i = 0; i < scan->changes.count && scan->changes.items[i].is_listed; i++) {
		const struct perf_record *record = &scan->changes.items[i].record;
		if (record->header.type == PERF_RECORD_COMM && strcmp(record->comm, "kthreadd") == 0)
			return true;
	}
	return false;
}

/* Whether some event reported the kernel's symbols on every CPU, whatever task ran there. */
static bool saw_all_processes(const struct perf_input *perf)
{
	const struct perf_file *file = &perf->file;
	size_t cpus = 0;
	for (size_t i = 0; i < file->attrs.count; i++) {
		const struct perf_attr *attr = &file->attrs.items[i];
		if (attr->flags & ATTR_KSYMBOL)
			cpus = MAX(cpus, file->has_id_index ? attr->cpu_wide_id_count : attr->id_count);
	}
	uint32_t online = perf_online_cpu_count(file);
	return online && cpus >= online && !perf_is_of_cgroups(file) &&
	       (file->has_id_index || lists_kernel_threads(&perf->scan));
}

static struct perf_samples samples_of(struct input *input)
{
	const struct perf_input *perf = perf_of(input);
	return (struct perf_samples){ input, &perf->file, &perf->scan, &perf->formats };
}

static struct symv_error *read_events(struct input *input, struct event_sink *sink)
{
	struct perf_input *perf = perf_of(input);
	if (perf->file.features[FEATURE_DIRECTORY].size && perf->file.parts.count == 1)
		input_note_damage(input, "its samples are in the files data.N of a folder; name that folder");
	TRY(perf_scan_file(input, &perf->file, &perf->scan));
	TRY(perf_drop_late_listings(&perf->scan));
	TRY(read_trace_formats(perf));
	TRY(perf_describe_recording(&perf->file, &perf->formats, input));
	input->recording.start_ns = perf->scan.first_ns;
	input->recording.end_ns = perf->scan.last_ns;
	input->recording.all_processes = saw_all_processes(perf);
	struct perf_samples samples = samples_of(input);
	TRY(perf_off_cpu_describe(&samples));

	scoped(perf_build_ids_release) struct perf_build_ids build_ids = { 0 };
	TRY(perf_build_ids_read(&perf->file, &build_ids));
	input->recording.kernel_build_id = build_ids.kernel;
	struct perf_source source = { input, &perf->file, &perf->scan, &build_ids, sink };
	bool contradicted = false;
	TRY(perf_emit_kernel(&source));
	TRY(perf_emit_generated_code(&source, &contradicted));
	TRY(perf_emit_processes(&source));
	return perf_emit_gaps(&source, contradicted);
}

static struct symv_error *feed_printer(struct input *input, struct trace_printer *printer)
{
	struct perf_samples samples = samples_of(input);
	return perf_samples_feed(&samples, printer);
}

static struct symv_error *read_samples(struct input *input, struct sample_sink *sink)
{
	struct perf_samples samples = samples_of(input);
	return perf_samples_read(&samples, feed_printer, sink);
}

static struct symv_error *read_schedule(struct input *input, struct schedule *schedule)
{
	struct perf_samples samples = samples_of(input);
	return perf_read_schedule(&samples, schedule);
}

static void destroy(struct input *input)
{
	struct perf_input *perf = perf_of(input);
	trace_formats_release(&perf->formats);
	perf_scan_release(&perf->scan);
	perf_file_release(&perf->file);
}

struct symv_error *perf_input_open(struct blob *file, const char *name, struct notices *notices, struct input **ret)
{
	static const struct input_ops ops = { .read_events = read_events,
					      .read_samples = read_samples,
					      .destroy = destroy,
					      .read_schedule = read_schedule };
	auto_input struct input *input = input_allocate(sizeof(struct perf_input), &ops, name, notices);
	if (!input)
		return error_no_memory();
	input->recording.format = RECORDING_PERF_DATA;
	struct perf_input *perf = perf_of(input);
	TRY(perf_file_parse(file, input->recording.name, &perf->file));
	if (perf->file.damage)
		input_note_damage(input, "%s", perf->file.damage);
	*ret = take_ptr(input);
	return NULL;
}

static struct symv_error *open_in_folder(const char *folder, const char *name, enum blob_access access,
					 struct blob **ret)
{
	scoped(buffer_release) struct buffer path = { 0 };
	buffer_printf(&path, "%s/%s", folder, name);
	const char *text = buffer_string(&path);
	TRY(buffer_check(&path));
	return blob_open(text, access, ret);
}

static int is_part(const struct dirent *entry)
{
	struct span name = span_of_string(entry->d_name);
	uint64_t number;
	return span_starts_with(name, "data.") && text_parse_decimal(span_after(name, strlen("data.")), &number);
}

static struct symv_error *add_part(struct perf_file *file, const char *name, enum blob_access access)
{
	auto_blob struct blob *part = NULL;
	TRY(open_in_folder(file->name, name, access, &part));
	return perf_file_add_part(file, part);
}

static struct symv_error *add_parts(struct perf_file *file, enum blob_access access)
{
	auto_free struct dirent **entries = NULL;
	int count = scandir(file->name, &entries, is_part, versionsort);
	struct symv_error *err = count < 0 ? error_os(errno, "%s", file->name) : NULL;
	for (int i = 0; i < count; i++) {
		if (!err)
			err = add_part(file, entries[i]->d_name, access);
		free(entries[i]);
	}
	return err;
}

struct symv_error *perf_input_open_folder(const char *path, enum blob_access access, struct notices *notices,
					  struct input **ret)
{
	auto_blob struct blob *data = NULL;
	auto_error struct symv_error *err = open_in_folder(path, "data", access, &data);
	if (err && symv_error_errno(err) != ENOENT)
		return take_ptr(err);
	if (!perf_file_has_magic(blob_bytes(data)))
		return error_new(SYMV_ERROR_INVALID, "%s: is a folder, and not one that perf record made; name a file",
				 path);
	auto_input struct input *input = NULL;
	TRY(perf_input_open(data, path, notices, &input));
	TRY(add_parts(&perf_of(input)->file, access));
	*ret = take_ptr(input);
	return NULL;
}
