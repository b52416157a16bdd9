#include "dwarf/worker.h"

#include <inttypes.h>

#include "dwarf/files/links.h"

/* Giving pages back interrupts the other threads, so it is done in steps of this size. */
enum {
	RELEASE_STEP = 4 << 20
};

void worker_destroy(struct worker *worker)
{
	abbrev_table_release(&worker->abbrevs);
	abbrev_table_release(&worker->split_abbrevs);
	line_header_release(&worker->line_header);
	free(worker->walk.stack.items);
	free(worker->walk.functions.items);
	free(worker->walk.function_ranges.items);
	free(worker->walk.function_map.items);
	free(worker->walk.inline_ranges.items);
	free(worker->walk.inline_maps.items);
	free(worker->walk.missing.items);
	flattener_release(&worker->flattener);
	free(worker->ranges.items);
	unit_table_release(&worker->table);
	free(worker->stretches.items);
	arena_release(&worker->results);
	buffer_release(&worker->window.bytes);
	origins_release(&worker->origins);
	free(worker);
}

struct symv_error *note_unit_damage(struct dwarf *dwarf, uint64_t offset, struct symv_error *err)
{
	if (err && symv_error_code(err) != SYMV_ERROR_NO_MEMORY)
		err = error_context(err, "%s: damaged debug information in the unit at offset 0x%" PRIx64,
				    dwarf->options.name, offset);
	/* Position zero is for a loss of the whole file, which explains the others. */
	return loss_note(&dwarf->losses, offset + 1, err);
}

/* Both lie in one section. */
static void widen(struct span *hull, struct span part)
{
	if (!part.size)
		return;
	const uint8_t *start = hull->size ? MIN(hull->data, part.data) : part.data;
	const uint8_t *end = hull->size ? MAX(hull->data + hull->size, part.data + part.size) : part.data + part.size;
	*hull = span_of(start, (size_t)(end - start));
}

static void release(const struct worker *worker, struct span *hull)
{
	if (hull->size < RELEASE_STEP)
		return;
	blob_release_pages(worker->dwarf->elf->blob, *hull);
	hull->size = 0;
}

void worker_note_read(struct worker *worker, const struct unit_header *header)
{
	if (!worker->file->whole)
		widen(&worker->read_info, header->bytes);
}

void worker_release_pages(struct worker *worker)
{
	release(worker, &worker->read_info);
	release(worker, &worker->read_lines);
}

/* Without its split file, a skeleton may still hold the inlined calls. */
static struct symv_error *read_all_scopes(struct worker *worker, const struct unit *unit, struct linked_file *link,
					  struct filter filter, bool inlines, struct unit_table *table)
{
	struct unit split;
	if (die_has(&unit->root, SLOT_SPLIT_NAME)) {
		TRY(open_split_unit(unit, link, &worker->split_abbrevs, &split));
		unit = split.file ? &split : unit;
	}
	return read_scopes(worker, unit, filter, inlines, table);
}

struct symv_error *worker_read_unit(struct worker *worker, struct code_unit *code_unit, struct filter filter,
				    const struct naming_request *request, struct unit_table *table)
{
	struct dwarf *dwarf = worker->dwarf;
	unit_table_clear_scopes(table);
	unit_table_clear_lines(table);
	struct unit unit;
	struct symv_error *err =
		unit_open(dwarf, worker->file, code_unit->offset, UNIT_ALL_ENTRIES, &worker->abbrevs, &unit);
	if (err)
		return note_unit_damage(dwarf, code_unit->offset, err);
	worker->discarded_end = 0;
	err = line_header_read(&worker->line_header, request->lines || dwarf->keeps_discarded_offsets ? &unit : NULL);
	TRY(note_unit_damage(dwarf, code_unit->offset, err));
	worker_note_read(worker, &unit.header);
	widen(&worker->read_lines, cursor_rest(&worker->line_header.program));
	size_t size = unit.header.bytes.size + worker->line_header.size;
	worker->bytes_read += size;
	dwarf->allowance -= (int64_t)size;

	err = read_lines(worker, filter, table);
	if (err)
		unit_table_clear_lines(table);
	TRY(note_unit_damage(dwarf, code_unit->offset, err));

	err = read_all_scopes(worker, &unit, &code_unit->split, filter, request->inlines, table);
	if (err) {
		/* Without the inlined calls, their lines would pass for those of the function around them. */
		unit_table_clear_scopes(table);
		unit_table_clear_lines(table);
	}
	return note_unit_damage(dwarf, code_unit->offset, err);
}

struct symv_error *worker_read_whole_unit(struct worker *worker, struct code_unit *unit, struct unit_table *table)
{
	return worker_read_unit(worker, unit, (struct filter){ 0 },
				&(struct naming_request){ .lines = true, .inlines = true }, table);
}
