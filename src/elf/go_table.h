/* The table of functions that Go's runtime keeps even in a stripped program. Go 1.18 and later. */
#pragma once

#include "elf/elf.h"

/* All zeros covers nothing. */
struct go_table {
	const struct elf *elf;
	elf_vaddr text_start;
	size_t function_count;
	uint8_t instruction_quantum;
	bool has_start_lines; /* since Go 1.20 */
	struct span function_names;
	struct span unit_files; /* offsets into `file_names` */
	struct span file_names;
	struct span value_tables;
	struct span functions;     /* the sorted index, followed by the records that it points to */
	struct span function_data; /* holds the inline trees; empty if its place is not known */
};

struct go_function {
	elf_vaddr start;
	uint64_t room; /* up to the next function, so with padding */
	uint32_t name;
	uint32_t first_unit_file;
	uint32_t start_line;
	uint8_t flags;
	/* Offsets of value tables; zero for none. */
	uint32_t frame_sizes;
	uint32_t files;
	uint32_t lines;
	uint32_t inline_indexes;
	struct span inline_tree;
};

struct go_inlined_call {
	const char *name;
	uint32_t call_site; /* an instruction whose position is that of the call */
	uint32_t start_line;
};

/* A value table maps the instructions of a function to numbers, in runs. */
struct go_values {
	struct cursor encoded;
	uint8_t instruction_quantum;
	int32_t value;
	uint64_t end; /* of the run, from the start of the function */
};

/* False if the file has none. */
bool go_table_of(const struct elf *elf, struct go_table *ret);
bool go_function_at(const struct go_table *table, elf_vaddr address, struct go_function *ret);
/* For an index below the count. */
bool go_function_by_index(const struct go_table *table, size_t index, struct go_function *ret);
/* By a value of the function's `inline_indexes`. It has no name if the tree is missing or makes no sense. */
struct go_inlined_call go_inlined_call_at(const struct go_table *table, const struct go_function *function,
					  int32_t index);

struct go_values go_values_at(const struct go_table *table, uint32_t offset);
/* Moves to the first or next run. False after the last. */
bool go_values_next(struct go_values *values);
