/* Optional libraries are loaded on first use, so that a command that does not need one never pays for it. */
#pragma once

#include "base/error.h"

struct dynamic_symbol {
	const char *name;
	size_t offset; /* of the function pointer in the caller's table */
};

/* For a table struct whose members are named like the library's functions. */
#define DYNAMIC_SYMBOL(table_type, function) \
	{ \
#function, offsetof(table_type, function) \
	}

/* Fills `table`. The library stays loaded. The error tells the user to install `package`. */
must_check struct symv_error *dynamic_load(const char *soname, const char *package,
					   const struct dynamic_symbol *symbols, size_t count, void *table);
