/* Parses a command's arguments by its table of options. */
#include <getopt.h>

#include "base/containers/arena.h"
#include "base/io/text.h"
#include "help.h"

enum {
	MOST_OPTIONS = 64,
	FIRST_LONG_CODE = 256,
	OPERAND_CODE = 1,
	MOST_THREADS = 1024
};

/* Lists live until the program ends. */
static struct arena list_memory;

struct parser {
	const struct command *command;
	struct cli_option options[MOST_OPTIONS];
	const char *values[MOST_OPTIONS]; /* the last that each was given */
	size_t count;
	size_t own_count; /* the rest are the sources */

	/* Source options that the library takes in another form. */
	struct string_list debug_dirs;
	struct string_list sysroots;
	bool kernel;
	bool force;
	bool strict;
};

static void add_options(struct parser *parser, const struct cli_option *options)
{
	for (; options && options->target && parser->count < MOST_OPTIONS; options++)
		parser->options[parser->count++] = *options;
}

static void add_source_options(struct parser *parser, struct cli_sources *sources)
{
	struct symv_capture_opts *capture = &sources->capture;
	const struct cli_option options[] = {
		{ 0, "with", OPTION_STRING, &capture->path, "CAPTURE",
		  "take mappings, kernel symbols and files from a capture" },
		{ 'e', "exe", OPTION_STRING, &capture->elf, "FILE",
		  "one ELF file; addresses are its own virtual addresses" },
		{ 0, "kernel", OPTION_FLAG, &parser->kernel, NULL, "the running kernel" },
		{ 0, "kallsyms", OPTION_STRING, &capture->kallsyms, "FILE", "a saved /proc/kallsyms, or a System.map" },
		{ 0, "modules", OPTION_STRING, &capture->modules, "FILE", "a saved /proc/modules" },
		{ 0, "vmlinux", OPTION_STRING, &capture->vmlinux, "FILE", "the kernel's debug file" },
		{ 0, "kcore-dir", OPTION_STRING, &capture->kcore_dir, "DIR",
		  "a folder that holds kallsyms, modules and kcore" },
		{ 0, "debug-dir", OPTION_STRINGS, &parser->debug_dirs, "DIR",
		  "also look for debug files here; may be repeated" },
		{ 0, "sysroot", OPTION_STRINGS, &parser->sysroots, "DIR",
		  "also try recorded paths below here; may be repeated" },
		{ 0, "store", OPTION_STRING, &sources->store.dir, "DIR",
		  "default: $SYMVAULT_STORE, else $XDG_CACHE_HOME/symvault" },
		{ 0, "cpus", OPTION_COUNT, &capture->cpus, "N",
		  "CPU count, for entry trampolines that no source lists" },
		{ 0, "force", OPTION_FLAG, &parser->force, NULL,
		  "use a file that fails, or lacks, the identity check" },
		{ 0, "strict", OPTION_FLAG, &parser->strict, NULL, "give no name on snapshot evidence" },
		{ 'j', "threads", OPTION_COUNT, &sources->store.threads, "N", "threads; default all" },
		{ 0 },
	};
	add_options(parser, options);
}

static void finish_sources(const struct parser *parser, struct cli_sources *sources)
{
	if (parser->kernel + !!sources->capture.kallsyms + !!sources->capture.kcore_dir > 1)
		exit(cli_usage_error(parser->command, "give only one of --kernel, --kallsyms and --kcore-dir"));
	if (sources->capture.modules && !sources->capture.kallsyms)
		exit(cli_usage_error(parser->command, "--modules has no symbols, so it needs --kallsyms"));
	sources->store.size = sizeof(sources->store);
	sources->store.debug_dirs = parser->debug_dirs.items;
	sources->store.sysroots = parser->sysroots.items;
	sources->store.threads = MIN(sources->store.threads, MOST_THREADS);
	sources->store.warn = cli_warn;
	sources->store.progress = cli_progress;
	sources->capture.size = sizeof(sources->capture);
	sources->capture.flags |= (parser->kernel ? SYMV_CAPTURE_LIVE_KERNEL : 0U) |
				  (parser->force ? SYMV_CAPTURE_FORCE : 0U) |
				  (parser->strict ? SYMV_CAPTURE_STRICT : 0U);
}

