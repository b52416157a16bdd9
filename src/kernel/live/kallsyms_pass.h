/*
 * One read of /proc/kallsyms, with what shows which parts of it can be trusted.
 *
 * The kernel finds each line after the core's by counting from the head of a list, and holds no lock between lines. So
 * each line was true when it was made, but a change earlier in the list drops or repeats the lines at the cursor.
 *
 * kallsyms_file.h reads the passes. module_reading.h joins their lines for the modules, with module_list.h and
 * module_table.h; code_inventory.h does so for BPF code and stubs, with generated_lines.h and bpf_programs.h.
 * module_record.h and output.h turn the results into events.
 */
#pragma once

#include "base/containers/blob.h"
#include "kernel/live/module_list.h"

/* Part of the text. Two neighbours never share a list. */
struct stretch {
	size_t end;
	bool quiet;  /* no module changed while it was read */
	size_t list; /* the modules at its start */
};

/* Lines of one module that followed each other in the pass. */
struct module_run {
	const struct listed_module *module;
	struct span text;
	bool quiet;  /* they followed each other in the kernel's table too; without it, the next two are false */
	bool starts; /* with the module's first line */
	bool ends;   /* with its last */
};

/* All zeros is empty. */
struct kallsyms_pass {
	struct blob *text; /* of which only the end may be there */
	size_t tail;       /* where the core kernel's lines end */
	ARRAY(struct stretch) stretches;
	ARRAY(struct module_list) lists; /* the last one is from after the read */
	uint64_t time_ns;                /* before the tail was read */

	/* From kallsyms_pass_divide(). */
	ARRAY(struct module_run) runs;
	/* Lines that belong to no module's table: generated code, and the freed init functions that ftrace remembers.
	 */
	ARRAY(struct span) generated_lines;
};

must_check struct symv_error *kallsyms_pass_divide(struct kallsyms_pass *pass);
/* Whether no module changed while the tail was read. */
bool kallsyms_pass_is_quiet(const struct kallsyms_pass *pass);
/* Only the first pass has all of these lines. */
must_check struct symv_error *kallsyms_pass_core(const struct kallsyms_pass *pass, struct blob **ret);
void kallsyms_pass_release(struct kallsyms_pass *pass);

static inline const struct module_list *kallsyms_pass_last_list(const struct kallsyms_pass *pass)
{
	return &pass->lists.items[pass->lists.count - 1];
}
