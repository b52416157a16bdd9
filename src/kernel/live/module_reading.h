/* The core kernel's lines and every module's, from as many passes as it takes to have each of them whole. */
#pragma once

#include "kernel/live/kallsyms_file.h"
#include "kernel/live/module_table.h"

/* Each pass adds to what is known of a module, so few are needed even when none is undisturbed. */
#define SURVEY_PASS_LIMIT 8

struct surveyed_module {
	const struct listed_module *listed;
	struct module_table table;
};

struct module_survey {
	struct blob *core_lines;
	ARRAY(struct surveyed_module) modules; /* as of the last pass, newest first */
	struct kallsyms_pass pass;             /* the last one */
	struct module_list first_list;
	struct kallsyms_file file;
};

/* Release it even after a failure. */
must_check struct symv_error *module_survey_begin(struct module_survey *ret);
must_check struct symv_error *module_survey_read_pass(struct module_survey *survey);
/* Whether every module that has been there from the beginning has its whole table. */
bool module_survey_is_done(const struct module_survey *survey);
/* Leaves out the modules that came meanwhile and are not whole. Any other that is not whole is in doubt. */
void module_survey_end(struct module_survey *survey);
void module_survey_release(struct module_survey *survey);

/*
 * /proc/kallsyms and /proc/modules, with only whole modules in either, from one read unless a module changes during
 * it. Generated code is as that read had it.
 */
must_check struct symv_error *live_read_whole_modules(struct blob **ret_kallsyms, struct blob **ret_modules);
