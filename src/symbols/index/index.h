/*
 * A mappable copy of one file's symbol ranges and debug answers, in which a lookup parses and inflates nothing.
 *
 * build.c makes one, from the units that unit.h encodes and join.h joins. lookup.c answers from one, through the
 * checked pages of pages.h. format.h is the layout that they share, and policy.h decides when to do which.
 */
#pragma once

#include "base/containers/blob.h"
#include "base/hash.h"
#include "dwarf/dwarf.h"
#include "symbols/symbol.h"

struct index;

/*
 * The bytes do not depend on the thread count. Gives NULL if debug information is damaged or
 * missing, since an index would hide that for good; and if the index would be past its limits.
 */
must_check struct symv_error *index_build(struct dwarf *dwarf, const range_list *symbols, const struct digest *key,
					  unsigned int threads, struct blob **ret);

/* Takes a reference to the blob. Gives NULL for anything but an index of this version with this key. */
must_check struct symv_error *index_open(struct blob *blob, const struct digest *key, struct index **ret);
void index_destroy(struct index *index);
DEFINE_SCOPED(struct index, index_destroy)
#define auto_index scoped(index_destroy_scoped)

/* Checks every page, where a lookup checks only those that it reads. */
bool index_is_whole(struct index *index, unsigned int threads);

/*
 * Answers as the symbol table and dwarf_name() would, into zeroed namings. Damage is SYMV_ERROR_CORRUPT, and leaves
 * them zeroed. Strings live as long as the index.
 */
must_check struct symv_error *index_name(struct index *index, const elf_vaddr *addresses, size_t count,
					 const struct naming_request *request, struct naming *ret);
