/*
 * Turns a sample's registers and copied stack into frames, for x86-64 and arm64. No frame is guessed: where the
 * evidence ends, so does the stack, and it is marked.
 */
#pragma once

#include "base/containers/blob.h"
#include "base/offsets.h"
#include "model/sample.h"

#define UNWIND_DEPTH_LIMIT 4096

struct elf;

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

typedef struct symv_error *unwind_range_visitor(void *context, file_offset start, uint64_t size);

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

/* A process at one time. Embed it in a struct of your own, and get back there with container_of(). */
struct unwind_space {
	struct code_place (*find)(struct unwind_space *space, uint64_t address);
	/* Such as a pid, or zero if no answer can be cached. Two spaces may share one only at different times. */
	uint64_t identity;
	uint64_t time_ns;
};

/* Holds a cache of rules, of fixed size. It belongs to one thread at a time. Tables can be destroyed at any time. */
struct unwinder;

/* The registers to ask perf for, or zero if the machine (EM_X86_64) cannot be unwound. */
uint64_t unwind_register_mask(uint16_t elf_machine);

/* For a machine that cannot be unwound, stacks are only marked. */
must_check struct symv_error *unwinder_create(uint16_t elf_machine, struct unwinder **ret);
void unwinder_destroy(struct unwinder *unwinder);
DEFINE_SCOPED(struct unwinder, unwinder_destroy)
#define auto_unwinder scoped(unwinder_destroy_scoped)

/*
 * Completes a sample that has a `user` state: its kernel frames stay, the unwound user frames follow them, `user`
 * becomes NULL, and the head says if and why the stack stops short. The frames last until the unwinder's next call.
 */
void unwinder_unwind(struct unwinder *unwinder, struct unwind_space *space, struct sample *sample);

/*
 * For a sample whose user frames the kernel found by frame pointers: marks it if they are known to pass through code
 * without frame pointers, or not to reach the thread's first function. It drops what is known to be no frame at all.
 */
void unwinder_check_chain(struct unwinder *unwinder, struct unwind_space *space, struct sample *sample);
