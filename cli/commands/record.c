#include <signal.h>

#include "base/io/text.h"
#include "base/time.h"
#include "cli.h"
#include "commands/record_summary.h"
#include "kernel/watch/freeze.h"
#include "proc/cgroup.h"
#include "record/output/series.h"
#include "record/signals.h"

#define STATUS_OF_SIGTERM (128 + SIGTERM)
#define NEVER UINT64_MAX

extern const struct command record_command;

struct request {
	struct recorder_options options;
	struct string_list event_lists;
	bool no_samples;
	bool no_inherit;
	bool all;
	bool freeze;
	const char *call_graph;
	const char *cgroup;
	uint64_t duration_ns;
	uint64_t rotate_ns;
	uint32_t keep;
	struct pid_list pids;
	char **command; /* NULL if there is none */
};

struct session {
	struct signals signals;
	struct workload workload;
	uint32_t workload_pid;
	bool was_interrupted;
	bool ran_out_of_time;
};

static bool parse_call_graph(const char *text, uint32_t *ret_stack_bytes)
{
	struct span mode = span_of_string(text ?: "dwarf");
	uint64_t bytes = span_is(mode, "fp") ? 0 : DEFAULT_STACK_BYTES;
	if (span_starts_with(mode, "dwarf,")) {
		if (!text_parse_decimal(span_after(mode, strlen("dwarf,")), &bytes) || bytes == 0 ||
		    bytes > PERF_STACK_BYTES_LIMIT)
			return false;
	} else if (!span_is(mode, "dwarf") && !span_is(mode, "fp")) {
		return false;
	}
	*ret_stack_bytes = (uint32_t)(bytes + 7) & ~7U;
	return true;
}

/* Gives STATUS_DONE or STATUS_USAGE. */
static int check_request(struct request *request)
{
	struct recorder_options *options = &request->options;
	int targets = (request->pids.count > 0) + request->all + (request->cgroup != NULL);
	if (targets > 1)
		return cli_usage_error(&record_command, "choose one of -p, -a and --cgroup");
	if (targets == 0 && !request->command)
		return cli_usage_error(&record_command, "name a command after --, or use -p, -a or --cgroup");
	const struct sampling_request *sampling = &options->sampling;
	if (request->no_samples && (sampling->frequency || request->call_graph))
		return cli_usage_error(&record_command, "--no-samples goes with neither -F nor --call-graph");
	if (request->no_samples && (request->event_lists.count || sampling->period || sampling->has_waits))
		return cli_usage_error(&record_command, "--no-samples goes with none of -e, -c and --off-cpu");
	if (sampling->frequency && sampling->period)
		return cli_usage_error(&record_command, "choose one of -F and -c");
	if (request->no_inherit && (request->all || request->cgroup))
		return cli_usage_error(&record_command, "--no-inherit goes with -p or a command");
	if (request->freeze && !request->command)
		return cli_usage_error(&record_command, "--freeze-kallsyms needs a command to freeze it for");
	if (request->duration_ns == 0)
		return cli_usage_error(&record_command, "--duration must be above zero");
	if (request->rotate_ns < SHORTEST_ROTATION_NS)
		return cli_usage_error(&record_command, "--rotate must be at least 0.1 seconds");
	if (request->keep && request->rotate_ns == NEVER)
		return cli_usage_error(&record_command, "--keep needs --rotate");
	if (request->rotate_ns != NEVER && strcmp(options->path, "-") == 0)
		return cli_usage_error(&record_command, "--rotate writes numbered files, so -o must name a file");
	if (!*options->path)
		return cli_usage_error(&record_command, "-o needs a file name");
	options->sampling.copies_deep_stacks = !request->call_graph || strcmp(request->call_graph, "dwarf") == 0;
	if (!parse_call_graph(request->call_graph, &options->stack_bytes))
		return cli_usage_error(&record_command,
				       "--call-graph takes fp, dwarf or dwarf,BYTES with 1 to %d bytes, not '%s'",
				       PERF_STACK_BYTES_LIMIT, request->call_graph);
	options->has_samples = !request->no_samples;
	enum target_kind kind = request->all ? TARGET_MACHINE : request->cgroup ? TARGET_CGROUP : TARGET_PIDS;
	options->target = (struct record_target){
		.kind = targets ? kind : TARGET_COMMAND,
		.pids = request->pids.items,
		.pid_count = request->pids.count,
		.has_descendants = !request->no_inherit,
	};
	return STATUS_DONE;
}

