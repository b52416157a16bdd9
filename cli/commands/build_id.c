#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/io/writer.h"
#include "cli.h"
#include "tools/identify.h"
#include "tools/watch_identities.h"

extern const struct command build_id_command;

struct request {
	int format;
	struct pid_list pids;
	bool kernel;
	bool watch;
	const char *pin_dir;
};

/* One file or process that fails does not lose the others' lines. */
static int list(const struct request *request, char **paths)
{
	auto_writer struct writer *writer = NULL;
	int status = cli_status(writer_create(NULL, 0, &writer));
	if (status != STATUS_DONE)
		return status;
	enum identity_format format = (enum identity_format)request->format;
	if (request->kernel)
		status |= cli_status(identify_kernel(format, &writer->out));
	for (size_t i = 0; i < request->pids.count; i++)
		status |= cli_status(identify_process(request->pids.items[i], format, &writer->out));
	for (; *paths; paths++)
		status |= cli_status(identify_file(*paths, format, &writer->out));
	return status | cli_status(writer_finish(writer));
}

static void say_ready(void)
{
	cli_say("watching execs and executable mappings; Ctrl-C ends it");
}

static struct symv_error *watch(const struct request *request)
{
	sigset_t endings;
	sigemptyset(&endings);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	sigprocmask(SIG_BLOCK, &endings, NULL);
	auto_close int stop = signalfd(-1, &endings, SFD_CLOEXEC);
	if (stop < 0)
		return error_os(errno, "signalfd");
	auto_writer struct writer *writer = NULL;
	TRY(writer_create(NULL, 0, &writer));
	TRY(watch_identities(&(struct identity_watch){ .format = (enum identity_format)request->format,
						       .pin_dir = request->pin_dir,
						       .stop_fd = stop,
						       .writer = writer,
						       .on_ready = say_ready }));
	if (request->pin_dir)
		cli_say("the table and its hooks stay until %s is removed", request->pin_dir);
	return writer_finish(writer);
}

static int run(int argc, char **argv)
{
	struct request request = { 0 };
	const struct cli_option options[] = {
		{ 'p', "pid", OPTION_PIDS, &request.pids, "PID", "the files that a process has mapped as code" },
		{ 0, "kernel", OPTION_FLAG, &request.kernel, NULL, "the running kernel and its modules" },
		{ 0, "watch", OPTION_FLAG, &request.watch, NULL, "each exec and executable mapping, until Ctrl-C" },
		{ 0, "pin", OPTION_STRING, &request.pin_dir, "DIR", "with --watch: keep the IDs in a BPF map in DIR" },
		{ 0, "format", OPTION_CHOICE, &request.format, "text|jsonl", "the output's format" },
		{ 0 },
	};
	struct cli_arguments arguments = { .options = options };
	cli_parse(&build_id_command, argc, argv, &arguments);
	if ((arguments.operand_count > 0) + (request.pids.count > 0) + request.kernel + request.watch != 1)
		return cli_usage_error(&build_id_command, "give one of: files, -p PID, --kernel, --watch");
	if (request.pin_dir && !request.watch)
		return cli_usage_error(&build_id_command, "--pin goes with --watch");
	return request.watch ? cli_status(watch(&request)) : list(&request, arguments.operands);
}

const struct command build_id_command = {
	.name = "build-id",
	.summary = "Print the build IDs of files, a process or the kernel, or watch them being mapped",
	.usage = "[--format text|jsonl] (FILE... | -p PID | --kernel | --watch [--pin DIR])",
	.details =
		"A file without a build ID is identified by a hash of its contents. The map that --pin keeps is the\n"
		"one that symvault.bpf.h reads; it stays until DIR is removed.",
	.example = "symvault build-id /usr/bin/ls /lib/x86_64-linux-gnu/libc.so.6",
	.run = run,
};
