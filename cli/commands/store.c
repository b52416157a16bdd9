#include <strings.h>

#include "base/io/format.h"
#include "base/io/text.h"
#include "base/io/writer.h"
#include "cli.h"
#include "resolve/capture.h"
#include "store/upkeep.h"
#include "tools/store_import.h"

struct job {
	struct symv_store *store;
	struct writer *writer;
	char **operands; /* after the action's name */
	const char *max_size;
	int layout;
};

extern const struct command store_command;

static struct symv_error *parse_build_id(const char *text, struct buffer *ret)
{
	struct span digits = text_trim(span_of_string(text));
	digits = span_after(digits, span_starts_with(digits, "0x") ? 2 : 0);
	uint8_t *bytes = buffer_room(ret, digits.size);
	if (!bytes)
		return error_no_memory();
	ret->size = digits.size / 2;
	if (!digits.size || !text_parse_hex_bytes(digits, bytes))
		return error_new(SYMV_ERROR_INVALID, "'%s' is not a build ID, which is pairs of hex digits", text);
	return NULL;
}

/* 4096, 500M, 1.5GiB: every unit is a power of 1024. */
static bool parse_size(const char *text, uint64_t *ret)
{
	static const char units[] = "bBkKmMgGtT";
	char *rest;
	double size = strtod(text, &rest);
	rest += strspn(rest, " ");
	const char *unit = *rest ? strchr(units, *rest) : NULL;
	size *= (double)(UINT64_C(1) << (unit ? (unit - units) / 2 * 10 : 0));
	rest += unit != NULL;
	if (!strchr("0123456789.", *text) || rest == text || !(size < (double)INT64_MAX) ||
	    (*rest && strcasecmp(rest, "b") != 0 && strcasecmp(rest, "ib") != 0))
		return false;
	*ret = (uint64_t)size;
	return true;
}

static int add(struct job *job)
{
	struct import_totals totals = { 0 };
	int status = STATUS_DONE;
	for (char **path = job->operands; *path; path++)
		status |= cli_status(store_import(job->store, *path, &totals));
	if (totals.added || status == STATUS_DONE)
		cli_say("stored %zu file%s, %zu with an index", totals.added, totals.added == 1 ? "" : "s",
			totals.indexed);
	if (totals.without_id)
		cli_say("passed over %zu without a build ID", totals.without_id);
	return status;
}

static struct symv_error *print_file(void *context, const struct stored_file *file)
{
	struct writer *writer = context;
	buffer_printf(&writer->out, "%s  %-8s ", file->build_id, file->kind);
	format_decimal_padded(&writer->out, file->size, strlen("1000000000"), ' ');
	buffer_printf(&writer->out, "  %-7s  ", file->indexed ? "indexed" : "-");
	format_name(&writer->out, *file->origin ? file->origin : file->path);
	buffer_u8(&writer->out, '\n');
	return writer_pace(writer);
}

static int list(struct job *job)
{
	return cli_status(store_list(job->store->files, print_file, job->writer));
}

static int path(struct job *job)
{
	scoped(buffer_release) struct buffer id = { 0 };
	struct symv_error *err = parse_build_id(job->operands[0], &id);
	if (err)
		return cli_status(err), STATUS_USAGE;
	err = store_path(job->store->files, buffer_span(&id), &job->writer->out);
	buffer_text(&job->writer->out, err ? "" : "\n");
	return cli_status(err);
}

static int remove_files(struct job *job)
{
	int status = STATUS_DONE;
	for (char **text = job->operands; *text; text++) {
		scoped(buffer_release) struct buffer id = { 0 };
		status |= cli_status(parse_build_id(*text, &id) ?: store_remove(job->store->files, buffer_span(&id)));
	}
	return status;
}

static int collect(struct job *job)
{
	uint64_t limit;
	if (!job->max_size || !parse_size(job->max_size, &limit))
		return cli_usage_error(&store_command, "gc needs --max-size with a size, such as 500M or 2G");
	struct collection collection;
	struct symv_error *err = store_collect(job->store->files, limit, &collection);
	if (err)
		return cli_status(err);
	scoped(buffer_release) struct buffer sizes = { 0 };
	format_size(&sizes, collection.freed);
	buffer_text(&sizes, " freed, ");
	format_size(&sizes, collection.kept);
	cli_say("removed %zu build ID%s: %s kept", collection.removed, collection.removed == 1 ? "" : "s",
		buffer_string(&sizes));
	return STATUS_DONE;
}