static int failure_status(const struct request *request)
{
	return request->command ? STATUS_RECORDING_FAILED : STATUS_FAILED;
}

static int find_events(const struct request *request, struct event_specs *ret)
{
	for (size_t i = 0; i < request->event_lists.count; i++) {
		auto_error struct symv_error *err = event_specs_add(ret, request->event_lists.items[i]);
		if (err && symv_error_code(err) == SYMV_ERROR_INVALID)
			return cli_usage_error(&record_command, "%s", symv_error_message(err));
		if (cli_status(take_ptr(err)) != STATUS_DONE)
			return failure_status(request);
	}
	return STATUS_DONE;
}

static struct symv_error *fork_workload(const struct request *request, struct session *session, struct buffer *line)
{
	for (char **word = request->command; *word; word++)
		buffer_printf(line, "%s%s", line->size ? " " : "", *word);
	auto_blob struct blob *frozen = NULL;
	if (request->freeze)
		TRY(freeze_prepare(&frozen));
	TRY(workload_fork(&(struct workload_options){ request->command, &session->signals.before, frozen },
			  &session->workload));
	session->workload_pid = (uint32_t)session->workload.pid;
	return NULL;
}

static struct symv_error *record_until_done(const struct request *request, struct session *session,
					    struct series *series)
{
	uint64_t start_ns = monotonic_ns(), end_ns = start_ns + MIN(request->duration_ns, UINT64_MAX - start_ns);
	for (;;) {
		TRY(series_step(series, session->signals.any, end_ns));
		session->was_interrupted = signals_poll(&session->signals, &session->workload);
		bool is_over = request->command ? workload_reap(&session->workload)
						: recorder_has_lost_its_targets(series_current(series));
		if (is_over || session->was_interrupted)
			return NULL;
		session->ran_out_of_time = monotonic_ns() >= end_ns;
		if (session->ran_out_of_time) {
			workload_signal(&session->workload, SIGTERM);
			return NULL;
		}
	}
}

static struct symv_error *record(const struct request *request, struct session *session)
{
	struct recorder_options options = request->options;
	auto_close int cgroup = -1;
	if (request->cgroup)
		TRY(live_cgroup_open(request->cgroup, &cgroup));
	options.target.cgroup = cgroup;
	scoped(buffer_release) struct buffer command_line = { 0 };
	struct series_options files = { options.path, request->rotate_ns == NEVER ? 0 : request->rotate_ns,
					request->keep, session->signals.requests, print_recording_summary };
	auto_series struct series *series = NULL;
	TRY(series_create(&files, &series));
	if (request->command) {
		TRY(fork_workload(request, session, &command_line));
		options.command = buffer_string(&command_line);
	}
	if (options.target.kind == TARGET_COMMAND) {
		options.target.pids = &session->workload_pid;
		options.target.pid_count = 1;
	}

	TRY(series_start(series, &options));
	if (request->command && cli_status(workload_run(&session->workload)) != STATUS_DONE) {
		recorder_undo(series_current(series));
		return NULL;
	}
	TRY(record_until_done(request, session, series));
	recorder_set_command_time(series_current(series), session->workload.cpu_ns);
	return series_finish(series);
}

static int supervise(const struct request *request)
{
	int status = STATUS_DONE, failure = failure_status(request);
	if (request->command && cli_status(workload_find(request->command[0], &status)) != STATUS_DONE)
		return status;
	struct session session = { .signals = { -1, -1 }, .workload = WORKLOAD_NONE };
	bool failed = cli_status(signals_take_over(&session.signals) ?: record(request, &session)) != STATUS_DONE;
	workload_release(&session.workload);
	/* A recording that has failed leaves its command to run to the end. */
	signals_await(&session.signals, &session.workload, session.was_interrupted || session.ran_out_of_time);
	signals_release(&session.signals);
	status = session.workload.status;
	return failed ? failure : session.ran_out_of_time && status == STATUS_OF_SIGTERM ? STATUS_DONE : status;
}

