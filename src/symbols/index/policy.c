/*
 * A first lookup never works on an index: most files are asked about once. If it is costly it leaves a note in the
 * index's place. From then on, each process whose lookups are costly adds a volume, for a fraction of their cost. A
 * process that goes on asking builds all of it, once its reading has cost as much as that.
 */
#include "symbols/index/policy.h"

#include "base/threads/parallel.h"

enum {
	/* Lookups are costly once they have taken this fraction of the time that building would add. */
	COSTLY_SHARE = 8,
	VOLUME_PERCENT = 35,
	/* A few milliseconds. An index cannot save less than this, and nobody notices a build that takes less. */
	NEGLIGIBLE_EFFORT = 4 << 20,
	/* For fewer addresses, the symbol table answers before a thread has started. */
	OVERLAP_ADDRESSES = 64,
};

static const char note[] = "symvault begins an index here on the next costly lookup\n";

void indexed_file_release(struct indexed_file *file)
{
	index_destroy(take_ptr(file->index));
	blob_unref(take_ptr(file->draft));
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
	TRY(index_open(blob, &file->slot.key, &file->index, &file->next_unit));
	file->state = file->index ? SLOT_INDEXED : blob ? SLOT_BEGUN : SLOT_EMPTY;
	if (file->next_unit)
		file->draft = take_ptr(blob);
	return NULL;
}

static bool save(const struct indexed_file *file, struct span earlier, struct span bytes)
{
	return file->slot.save(file->slot.context, (struct span[]){ earlier, bytes }, 2);
}

/* Later lookups use it even if it cannot be saved, unless earlier answers point into a damaged one. */
static struct symv_error *build(struct indexed_file *file, unsigned int threads, bool *ret_saved)
{
	const range_list *ranges;
	auto_blob struct blob *blob = NULL;
	file->state = SLOT_SETTLED;
	TRY(symbol_table_ranges(file->symbols, &ranges));
	TRY(index_build(file->dwarf, ranges, &file->slot.key, threads, &blob));
	*ret_saved = blob && save(file, span_of(NULL, 0), blob_bytes(blob));
	if (!blob || file->index)
		return NULL;
	TRY(index_open(blob, &file->slot.key, &file->index, NULL));
	file->state = file->index ? SLOT_INDEXED : SLOT_SETTLED;
	return NULL;
}

static bool is_costly(struct dwarf_effort effort)
{
	return effort.inflated + effort.read >= MAX(effort.full_read / COSTLY_SHARE, NEGLIGIBLE_EFFORT);
}

struct direct_lookup {
	struct indexed_file *file;
	const elf_vaddr *addresses;
	size_t count;
	const struct naming_request *request;
	struct naming *namings;
	struct volume_builder volume;
};

static uint64_t budget_for_volume(struct dwarf_instalment *instalment, struct dwarf_effort effort)
{
	struct indexed_file *file = container_of(instalment, struct direct_lookup, volume.instalment)->file;
	if (!is_costly(effort) && effort.full_read >= NEGLIGIBLE_EFFORT)
		return 0;
	file->state = SLOT_WAITING;
	/* Writing the note again finds out, before the work is done, whether the result could be kept. */
	if (!file->draft && !save(file, span_of(NULL, 0), span_of_string(note)))
		return 0;
	return MAX((effort.inflated + effort.read) / 100 * VOLUME_PERCENT, NEGLIGIBLE_EFFORT);
}

static struct symv_error *add_volume(struct indexed_file *file, struct volume_builder *volume)
{
	const range_list *ranges = NULL;
	auto_blob struct blob *blob = NULL;
	if (volume->instalment.is_last)
		TRY(symbol_table_ranges(file->symbols, &ranges));
	TRY(volume_finish(volume, file->dwarf, ranges, &file->slot.key, &blob));
	if (blob)
		save(file, blob_bytes(file->draft), blob_bytes(blob));
	return NULL;
}

/* The two fill different fields, so the symbols are sorted while the debug information is inflated and read. */
static struct symv_error *read_source(void *context, size_t source, __attribute__((unused)) unsigned int thread)
{
	struct direct_lookup *lookup = context;
	if (source == 0)
		return dwarf_name_with(lookup->file->dwarf, lookup->addresses, lookup->count, lookup->request,
				       lookup->volume.parts ? &lookup->volume.instalment : NULL, lookup->namings);
	return symbol_table_name(lookup->file->symbols, lookup->addresses, lookup->count, lookup->namings);
}

static void plan_for_next_lookups(struct indexed_file *file, unsigned int threads)
{
	struct dwarf_effort effort = dwarf_effort(file->dwarf);
	bool saved;
	if (file->state == SLOT_EMPTY && is_costly(effort)) {
		file->state = SLOT_WAITING;
		save(file, span_of(NULL, 0), span_of_string(note));
	} else if (file->state == SLOT_WAITING && effort.read >= MAX(effort.full_read, NEGLIGIBLE_EFFORT)) {
		symv_error_destroy(build(file, threads, &saved));
	}
}

static void direct_lookup_release(struct direct_lookup *lookup)
{
	volume_builder_release(&lookup->volume);
}

static struct symv_error *name_directly(struct indexed_file *file, const elf_vaddr *addresses, size_t count,
					const struct naming_request *request, struct naming *ret)
{
	scoped(direct_lookup_release) struct direct_lookup lookup = { file, addresses, count, request, ret };
	if (file->state == SLOT_BEGUN) {
		TRY(volume_start(&lookup.volume, file->next_unit, request->threads));
		lookup.volume.instalment.budget = budget_for_volume;
	}
	TRY(parallel_for(count >= OVERLAP_ADDRESSES ? request->threads : 1, 2, read_source, &lookup));
	if (lookup.volume.parts)
		symv_error_destroy(add_volume(file, &lookup.volume));
	else if (dwarf_is_intact(file->dwarf))
		plan_for_next_lookups(file, request->threads);
	return NULL;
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
		file->state = SLOT_BEGUN;
	}
	if (!file->dwarf || !(request->lines || request->inlines))
		return symbol_table_name(file->symbols, addresses, count, ret);
	return name_directly(file, addresses, count, request, ret);
}

struct symv_error *indexed_file_ensure(struct indexed_file *file, unsigned int threads, bool *ret)
{
	TRY(read_slot(file));
	*ret = file->state == SLOT_INDEXED && index_is_whole(file->index, threads);
	if (*ret || !file->slot.save || !file->dwarf)
		return NULL;
	return build(file, threads, ret);
}
