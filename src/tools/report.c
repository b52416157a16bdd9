#include "tools/report.h"

#include "base/io/format.h"
#include "base/io/text.h"
#include "identity/identity.h"
#include "tools/overwrite.h"

enum {
	SUMMARY_GROUP_LIMIT = 6,
	LISTED_EVENT_LIMIT = 12,
	OUTPUT_MODE = 0666,
	TIME_DECIMALS = 3,
};

/* The recordings that merge into one profile. */
struct report_side {
	ARRAY(struct symv_capture *) captures;
	struct profile_builder *builder;
	const struct profile *profile;
};

struct report {
	const struct report_opts *opts;
	struct symv_store *store;
	struct symv_capture *with;
	struct report_side sides[SIDE_COUNT];
	struct query_result result;
};

static void report_release(struct report *report)
{
	query_result_release(&report->result);
	for (enum side i = 0; i < SIDE_COUNT; i++) {
		struct report_side *side = &report->sides[i];
		profile_builder_destroy(side->builder);
		for (size_t j = 0; j < side->captures.count; j++)
			symv_capture_destroy(side->captures.items[j]);
		free(side->captures.items);
	}
	symv_capture_destroy(report->with);
	symv_store_destroy(report->store);
}

static struct symv_error *check_output(const struct report_opts *opts)
{
	TRY(refuse_to_overwrite(opts->output, opts->inputs.paths, opts->inputs.count));
	TRY(refuse_to_overwrite(opts->output, opts->base.paths, opts->base.count));
	TRY(refuse_to_overwrite_sources(opts->output, opts->sources));
	return refuse_to_overwrite_recording(opts->output, RECORDING_NONE);
}

static struct symv_error *open_side(struct report *report, struct report_inputs inputs, struct report_side *side)
{
	if (!array_reserve(&side->captures, inputs.count))
		return error_no_memory();
	for (size_t i = 0; i < inputs.count; i++) {
		TRY(capture_create_for_recording(report->store, inputs.paths[i], report->with, report->opts->sources,
						 &side->captures.items[i]));
		side->captures.count++;
	}
	return NULL;
}

static struct symv_error *build_profile(struct report *report, const struct output_format *format,
					struct report_side *side)
{
	const struct report_opts *opts = report->opts;
	struct profile_opts profile_opts = {
		.filter = opts->query.filter,
		.keep_samples = format->traits & OUTPUT_NEEDS_SAMPLES,
		.keep_text = format->traits & OUTPUT_NEEDS_TEXT,
	};
	if (opts->no_inlines)
		profile_opts.batch_flags |= SYMV_BATCH_NO_INLINES;
	if (opts->no_demangle)
		profile_opts.batch_flags |= SYMV_BATCH_NO_DEMANGLE;
	if (!opts->lines && !(format->traits & OUTPUT_NEEDS_LINES))
		profile_opts.batch_flags |= SYMV_BATCH_NO_LINES;
	TRY(profile_builder_create(report->store, &profile_opts, &side->builder));
	for (size_t i = 0; i < side->captures.count; i++)
		TRY(profile_builder_add(side->builder, side->captures.items[i]));
	return profile_builder_finish(side->builder, &side->profile);
}

static const struct output_format *default_format(const struct report *report)
{
	const struct report_side *side = &report->sides[SIDE_NEW];
	bool all_traces = report->opts->base.count == 0;
	for (size_t i = 0; i < side->captures.count; i++)
		all_traces &= side->captures.items[i]->recording->format == RECORDING_TRACE_DAT;
	const struct output_format *format = all_traces ? output_format_named("trace") : NULL;
	return format ? format : output_format_named("top");
}

/* A misspelt event would otherwise give an empty report. */
static struct symv_error *check_event_filter(const struct report *report)
{
	const char *wanted = report->opts->query.filter.type;
	const struct profile *profile = report->sides[SIDE_NEW].profile;
	if (!wanted || profile->type_count)
		return NULL;
	const struct recording *recording = profile->recordings[0];
	scoped(buffer_release) struct buffer known = { 0 };
	for (size_t i = 0; i < MIN(recording->sample_type_count, LISTED_EVENT_LIMIT); i++)
		buffer_printf(&known, "%s%s", i ? ", " : "", recording->sample_types[i].name);
	if (recording->sample_type_count > LISTED_EVENT_LIMIT)
		buffer_text(&known, " and more");
	return error_new(SYMV_ERROR_INVALID, "%s: no event is named %s; it has %s", recording->name, wanted,
			 known.size ? buffer_string(&known) : "none");
}

static bool tell_damage_of(const struct report_opts *opts, const struct symv_capture *capture)
{
	const char *damage = capture ? capture->recording->damage : NULL;
	if (damage)
		opts->tell(opts->context, damage, NULL);
	return damage != NULL;
}

static bool tell_damage(const struct report *report)
{
	bool damaged = tell_damage_of(report->opts, report->with);
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		for (size_t i = 0; i < report->sides[side].captures.count; i++)
			damaged |= tell_damage_of(report->opts, report->sides[side].captures.items[i]);
	}
	return damaged;
}

