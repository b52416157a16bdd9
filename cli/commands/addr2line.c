/* A stand-in for GNU addr2line. */
#include <stdio.h>

#include "addr2line/session.h"
#include "base/io/format.h"
#include "base/io/text.h"

enum {
	QUOTED_LINE_LIMIT = 60
};

struct addr2line {
	struct session session;
	const char *path;
	const char *section;
	bool addresses;
	bool functions;
	bool inlines;
	bool pretty;
	bool basenames;
	bool demangle;
	bool finished; /* by --help or --version */

	struct symv_capture *file;
	uint64_t section_address;
	uint64_t section_size;
	size_t address_digits;
};

static const char options_help[] =
	"  -e, --exe FILE            the ELF file; default a.out\n"
	"  -a, --addresses           print each address before its answer\n"
	"  -f, --functions           print function names\n"
	"  -i, --inlines             also print the functions that the code was inlined into\n"
	"  -C, --demangle[=STYLE]    demangle C++ and Rust names\n"
	"  -p, --pretty-print        print each frame on one line\n"
	"  -s, --basenames           leave out the folders of source files\n"
	"  -j, --section NAME        addresses are offsets in this section\n"
	"  -b, -r, -R                accepted and ignored\n";

extern const struct command addr2line_command;

/* GNU addr2line answers a line that is no address as if it had no name. perf counts on that for its commas. */
static struct symv_error *parse_line(struct session *session, struct span line, struct request *ret,
				     struct symv_location *ret_location)
{
	const struct addr2line *self = container_of(session, struct addr2line, session);
	struct span rest = line;
	uint64_t base = self->section_address;
	if (!text_parse_hex(line, &ret->address) && !text_parse_hex(text_next_word(&rest), &ret->address)) {
		ret->address = base = 0;
		if (!line.size || span_is(line, ","))
			return NULL;
		auto_error struct symv_error *err = session_find_symbol(self->file, line, &ret->address);
		if (err) {
			cli_say("'%.*s' is not a hex address: %s", SPAN_ARGS(span_head(line, QUOTED_LINE_LIMIT)),
				symv_error_message(err));
			return NULL;
		}
	} else if (self->section && ret->address >= self->section_size) {
		return NULL;
	}
	symv_locate(self->file, &(struct symv_query){ .address = base + ret->address }, 1, ret_location);
	return NULL;
}

static void print_frame(const struct addr2line *self, const struct symv_frame *frame, struct buffer *out)
{
	if (self->functions) {
		format_name(out, frame->function && *frame->function ? frame->function : "??");
		buffer_text(out, self->pretty ? " at " : "\n");
	}
	format_name(out, !frame->file ? "??" : self->basenames ? path_basename(frame->file) : frame->file);
	buffer_u8(out, ':');
	if (frame->line)
		format_decimal(out, frame->line);
	else
		buffer_u8(out, '?');
	if (frame->line && frame->discriminator) {
		buffer_text(out, " (discriminator ");
		format_decimal(out, frame->discriminator);
		buffer_u8(out, ')');
	}
	buffer_u8(out, '\n');
}

static void print_answer(const struct session *session, const struct request *request, const struct symv_result *result,
			 struct buffer *out)
{
	const struct addr2line *self = container_of(session, struct addr2line, session);
	if (self->addresses) {
		buffer_text(out, "0x");
		format_hex_padded(out, request->address, self->address_digits, '0');
		buffer_text(out, self->pretty ? ": " : "\n");
	}
	if (!result->frame_count) {
		buffer_text(out, !self->functions ? "??:0\n" : self->pretty ? "?? ??:0\n" : "??\n??:0\n");
		return;
	}
	struct symv_frame innermost = session_frame(result, 0);
	print_frame(self, &innermost, out);
	for (size_t i = 1; self->inlines && i < result->frame_count; i++) {
		if (self->pretty)
			buffer_text(out, " (inlined by) ");
		print_frame(self, &result->frames[i], out);
	}
}

