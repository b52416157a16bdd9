/* Symbols as they are read from a file, and the disjoint ranges that they name. */
#pragma once

#include "base/containers/array.h"
#include "base/naming.h"

/* A symbol without a size names nothing but its first byte if what follows it is further away than this. */
#define UNSIZED_SYMBOL_REACH (16 << 10)

/* Best first. */
enum symbol_binding {
	BINDING_GLOBAL,
	BINDING_WEAK,
	BINDING_LOCAL,
};

struct symbol {
	const char *name;
	uint64_t start;
	uint64_t end;    /* for one without a size, the furthest that it may reach */
	uint8_t binding; /* enum symbol_binding */
	bool sized;
	bool typed;       /* a function or variable, not a mere label */
	const char *file; /* the source file of a local symbol, or NULL */
};

typedef ARRAY(struct symbol) symbol_list;

struct symbol_range {
	uint64_t start;
	uint64_t end;
	const char *name;
	const char *file;
	uint64_t symbol_address;
	uint64_t symbol_size; /* zero if the table gives none */
	const char *const *aliases;
	uint16_t alias_count;
	uint8_t peer_count; /* how many of the first aliases only their spelling ranks below `name` */
};

static inline void symbol_range_name(const struct symbol_range *range, uint64_t address, struct naming *ret)
{
	ret->symbol = range->name;
	ret->symbol_file = range->file;
	ret->symbol_offset = address - range->symbol_address;
	ret->symbol_size = range->symbol_size;
	ret->aliases = range->aliases;
	ret->alias_count = range->alias_count;
	ret->peer_count = range->peer_count;
}

/* Ascending and disjoint. */
typedef ARRAY(struct symbol_range) range_list;

/* Decides which symbol names each address. The lists of aliases go into the arena. */
must_check struct symv_error *symbols_flatten(const symbol_list *symbols, struct arena *arena, range_list *ret);
