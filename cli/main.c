/* Picks the command, by the program's name or its first argument. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/io/text.h"
#include "commands.h"
#include "help.h"

static const struct command *find_command(const char *name)
{
	for (const struct command *const *command = this_program.commands; *command; command++)
		if (strcmp((*command)->name, name) == 0)
			return *command;
	return NULL;
}

/*
 * A file that took the number of a closed stream would get what is printed. Each is held by a descriptor that can be
 * neither read nor written, and that a recorded command does not inherit.
 */
static void hold_closed_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/", O_PATH | O_CLOEXEC) < 0)
			return;
}

/* Files are mapped for speed, and touching a page that another process has cut off raises SIGBUS. */
static void on_bus_error(int signal_number)
{
	static const char message[] = "symvault: a file shrank or could not be read while it was in use; "
				      "run the command again once nothing is writing to its inputs\n";
	(void)signal_number;
	ssize_t written = write(STDERR_FILENO, message, sizeof(message) - 1);
	(void)written;
	_exit(STATUS_FAILED);
}

/* Tools run these by name: addr2line, x86_64-linux-gnu-addr2line, llvm-symbolizer-19. */
static const struct command *command_for_program(const char *path)
{
	struct span name = span_of_string(path_basename(path));
	if (span_starts_with(name, "llvm-symbolizer"))
		return find_command("llvm-symbolizer");
	return span_ends_with(name, "addr2line") ? find_command("addr2line") : NULL;
}

static int run_command(const char *name, int argc, char **argv)
{
	const struct command *command = find_command(name);
	if (command)
		return command->run(argc, argv);
	struct suggestion suggestion = { .typed = span_of_string(name) };
	for (const struct command *const *other = this_program.commands; *other; other++)
		suggestion_offer(&suggestion, (*other)->name);
	if (suggestion.best)
		cli_say("'%s' is not a command; did you mean '%s'? '%s --help' lists them", name, suggestion.best,
			this_program.name);
	else
		cli_say("'%s' is not a command; '%s --help' lists them", name, this_program.name);
	return STATUS_USAGE;
}

int main(int argc, char **argv)
{
	hold_closed_streams();
	signal(SIGBUS, on_bus_error);
	const struct command *stand_in = argc > 0 ? command_for_program(argv[0]) : NULL;
	if (stand_in)
		return stand_in->run(argc, argv);
	if (argc < 2) {
		help_print_overview(stderr);
		return STATUS_USAGE;
	}
	struct span first = span_of_string(argv[1]);
	if (span_is(first, "--version") || span_is(first, "-V")) {
		printf("%s %s\n", this_program.name, symv_version());
		return help_finish();
	}
	if (!span_is(first, "--help") && !span_is(first, "-h") && !span_is(first, "help"))
		return run_command(argv[1], argc - 1, argv + 1);
	if (argc > 2)
		return run_command(argv[2], 2, (char *[]){ argv[2], "--help", NULL });
	help_print_overview(stdout);
	return help_finish();
}
