/* symvault log */
#include "log/log.h"

#include "base/io/file.h"
#include "cli.h"
#include "line_reader.h"

extern const struct command log_command;

struct job {
	struct log_options options;
	struct symv_store *store;
	struct log_filter *filter;
};

static void job_release(struct job *job)
{
	log_filter_destroy(job->filter);
	symv_store_destroy(job->store);
}

static struct symv_error *filter_file(struct job *job, const struct symv_store_opts *store, const char *path)
{
	auto_close int fd = -1;
	TRY(file_open_stream(path, &fd));
	TRY(symv_store_create(store, &job->store));
	TRY(log_filter_create(job->store, &job->options, &job->filter));
	auto_writer struct writer *writer = NULL;
	TRY(writer_create(NULL, 0, &writer));
	scoped(line_reader_release) struct line_reader reader = { fd, file_display_name(path) };
	for (;;) {
		struct span lines;
		TRY(line_reader_next(&reader, &lines));
		if (lines.size == 0)
			return writer_finish(writer);
		TRY(log_filter_lines(job->filter, lines, writer));
	}
}

static int run(int argc, char **argv)
{
	scoped(job_release) struct job job = { 0 };
	struct cli_sources sources = { 0 };
	const struct cli_option options[] = {
		{ 'p', "pid", OPTION_PID, &job.options.pid, "PID",
		  "whose raw addresses they are: a process in the capture, or without --with a live one" },
		{ 0 },
	};
	struct cli_arguments arguments = { options, &sources };
	cli_parse(&log_command, argc, argv, &arguments);
	const char *path = arguments.operand_count ? arguments.operands[0] : "-";
	if (arguments.operand_count > 1)
		return cli_usage_error(&log_command, "only one file can be read; join several with cat");
	if (!sources.capture.path)
		sources.capture.live_pid = job.options.pid;
	else if (strcmp(sources.capture.path, "-") == 0 && strcmp(path, "-") == 0)
		return cli_usage_error(&log_command, "standard input cannot hold both the capture and the log");
	job.options.sources = sources.capture;
	struct symv_error *err = filter_file(&job, &sources.store, path);
	return cli_status_with_damage(err, err ? NULL : log_filter_damage(job.filter));
}

const struct command log_command = {
	.name = "log",
	.summary = "Add files, lines and inline chains to the frames in an oops or another log",
	.usage = "[SOURCES] [--pid PID] [FILE]",
	.details = "Every line passes through, and one with frames gains their places after a '#'. It reads kernel "
		   "reports,\n"
		   "/proc/PID/stack, glibc backtraces, sanitizer reports, and the stacks of bpftrace and bcc. Kernel "
		   "debug\n"
		   "files are found by the log's release and module names. Raw addresses need --with.",
	.example = "dmesg -w | symvault log",
	.run = run,
};
