/* Telling the user what may be typed. scripts/manual makes the man pages and completions from this text. */
#pragma once

#include <stdio.h>

#include "base/span.h"
#include "cli.h"

void help_print_overview(FILE *out);
/* The options after the first `own_count` are the sources. Returns the exit status. */
int help_print_command(const struct command *command, const struct cli_option *options, size_t count, size_t own_count);
/* The exit status, after printing to standard output. */
int help_finish(void);

/* The nearest of some words to a mistyped one. Set `typed`, and zero the rest. */
struct suggestion {
	struct span typed;
	const char *best; /* NULL if none is near */
	size_t distance;
};

/* NULL is ignored. */
void suggestion_offer(struct suggestion *suggestion, const char *word);
