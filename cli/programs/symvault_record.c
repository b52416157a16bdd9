/* The static program for machines with nothing installed: only the commands that capture. */
#include <errno.h>
#include <iconv.h>

#include "base/dynamic.h"
#include "commands.h"

static const struct command *const commands[] = {
	&record_command, &snapshot_command, &thaw_command,   &kallsyms_command,
	&kcore_command,  &build_id_command, &doctor_command, NULL,
};

const struct program this_program = {
	.name = "symvault-record",
	.summary = "Captures what addresses mean while they mean it. symvault names them, on any machine.",
	.example = "symvault-record record -o app.symv -- ./app",
	.commands = commands,
};

/* Linked in place of base/dynamic.c: a static program's dlopen() works only beside the libc that it was built with. */
struct symv_error *dynamic_load(const char *soname, const char *package, const struct dynamic_symbol *symbols,
				size_t count, void *table)
{
	(void)symbols, (void)count, (void)table;
	return error_new(SYMV_ERROR_UNSUPPORTED,
			 "this static program cannot load %s; use symvault, with the package %s", soname, package);
}

/* Linked in place of libc's, which would load its converters with that same dlopen(). */
iconv_t iconv_open(const char *tocode, const char *fromcode)
{
	(void)tocode, (void)fromcode;
	errno = ENOTSUP;
	return (iconv_t)-1; /* NOLINT(performance-no-int-to-ptr) */
}
