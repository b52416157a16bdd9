/* The core kernel's lines and every module's, from as many passes as it takes to have each of them whole. */
#pragma once

#include "kernel/live/kallsyms_file.h"
#include "kernel/live/module_table.h"

/* Each pass adds to what is known of a module, so few are needed even when none is undisturbed. */
#define READING_PASS_LIMIT 8

struct read_module {
	const struct listed_module *listed;
	struct module_table table;
};

struct module_reading {
	struct blob *core_lines;
	ARRAY(struct read_module) modules; /* as of the last pass, newest first */
	struct kallsyms_pass pass;         /* the last one */
	struct module_list first_list;
	struct kallsyms_file file;
};

/* Release it even after a failure. */
must_check struct symv_error *module_reading_begin(struct module_reading *ret);
must_check struct symv_error *module_reading_read_pass(struct module_reading *reading);
/* Whether every module that has been there from the beginning has its whole table. */
bool module_reading_is_done(const struct module_reading *reading);
/* Leaves out the modules that came meanwhile and are not whole. Any other that is not whole is in doubt. */
void module_reading_end(struct module_reading *reading);
void module_reading_release(struct module_reading *reading);

/*
 * /proc/kallsyms and /proc/modules, with only whole modules in either, from one read unless a module changes during
 * it. Generated code is as that read had it.
 */
must_check struct symv_error *live_read_whole_modules(struct blob **ret_kallsyms, struct blob **ret_modules);
