/* One module's lines of kallsyms, joined from as many passes as it takes to know that none is missing. */
#pragma once

#include "kernel/live/kallsyms_pass.h"

struct table_piece {
	struct blob *text;
	bool quiet;
	bool ends;
};

/* All zeros is empty. */
struct module_table {
	struct buffer lines; /* from the module's first line on, without a hole */
	bool whole;
	/* As /proc/modules had them. A module that is still starting has a longer table, and another size. */
	uint64_t base;
	uint64_t size;
	ARRAY(struct table_piece) pieces; /* runs that do not join `lines` yet */
};

must_check struct symv_error *module_table_add_pass(struct module_table *table, struct span name, uint64_t instance,
						    const struct kallsyms_pass *pass);
/* Appends, once each, the lines that are known of a table that is not whole. */
must_check struct symv_error *module_table_append_known(const struct module_table *table, struct buffer *out);
void module_table_release(struct module_table *table);
