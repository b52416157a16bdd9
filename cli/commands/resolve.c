/* symvault resolve. It names through the public API alone. */
#include "base/containers/array.h"
#include "base/io/text.h"
#include "base/io/writer.h"
#include "cli.h"
#include "commands/resolve_bpf.h"
#include "line_reader.h"
#include "output/location.h"

enum {
	LONGEST_BUILD_ID = 1024,
	MOST_COMPLAINTS = 20,
	LONGEST_QUOTE = 60
};

enum resolve_format {
	FORMAT_TEXT,
	FORMAT_JSONL
};

struct resolver {
	struct symv_store *store;
	struct symv_capture *capture;
	struct symv_batch *batch;
	struct writer *writer;
	struct symv_query query; /* all but the address */
	int format;              /* enum resolve_format */
	bool has_source;
	bool misused;
	const char *stacks_path;
	const char *stacks_key;
	bool at_calls;
	struct symv_bpf_stacks *stacks;
	ARRAY(struct symv_location) locations;
	size_t line_number;
	size_t bad_lines;
};

extern const struct command resolve_command;

static void resolver_release(struct resolver *resolver)
{
	free(resolver->locations.items);
	symv_bpf_stacks_destroy(resolver->stacks);
	writer_destroy(resolver->writer);
	symv_batch_destroy(resolver->batch);
	symv_capture_destroy(resolver->capture);
	symv_store_destroy(resolver->store);
}

static void complain(struct resolver *resolver, const char *place, struct span text, const char *problem)
{
	if (++resolver->bad_lines <= MOST_COMPLAINTS)
		cli_say("%s %zu: '%.*s%s' %s", place, resolver->line_number, SPAN_ARGS(span_head(text, LONGEST_QUOTE)),
			text.size > LONGEST_QUOTE ? "..." : "", problem);
}

/* Lists come from spreadsheets, JSON arrays and oopses too. */
static struct span without_punctuation(struct span text)
{
	text = text_trim(text);
	while (span_ends_with(text, ",") || span_ends_with(text, ";"))
		text = text_trim(span_head(text, text.size - 1));
	if (text.size >= 2 && text.data[0] == '"' && span_ends_with(text, "\""))
		text = text_trim(span_of(text.data + 1, text.size - 2));
	if (span_starts_with(text, "[<") && span_ends_with(text, ">]"))
		text = span_of(text.data + strlen("[<"), text.size - strlen("[<>]"));
	return text;
}

static bool parse_build_id_offset(struct span text, uint8_t build_id[static LONGEST_BUILD_ID], size_t *ret_size,
				  uint64_t *ret_offset)
{
	const uint8_t *plus = memchr(text.data, '+', text.size);
	if (!plus)
		return false;
	size_t length = (size_t)(plus - text.data);
	struct span digits = text_trim(span_head(text, length));
	*ret_size = digits.size / 2;
	return *ret_size > 0 && *ret_size <= LONGEST_BUILD_ID && text_parse_hex_bytes(digits, build_id) &&
	       text_parse_hex(text_trim(span_after(text, length + 1)), ret_offset);
}

static struct symv_error *add_request(struct resolver *resolver, const char *place, struct span line)
{
	resolver->line_number++;
	struct span text = without_punctuation(line);
	if (text.size == 0)
		return NULL;
	struct symv_location location;
	struct symv_query query = resolver->query;
	uint8_t build_id[LONGEST_BUILD_ID];
	size_t build_id_size;
	uint64_t offset;
	if (text_parse_hex(text, &query.address)) {
		resolver->misused = !resolver->has_source;
		if (resolver->misused)
			return error_new(SYMV_ERROR_INVALID, "an address needs a source: -e FILE, --pid PID, --kernel, "
							     "--kallsyms FILE or --with CAPTURE");
		symv_locate(resolver->capture, &query, 1, &location);
	} else if (parse_build_id_offset(text, build_id, &build_id_size, &offset)) {
		TRY(symv_locate_build_id(resolver->capture, build_id, build_id_size, offset, 0, &location));
	} else if (memchr(text.data, 0, text.size)) {
		complain(resolver, place, text, "holds a NUL byte; skipped. Give one address to a line, in UTF-8");
		return NULL;
	} else {
		complain(resolver, place, text,
			 "is neither a hex address of up to 64 bits nor BUILDID+OFFSET; skipped. 'symvault lookup' "
			 "takes names");
		return NULL;
	}
	return array_append(&resolver->locations, location) ? NULL : error_no_memory();
}

static struct symv_error *answer_requests(struct resolver *resolver)
{
	TRY(symv_symbolize(resolver->batch, resolver->locations.items, resolver->locations.count));
	resolver->locations.count = 0;
	struct buffer *out = &resolver->writer->out;
	const struct symv_result *result;
	for (size_t i = 0; (result = symv_batch_result(resolver->batch, i)); i++) {
		if (resolver->format == FORMAT_JSONL) {
			struct json json = json_begin_line(out);
			location_put_members(&json, result);
			json_end_line(&json);
		} else {
			location_format_text(out, result);
		}
		TRY(writer_pace(resolver->writer));
	}
	return writer_flush(resolver->writer);
}

static struct symv_error *resolve_standard_input(struct resolver *resolver)
{
	scoped(line_reader_release) struct line_reader reader = { STDIN_FILENO, "standard input" };
	for (;;) {
		struct span lines;
		TRY(line_reader_next(&reader, &lines));
		if (lines.size == 0)
			return NULL;
		for (struct span line; text_next_line(&lines, &line);)
			TRY(add_request(resolver, "standard input, line", line));
		TRY(answer_requests(resolver));
	}
}

