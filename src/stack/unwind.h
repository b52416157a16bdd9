/*
 * Completes a sample's stack, over a view of its process. No frame is guessed: where the evidence ends, so does the
 * stack, and it is marked.
 *
 * complete.c picks the way. walk.c goes from registers to callers, one step (step.c) at a time, and chain.c checks a
 * chain that the kernel found by frame pointers. Both ask rule_cache.c for the rule at an address, which tables.c
 * compiles from a file's call frame information (cfi/), its runtime's own tables (runtime.h) or its stubs (stubs.c).
 * Where there is no rule, inference/ follows the instructions. interpreter.h adds the frames of interpreted code.
 */
#pragma once

#include "base/containers/blob.h"
#include "base/offsets.h"
#include "model/sample.h"

#define UNWIND_DEPTH_LIMIT 4096

struct elf;
struct interpreted_thread;

/* One file's rules for finding callers. Thread-safe. */
struct unwind_tables;

/* Gives a new reference to the file's separate debug file, or NULL. Called once at most, if an address needs it. */
typedef struct elf *unwind_debug_file_finder(void *context);

/* These keep a reference to the file. Damaged or missing tables are no error: they end the stacks that need them. */
must_check struct symv_error *unwind_tables_create(struct blob *file, const char *name, struct unwind_tables **ret);
/* `find_debug_file` may be NULL. */
must_check struct symv_error *unwind_tables_create_for_elf(struct elf *elf, unwind_debug_file_finder *find_debug_file,
							   void *context, struct unwind_tables **ret);
void unwind_tables_destroy(struct unwind_tables *tables);
DEFINE_SCOPED(struct unwind_tables, unwind_tables_destroy)
#define auto_unwind_tables scoped(unwind_tables_destroy_scoped)

/* The file's bytes from that offset on, if they were loaded. */
struct span unwind_tables_bytes(const struct unwind_tables *tables, file_offset offset);

typedef struct symv_error *unwind_range_visitor(void *context, file_offset start, uint64_t size);

/* Visits bytes of the file, unless they are none. */
must_check struct symv_error *unwind_visit_bytes(const struct elf *elf, struct span bytes, unwind_range_visitor *visit,
						 void *context);

/*
 * For those who load only part of a file: given its headers, section headers and section names, visits the other
 * ranges that its tables are made from. They lie inside the file.
 */
must_check struct symv_error *unwind_visit_needed_ranges(struct blob *file, const char *name,
							 unwind_range_visitor *visit, void *context);

enum code_kind {
	CODE_UNMAPPED,     /* no executable mapping is known there */
	CODE_ANONYMOUS,    /* generated code */
	CODE_MISSING_FILE, /* the file that was mapped is not at hand */
	CODE_IN_FILE,
};

struct code_place {
	enum code_kind kind;
	struct unwind_tables *tables; /* for CODE_IN_FILE, as is the offset */
	file_offset offset;
	uint64_t until_ns; /* the answer holds up to this time, so it can be cached; zero if it cannot */
};

/*
 * A process as it was at a sample's time: all that completing a stack may ask. The recorder and a recording each give
 * one. Embed it in a struct of your own, and get back there with container_of().
 */
struct process_view {
	struct code_place (*find_code)(struct process_view *view, uint64_t address);
	/* Such as a pid, or zero if no answer can be cached. Two views may share one only at different times. */
	uint64_t identity;
	uint64_t time_ns;
	/* For what the sample has not copied. It fails unless the bytes are known to be those of that time. May be
	 * NULL. */
	bool (*read_memory)(struct process_view *view, uint64_t address, void *ret, size_t size);
	/* For code without a table. Gives how many bytes it has read. May be NULL. */
	size_t (*read_code)(struct process_view *view, uint64_t address, void *ret, size_t size);
	/* For bytes that never change, and that read_memory() lacks. May be NULL. */
	bool (*read_constant)(struct process_view *view, uint64_t address, void *ret, size_t size);
	/* Given the native frames. False if the process has no interpreter that can be read. May be NULL. */
	bool (*find_interpreter)(struct process_view *view, const struct sample *sample,
				 struct interpreted_thread *ret);
	uint64_t address_space; /* not zero, and the same in the views of one */
};

/* Holds a cache of rules, of fixed size. It belongs to one thread at a time. Tables can be destroyed at any time. */
struct unwinder;

/* The registers to ask perf for, or zero if the machine (EM_X86_64) cannot be unwound. */
uint64_t unwind_register_mask(uint16_t elf_machine);

/* For a machine that cannot be unwound, stacks are only marked. With EM_NONE, each sample shows its machine. */
must_check struct symv_error *unwinder_create(uint16_t elf_machine, struct unwinder **ret);
void unwinder_destroy(struct unwinder *unwinder);
DEFINE_SCOPED(struct unwinder, unwinder_destroy)
#define auto_unwinder scoped(unwinder_destroy_scoped)

/* Zero if the state is NULL, or lacks it. */
uint64_t unwinder_stack_pointer(const struct unwinder *unwinder, const struct user_state *user);

/* Whether stack_complete() has anything to do. */
static inline bool stack_is_raw(const struct sample *sample)
{
	return sample->user || sample->has_raw_chain;
}

/*
 * Gives a raw sample its final frames, and says in its head if and why they stop short. Its kernel frames stay. Its
 * user frames are unwound if it has a `user` state, and otherwise checked. They last until the unwinder's next call.
 */
void stack_complete(struct unwinder *unwinder, struct process_view *view, struct sample *sample);
