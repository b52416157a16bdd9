/* The recorded processes as they are at the time that the journal has reached. */
#pragma once

#include "base/containers/map.h"
#include "proc/perf_map.h"
#include "record/files/table.h"

struct interpreter;

struct code_range {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	const struct tracked_file *file; /* NULL for anonymous code */
	uint64_t mapped_ns;
	uint64_t remapped_size; /* of its mapping, if that only repeated what was there already; otherwise zero */
	bool covers_file;       /* it is anonymous, and took the place of a file's code */
	bool is_copy;           /* it is anonymous, and was found to have the file's bytes */
};

/* Sorted, and without overlaps. */
struct code_ranges {
	struct code_range *items;
	size_t count;
	size_t capacity;
};

/* NULL if there is none at the address. */
const struct code_range *code_ranges_find(const struct code_ranges *ranges, uint64_t address);
/* The index of the first range that ends after the address. */
size_t code_ranges_first_after(const struct code_ranges *ranges, uint64_t address);
/* These replace what was there. False without memory. */
must_check bool code_ranges_copy(struct code_ranges *to, const struct code_ranges *from);
must_check bool code_ranges_add(struct code_ranges *ranges, struct code_range range);

/* How far an exec has come. Until it ends, a sample has the old program's registers. */
enum exec_phase {
	EXEC_DONE,
	EXEC_MAPPING,
	EXEC_ENDING, /* the vDSO, which comes last, is mapped */
};

struct process {
	uint32_t pid;
	uint32_t parent_pid; /* zero unless it has the memory that it was forked with */
	uint32_t thread_count;
	uint64_t serial;     /* of its address space */
	uint64_t started_ns; /* of that too; zero if it was there before we looked */
	uint64_t exited_ns;  /* zero while it lives */
	uint64_t sharing;    /* the same number in all processes that have this memory; zero if it has it alone */
	struct code_ranges ranges;
	bool has_overwritten_code; /* perhaps */
	enum exec_phase exec_phase;
	struct code_ranges ranges_before_exec;
	uint32_t cgroup; /* a number for its path; zero if unknown */
	uint32_t inner_pid;
	uint64_t cgroup_id;         /* as its last sample had it */
	struct code_ranges covered; /* the files' code that anonymous code took the place of */
	struct watched_code *code;
	uint64_t vdso;        /* these are zero if it has none */
	uint64_t interpreter; /* an address in its code */

	struct jit_files *jit;
	struct perf_map_mark map_at_start;
	struct code_ranges replaced_code;
	uint64_t old_map_size; /* how much of its perf map the earlier captures of a series had read */
	bool follows_jit;      /* the pid's last program had generated code */
};

/* All zeros is an empty table. */
struct process_table {
	struct map process_of_pid;
	struct map serial_of_tid;
	uint64_t last_serial;
};

/* A process must have no JIT files and no watched code left when it is released or swept away. */
void process_table_release(struct process_table *table);

/* NULL if there is none. */
struct process *process_table_find(const struct process_table *table, uint32_t pid);
/* The process in a slot below process_of_pid.capacity, or NULL. */
struct process *process_table_slot(const struct process_table *table, size_t index);
/* Gives the pid an empty address space without threads. NULL without memory. */
struct process *process_table_renew(struct process_table *table, uint32_t pid, uint64_t time_ns);
/* Forgets those that had exited by that time. */
void process_table_sweep(struct process_table *table, uint64_t time_ns);

/* An address that is surely in the file's code segment, as the first of a mapping need not be. */
static inline uint64_t code_range_middle(const struct code_range *range)
{
	return range->start + (range->end - range->start) / 2;
}

/* False unless the range is the code of an interpreter that can be read. */
bool code_range_interpreter(const struct code_range *range, struct interpreter *ret);

/* These are false without memory. */
must_check bool process_inherit(struct process *child, const struct process *parent);
must_check bool process_add_range(struct process *process, struct code_range range);
must_check bool process_add_thread(struct process_table *table, struct process *process, uint32_t tid);
/* Whether that was its last one. */
bool process_remove_thread(struct process_table *table, struct process *process, uint32_t tid);
