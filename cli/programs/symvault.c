/* The whole program. */
#include "commands.h"

static const struct command *const commands[] = {
	&record_command,          &snapshot_command, &thaw_command,
	&report_command,          &annotate_command, &resolve_command,
	&lookup_command,          &log_command,      &addr2line_command,
	&llvm_symbolizer_command, &kallsyms_command, &kcore_command,
	&embed_command,           &maps_command,     &build_id_command,
	&shrink_command,          &info_command,     &check_command,
	&store_command,           &doctor_command,   NULL,
};

const struct program this_program = {
	.name = "symvault",
	.summary = "Captures what addresses mean while they mean it, and names them later, anywhere.",
	.example = "symvault record -- ./app && symvault report capture.symv",
	.commands = commands,
};
