/*
 * What every command shares: its entry in the table, its options, and how it talks to the user.
 *
 * programs/ lists the commands of each program, and main.c runs one. Each command is a file in commands/, which parses
 * its arguments with options.c, calls the library, and reports through messages.c. help.c prints the same tables as
 * --help.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum exit_status {
	STATUS_DONE = 0,
	STATUS_FAILED = 1,
	STATUS_USAGE = 2,
	STATUS_DAMAGED = 3, /* everything intact was printed */
	STATUS_RECORDING_FAILED = 125,
};

struct command {
	const char *name;
	const char *summary;
	const char *usage;   /* what follows "symvault NAME" */
	const char *details; /* a paragraph for --help; may be NULL */
	const char *example;
	/* argv[0] is the command's name. Returns the exit status. */
	int (*run)(int argc, char **argv);
};

enum option_kind {
	OPTION_FLAG,    /* bool */
	OPTION_STRING,  /* const char * */
	OPTION_COUNT,   /* uint32_t, at least 1 */
	OPTION_PID,     /* uint32_t, at least 1 */
	OPTION_SECONDS, /* uint64_t, in nanoseconds */
	OPTION_MOMENT,  /* likewise, but at least 1, since the library takes zero for any time */
	OPTION_STRINGS, /* struct string_list; may be repeated */
	OPTION_PIDS,    /* struct pid_list, from "1,2"; may be repeated */
	OPTION_CHOICE,  /* int: the index among the words of `value_name`, such as "text|jsonl" */
};

/* NULL-terminated once it has an item. The parser owns the memory of both lists until the program ends. */
struct string_list {
	const char **items;
	size_t count;
};

struct pid_list {
	uint32_t *items;
	size_t count;
};

/* A table ends with a zeroed entry. */
struct cli_option {
	char letter;      /* 0 if none */
	const char *name; /* NULL if none */
	enum option_kind kind;
	void *target;
	const char *value_name;
	const char *help;
};

/* The options that every naming command takes. They fill the library's own option structs. */
struct cli_sources {
	struct symv_store_opts store;
	struct symv_capture_opts capture;
};

struct cli_arguments {
	const struct cli_option *options;      /* may be NULL */
	struct cli_sources *sources;           /* NULL if the command takes none */
	bool operands_end_options;             /* the first operand starts another program's command line */
	const struct cli_option *more_options; /* that it shares with another command; may be NULL */

	/* Filled by cli_parse(). */
	char **operands; /* NULL-terminated */
	size_t operand_count;
	size_t operands_before_dashes; /* equal to operand_count without a "--" */
};

/* Exits after --help, and with STATUS_USAGE after a mistake. */
void cli_parse(const struct command *command, int argc, char **argv, struct cli_arguments *arguments);
/* Exits with STATUS_USAGE if there is a time but no capture. */
void cli_check_time(const struct command *command, uint64_t time_ns, const char *capture_path);
/* Prints the mistake and how to get help, and returns STATUS_USAGE. */
printf_like(2, 3) int cli_usage_error(const struct command *command, const char *format, ...);

/* One line on standard error, after "symvault: ". Control characters are escaped. */
printf_like(1, 2) void cli_say(const char *format, ...);
/* STATUS_DONE for NULL. Otherwise prints and destroys the error, and returns STATUS_FAILED. */
int cli_status(struct symv_error *err);
/* As cli_status(), but success with `damage` prints that and returns STATUS_DAMAGED. */
int cli_status_with_damage(struct symv_error *err, const char *damage);

/* Callbacks for the library. Progress shows only on a terminal, and only once the work has proved long. */
void cli_warn(void *context, const char *message);
/* Prints a finding of a summary. */
void cli_tell(void *context, const char *finding, const char *remedy);
void cli_progress(void *context, const char *name, uint64_t done, uint64_t total);
/* For internals that take a struct notices. */
struct notices *cli_notices(void);

/* Whether any option names something to take mappings or symbols from. */
bool cli_sources_named(const struct cli_sources *sources);
