/* symvault lookup */
#include "tools/lookup.h"

#include "base/io/format.h"
#include "base/io/writer.h"
#include "cli.h"
#include "output/json.h"

enum lookup_format {
	FORMAT_TEXT,
	FORMAT_JSONL
};

extern const struct command lookup_command;

struct job {
	struct symv_store *store;
	struct symv_capture *capture;
	struct symv_batch *batch;
	struct writer *writer;
	struct lookup lookup;
	int format; /* enum lookup_format */
	bool variants;
};

static void job_release(struct job *job)
{
	lookup_release(&job->lookup);
	writer_destroy(job->writer);
	symv_batch_destroy(job->batch);
	symv_capture_destroy(job->capture);
	symv_store_destroy(job->store);
}

/* One line of output. */
struct answer {
	const struct lookup_query *query;
	const struct lookup_match *match; /* NULL if there is none */
	const struct symv_frame *place;   /* the line in the function itself; NULL if unknown */
	const char *evidence;
	const char *reason; /* why there is no address */
};

static void print_text(struct buffer *out, const struct answer *answer)
{
	const struct lookup_match *match = answer->match;
	buffer_text(out, answer->reason ? "??" : "0x");
	if (!answer->reason)
		format_hex(out, match->location.address);
	buffer_u8(out, ' ');
	format_text(out, match ? span_of_string(match->symbol) : answer->query->name);
	if (answer->query->offset) {
		buffer_text(out, "+0x");
		format_hex(out, answer->query->offset);
	}
	if (match && match->size) {
		buffer_text(out, " size 0x");
		format_hex(out, match->size);
	}
	if (answer->place) {
		buffer_text(out, " at ");
		format_name(out, answer->place->file);
		buffer_printf(out, ":%u", answer->place->line);
	}
	if (match && match->location.object->label) {
		buffer_text(out, " in ");
		format_name(out, match->location.object->label);
	}
	if (match && match->pid)
		buffer_printf(out, " of pid %u", match->pid);
	buffer_printf(out, " (%s)\n", answer->reason ?: answer->evidence);
}

static void print_json(struct buffer *out, const struct answer *answer)
{
	const struct lookup_match *match = answer->match;
	struct json json = json_begin_line(out);
	json_text(&json, "name", answer->query->name);
	if (!answer->reason)
		json_hex(&json, "address", match->location.address);
	if (match) {
		json_known_string(&json, "symbol", match->symbol);
		json_known_number(&json, "symbol_offset", answer->query->offset);
		json_known_number(&json, "size", match->size);
		json_known_string(&json, "object", match->location.object->label);
		json_known_number(&json, "pid", match->pid);
	}
	if (answer->place) {
		json_known_string(&json, "file", answer->place->file);
		json_known_number(&json, "line", answer->place->line);
	}
	json_known_string(&json, answer->reason ? "reason" : "evidence", answer->reason ?: answer->evidence);
	json_end_line(&json);
}

static struct symv_error *complete(struct job *job, struct answer *answer)
{
	struct symv_location location = answer->match->location;
	answer->reason = symv_reason_name(location.reason);
	if (location.reason == SYMV_REASON_RESTRICTED)
		return NULL;
	location.reason = SYMV_REASON_NONE;
	TRY(symv_symbolize(job->batch, &location, 1));
	const struct symv_result *result = symv_batch_result(job->batch, 0);
	const struct symv_frame *outermost = result->frame_count ? &result->frames[result->frame_count - 1] : NULL;
	answer->place = outermost && outermost->file ? outermost : NULL;
	answer->evidence = symv_evidence_name(location_evidence(&location));
	if (!answer->evidence)
		answer->reason = symv_reason_name(SYMV_REASON_UNVERIFIED);
	return NULL;
}

static struct symv_error *answer_query(struct job *job, const struct lookup_query *query)
{
	void (*print)(struct buffer *, const struct answer *) = job->format == FORMAT_JSONL ? print_json : print_text;
	TRY(lookup_run(&job->lookup, query));
	if (job->lookup.matches.count == 0)
		print(&job->writer->out, &(struct answer){ query, .reason = symv_reason_name(SYMV_REASON_NO_SYMBOL) });
	for (size_t i = 0; i < job->lookup.matches.count; i++) {
		struct answer answer = { query, &job->lookup.matches.items[i] };
		TRY(complete(job, &answer));
		print(&job->writer->out, &answer);
		TRY(writer_pace(job->writer));
	}
	return NULL;
}

static struct symv_error *answer_all(struct job *job, const struct cli_arguments *arguments)
{
	TRY(symv_store_create(&arguments->sources->store, &job->store));
	TRY(symv_capture_create(job->store, &arguments->sources->capture, &job->capture));
	TRY(symv_batch_create(job->store, NULL, &job->batch));
	TRY(writer_create(NULL, 0, &job->writer));
	job->lookup.capture = job->capture;
	for (size_t i = 0; i < arguments->operand_count; i++) {
		struct lookup_query query;
		lookup_parse(span_of_string(arguments->operands[i]), &query);
		query.variants = job->variants;
		TRY(answer_query(job, &query));
	}
	return writer_finish(job->writer);
}

static int run(int argc, char **argv)
{
	scoped(job_release) struct job job = { 0 };
	struct cli_sources sources = { 0 };
	const struct cli_option options[] = {
		{ 'p', "pid", OPTION_PID, &job.lookup.pid, "PID",
		  "a process in the capture, or without --with a live one" },
		{ 0, "time", OPTION_MOMENT, &job.lookup.time_ns, "SECONDS", "only what was mapped at this moment" },
		{ 0, "variants", OPTION_FLAG, &job.variants, NULL, "show NAME.cold and NAME.isra.0 even beside NAME" },
		{ 0, "format", OPTION_CHOICE, &job.format, "text|jsonl", "default text" },
		{ 0 },
	};
	struct cli_arguments arguments = { options, &sources };
	cli_parse(&lookup_command, argc, argv, &arguments);
	if (!sources.capture.path)
		sources.capture.live_pid = job.lookup.pid;
	if (arguments.operand_count == 0)
		return cli_usage_error(&lookup_command, "a name is needed");
	cli_check_time(&lookup_command, job.lookup.time_ns, sources.capture.path);
	if (!cli_sources_named(&sources))
		return cli_usage_error(&lookup_command,
				       "a name needs a source: -e FILE, --pid PID, --kernel, --kallsyms "
				       "FILE, --vmlinux FILE or --with CAPTURE");
	for (size_t i = 0; i < arguments.operand_count; i++) {
		if (!lookup_parse(span_of_string(arguments.operands[i]), &(struct lookup_query){ 0 }))
			return cli_usage_error(&lookup_command, "'%s' is not NAME, NAME+DECIMAL or NAME+0xHEX",
					       arguments.operands[i]);
	}
	struct symv_error *err = answer_all(&job, &arguments);
	return cli_status_with_damage(err, job.capture ? symv_capture_damage(job.capture) : NULL);
}

const struct command lookup_command = {
	.name = "lookup",
	.summary = "Find the addresses, sizes and places of names",
	.usage = "[SOURCES] [--pid PID] [--time SECONDS] [--variants] [--format text|jsonl] NAME[+OFFSET]...",
	.details = "Every match is shown. An offset is decimal, or hex after 0x. NAME+OFFSET/SIZE, as in an oops, "
		   "keeps the matches of that size, and [MODULE] after a space those in that module. A function that "
		   "the compiler renamed, such as NAME.isra.0, is found by NAME.",
	.example = "symvault lookup --kernel vfs_read+0x9a",
	.run = run,
};
