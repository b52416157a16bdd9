#include "tools/report.h"

#include "annotate/annotate.h"
#include "base/io/text.h"
#include "identity/identity.h"
#include "input/waits/waits.h"
#include "output/choices.h"
#include "profile/query/event_name.h"
#include "tools/overwrite.h"

enum {
	SUMMARY_GROUP_LIMIT = 6,
	OUTPUT_MODE = 0666,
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
	struct annotator *annotator;
};

static void report_release(struct report *report)
{
	annotator_destroy(report->annotator);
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

/* Otherwise the scheduler's tracepoints are shown as the events that they are. */
static bool asks_for_waits(const struct report_opts *opts)
{
	const char *event = opts->query.filter.type;
	if (event)
		return strcmp(event, EVENT_NAME_OFF_CPU) == 0 || strcmp(event, EVENT_NAME_WALL) == 0;
	return opts->query.no_idle || grouping_has(&opts->view.grouping, GROUP_STATE) ||
	       grouping_has(&opts->view.grouping, GROUP_WAKER);
}

static struct symv_error *prepare_waits(const struct report_opts *opts, struct input *input)
{
	const struct sample_filter *filter = &opts->query.filter;
	if (input->recording.has_wait_totals && (filter->since.is_set || filter->until.is_set))
		notice_warn(input->notices,
			    "%s: perf's totals of waiting have no time, so --since and --until leave them out",
			    input->recording.name);
	return asks_for_waits(opts) ? input_derive_waits(input) : NULL;
}

static struct symv_error *open_side(struct report *report, struct report_inputs inputs, struct report_side *side)
{
	while_doing(&report->store->notices, "Reading mappings");
	if (!array_reserve(&side->captures, inputs.count))
		return error_no_memory();
	for (size_t i = 0; i < inputs.count; i++) {
		TRY(capture_create_for_recording(report->store, inputs.paths[i], report->with, report->opts->sources,
						 &side->captures.items[i]));
		side->captures.count++;
		TRY(prepare_waits(report->opts, side->captures.items[i]->input));
	}
	return NULL;
}

/* A misspelt event would otherwise give an empty report, and wall time without one of its parts a false one. */
static struct symv_error *check_event_filter(const struct query *query, const struct profile *profile)
{
	const char *wanted = query->filter.type;
	const struct recording *recording = profile->recordings[0];
	bool wants_wall = wanted && strcmp(wanted, EVENT_NAME_WALL) == 0;
	if (!wanted || (wants_wall ? profile_has_wall_time(profile) : profile->type_count > 0))
		return NULL;
	scoped(buffer_release) struct buffer known = { 0 };
	format_event_choices(&known, recording);
	if (wants_wall)
		return error_new(SYMV_ERROR_INVALID,
				 "%s: wall time needs both CPU time and waits, and it has %s; record with --off-cpu",
				 recording->name, buffer_string(&known));
	return error_new(SYMV_ERROR_INVALID, "%s: no event is named %s; it has %s", recording->name, wanted,
			 buffer_string(&known));
}

static struct time_range time_recorded(const struct report_side *side)
{
	struct time_range range = { UINT64_MAX, 0 };
	for (size_t i = 0; i < side->captures.count; i++) {
		const struct recording *recording = side->captures.items[i]->recording;
		range = (struct time_range){ MIN(range.start_ns, recording->start_ns),
					     MAX(range.end_ns, recording->end_ns) };
	}
	return range;
}

static uint64_t batch_flags_of(const struct report_opts *opts)
{
	return (opts->no_inlines ? SYMV_BATCH_NO_INLINES : 0U) | (opts->no_demangle ? SYMV_BATCH_NO_DEMANGLE : 0U);
}

static struct symv_error *build_profile(struct report *report, const struct output_format *format,
					struct report_side *side)
{
	const struct report_opts *opts = report->opts;
	struct profile_opts profile_opts = {
		.filter = opts->query.filter,
		.recorded = time_recorded(side),
		.batch_flags = batch_flags_of(opts),
		.keep_samples = format->traits & OUTPUT_NEEDS_SAMPLES,
		.folds_interpreters = format->traits & OUTPUT_FOLDS_INTERPRETERS && !opts->with_interpreter_frames,
		.needed_function = opts->annotated,
		.keep_text = format->traits & OUTPUT_NEEDS_TEXT,
	};
	const struct grouping *grouping = &opts->view.grouping;
	if (!opts->view.lines && !grouping_has(grouping, GROUP_LINE) && !grouping_has(grouping, GROUP_FILE) &&
	    !(format->traits & OUTPUT_NEEDS_LINES))
		profile_opts.batch_flags |= SYMV_BATCH_NO_LINES;
	TRY(profile_builder_create(report->store, &profile_opts, &side->builder));
	for (size_t i = 0; i < side->captures.count; i++)
		TRY(profile_builder_add(side->builder, side->captures.items[i]));
	TRY(profile_builder_finish(side->builder, &side->profile));
	return check_event_filter(&opts->query, side->profile);
}

static struct symv_error *annotate(struct report *report, const struct output_format *format, struct annotations *ret)
{
	const struct report_opts *opts = report->opts;
	if ((!opts->annotated && !(format->traits & OUTPUT_SHOWS_CODE)) || report->result.events.list.count == 0)
		return NULL;
	while_doing(&report->store->notices, "Reading source and instructions");
	const struct annotate_opts annotate_opts = { .source_dirs = opts->source_dirs,
						     .batch_flags = batch_flags_of(opts),
						     .with_instructions = opts->with_instructions,
						     .is_shared = !opts->annotated };
	TRY(annotator_create(report->store, &annotate_opts, &report->result, &report->annotator));
	return opts->annotated ? annotate_function(report->annotator, opts->annotated, ret)
			       : annotate_hottest(report->annotator, ret);
}

static const struct output_format *default_format(const struct report *report)
{
	const struct report_side *side = &report->sides[SIDE_NEW];
	enum recording_format common = side->captures.items[0]->recording->format;
	for (size_t i = 0; i < side->captures.count; i++)
		if (report->opts->base.count || side->captures.items[i]->recording->format != common)
			common = RECORDING_NONE;
	if (common == RECORDING_CORE)
		return output_format_named("threads");
	return output_format_named(common == RECORDING_TRACE_DAT && !asks_for_waits(report->opts) ? "trace" : "top");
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

static struct symv_error *tell_why_empty(const struct report *report, bool damaged)
{
	const struct report_opts *opts = report->opts;
	bool told;
	TRY(choices_visit(&opts->query, report->sides[SIDE_NEW].profile, opts->tell, opts->context, &told));
	if (!told && damaged)
		opts->tell(opts->context, "no samples are intact", NULL);
	else if (!told)
		opts->tell(opts->context, "the recording has no samples",
			   "a snapshot, or a capture made with --no-samples, is for --with");
	return NULL;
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
	const struct profile *profile = report->result.profiles[SIDE_NEW];
	tell_of_unused_file(report);
	if (profile->count_count == 0)
		TRY(tell_why_empty(report, damaged));
	/* What other functions lack would bury what this one does. */
	if (opts->annotated)
		return NULL;
	TRY(summary_visit(profile, SUMMARY_GROUP_LIMIT, opts->tell, opts->context));
	const struct profile *base = report->result.profiles[SIDE_BASE];
	return base ? summary_visit(base, SUMMARY_GROUP_LIMIT, tell_of_base, report) : NULL;
}

/* What goes to standard output may come to the same terminal, and there it shows its own progress. */
static struct symv_error *write_output(struct report *report, const struct output_format *format,
				       const struct output_request *request, struct writer *writer)
{
	while_doing(writer->target ? &report->store->notices : NULL, "Writing");
	TRY(format->write(request, writer));
	return writer_flush(writer);
}

struct symv_error *report_run(const struct report_opts *opts, bool *ret_damaged)
{
	scoped(report_release) struct report report = { .opts = opts };
	auto_writer struct writer *writer = NULL;
	TRY(query_check(&opts->query));
	TRY(check_output(opts));
	TRY(symv_store_create(opts->store, &report.store));
	if (opts->sources->path)
		TRY(symv_capture_create(report.store, opts->sources, &report.with));
	TRY(open_side(&report, opts->inputs, &report.sides[SIDE_NEW]));
	TRY(open_side(&report, opts->base, &report.sides[SIDE_BASE]));
	TRY(writer_create(opts->output, OUTPUT_MODE, &writer));

	const struct output_format *format = opts->format ? opts->format : default_format(&report);
	TRY(build_profile(&report, format, &report.sides[SIDE_NEW]));
	if (opts->base.count)
		TRY(build_profile(&report, format, &report.sides[SIDE_BASE]));
	const struct profile *const profiles[] = { report.sides[SIDE_NEW].profile, report.sides[SIDE_BASE].profile };
	TRY(query_run(&opts->query, profiles, &report.store->notices, &report.result));
	struct output_request request = opts->view;
	request.result = &report.result;
	request.threads = report.store->threads;
	TRY(annotate(&report, format, &request.annotations));
	TRY(write_output(&report, format, &request, writer));
	*ret_damaged = tell_damage(&report);
	TRY(tell_summary(&report, *ret_damaged));
	/* Last, so that no failure follows the replacing of an earlier file. */
	return writer_finish(writer);
}