bool cli_sources_named(const struct cli_sources *sources)
{
	const struct symv_capture_opts *capture = &sources->capture;
	return capture->path || capture->elf || capture->kallsyms || capture->vmlinux || capture->kcore_dir ||
	       capture->live_pid || (capture->flags & SYMV_CAPTURE_LIVE_KERNEL);
}

void cli_check_time(const struct command *command, uint64_t time_ns, const char *capture_path)
{
	if (time_ns && !capture_path)
		exit(cli_usage_error(command, "--time needs --with CAPTURE, since no other source has times"));
}

/* Room for one more item and a terminating zero. The capacity doubles whenever the count is a power of two. */
static void *extend_list(void *items, size_t count, size_t item_size)
{
	if (count & (count - 1))
		return items;
	void *longer = arena_array(&list_memory, 2 * count + 2, item_size);
	if (!longer)
		exit(cli_status(error_no_memory()));
	return count ? memcpy(longer, items, count * item_size) : longer;
}

static bool parse_count(struct span text, uint32_t *ret)
{
	uint64_t value;
	if (!text_parse_decimal(text_trim(text), &value) || value == 0 || value > INT32_MAX)
		return false;
	*ret = (uint32_t)value;
	return true;
}

static bool parse_pids(const char *text, struct pid_list *list)
{
	for (;; text++) {
		size_t length = strcspn(text, ",");
		list->items = extend_list(list->items, list->count, sizeof(*list->items));
		if (!parse_count(span_of(text, length), &list->items[list->count++]))
			return false;
		text += length;
		if (!*text)
			return true;
	}
}

static bool parse_choice(const char *text, const char *choices, int *ret)
{
	for (int index = 0;; index++, choices++) {
		size_t length = strcspn(choices, "|");
		if (span_is(span_of(choices, length), text)) {
			*ret = index;
			return true;
		}
		choices += length;
		if (!*choices)
			return false;
	}
}

/* NULL, or what the value should have been. */
static const char *store_value(const struct cli_option *option, const char *value)
{
	switch (option->kind) {
	case OPTION_FLAG:
		*(bool *)option->target = true;
		return NULL;
	case OPTION_STRING:
		*(const char **)option->target = value;
		return *value ? NULL : "a value";
	case OPTION_COUNT:
		return parse_count(span_of_string(value), option->target) ? NULL
									  : "a whole number from 1 to 2147483647";
	case OPTION_PID:
		return parse_count(span_of_string(value), option->target) ? NULL : "one process ID";
	case OPTION_SECONDS:
	case OPTION_MOMENT: {
		uint64_t *time_ns = option->target;
		if (!text_parse_seconds(text_trim(span_of_string(value)), time_ns))
			return "seconds, such as 812.337";
		if (option->kind == OPTION_MOMENT)
			*time_ns = MAX(*time_ns, 1);
		return NULL;
	}
	case OPTION_STRINGS: {
		struct string_list *list = option->target;
		list->items = extend_list(list->items, list->count, sizeof(*list->items));
		list->items[list->count++] = value;
		return NULL;
	}
	case OPTION_PIDS:
		return parse_pids(value, option->target) ? NULL : "process IDs, such as 812,813";
	case OPTION_CHOICE:
		return parse_choice(value, option->value_name, option->target) ? NULL : option->value_name;
	}
	return NULL;
}

/* A later setting overrides an earlier one, but a second file, name or process would silently drop the first. */
static bool takes_one(const struct cli_option *option)
{
	return option->kind == OPTION_STRING || option->kind == OPTION_PID;
}

