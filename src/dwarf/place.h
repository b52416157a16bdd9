/* What debug information says of an address, before it is spelled out as frames. */
#pragma once

#include "base/naming.h"

#define DWARF_NO_SCOPE UINT32_MAX

enum {
	/* Functions within functions, inlined or not. */
	DWARF_NESTING_LIMIT = 1024
};

/* A function, or one inlined call of it. */
struct dwarf_scope {
	struct symv_frame frame; /* the function, with the file and line from which its parent calls it */
	uint32_t parent;         /* an earlier scope, or DWARF_NO_SCOPE for a real function */
	uint32_t depth;          /* 1 for a real function */
	uint32_t function_file;  /* its number in the line table; read only where functions were folded */
	/* Of a real function. */
	struct described_extent extent;
	const char *twin; /* another one of its unit that has the same extent, or NULL */
};

struct dwarf_place {
	struct symv_frame line; /* without a function */
	uint32_t scope;         /* the innermost, or DWARF_NO_SCOPE */
	bool has_line;
};

/* Sets the frames, the described extent and the twins of `ret`. False without memory. */
must_check bool dwarf_place_frames(const struct dwarf_place *place, const struct dwarf_scope *scopes,
				   const struct naming_request *request, struct naming *ret);