static int export(struct job *job)
{
	if (job->layout < 0 || !*job->operands[0])
		return cli_usage_error(&store_command, "export needs --layout debuginfod, gdb or perf, and a folder");
	struct export_totals totals = { 0 };
	struct symv_error *err =
		store_export(job->store->files, (enum export_layout)job->layout, job->operands[0], &totals);
	if (!err)
		cli_say("exported %zu build ID%s", totals.build_ids, totals.build_ids == 1 ? "" : "s");
	if (!err && totals.private_files)
		cli_say("a web server cannot read the %zu private file%s; publish one with 'chmod a+r FILE', or all "
			"with 'chmod -R a+rX' on %s",
			totals.private_files, totals.private_files == 1 ? "" : "s", job->operands[0]);
	return cli_status(err);
}

static const struct action {
	const char *name;
	const char *operands;
	size_t least;
	size_t most;
	int (*run)(struct job *job);
} actions[] = {
	{ "add", "files, folders or captures", 1, SIZE_MAX, add },
	{ "list", "no operand", 0, 0, list },
	{ "path", "one build ID", 1, 1, path },
	{ "remove", "build IDs", 1, SIZE_MAX, remove_files },
	{ "gc", "no operand", 0, 0, collect },
	{ "export", "one folder", 1, 1, export },
};

static int run_action(const struct action *action, const struct symv_store_opts *opts, struct job *job)
{
	auto_symv_store struct symv_store *store = NULL;
	auto_writer struct writer *writer = NULL;
	struct symv_error *err = symv_store_create(opts, &store) ?: writer_create(NULL, 0, &writer);
	if (err)
		return cli_status(err);
	job->store = store;
	job->writer = writer;
	int status = action->run(job);
	return cli_status(writer_finish(writer)) ?: status;
}

static int run_store(int argc, char **argv)
{
	struct job job = { .layout = -1 };
	struct symv_store_opts opts = { sizeof(opts), .warn = cli_warn, .progress = cli_progress };
	struct string_list debug_dirs = { 0 };
	const struct cli_option options[] = {
		{ 0, "store", OPTION_STRING, &opts.dir, "DIR",
		  "default: $SYMVAULT_STORE, else $XDG_CACHE_HOME/symvault" },
		{ 0, "max-size", OPTION_STRING, &job.max_size, "SIZE", "for gc: what may stay, such as 500M or 2G" },
		{ 0, "layout", OPTION_CHOICE, &job.layout, "debuginfod|gdb|perf", "for export: whose layout to write" },
		{ 0, "debug-dir", OPTION_STRINGS, &debug_dirs, "DIR", "for add: also look for dwz and dwo files here" },
		{ 'j', "threads", OPTION_COUNT, &opts.threads, "N", "threads for building an index; default all" },
		{ 0 },
	};
	struct cli_arguments arguments = { .options = options };
	cli_parse(&store_command, argc, argv, &arguments);
	opts.debug_dirs = debug_dirs.items;
	job.operands = arguments.operands + 1;
	for (size_t i = 0; arguments.operand_count && i < ARRAY_SIZE(actions); i++) {
		const struct action *action = &actions[i];
		if (strcmp(action->name, arguments.operands[0]) != 0)
			continue;
		if (arguments.operand_count - 1 < action->least || arguments.operand_count - 1 > action->most)
			return cli_usage_error(&store_command, "%s takes %s", action->name, action->operands);
		return run_action(action, &opts, &job);
	}
	return cli_usage_error(&store_command, "say what to do: add, list, path, remove, gc or export");
}

const struct command store_command = {
	.name = "store",
	.summary = "Keep files by build ID, with indexes that make lookups fast",
	.usage = "ACTION [OPTIONS]",
	.details = "Actions:\n"
		   "  add PATH...               copy in ELF files, and those in folders and captures, and index them\n"
		   "  list                      print each file's build ID, kind, size, index and origin\n"
		   "  path BUILDID              print where the file with the most names is\n"
		   "  remove BUILDID...         delete all that is kept for these\n"
		   "  gc --max-size SIZE        delete what was used longest ago, until the rest fits\n"
		   "  export --layout NAME DIR  copy everything out, for another tool",
	.example = "symvault store add ./app && symvault resolve 9f3c51d0e2+0x1165",
	.run = run_store,
};
