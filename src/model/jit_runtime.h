/* Runtimes that generate code, and name it only when they are asked to. */
#pragma once

struct jit_runtime {
	const char *file; /* the base name of its program or library, without a version */
	const char *remedy_without_map;
	const char *remedy_for_unlisted; /* for code that its perf map lacks; NULL if there is none */
};

/* NULL if the file is no known runtime's. `path` may be NULL. */
const struct jit_runtime *jit_runtime_of_file(const char *path);
