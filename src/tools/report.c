#include "tools/report.h"

#include <sys/stat.h>

#include "output/events.h"

enum {
	SUMMARY_GROUP_LIMIT = 6,
	LISTED_EVENT_LIMIT = 12,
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
};

static void report_release(struct report *report)
{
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

static bool same_file(const char *a, const char *b)
{
	struct stat x;
	struct stat y;
	return a && b && stat(a, &x) == 0 && stat(b, &y) == 0 && S_ISREG(x.st_mode) && x.st_dev == y.st_dev &&
	       x.st_ino == y.st_ino;
}

static struct symv_error *refuse_to_overwrite_input(const struct report_opts *opts)
{
	const struct symv_capture_opts *sources = opts->sources;
	const char *named[] = { sources->path, sources->elf, sources->kallsyms, sources->modules, sources->vmlinux };
	const struct report_inputs lists[] = { opts->inputs, opts->base, { named, ARRAY_SIZE(named) } };
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		for (size_t j = 0; j < lists[i].count; j++) {
			if (same_file(opts->output, lists[i].paths[j]))
				return error_new(SYMV_ERROR_INVALID,
						 "%s: it is one of the inputs; give -o another name", opts->output);
		}
	}
	return NULL;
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
		.filter = opts->filter,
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
	const char *wanted = report->opts->filter.type;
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

static struct symv_error *tell_summary(struct report *report)
{
	const struct report_opts *opts = report->opts;
	const struct profile *profile = report->sides[SIDE_NEW].profile;
	const struct sample_filter *filter = &opts->filter;
	bool filtered =
		filter->type || filter->pid || filter->comm || filter->cgroup || filter->since_ns || filter->until_ns;
	if (profile->count_count == 0 && filtered)
		opts->tell(opts->context, "no samples match the selection",
			   "--format script without it shows each sample's command, pid, time and event");
	else if (profile->count_count == 0)
		opts->tell(opts->context, "the recording has no samples",
			   "a snapshot, or a capture made with --no-samples, is for --with");
	TRY(summary_visit(profile, SUMMARY_GROUP_LIMIT, opts->tell, opts->context));
	const struct profile *base = report->sides[SIDE_BASE].profile;
	return base ? summary_visit(base, SUMMARY_GROUP_LIMIT, tell_of_base, report) : NULL;
}

struct symv_error *report_run(const struct report_opts *opts, bool *ret_damaged)
{
	scoped(report_release) struct report report = { .opts = opts };
	auto_writer struct writer *writer = NULL;
	TRY(refuse_to_overwrite_input(opts));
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
	const struct output_request request = {
		.profile = report.sides[SIDE_NEW].profile,
		.base = report.sides[SIDE_BASE].profile,
		.lines = opts->lines,
		.row_limit = opts->row_limit,
		.threads = report.store->threads,
		.notices = &report.store->notices,
	};
	TRY(format->write(&request, writer));
	TRY(writer_flush(writer));
	*ret_damaged = tell_damage(&report);
	TRY(tell_summary(&report));
	/* Last, so that no failure follows the replacing of an earlier file. */
	return writer_finish(writer);
}
