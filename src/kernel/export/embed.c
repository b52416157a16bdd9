#include "kernel/export/embed.h"

#include <inttypes.h>

#include "base/io/file.h"
#include "input/trace/copy.h"
#include "input/trace/input.h"
#include "kernel/describe.h"
#include "kernel/export/embed_table.h"
#include "kernel/format/kallsyms.h"
#include "tools/overwrite.h"

struct job {
	struct symv_store *store;
	struct symv_capture *with;
	struct symv_capture *trace;
	struct buffer table;
};

static void job_release(struct job *job)
{
	buffer_release(&job->table);
	symv_capture_destroy(job->trace);
	symv_capture_destroy(job->with);
	symv_store_destroy(job->store);
}

static struct symv_error *check_saved_table(const struct recording *trace, struct blob *text, bool force)
{
	scoped(kernel_layout_release) struct kernel_layout layout = { 0 };
	TRY(kernel_layout_parse(text, span_of(NULL, 0), &layout));
	if (layout.restricted)
		return error_new(SYMV_ERROR_INVALID, KERNEL_RESTRICTED_ADVICE);
	if (force)
		return NULL;
	/* trace-cmd gives an address the nearest name below it, however far that is. */
	if (!layout.anchor || !layout.landmarks.etext)
		return error_new(SYMV_ERROR_MISMATCH,
				 "it does not list %s, so it is only a part of a table, which would give wrong names; "
				 "give the whole table, or use --force",
				 layout.anchor ? "_etext" : "_text");
	uint64_t ours = trace->kernel_text_address, theirs = layout.landmarks.text;
	if (!ours || !theirs || ours == theirs)
		return NULL;
	return error_new(SYMV_ERROR_MISMATCH,
			 "_text is at 0x%" PRIx64 ", but in %s at 0x%" PRIx64
			 "; give that boot's table, or use --force",
			 theirs, trace->name, ours);
}

/* Every line is kept, but as the kernel would write it: trace-cmd stops at the first one that is not. */
static struct symv_error *take_saved_table(struct job *job, const struct symv_capture_opts *sources)
{
	const struct recording *trace = job->trace->recording;
	auto_blob struct blob *text = NULL;
	TRY(blob_open_text(sources->kallsyms, BLOB_MAP, &text));
	struct symv_error *err = check_saved_table(trace, text, sources->flags & SYMV_CAPTURE_FORCE);
	if (err)
		return error_context(err, "%s", file_display_name(sources->kallsyms));
	if (!trace->kernel_text_address)
		notice_warn(&job->store->notices,
			    "%s has no address of _text to check the table against; it is taken as given", trace->name);
	struct kallsyms_reader reader = { .rest = blob_bytes(text) };
	for (struct kallsyms_line line; kallsyms_next(&reader, &line);) {
		line.type = line.type ?: '?';
		if (line.name.size)
			kallsyms_format(&job->table, &line);
	}
	return buffer_check(&job->table);
}

static struct symv_error *make_table(struct job *job, const struct embed_opts *opts)
{
	const struct symv_capture_opts *sources = opts->sources;
	bool is_saved_table = sources->kallsyms && !sources->path;
	struct symv_capture_opts none = { .size = sizeof(none) };
	TRY(symv_store_create(opts->store, &job->store));
	if (sources->path)
		TRY(symv_capture_create(job->store, sources, &job->with));
	TRY(capture_create_for_recording(job->store, opts->trace, job->with, is_saved_table ? &none : sources,
					 &job->trace));
	if (job->trace->recording->format != RECORDING_TRACE_DAT)
		return error_new(SYMV_ERROR_INVALID, "%s: not a trace.dat; embed is for trace-cmd's files",
				 job->trace->recording->name);
	return is_saved_table ? take_saved_table(job, sources) : embed_table_build(job->trace, job->with, &job->table);
}

struct symv_error *embed(const struct embed_opts *opts, struct arena *arena, const char **ret_damage)
{
	TRY(refuse_to_overwrite(opts->output, &opts->trace, 1));
	TRY(refuse_to_overwrite_sources(opts->output, opts->sources));
	TRY(refuse_to_overwrite_recording(opts->output, RECORDING_TRACE_DAT));
	scoped(job_release) struct job job = { 0 };
	TRY(make_table(&job, opts));
	auto_writer struct writer *writer = NULL;
	/* It shows where the kernel is in memory. */
	TRY(writer_create(opts->output, 0600, &writer));
	if (isatty(writer->fd))
		return error_new(SYMV_ERROR_INVALID, "a trace.dat is not for a terminal; give -o a file");
	TRY(trace_copy_with_kallsyms(trace_input_file(job.trace->input), buffer_span(&job.table), writer));
	*ret_damage = symv_capture_damage(job.trace) ?: job.with ? symv_capture_damage(job.with) : NULL;
	return arena_own_string(arena, ret_damage) ? writer_finish(writer) : error_no_memory();
}