static void apply_option(struct parser *parser, const struct cli_option *option, bool by_name, const char *value)
{
	const char letter[] = { option->letter, 0 };
	const char *dashes = by_name ? "--" : "-", *name = by_name ? option->name : letter;
	const char **earlier = &parser->values[option - parser->options];
	if (*earlier && takes_one(option) && strcmp(*earlier, value) != 0)
		exit(cli_usage_error(parser->command, "%s%s takes one value, but was given '%s' and '%s'", dashes, name,
				     *earlier, value));
	*earlier = value;
	const char *wanted = store_value(option, value);
	if (wanted)
		exit(cli_usage_error(parser->command, "%s%s takes %s, not '%s'", dashes, name, wanted, value));
}

static int refuse_option(const struct parser *parser, const char *word)
{
	if (!span_starts_with(span_of_string(word), "--"))
		return cli_usage_error(parser->command, "unknown option %s", word);
	struct span typed = span_of(word + 2, strcspn(word + 2, "="));
	struct suggestion suggestion = { .typed = typed };
	for (size_t i = 0; i < parser->count; i++)
		suggestion_offer(&suggestion, parser->options[i].name);
	if (!suggestion.best)
		return cli_usage_error(parser->command, "unknown option %s", word);
	if (span_is(typed, suggestion.best))
		return cli_usage_error(parser->command, "--%s takes no value", suggestion.best);
	return cli_usage_error(parser->command, "unknown option %s (did you mean --%s?)", word, suggestion.best);
}

struct getopt_tables {
	struct option names[MOST_OPTIONS + 2];
	char letters[2 * MOST_OPTIONS + 4];
};

static void fill_getopt_tables(const struct parser *parser, struct getopt_tables *tables)
{
	/* "-" keeps operands in their places, and ":" tells a missing value from an unknown option. */
	char *letter = stpcpy(tables->letters, "-:h");
	struct option *name = tables->names;
	*name++ = (struct option){ "help", no_argument, NULL, 'h' };
	for (size_t i = 0; i < parser->count; i++) {
		const struct cli_option *option = &parser->options[i];
		bool has_value = option->kind != OPTION_FLAG;
		if (option->letter)
			*letter++ = option->letter;
		if (option->letter && has_value)
			*letter++ = ':';
		if (option->name)
			*name++ = (struct option){ option->name, has_value, NULL, FIRST_LONG_CODE + (int)i };
	}
}

static const struct cli_option *option_for_code(const struct parser *parser, int code)
{
	for (size_t i = 0; i < parser->count; i++)
		if (code == parser->options[i].letter || code == FIRST_LONG_CODE + (int)i)
			return &parser->options[i];
	return NULL;
}

void cli_parse(const struct command *command, int argc, char **argv, struct cli_arguments *arguments)
{
	struct parser parser = { .command = command };
	add_options(&parser, arguments->options);
	add_options(&parser, arguments->more_options);
	parser.own_count = parser.count;
	if (arguments->sources)
		add_source_options(&parser, arguments->sources);
	struct getopt_tables tables = { 0 };
	fill_getopt_tables(&parser, &tables);

	char **operands = arena_array(&list_memory, (size_t)argc + 1, sizeof(*operands));
	if (!operands)
		exit(cli_status(error_no_memory()));
	size_t count = 0;
	optind = 0;
	for (int code, word = 1; (code = getopt_long(argc, argv, tables.letters, tables.names, NULL)) != -1;
	     word = optind) {
		const struct cli_option *option = option_for_code(&parser, code);
		if (option) {
			apply_option(&parser, option, code >= FIRST_LONG_CODE, optarg);
		} else if (code == OPERAND_CODE && arguments->operands_end_options) {
			optind--;
			break;
		} else if (code == OPERAND_CODE) {
			operands[count++] = optarg;
		} else if (code == 'h') {
			exit(help_print_command(command, parser.options, parser.count, parser.own_count));
		} else {
			exit(code == ':' ? cli_usage_error(command, "%s needs a value", argv[word])
					 : refuse_option(&parser, argv[word]));
		}
	}
	arguments->operands_before_dashes = count;
	while (optind < argc)
		operands[count++] = argv[optind++];
	arguments->operands = operands;
	arguments->operand_count = count;
	if (arguments->sources)
		finish_sources(&parser, arguments->sources);
}
