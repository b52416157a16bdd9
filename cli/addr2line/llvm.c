/* A stand-in for llvm-symbolizer, as sanitizers and pprof run it. */
#include "addr2line/llvm.h"

#include <stdio.h>

#include "addr2line/markup.h"
#include "base/io/text.h"

enum {
	QUOTED_LINE_LIMIT = 60
};

enum llvm_option {
	OPTION_IGNORED = FIRST_DIALECT_OPTION,
	OPTION_REFUSED,
	OPTION_ADJUST_VMA,
	OPTION_BUILD_ID,
	OPTION_COLOR,
	OPTION_FILTER_MARKUP,
	OPTION_NO_DEBUGINFOD,
	OPTION_NO_DEMANGLE,
	OPTION_NO_INLINES,
	OPTION_OUTPUT_STYLE,
	OPTION_SKIP_LINE_ZERO,
	OPTION_VERBOSE,
};

struct llvm_symbolizer {
	struct session session;
	struct llvm_format format;
	const char *path; /* NULL if each line names its own */
	uint64_t adjustment;
	bool skips_line_zero;
	struct symv_batch *earlier_lines; /* for that */
	bool filters_markup;
	bool keeps_colors;
	bool finished; /* by --help or --version */
};

static const char options_help[] =
	"  -e, --obj FILE            the ELF file; without it, each line names one\n"
	"      --build-id ID         or find the file by its build ID\n"
	"      --no-debuginfod       ignore DEBUGINFOD_URLS\n"
	"  -a, --addresses           print each address before its answer\n"
	"  -f, --functions[=none]    print function names, as by default, or none\n"
	"      --no-inlines          print one frame for each address\n"
	"      --no-demangle         leave C++ and Rust names as they are\n"
	"  -p, --pretty-print        print each frame on one line\n"
	"  -s, --basenames           leave out the folders of source files\n"
	"      --output-style STYLE  LLVM, GNU or JSON\n"
	"      --verbose             print each field on its own line\n"
	"      --adjust-vma OFFSET   subtract this from each address\n"
	"      --skip-line-zero      give code without a line the last line before it\n"
	"      --filter-markup       name the {{{...}}} elements of a log on standard input\n";

extern const struct command llvm_symbolizer_command;

/* As in C: decimal, unless it starts with 0x. */
static bool parse_number(struct span text, uint64_t *ret)
{
	bool hex = span_starts_with(text, "0x") || span_starts_with(text, "0X");
	return hex ? text_parse_hex(text, ret) : text_parse_decimal(text, ret);
}

static bool take_prefix(struct span *line, const char *prefix)
{
	bool present = span_starts_with(*line, prefix);
	if (present)
		*line = text_trim(span_after(*line, strlen(prefix)));
	return present;
}

/* A word, or anything in quotes. */
static struct span take_path(struct span *line)
{
	take_prefix(line, "FILE:");
	bool quoted = span_starts_with(*line, "\"") || span_starts_with(*line, "'");
	const uint8_t *end = quoted ? memchr(line->data + 1, line->data[0], line->size - 1) : NULL;
	if (!end)
		return text_next_word(line);
	struct span path = span_of(line->data + 1, (size_t)(end - line->data) - 1);
	*line = span_after(*line, path.size + 2);
	return path;
}

/* [CODE|DATA|FRAME] [FILE|BUILDID:ID] ADDRESS */
static struct symv_error *parse_line(struct session *session, struct span line, struct request *ret,
				     struct symv_location *ret_location)
{
	const struct llvm_symbolizer *self = container_of(session, struct llvm_symbolizer, session);
	struct span rest = line;
	if (!take_prefix(&rest, "CODE "))
		ret->command = take_prefix(&rest, "DATA ")    ? COMMAND_DATA
			       : take_prefix(&rest, "FRAME ") ? COMMAND_FRAME
							      : COMMAND_CODE;
	struct span path = self->path ? span_of_string(self->path) : take_path(&rest), word = text_next_word(&rest);
	if (!word.size || !path.size) {
		if (line.size)
			cli_say("'%.*s' is not a file and an address", SPAN_ARGS(span_head(line, QUOTED_LINE_LIMIT)));
		return NULL;
	}
	TRY(session_open(session, path, ret));
	ret->has_address = parse_number(word, &ret->address);
	if (!ret->file)
		return NULL;
	struct symv_query query = { .address = ret->address - self->adjustment };
	auto_error struct symv_error *err =
		ret->has_address ? NULL : session_find_symbol(ret->file, word, &query.address);
	if (err)
		cli_say("'%.*s' is not an address: %s", SPAN_ARGS(span_head(word, QUOTED_LINE_LIMIT)),
			symv_error_message(err));
	else
		symv_locate(ret->file, &query, 1, ret_location);
	return NULL;
}

