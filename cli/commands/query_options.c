#include "commands/query_options.h"

#include <sys/stat.h>

#include "base/io/text.h"

void query_options_init(struct query_options *query)
{
	struct report_opts *opts = &query->opts;
	struct sample_filter *filter = &opts->query.filter;
	*opts = (struct report_opts){ .store = &query->sources.store,
				      .sources = &query->sources.capture,
				      .tell = cli_tell };
	const struct cli_option table[ARRAY_SIZE(query->table)] = {
		{ 'i', "input", OPTION_STRINGS, &query->inputs, "INPUT", "read this recording, as with perf" },
		{ 0, "source-dir", OPTION_STRINGS, &query->source_dirs, "DIR",
		  "show the source files that lie under DIR" },
		{ 0, "no-inlines", OPTION_FLAG, &opts->no_inlines, NULL, "count inlined code as its real function" },
		{ 0, "no-demangle", OPTION_FLAG, &opts->no_demangle, NULL, "keep C++ and Rust names mangled" },
		{ 0, "event", OPTION_STRING, &filter->type, "NAME", "only this event; wall is CPU time and waits" },
		{ 0, "pid", OPTION_PID, &filter->pid, "PID", "only this process" },
		{ 0, "tid", OPTION_PID, &filter->tid, "TID", "only this thread" },
		{ 0, "comm", OPTION_STRING, &filter->comm, "NAME", "only threads with this name" },
		{ 0, "cgroup", OPTION_STRING, &filter->cgroup, "PATH",
		  "only this cgroup and those below; or part of a path" },
		{ 0, "since", OPTION_STRING, &query->since, "SECONDS", "from this time; +1.5 counts from the start" },
		{ 0, "until", OPTION_STRING, &query->until, "SECONDS", "up to this time" },
		{ 0, "focus", OPTION_STRING, &opts->query.focus, "REGEX", "only stacks that have a matching frame" },
		{ 0, "ignore", OPTION_STRING, &opts->query.ignore, "REGEX", "no stack that has a matching frame" },
		{ 0, "no-idle", OPTION_FLAG, &opts->query.no_idle, NULL, "leave out the threads that never ran" },
	};
	memcpy(query->table, table, sizeof(table));
}

static int choose_inputs(const struct command *command, struct report_opts *opts, struct string_list named)
{
	static const char *usual;
	if (named.count && opts->inputs.count)
		return cli_usage_error(command, "name the inputs either with -i or without it");
	if (named.count)
		opts->inputs = (struct report_inputs){ named.items, named.count };
	if (opts->inputs.count)
		return STATUS_DONE;
	usual = input_find_usual();
	opts->inputs = (struct report_inputs){ &usual, 1 };
	return usual ? STATUS_DONE
		     : cli_usage_error(command,
				       "this folder has no capture.symv, perf.data or trace.dat: name a recording");
}

static int parse_bound(const struct command *command, const char *option, const char *text, struct time_bound *ret)
{
	struct span seconds = text_trim(span_of_string(text));
	*ret = (struct time_bound){ .is_set = text != NULL, .is_relative = span_starts_with(seconds, "+") };
	if (!text || text_parse_seconds(span_after(seconds, ret->is_relative), &ret->time_ns))
		return STATUS_DONE;
	return cli_usage_error(command, "%s takes seconds, such as 812.337 or +1.5, not '%s'", option, text);
}

static int choose_times(const struct command *command, struct query_options *query)
{
	struct sample_filter *filter = &query->opts.query.filter;
	int status = parse_bound(command, "--since", query->since, &filter->since)
			     ?: parse_bound(command, "--until", query->until, &filter->until);
	if (!status && filter->until.is_set && filter->since.is_relative == filter->until.is_relative &&
	    filter->since.time_ns > filter->until.time_ns)
		return cli_usage_error(command, "--since is later than --until");
	return status;
}

static int check_source_dirs(const struct command *command, struct string_list dirs)
{
	struct stat status;
	for (size_t i = 0; i < dirs.count; i++)
		if (stat(dirs.items[i], &status) != 0 || !S_ISDIR(status.st_mode))
			return cli_usage_error(command, "--source-dir takes a folder, and %s is none", dirs.items[i]);
	return STATUS_DONE;
}

int query_options_run(const struct command *command, struct query_options *query, char **inputs, size_t input_count)
{
	struct report_opts *opts = &query->opts;
	opts->inputs = (struct report_inputs){ (const char *const *)inputs, input_count };
	opts->source_dirs = query->source_dirs.items;
	int status = choose_times(command, query) ?: check_source_dirs(command, query->source_dirs)
					  ?: choose_inputs(command, opts, query->inputs);
	if (status != STATUS_DONE)
		return status;
	bool damaged = false;
	status = cli_status(report_run(opts, &damaged));
	return status == STATUS_DONE && damaged ? STATUS_DAMAGED : status;
}
