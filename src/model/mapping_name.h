/* The names that the kernel gives mappings, in perf records and in /proc. */
#pragma once

#include "base/scope.h"
#include "base/span.h"

#define DELETED_SUFFIX " (deleted)"

/* Whether a mapping with this path has no file behind it, as with a JIT's code. */
static inline bool path_is_anonymous_memory(struct span path)
{
	static const char *const prefixes[] = { "//anon", "/dev/zero", "/anon_hugepage", "/SYSV",
						"[anon",  "[heap]",    "[stack" };
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
		if (span_starts_with(path, prefixes[i]))
			return true;
	return path.size == 0;
}