static void tell_of_base(void *context, const char *finding, const char *remedy)
{
	const struct report *report = context;
	scoped(buffer_release) struct buffer text = { 0 };
	buffer_printf(&text, "in the base: %s", finding);
	report->opts->tell(report->opts->context, buffer_string(&text), remedy);
}

static void tell_of_time_span(const struct report_opts *opts, const struct profile *profile)
{
	uint64_t start_ns = UINT64_MAX, end_ns = 0;
	for (size_t i = 0; i < profile->recording_count; i++) {
		start_ns = MIN(start_ns, profile->recordings[i]->start_ns);
		end_ns = MAX(end_ns, profile->recordings[i]->end_ns);
	}
	scoped(buffer_release) struct buffer remedy = { 0 };
	buffer_text(&remedy, "--since and --until are on the input's clock, where it runs from ");
	format_seconds(&remedy, start_ns, TIME_DECIMALS);
	buffer_text(&remedy, " to ");
	format_seconds(&remedy, end_ns, TIME_DECIMALS);
	opts->tell(opts->context, "no samples match the selection", buffer_string(&remedy));
}

static void tell_why_empty(const struct report_opts *opts, const struct profile *profile, bool damaged)
{
	const struct sample_filter *filter = &opts->query.filter;
	if (filter->since_ns || filter->until_ns)
		tell_of_time_span(opts, profile);
	else if (filter->type || filter->pid || filter->comm || filter->cgroup)
		opts->tell(opts->context, "no samples match the selection",
			   "--format script without it shows each sample's command, pid, time and event");
	else if (damaged)
		opts->tell(opts->context, "no samples are intact", NULL);
	else
		opts->tell(opts->context, "the recording has no samples",
			   "a snapshot, or a capture made with --no-samples, is for --with");
}

/* A file without a build ID can match by its contents, and one with the recorded name has a warning of its own. */
static bool may_have_mapped(const struct symv_capture *capture, const struct elf *file)
{
	for (size_t i = 1; capture && i < capture->object_count; i++) {
		const struct object_info *info = capture->objects[i].info;
		bool fits = file->build_id.size ? build_id_matches(info->build_id, file->build_id)
						: digest_known(&info->content_digest) && !info->build_id.size;
		if (fits || (info->name && strcmp(path_basename(info->name), path_basename(file->name)) == 0))
			return true;
	}
	return false;
}

static void tell_of_unused_file(const struct report *report)
{
	const struct elf *file = report->sides[SIDE_NEW].captures.items[0]->given_file.elf;
	bool used = !file || may_have_mapped(report->with, file);
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		for (size_t i = 0; !used && i < report->sides[side].captures.count; i++)
			used = may_have_mapped(report->sides[side].captures.items[i], file);
	}
	if (!used)
		notice_warn(
			&report->store->notices,
			"%s is left unused: no recorded file has its build ID or its name; symvault info lists them",
			file->name);
}

static struct symv_error *tell_summary(struct report *report, bool damaged)
{
	const struct report_opts *opts = report->opts;
	const struct profile *profile = report->sides[SIDE_NEW].profile;
	tell_of_unused_file(report);
	if (profile->count_count == 0)
		tell_why_empty(opts, profile, damaged);
	TRY(summary_visit(profile, SUMMARY_GROUP_LIMIT, opts->tell, opts->context));
	const struct profile *base = report->sides[SIDE_BASE].profile;
	return base ? summary_visit(base, SUMMARY_GROUP_LIMIT, tell_of_base, report) : NULL;
}

struct symv_error *report_run(const struct report_opts *opts, bool *ret_damaged)
{
	scoped(report_release) struct report report = { .opts = opts };
	auto_writer struct writer *writer = NULL;
	TRY(check_output(opts));
	TRY(symv_store_create(opts->store, &report.store));
	if (opts->sources->path)
		TRY(symv_capture_create(report.store, opts->sources, &report.with));
	TRY(open_side(&report, opts->inputs, &report.sides[SIDE_NEW]));
	TRY(open_side(&report, opts->base, &report.sides[SIDE_BASE]));
	TRY(writer_create(opts->output, OUTPUT_MODE, &writer));

	const struct output_format *format = opts->format ? opts->format : default_format(&report);
	TRY(build_profile(&report, format, &report.sides[SIDE_NEW]));
	TRY(check_event_filter(&report));
	if (opts->base.count)
		TRY(build_profile(&report, format, &report.sides[SIDE_BASE]));
	const struct profile *const profiles[] = { report.sides[SIDE_NEW].profile, report.sides[SIDE_BASE].profile };
	TRY(query_run(profiles, &report.store->notices, &report.result));
	const struct output_request request = { .result = &report.result,
						.lines = opts->lines,
						.row_limit = opts->row_limit };
	TRY(format->write(&request, writer));
	TRY(writer_flush(writer));
	*ret_damaged = tell_damage(&report);
	TRY(tell_summary(&report, *ret_damaged));
	/* Last, so that no failure follows the replacing of an earlier file. */
	return writer_finish(writer);
}