static struct symv_error *print_answer(struct session *session, const struct request *request,
				       const struct symv_result *result)
{
	struct llvm_symbolizer *self = container_of(session, struct llvm_symbolizer, session);
	scoped(llvm_answer_release) struct llvm_answer answer = { .result = *result };
	TRY(llvm_find_variables(request, &answer));
	if (self->skips_line_zero)
		TRY(llvm_skip_line_zero(self->earlier_lines, request, &answer));
	llvm_print(&self->format, request, &answer, &session->writer->out);
	return NULL;
}

static bool says_no(const char *value)
{
	return value && (strcmp(value, "false") == 0 || strcmp(value, "0") == 0 || strcmp(value, "none") == 0);
}

static void set_batch_flag(struct session *session, uint64_t flag, bool on)
{
	session->batch_flags = on ? session->batch_flags | flag : session->batch_flags & ~flag;
}

static struct symv_error *choose_style(struct llvm_format *format, const char *name)
{
	static const char *const styles[] = { [STYLE_LLVM] = "LLVM", [STYLE_GNU] = "GNU", [STYLE_JSON] = "JSON" };
	for (format->style = STYLE_LLVM; format->style <= STYLE_JSON; format->style++)
		if (strcmp(name, styles[format->style]) == 0)
			return NULL;
	return error_new(SYMV_ERROR_INVALID, "--output-style takes LLVM, GNU or JSON, not '%s'", name);
}

static struct symv_error *apply_format_option(struct llvm_symbolizer *self, int code, const char *word)
{
	struct llvm_format *format = &self->format;
	if (code == OPTION_OUTPUT_STYLE)
		return choose_style(format, optarg);
	bool *flag = code == 'a'              ? &format->addresses
		     : code == 'f'            ? &format->functions
		     : code == 'p'            ? &format->pretty
		     : code == 's'            ? &format->basenames
		     : code == OPTION_VERBOSE ? &format->verbose
					      : NULL;
	if (flag)
		*flag = !says_no(optarg);
	return flag ? NULL : session_option(&self->session, code, word);
}

static struct symv_error *apply_option(struct llvm_symbolizer *self, int code, const char *word)
{
	switch (code) {
	case 'e':
		self->path = optarg + (optarg[0] == '=');
		return NULL;
	case OPTION_BUILD_ID:
		self->path = arena_printf(&self->session.arena, "BUILDID:%s", optarg);
		return self->path ? NULL : error_no_memory();
	case OPTION_NO_DEBUGINFOD:
		unsetenv("DEBUGINFOD_URLS");
		return NULL;
	case OPTION_SKIP_LINE_ZERO:
		self->skips_line_zero = true;
		return NULL;
	case OPTION_FILTER_MARKUP:
		self->filters_markup = true;
		return NULL;
	case OPTION_COLOR:
		self->keeps_colors = !optarg || strcmp(optarg, "always") == 0 ||
				     (strcmp(optarg, "auto") == 0 && isatty(STDOUT_FILENO));
		return NULL;
	case OPTION_REFUSED:
		return error_new(SYMV_ERROR_UNSUPPORTED,
				 "%s is not supported; leave it out, or use LLVM's own llvm-symbolizer", word);
	case 'C':
	case OPTION_NO_DEMANGLE:
		set_batch_flag(&self->session, SYMV_BATCH_NO_DEMANGLE, code != 'C' || says_no(optarg));
		return NULL;
	case 'i':
	case OPTION_NO_INLINES:
		set_batch_flag(&self->session, SYMV_BATCH_NO_INLINES, code != 'i' || says_no(optarg));
		return NULL;
	case OPTION_ADJUST_VMA:
		if (!parse_number(span_of_string(optarg), &self->adjustment))
			return error_new(SYMV_ERROR_INVALID, "--adjust-vma takes a number, not '%s'", optarg);
		return NULL;
	case 'h':
		session_print_help(&llvm_symbolizer_command, options_help);
		self->finished = true;
		return NULL;
	case 'v':
		printf("symvault llvm-symbolizer %s, compatible with LLVM's\n", symv_version());
		self->finished = true;
		return NULL;
	default:
		return code == OPTION_IGNORED ? NULL : apply_format_option(self, code, word);
	}
}