static struct symv_error *apply_option(struct addr2line *self, int code, const char *word)
{
	static const char flag_letters[] = "afipsC";
	bool *const flags[] = { &self->addresses, &self->functions, &self->inlines,
				&self->pretty,    &self->basenames, &self->demangle };
	const char *flag = code < OPTION_STORE ? strchr(flag_letters, code) : NULL;
	if (flag)
		*flags[flag - flag_letters] = true;
	else if (code == 'e' || code == 'j')
		*(code == 'e' ? &self->path : &self->section) = optarg;
	else if (code == 'h' || code == 'H')
		session_print_help(&addr2line_command, options_help);
	else if (code == 'v' || code == 'V')
		printf("symvault addr2line %s, compatible with GNU addr2line\n", symv_version());
	else if (code != 'b' && code != 'r' && code != 'R')
		return session_option(&self->session, code, word);
	self->finished = code == 'h' || code == 'H' || code == 'v' || code == 'V';
	return NULL;
}

static struct symv_error *parse_options(struct addr2line *self, int argc, char **argv)
{
	static const struct option options[] = {
		{ "addresses", no_argument, NULL, 'a' },
		{ "basenames", no_argument, NULL, 's' },
		{ "demangle", optional_argument, NULL, 'C' },
		{ "exe", required_argument, NULL, 'e' },
		{ "functions", no_argument, NULL, 'f' },
		{ "inlines", no_argument, NULL, 'i' },
		{ "pretty-print", no_argument, NULL, 'p' },
		{ "recurse-limit", no_argument, NULL, 'R' },
		{ "recursion-limit", no_argument, NULL, 'R' },
		{ "no-recurse-limit", no_argument, NULL, 'r' },
		{ "no-recursion-limit", no_argument, NULL, 'r' },
		{ "section", required_argument, NULL, 'j' },
		{ "target", required_argument, NULL, 'b' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'v' },
		SESSION_OPTIONS,
		{ 0 },
	};
	for (int code;
	     !self->finished && (code = getopt_long(argc, argv, ":ab:Ce:fHhij:pRrsVv", options, NULL)) != -1;) {
		const char letter[] = { '-', (char)optopt, 0 };
		TRY(apply_option(self, code, code == '?' && optopt ? letter : argv[optind - 1]));
	}
	return NULL;
}

static struct symv_error *open_file(struct addr2line *self)
{
	struct session *session = &self->session;
	if (!*self->path)
		return error_new(SYMV_ERROR_INVALID, "-e needs the name of a file");
	session->batch_flags = (self->demangle ? 0U : SYMV_BATCH_NO_DEMANGLE) |
			       (self->functions || self->inlines ? 0U : SYMV_BATCH_NO_INLINES);
	TRY(session_start(session));
	struct symv_capture_opts opts = { sizeof(opts), .elf = self->path, .flags = session->capture_flags };
	TRY(symv_capture_create(session->store, &opts, &self->file));
	self->address_digits = 2 * symv_capture_address_size(self->file);
	if (self->section)
		TRY(symv_capture_find_section(self->file, self->section, &self->section_address, &self->section_size));
	return NULL;
}

static struct symv_error *translate(struct addr2line *self, int argc, char **argv)
{
	TRY(session_expand_arguments(&self->session, &argc, &argv));
	TRY(parse_options(self, argc, argv));
	if (self->finished)
		return NULL;
	TRY(open_file(self));
	return session_answer(&self->session, argv + optind);
}

static int run_addr2line(int argc, char **argv)
{
	static const struct dialect dialect = { parse_line, .format = print_answer };
	struct addr2line self = { .session.dialect = &dialect, .path = "a.out" };
	int status = cli_status(translate(&self, argc, argv));
	symv_capture_destroy(self.file);
	session_release(&self.session);
	return status;
}

const struct command addr2line_command = {
	.name = "addr2line",
	.summary = "Name addresses in one file, as GNU addr2line does",
	.usage = "[OPTIONS] [ADDRESS...]",
	.details = "An address is hex, or SYMBOL+OFFSET. Without any, they are read from standard input, one a line.\n"
		   "A link to symvault that is named addr2line runs this command.",
	.example = "symvault addr2line -e ./app -fiCp 0x1165",
	.run = run_addr2line,
};
