/*
 * The names in one program or library, from all that its files hold. Thread-safe: calls take turns.
 *
 * symbol_table.h gathers symbols, with plt.h and function_bounds.h for what no table says, and flatten.c makes disjoint
 * ranges of them. names.c joins those with DWARF or Go's table (go_names.h). index/ keeps all the answers for next
 * time. jit/ reads the names of generated code, and demangle.h spells any name for people.
 */
#pragma once

#include "dwarf/dwarf.h"
#include "elf/elf.h"
#include "symbols/index/policy.h"

struct names;

/* What names need of the world outside their own files. */
struct names_host {
	struct notices *notices;
	dwarf_file_finder *find;        /* may be NULL */
	void (*release)(void *context); /* may be NULL; also called if names_create() fails */
	void *context;
	struct index_slot index; /* of the debug file, or else the code's */
};

/* Either file may be NULL. Takes its own references, and reads nothing yet. */
must_check struct symv_error *names_create(struct elf *code, struct elf *debug, const struct names_host *host,
					   struct names **ret);
/* One more reference, or NULL if the last has gone and the host is about to be released. */
struct names *names_try_ref(struct names *names);
/* Drops one reference. */
void names_destroy(struct names *names);
DEFINE_SCOPED(struct names, names_destroy)
#define auto_names scoped(names_destroy_scoped)

/* The addresses ascend and differ, and `ret` is zeroed. */
must_check struct symv_error *names_lookup(struct names *names, const elf_vaddr *addresses, size_t count,
					   const struct naming_request *request, struct naming *ret);
/* As dwarf_callee(). */
must_check struct symv_error *names_callee(struct names *names, elf_vaddr call, const char **ret);
/* As dwarf_source(). */
must_check struct symv_error *names_source(struct names *names, elf_vaddr code, const char *path,
					   struct dwarf_source *ret);
/* As symv_capture_visit_variables(). */
must_check struct symv_error *names_visit_variables(struct names *names, elf_vaddr address,
						    enum symv_variable_kind kind, symv_variable_visitor *visit,
						    void *context);
/* The one of its files that holds the code itself, or NULL. */
const struct elf *names_file_with_code(const struct names *names);
/* Each function or variable of this name or a variant of it, by address. A match's position is an elf_vaddr. */
must_check struct symv_error *names_find(struct names *names, struct span name, name_match_visitor *visit,
					 void *context);
/* Builds the index, unless a whole one is there. Says whether there is one now. */
must_check struct symv_error *names_build_index(struct names *names, unsigned int threads, bool *ret);
