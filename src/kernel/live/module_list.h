/* The loaded modules at one moment, exact enough to tell whether any of them changed between two moments. */
#pragma once

#include "base/containers/array.h"
#include "kernel/format/modules.h"

struct listed_module {
	struct module_line line;
	uint64_t instance; /* see live_module_instance() */
};

/* All zeros is empty. */
struct module_list {
	struct buffer text;
	ARRAY(struct listed_module) modules; /* newest first, as in kallsyms */
	uint64_t uevent_count;               /* shows a module that came and went, which the text cannot */
	uint64_t time_ns;                    /* before the read */
};

/* Leaves the instances zero. */
must_check struct symv_error *module_list_read(struct module_list *ret);
/* Fills `modules` from `text`. */
must_check struct symv_error *module_list_parse(struct module_list *list);
void module_list_find_instances(struct module_list *list);
/* With instances. It is read until two reads agree, but only a few times. */
must_check struct symv_error *module_list_read_settled(struct module_list *ret);
void module_list_release(struct module_list *list);

/* Whether every module's lines in kallsyms stayed in place from one list to the other. */
bool module_lists_agree(const struct module_list *a, const struct module_list *b);
/* NULL if it is not listed. */
const struct listed_module *module_list_find(const struct module_list *list, struct span name);
