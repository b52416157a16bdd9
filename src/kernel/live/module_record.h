/* All that is kept of one load of one module, and how it becomes events. */
#pragma once

#include "kernel/live/files.h"
#include "kernel/live/module_table.h"
#include "kernel/live/output.h"

struct module_record {
	char *name;
	uint64_t instance;
	struct live_build_id build_id;
	struct blob *sections;
	struct module_table table;
	/* From module_record_describe(). Either can have no size. */
	described_code text;
	described_code init;
};

/* Starts a record with what sysfs says. `*ret_read` is false if that instance was gone before the end. */
must_check struct symv_error *module_record_read(struct module_record *record, struct span name, uint64_t instance,
						 bool *ret_read);
/* Once the table is whole. Only `with_init` is its init code mapped, which the caller must unmap. Frees the table. */
must_check struct symv_error *module_record_describe(struct module_record *record, const struct kernel_output *output,
						     const struct description *to, bool with_init);
void module_record_release(struct module_record *record);
