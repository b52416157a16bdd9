/* What every source of names answers, be it DWARF, a symbol table or kallsyms. */
#pragma once

#include <stdbool.h>

#include "base/containers/arena.h"
#include "base/error.h"

struct naming_request {
	bool lines;
	/* Without inlines there is one frame: the real function, with the innermost file and line. */
	bool inlines;
	unsigned int threads;
	struct arena *arena; /* for whatever the answers point to that their source does not own */
};

/* Where debug information puts a function, to hold against its symbol. Zeros for one that is in several pieces. */
struct described_extent {
	uint32_t start; /* the low half of its address */
	uint32_t size;
};

/* All zeros is "no symbol". Function names are linkage names: the batch demangles them. */
struct naming {
	const char *symbol;
	uint64_t symbol_offset;
	uint64_t symbol_size;    /* without a symbol, these two are of the function in the unwind table, if any */
	const char *symbol_file; /* where the symbol table says that a local symbol came from */
	const struct symv_frame *frames; /* innermost first; may be left out when the symbol is all there is */
	const char *const *aliases;
	const char *const *twins; /* NULL, or the other functions that were folded into this code, and then NULL */
	struct described_extent described;
	uint32_t frame_count;
	uint16_t alias_count;
	uint8_t reason;     /* enum symv_reason, when there is a better one than no-symbol */
	uint8_t peer_count; /* how many of the first aliases rank as high as the symbol */
};

/* One answer to a lookup by name. */
struct name_match {
	const char *symbol;
	uint64_t position; /* in the terms in which the same source is asked for names */
	uint64_t size;     /* zero if unknown */
};

typedef struct symv_error *name_match_visitor(void *context, const struct name_match *match);

/* Whether `symbol` is `name`, or a compiler's variant of it such as name.isra.0, name.cold or name.llvm.123. */
static inline bool symbol_is_variant_of(struct span symbol, struct span name)
{
	return span_equal(span_head(symbol, name.size), name) &&
	       (symbol.size == name.size || symbol.data[name.size] == '.');
}
