/* symvault kcore */
#include "kernel/export/kcore.h"

#include <signal.h>

#include "cli.h"
#include "resolve/capture.h"

extern const struct command kcore_command;

struct job {
	const char *output;
	const char *from;
	const char *with;
	uint64_t time_ns;
	struct symv_store *store;
	struct symv_capture *capture;
};

static void job_release(struct job *job)
{
	symv_capture_destroy(job->capture);
	symv_store_destroy(job->store);
}

static struct symv_error *fill(struct job *job, struct kcore_copy *copy)
{
	if (job->from)
		return kcore_copy_from_dir(copy, job->from, cli_notices());
	if (!job->with)
		return kcore_copy_from_live(copy, cli_notices());
	struct symv_store_opts store = { .size = sizeof(store), .warn = cli_warn, .progress = cli_progress };
	struct symv_capture_opts capture = { .size = sizeof(capture), .path = job->with };
	TRY(symv_store_create(&store, &job->store));
	TRY(symv_capture_create(job->store, &capture, &job->capture));
	return kcore_copy_from_capture(copy, job->capture, job->time_ns);
}

static struct symv_error *make_copy(struct job *job)
{
	scoped(kcore_copy_release) struct kcore_copy copy = { 0 };
	TRY(fill(job, &copy));
	TRY(kcore_copy_save(&copy, job->output));
	cli_say("%s: the kernel's text; modules: %zu; BPF functions and stubs: %zu; aliases: %zu", job->output,
		copy.module_count, copy.generated_count, copy.plan.aliases.count);
	return NULL;
}

static int run(int argc, char **argv)
{
	scoped(job_release) struct job job = { 0 };
	const struct cli_option options[] = {
		{ 'o', "output", OPTION_STRING, &job.output, "DIR", "the folder to write" },
		{ 0, "from", OPTION_STRING, &job.from, "DIR", "copy from a folder with kallsyms, modules and kcore" },
		{ 0, "with", OPTION_STRING, &job.with, "CAPTURE", "copy from a capture that was made with --kcore" },
		{ 0, "time", OPTION_MOMENT, &job.time_ns, "SECONDS", "only the code of this moment in the capture" },
		{ 0 },
	};
	struct cli_arguments arguments = { options };
	cli_parse(&kcore_command, argc, argv, &arguments);
	if (arguments.operand_count)
		return cli_usage_error(&kcore_command, "'%s' is not expected; -o names the folder",
				       arguments.operands[0]);
	if (!job.output || strcmp(job.output, "-") == 0)
		return cli_usage_error(&kcore_command, "-o must name a folder");
	if (job.from && job.with)
		return cli_usage_error(&kcore_command, "--from and --with cannot be combined");
	cli_check_time(&kcore_command, job.time_ns, job.with);
	/* A limit on file sizes must fail the write, so that what was written is removed. */
	signal(SIGXFSZ, SIG_IGN);
	struct symv_error *err = make_copy(&job);
	return cli_status_with_damage(err, job.capture ? symv_capture_damage(job.capture) : NULL);
}

const struct command kcore_command = {
	.name = "kcore",
	.summary = "Copy kallsyms, modules and the kernel's code into a folder that perf reads",
	.usage = "-o DIR [--from DIR | --with CAPTURE [--time SECONDS]]",
	.details = "Without a source it copies the running kernel, which needs root. The kcore holds code alone, and "
		   "each\n"
		   "entry trampoline shares the bytes of the text that it remaps.",
	.example = "symvault kcore -o kcore_dir",
	.run = run,
};
