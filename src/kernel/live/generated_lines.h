/*
 * The lines of kallsyms that belong to no module, joined from several passes.
 *
 * A pass drops a line only when something that it has already listed goes away. So a list is whole if all that the
 * pass listed outlived it, which change events or the next pass can show.
 */
#pragma once

#include "base/containers/intern.h"
#include "kernel/format/kallsyms.h"
#include "kernel/live/kallsyms_pass.h"

/* The kernel counts through each of these lists separately. */
enum generated_list {
	GENERATED_FTRACE,
	GENERATED_BPF,
	GENERATED_KPROBES,
	GENERATED_LIST_COUNT
};

/* What is known of a line's code, apart from kallsyms, between the start of the first pass and now. */
enum code_history {
	CODE_HISTORY_UNKNOWN,
	CODE_HISTORY_STAYED,
	CODE_HISTORY_CAME, /* and may have gone again */
	CODE_HISTORY_WENT,
};

typedef enum code_history change_lookup(const void *context, const struct kallsyms_line *line);

struct generated_line {
	struct kallsyms_line line;
	enum generated_list list;
	unsigned int last_pass; /* they count from 1 */
	unsigned int copies;    /* in that pass */
};

/* All zeros is empty. */
struct generated_lines {
	struct intern_table texts;
	ARRAY(struct generated_line) lines; /* numbered like `texts` */
	ARRAY(uint32_t) order;              /* of the last pass */
	bool repeats[GENERATED_LIST_COUNT]; /* the last pass had a line twice */
	unsigned int passes;
	unsigned int whole_pass[GENERATED_LIST_COUNT]; /* the pass that missed nothing, or zero */
};

must_check struct symv_error *generated_lines_add_pass(struct generated_lines *generated,
						       const struct kallsyms_pass *pass, change_lookup *history_of,
						       const void *context);
bool generated_lines_are_whole(const struct generated_lines *generated);
/* Zero for a line that is known to be out of date. Lines can be alike where addresses are hidden. */
unsigned int generated_line_copies(const struct generated_lines *generated, const struct generated_line *line);
void generated_lines_release(struct generated_lines *generated);

/* As kallsyms tags the list's lines. */
const char *generated_list_owner(enum generated_list list);