static const struct option options[] = {
	{ "obj", required_argument, NULL, 'e' },
	{ "exe", required_argument, NULL, 'e' },
	{ "build-id", required_argument, NULL, OPTION_BUILD_ID },
	{ "no-debuginfod", no_argument, NULL, OPTION_NO_DEBUGINFOD },
	{ "addresses", no_argument, NULL, 'a' },
	{ "print-address", no_argument, NULL, 'a' },
	{ "basenames", no_argument, NULL, 's' },
	{ "pretty-print", no_argument, NULL, 'p' },
	{ "functions", optional_argument, NULL, 'f' },
	{ "demangle", optional_argument, NULL, 'C' },
	{ "no-demangle", no_argument, NULL, OPTION_NO_DEMANGLE },
	{ "inlines", optional_argument, NULL, 'i' },
	{ "inlining", optional_argument, NULL, 'i' },
	{ "no-inlines", no_argument, NULL, OPTION_NO_INLINES },
	{ "output-style", required_argument, NULL, OPTION_OUTPUT_STYLE },
	{ "verbose", no_argument, NULL, OPTION_VERBOSE },
	{ "skip-line-zero", no_argument, NULL, OPTION_SKIP_LINE_ZERO },
	{ "filter-markup", no_argument, NULL, OPTION_FILTER_MARKUP },
	{ "adjust-vma", required_argument, NULL, OPTION_ADJUST_VMA },
	{ "debug-file-directory", required_argument, NULL, OPTION_DEBUG_DIR },
	{ "fallback-debug-path", required_argument, NULL, OPTION_DEBUG_DIR },
	{ "default-arch", required_argument, NULL, OPTION_IGNORED },
	{ "dsym-hint", required_argument, NULL, OPTION_IGNORED },
	{ "cache-size", required_argument, NULL, OPTION_IGNORED },
	{ "color", optional_argument, NULL, OPTION_COLOR },
	{ "use-symbol-table", optional_argument, NULL, OPTION_IGNORED },
	{ "debuginfod", no_argument, NULL, OPTION_IGNORED },
	{ "no-untag-addresses", no_argument, NULL, OPTION_IGNORED },
	{ "relative-address", no_argument, NULL, OPTION_IGNORED },
	{ "dia", no_argument, NULL, OPTION_IGNORED },
	{ "disable-gsym", no_argument, NULL, OPTION_IGNORED },
	{ "gsym-file-directory", required_argument, NULL, OPTION_IGNORED },
	{ "dwp", optional_argument, NULL, OPTION_REFUSED },
	{ "print-source-context-lines", optional_argument, NULL, OPTION_REFUSED },
	{ "relativenames", optional_argument, NULL, OPTION_REFUSED },
	{ "help", no_argument, NULL, 'h' },
	{ "version", no_argument, NULL, 'v' },
	SESSION_OPTIONS,
	{ 0 },
};

/* LLVM takes a long option after one dash too, and -f=VALUE. */
static struct symv_error *respell(struct arena *arena, char **word)
{
	if (span_starts_with(span_of_string(*word), "-f="))
		*word = arena_printf(arena, "--functions%s", *word + strlen("-f"));
	for (const struct option *option = options; *word && **word == '-' && option->name; option++)
		if (span_is(span_of(*word + 1, strcspn(*word + 1, "=")), option->name))
			*word = arena_printf(arena, "-%s", *word);
	return *word ? NULL : error_no_memory();
}

static struct symv_error *symbolize(struct llvm_symbolizer *self, int argc, char **argv)
{
	struct session *session = &self->session;
	TRY(session_expand_arguments(session, &argc, &argv));
	for (int i = 1; i < argc; i++)
		TRY(respell(&session->arena, &argv[i]));
	for (int code; !self->finished && (code = getopt_long(argc, argv, ":aCe:fhipsv", options, NULL)) != -1;)
		TRY(apply_option(self, code, argv[optind - 1]));
	if (self->finished)
		return NULL;
	self->format.in_array = self->format.style == STYLE_JSON && optind < argc;
	if (self->filters_markup && optind < argc)
		return error_new(SYMV_ERROR_INVALID,
				 "--filter-markup reads standard input, and takes no operand such as '%s'",
				 argv[optind]);
	TRY(session_start(session));
	if (self->filters_markup)
		return markup_filter(session, self->keeps_colors);
	if (self->skips_line_zero)
		TRY(symv_batch_create(session->store, NULL, &self->earlier_lines));
	TRY(session_answer(session, argv + optind));
	if (self->format.in_array)
		buffer_text(&session->writer->out, "]\n");
	return writer_flush(session->writer);
}

static int run_llvm_symbolizer(int argc, char **argv)
{
	static const struct dialect dialect = { parse_line, print_answer };
	struct llvm_symbolizer self = { .session.dialect = &dialect,
					.format.functions = true,
					.keeps_colors = isatty(STDOUT_FILENO) };
	int status = cli_status(symbolize(&self, argc, argv));
	/* As in LLVM, a file that a line names can be missing, but not the one that --obj names. */
	if (self.path && self.session.files.count && self.session.files.items[0].failure)
		status = STATUS_FAILED;
	symv_batch_destroy(self.earlier_lines);
	session_release(&self.session);
	return status;
}

const struct command llvm_symbolizer_command = {
	.name = "llvm-symbolizer",
	.summary = "Name addresses as llvm-symbolizer does, for sanitizers and pprof",
	.usage = "[OPTIONS] [ADDRESS...]",
	.details = "Without operands it reads lines of [CODE|DATA|FRAME] [FILE] ADDRESS from standard input.\n"
		   "A link to symvault that is named llvm-symbolizer runs this command.",
	.example =
		"ln -s \"$(command -v symvault)\" llvm-symbolizer && ASAN_SYMBOLIZER_PATH=$PWD/llvm-symbolizer ./app",
	.run = run_llvm_symbolizer,
};
