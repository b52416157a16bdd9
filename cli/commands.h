/* What sets one program apart from another that shares main(). */
#pragma once

#include "cli.h"

struct program {
	const char *name;
	const char *summary;
	const char *example;
	const struct command *const *commands; /* NULL-terminated */
};

extern const struct program this_program;

extern const struct command addr2line_command, annotate_command, build_id_command, check_command, doctor_command,
	embed_command, info_command, kallsyms_command, kcore_command, llvm_symbolizer_command, log_command,
	lookup_command, maps_command, record_command, report_command, resolve_command, shrink_command, snapshot_command,
	store_command, thaw_command;
