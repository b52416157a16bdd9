/*
 * A first lookup never builds an index: most files are asked about once. If it is costly it leaves a note in the
 * index's place, and the next process whose lookups are costly finds the note and builds. So does a process
 * that goes on asking, once its reading has cost as much as building would.
 */
#include "symbols/index/policy.h"

#include "base/threads/parallel.h"
#include "dwarf/all_units.h"

enum {
	/* Lookups are costly once they have taken this fraction of the time that building would add. */
	COSTLY_SHARE = 8,
	/* A few milliseconds. An index cannot save less than this, and nobody notices a build that takes less. */
	NEGLIGIBLE_EFFORT = 4 << 20,
	/* For fewer addresses, the symbol table answers before a thread has started. */
	OVERLAP_ADDRESSES = 64,
};

static const char note[] = "symvault builds an index here on the next costly lookup\n";

void indexed_file_release(struct indexed_file *file)
{
	index_destroy(take_ptr(file->index));
}

static struct symv_error *read_slot(struct indexed_file *file)
{
	if (file->state != SLOT_UNREAD)
		return NULL;
	if (!file->slot.load || !file->dwarf) {
		file->state = SLOT_SETTLED;
		return NULL;
	}
	auto_blob struct blob *blob = file->slot.load(file->slot.context);
	TRY(index_open(blob, &file->slot.key, &file->index));
	if (file->index)
		file->state = SLOT_INDEXED;
	else if (blob)
		file->state = span_is(blob_bytes(blob), note) ? SLOT_NOTED : SLOT_UNUSABLE;
	else
		file->state = SLOT_EMPTY;
	return NULL;
}

/* Later lookups use it even if it cannot be saved, unless earlier answers point into a damaged one. */
static struct symv_error *build(struct indexed_file *file, unsigned int threads, bool *ret_saved)
{
	const range_list *ranges;
	auto_blob struct blob *blob = NULL;
	file->state = SLOT_SETTLED;
	TRY(symbol_table_ranges(file->symbols, &ranges));
	TRY(index_build(file->dwarf, ranges, &file->slot.key, threads, &blob));
	*ret_saved = blob && file->slot.save(file->slot.context, blob_bytes(blob));
	if (!blob || file->index)
		return NULL;
	TRY(index_open(blob, &file->slot.key, &file->index));
	file->state = file->index ? SLOT_INDEXED : SLOT_SETTLED;
	return NULL;
}

static bool building_pays(struct indexed_file *file)
{
	struct dwarf_effort effort = dwarf_effort(file->dwarf);
	if (file->state == SLOT_WAITING)
		return effort.read >= MAX(effort.full_read, NEGLIGIBLE_EFFORT);
	uint64_t spent = effort.inflated + effort.read;
	bool costly = spent >= MAX(effort.full_read / COSTLY_SHARE, NEGLIGIBLE_EFFORT);
	bool cheap_to_mend = file->state == SLOT_UNUSABLE && spent && effort.full_read < NEGLIGIBLE_EFFORT;
	if (!costly && !cheap_to_mend)
		return false;
	bool is_first = file->state == SLOT_EMPTY;
	file->state = SLOT_WAITING;
	/* Writing the note also finds out, before the work is done, whether the result could be kept. */
	return file->slot.save(file->slot.context, span_of_string(note)) && !is_first;
}

struct direct_lookup {
	struct indexed_file *file;
	const elf_vaddr *addresses;
	size_t count;
	const struct naming_request *request;
	struct naming *namings;
};

/* The two fill different fields, so the symbols are sorted while the debug information is inflated and read. */
static struct symv_error *read_source(void *context, size_t source, __attribute__((unused)) unsigned int thread)
{
	const struct direct_lookup *lookup = context;
	if (source == 0)
		return dwarf_name(lookup->file->dwarf, lookup->addresses, lookup->count, lookup->request,
				  lookup->namings);
	return symbol_table_name(lookup->file->symbols, lookup->addresses, lookup->count, lookup->namings);
}

struct symv_error *indexed_file_name(struct indexed_file *file, const elf_vaddr *addresses, size_t count,
				     const struct naming_request *request, struct naming *ret)
{
	TRY(read_slot(file));
	if (file->state == SLOT_INDEXED) {
		struct symv_error *err = index_name(file->index, addresses, count, request, ret);
		if (!err || symv_error_code(err) != SYMV_ERROR_CORRUPT)
			return err;
		symv_error_destroy(err);
		file->state = SLOT_UNUSABLE;
	}
	if (!file->dwarf || !(request->lines || request->inlines))
		return symbol_table_name(file->symbols, addresses, count, ret);
	TRY(parallel_for(count >= OVERLAP_ADDRESSES ? request->threads : 1, 2, read_source,
			 &(struct direct_lookup){ file, addresses, count, request, ret }));
	bool saved;
	if (file->state != SLOT_SETTLED && dwarf_is_intact(file->dwarf) && building_pays(file))
		symv_error_destroy(build(file, request->threads, &saved));
	return NULL;
}

struct symv_error *indexed_file_ensure(struct indexed_file *file, unsigned int threads, bool *ret)
{
	TRY(read_slot(file));
	*ret = file->state == SLOT_INDEXED && index_is_whole(file->index, threads);
	if (*ret || !file->slot.save || !file->dwarf)
		return NULL;
	return build(file, threads, ret);
}