static struct symv_error *resolve_bpf_stacks(struct resolver *resolver)
{
	struct symv_bpf_stacks_opts opts = { .size = sizeof(opts),
					     .path = resolver->stacks_path,
					     .key = resolver->stacks_key };
	TRY(symv_bpf_stacks_create_with(&opts, &resolver->stacks));
	struct bpf_stack_printer printer = {
		.capture = resolver->capture,
		.batch = resolver->batch,
		.query = resolver->query,
		.at_calls = resolver->at_calls,
		.as_json = resolver->format == FORMAT_JSONL,
		.writer = resolver->writer,
	};
	return print_bpf_stacks(&printer, resolver->stacks);
}

static bool reads_standard_input(const struct cli_arguments *arguments)
{
	return arguments->operand_count == 0 ||
	       (arguments->operand_count == 1 && strcmp(arguments->operands[0], "-") == 0);
}

static struct symv_error *resolve(struct resolver *resolver, const struct cli_arguments *arguments)
{
	TRY(symv_store_create(&arguments->sources->store, &resolver->store));
	TRY(symv_capture_create(resolver->store, &arguments->sources->capture, &resolver->capture));
	TRY(symv_batch_create(resolver->store, NULL, &resolver->batch));
	TRY(writer_create(NULL, 0, &resolver->writer));
	if (resolver->stacks_path)
		return resolve_bpf_stacks(resolver);
	if (reads_standard_input(arguments))
		return resolve_standard_input(resolver);
	for (size_t i = 0; i < arguments->operand_count; i++)
		TRY(add_request(resolver, "operand", span_of_string(arguments->operands[i])));
	return answer_requests(resolver);
}

static int run(int argc, char **argv)
{
	scoped(resolver_release) struct resolver resolver = { 0 };
	struct cli_sources sources = { 0 };
	const struct cli_option options[] = {
		{ 'p', "pid", OPTION_PID, &resolver.query.pid, "PID",
		  "a process in the capture, or without --with a live one" },
		{ 0, "time", OPTION_MOMENT, &resolver.query.time_ns, "SECONDS",
		  "the moment in the capture, on CLOCK_MONOTONIC" },
		{ 0, "format", OPTION_CHOICE, &resolver.format, "text|jsonl", "default text" },
		{ 0, "bpf-stacks", OPTION_STRING, &resolver.stacks_path, "FILE",
		  "stacks from `bpftool map dump` or `bpftrace -f json`, or a stack map's raw values" },
		{ 0, "bpf-key", OPTION_STRING, &resolver.stacks_key, "FIELDS",
		  "what the first fields of bpftrace's keys are, as in pid,nsecs" },
		{ 0, "bpf-at-calls", OPTION_FLAG, &resolver.at_calls, NULL,
		  "each kernel stack starts with a return address, as under fentry" },
		{ 0 },
	};
	struct cli_arguments arguments = { options, &sources };
	cli_parse(&resolve_command, argc, argv, &arguments);
	if (resolver.stacks_path && arguments.operand_count)
		return cli_usage_error(&resolve_command, "give either addresses or --bpf-stacks");
	if (!resolver.stacks_path && (resolver.stacks_key || resolver.at_calls))
		return cli_usage_error(&resolve_command, "--bpf-key and --bpf-at-calls need --bpf-stacks");
	cli_check_time(&resolve_command, resolver.query.time_ns, sources.capture.path);
	bool input_is_taken =
		resolver.stacks_path ? strcmp(resolver.stacks_path, "-") == 0 : reads_standard_input(&arguments);
	if (!sources.capture.path)
		sources.capture.live_pid = resolver.query.pid;
	else if (strcmp(sources.capture.path, "-") == 0 && input_is_taken)
		return cli_usage_error(&resolve_command,
				       "standard input cannot hold both the capture and the addresses");
	resolver.has_source = cli_sources_named(&sources);

	struct symv_error *err = resolve(&resolver, &arguments);
	if (resolver.bad_lines > MOST_COMPLAINTS)
		cli_say("%zu more lines were skipped", resolver.bad_lines - MOST_COMPLAINTS);
	int status = cli_status_with_damage(err, resolver.capture ? symv_capture_damage(resolver.capture) : NULL);
	if (resolver.misused)
		return STATUS_USAGE;
	if (status != STATUS_FAILED && resolver.stacks && symv_bpf_stacks_damage(resolver.stacks))
		return cli_status_with_damage(NULL, symv_bpf_stacks_damage(resolver.stacks));
	return status == STATUS_DONE && resolver.bad_lines ? STATUS_DAMAGED : status;
}

const struct command resolve_command = {
	.name = "resolve",
	.summary = "Name addresses, with their lines and inline chains",
	.usage = "[SOURCES] [--pid PID] [--time SECONDS] [--format text|jsonl] "
		 "[--bpf-stacks FILE [--bpf-key FIELDS] [--bpf-at-calls]] [ADDRESS...]",
	.details = "An address is hex, with or without 0x, or BUILDID+FILEOFFSET. Without operands, addresses are read "
		   "from\n"
		   "standard input, one a line. Without a pid or a time, an address is named only if every candidate "
		   "agrees.",
	.example = "symvault resolve --with capture.symv --pid 812 0x55d0c0a01234",
	.run = run,
};