static int run(int argc, char **argv)
{
	struct request request = { .options.path = DEFAULT_CAPTURE_PATH, .duration_ns = NEVER, .rotate_ns = NEVER };
	struct recorder_options *options = &request.options;
	bool is_ignored = false;
	const struct cli_option table[] = {
		{ 'o', "output", OPTION_STRING, &options->path, "FILE",
		  "write here, or to standard output for -; default " DEFAULT_CAPTURE_PATH },
		{ 'F', "frequency", OPTION_COUNT, &options->sampling.frequency, "HZ", "samples a second; default 999" },
		{ 'e', "event", OPTION_STRINGS, &request.event_lists, "EVENT[,EVENT...]",
		  "sample these, by perf's names, in place of CPU time; may be repeated" },
		{ 'c', "count", OPTION_COUNT, &options->sampling.period, "PERIOD",
		  "sample once in so many events, in place of -F" },
		{ 0, "off-cpu", OPTION_FLAG, &options->sampling.has_waits, NULL,
		  "also record where and how long threads wait" },
		{ 0, "no-samples", OPTION_FLAG, &request.no_samples, NULL,
		  "only journal the changes, beside another tool" },
		{ 0, "call-graph", OPTION_STRING, &request.call_graph, "fp|dwarf[,BYTES]",
		  "follow frame pointers, or unwind the stack, or only so many bytes of it; default dwarf" },
		{ 0, "no-python", OPTION_FLAG, &options->sampling.skips_interpreters, NULL,
		  "take only the native frames of Python programs" },
		{ 'g', "stacks", OPTION_FLAG, &is_ignored, NULL, "the default; accepted because perf needs it" },
		{ 0, "kcore", OPTION_FLAG, &options->copy_kernel_code, NULL, "also copy the kernel's code" },
		{ 0, "thin", OPTION_FLAG, &options->thin, NULL, "leave out the files that have a build ID" },
		{ 0, "freeze-kallsyms", OPTION_FLAG, &request.freeze, NULL,
		  "give the command a /proc/kallsyms that never changes" },
		{ 0, "duration", OPTION_SECONDS, &request.duration_ns, "SECONDS",
		  "stop after this long, and end the command" },
		{ 0, "rotate", OPTION_SECONDS, &request.rotate_ns, "SECONDS",
		  "start a new capture this often: NAME.000001.symv, and so on" },
		{ 0, "keep", OPTION_COUNT, &request.keep, "N",
		  "delete all but the newest N captures that were written with --keep" },
		{ 'p', "pid", OPTION_PIDS, &request.pids, "PID[,PID...]",
		  "record these running processes, and their descendants" },
		{ 0, "no-inherit", OPTION_FLAG, &request.no_inherit, NULL,
		  "leave out the descendants of -p or of the command" },
		{ 'a', "all", OPTION_FLAG, &request.all, NULL, "record the whole machine" },
		{ 0, "cgroup", OPTION_STRING, &request.cgroup, "PATH", "record this cgroup, and those below it" },
		{ 0 },
	};
	struct cli_arguments arguments = { .options = table, .operands_end_options = true };
	cli_parse(&record_command, argc, argv, &arguments);
	request.command = arguments.operand_count ? arguments.operands : NULL;
	scoped(event_specs_release) struct event_specs events = { 0 };
	options->sampling.events = &events;
	int status = check_request(&request);
	if (status == STATUS_DONE)
		status = find_events(&request, &events);
	return status == STATUS_DONE ? supervise(&request) : status;
}

const struct command record_command = {
	.name = "record",
	.summary = "Sample stacks, and capture what their addresses mean",
	.usage = "[OPTIONS] [-p PID[,PID...] | -a | --cgroup PATH] [-- COMMAND...]",
	.details = "With -p, -a or --cgroup, a COMMAND only sets how long to record. An earlier capture is kept as "
		   "FILE.old. "
		   "With a COMMAND the status is its own, or 125 if the recording failed.",
	.example = "symvault record -o app.symv -- ./app --its-option",
	.run = run,
};
