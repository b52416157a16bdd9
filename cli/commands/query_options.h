/* What the commands that read a profile share: the options that select its samples, its inputs, and running it. */
#pragma once

#include "cli.h"
#include "tools/report.h"

/* Start with all zeros, and call query_options_init(). */
struct query_options {
	struct report_opts opts;
	struct cli_sources sources;
	struct cli_option table[16];

	/* As they were typed. */
	struct string_list inputs;
	struct string_list source_dirs;
	const char *since;
	const char *until;
};

void query_options_init(struct query_options *query);
/* After parsing, with the operands that are inputs. Gives an exit status. */
int query_options_run(const struct command *command, struct query_options *query, char **inputs, size_t input_count);
