/*
 * A mappable copy of one file's symbol ranges and debug answers, in which a lookup parses and inflates nothing.
 *
 * It is a row of volumes, each with the answers of some units, so that no lookup has to wait for all of it. build.c
 * makes one, from the units that unit.h encodes and join.h joins. lookup.c answers from them, through the checked pages
 * of pages.h. format.h is the layout that they share, and policy.h decides when to do which.
 */
#pragma once

#include "base/containers/blob.h"
#include "base/hash.h"
#include "dwarf/instalment.h"
#include "symbols/symbol.h"

struct index;

/* A volume in the making. Start it, give `instalment` to dwarf_name_with(), and finish it. */
struct volume_builder {
	struct dwarf_instalment instalment;
	struct volume_part *parts; /* by thread */
	unsigned int part_count;
};

must_check struct symv_error *volume_start(struct volume_builder *builder, size_t first_unit, unsigned int threads);
/*
 * Only the last volume takes the symbols. The bytes do not depend on the thread count. Gives NULL if debug information
 * is damaged or missing, since an index would hide that for good; and if the volume would be past its limits.
 */
must_check struct symv_error *volume_finish(struct volume_builder *builder, const struct dwarf *dwarf,
					    const range_list *symbols, const struct digest *key, struct blob **ret);
void volume_builder_release(struct volume_builder *builder);

/* All of it, in one volume. */
must_check struct symv_error *index_build(struct dwarf *dwarf, const range_list *symbols, const struct digest *key,
					  unsigned int threads, struct blob **ret);

/*
 * Takes a reference to the blob. Gives NULL for anything but a finished index of this version with this key.
 * `ret_next_unit` may be NULL. It gets the unit that an unfinished one goes on with, and else zero.
 */
must_check struct symv_error *index_open(struct blob *blob, const struct digest *key, struct index **ret,
					 size_t *ret_next_unit);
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
