#include "help.h"

#include <errno.h>

#include "base/edit_distance.h"
#include "commands.h"

enum {
	PAGE_WIDTH = 100,
	HELP_COLUMN = 28,
	USAGE_COLUMN = 7,
	MOST_SLIPS = 2
};

void help_print_overview(FILE *out)
{
	fprintf(out, "Usage: %s COMMAND [OPTIONS]\n\n%s\n\nCommands:\n", this_program.name, this_program.summary);
	for (const struct command *const *command = this_program.commands; *command; command++)
		fprintf(out, "  %-17s%s\n", (*command)->name, (*command)->summary);
	fprintf(out, "\nExample:\n  %s\n\n'%s COMMAND --help' describes one command.\n", this_program.example,
		this_program.name);
}

/* Up to a line's end, or a space outside brackets. */
static int word_length(const char *text)
{
	int length = 0;
	for (int depth = 0; text[length] && text[length] != '\n' && (depth > 0 || text[length] != ' '); length++)
		depth += (text[length] == '[') - (text[length] == ']');
	return length;
}

/* Fills lines from `column` on. A line break stays only beside an empty line, or before an indented one. */
static void print_filled(const char *text, int column, int indent)
{
	while (*text) {
		int gap = (int)strspn(text, " \n");
		int length = word_length(text + gap);
		const char *line_end = memrchr(text, '\n', (size_t)gap);
		if (line_end && gap > 1) {
			printf("%.*s", gap, text);
			column = (int)(text + gap - line_end) - 1;
		} else if (gap && column + gap + length > PAGE_WIDTH) {
			column = printf("\n%*s", indent, "") - 1;
		} else {
			column += printf("%*s", gap, "");
		}
		column += printf("%.*s", length, text + gap);
		text += gap + length;
	}
	putchar('\n');
}

static void print_option(const struct cli_option *option)
{
	int width = option->letter ? printf("  -%c%s", option->letter, option->name ? ", " : "") : printf("      ");
	if (option->name)
		width += printf("--%s", option->name);
	if (option->kind != OPTION_FLAG)
		width += printf(" %s", option->value_name);
	if (width + 2 > HELP_COLUMN) {
		putchar('\n');
		width = 0;
	}
	printf("%*s", HELP_COLUMN - width, "");
	print_filled(option->help, HELP_COLUMN, HELP_COLUMN);
}

int help_print_command(const struct command *command, const struct cli_option *options, size_t count, size_t own_count)
{
	print_filled(command->usage, printf("Usage: %s %s ", this_program.name, command->name), USAGE_COLUMN);
	printf("\n%s\n", command->summary);
	if (command->details) {
		putchar('\n');
		print_filled(command->details, 0, 0);
	}
	for (size_t i = 0; i < count; i++) {
		if (i == 0 || i == own_count)
			printf("\n%s:\n", i < own_count ? "Options" : "Sources");
		print_option(&options[i]);
	}
	printf("\nExample:\n  %s\n", command->example);
	return help_finish();
}

int help_finish(void)
{
	return cli_status(fflush(stdout) || ferror(stdout) ? error_os(errno, "write standard output") : NULL);
}

void suggestion_offer(struct suggestion *suggestion, const char *word)
{
	struct span letters = span_of_string(word);
	size_t distance = edit_distance(suggestion->typed, letters);
	bool is_near = word && distance <= MIN(MOST_SLIPS, letters.size / 2);
	if (is_near && (!suggestion->best || distance < suggestion->distance)) {
		suggestion->best = word;
		suggestion->distance = distance;
	}
}
