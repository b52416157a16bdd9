/* The text of a source file, where there is evidence that it is the one that was compiled. Its path is untrusted. */
#pragma once

#include "annotate/annotate.h"
#include "base/containers/arena.h"

struct source_search {
	const struct annotate_opts *opts;
	const char *path;
	const char *function;       /* one that is in it; may be NULL */
	uint32_t last_line;         /* that has code */
	struct symv_location place; /* of code that was made from it; without an object if there is none */
};

/* Start with all zeros. */
struct source {
	struct buffer text;
	enum source_evidence evidence;
	const char *remark;
	bool has_only_code_lines; /* the others are empty */
};

static inline void source_release(struct source *source)
{
	buffer_release(&source->text);
}

/* The remark goes into the arena. */
must_check struct symv_error *source_find(const struct source_search *search, struct arena *arena, struct source *ret);
