/* Answering from an index: a search in each of two directories, half a block, and a chain of scopes. */
#include <endian.h>

#include "base/containers/search.h"
#include "base/threads/parallel.h"
#include "dwarf/place.h"
#include "symbols/index/pages.h"

enum {
	ADDRESSES_PER_TASK = 256,
	/* An address touches about this many pages. Once a batch would touch most, checking them in order is faster. */
	PAGES_PER_ADDRESS = 8,
};

/* A directory's entry for the latest address. The next address is usually in the same one. */
struct entry {
	size_t following; /* how many entries start at or before the address */
	uint64_t start;
	uint64_t limit; /* where the next one starts */
	uint32_t offset;
};

struct block {
	struct cursor c;
	uint64_t unit;
	uint64_t end; /* of the latest stretch, which the rest describes */
	uint32_t scope;
	uint32_t file;
	uint32_t line;
	uint32_t column;
	uint32_t discriminator;
};

struct lookup {
	struct index *index;
	struct naming_request request;
	bool damaged;

	struct entry symbol_entry;
	struct symbol_range symbol;
	struct entry block_entry;
	struct block block;
	uint64_t chain_offset; /* of the scope that `chain` starts with */
	struct dwarf_scope *chain;
};

static uint64_t start_of(const struct index *index, const struct index_directory *directory, size_t number)
{
	uint64_t start;
	memcpy(&start, index->body.data + directory->offset + number * INDEX_ENTRY_SIZE, sizeof(start));
	return le64toh(start);
}

/* How many entries start at or before the address, given that `low` do. It gallops once it has a foothold. */
static size_t search(const struct index *index, const struct index_directory *directory, size_t low, uint64_t address)
{
	size_t high = low ? low : directory->count;
	for (size_t step = 1; high < directory->count && start_of(index, directory, high) <= address; step *= 2) {
		low = high + 1;
		high += step;
	}
	return partition_point(i, low, MIN(high, directory->count), start_of(index, directory, i) <= address);
}

/* True if it moved. The search reads unchecked pages: two checked neighbours around the address prove its result. */
static bool seek(struct lookup *lookup, const struct index_directory *directory, uint64_t address, struct entry *entry)
{
	if (address < entry->limit)
		return false;
	size_t following = search(lookup->index, directory, entry->following, address);
	size_t first = following - (following > 0);
	struct cursor c = index_cursor(lookup->index, directory->offset + first * INDEX_ENTRY_SIZE,
				       UINT64_C(2) * INDEX_ENTRY_SIZE);
	entry->following = following;
	entry->start = following ? cursor_u64(&c) : 0;
	entry->offset = following ? cursor_u32(&c) : 0;
	entry->limit = following < directory->count ? cursor_u64(&c) : UINT64_MAX;
	lookup->damaged |= cursor_failed(&c);
	return following > 0;
}

static const char *string_at(struct lookup *lookup, uint64_t offset)
{
	const char *string = index_string(lookup->index, offset);
	lookup->damaged |= !string;
	return string;
}

static bool read_symbol(struct lookup *lookup)
{
	const struct entry *entry = &lookup->symbol_entry;
	struct symbol_range *symbol = &lookup->symbol;
	struct cursor c = index_cursor(lookup->index, entry->offset, INDEX_LONGEST_RECORD);
	symbol->end = entry->start + cursor_uleb(&c);
	symbol->symbol_address = entry->start - cursor_uleb(&c);
	symbol->symbol_size = cursor_uleb(&c);
	symbol->name = string_at(lookup, cursor_uleb(&c));
	uint64_t file = cursor_uleb(&c);
	symbol->file = file ? string_at(lookup, file) : NULL;
	symbol->peer_count = (uint8_t)cursor_uleb(&c);
	symbol->alias_count = (uint16_t)cursor_uleb(&c);
	symbol->aliases = NULL;
	lookup->damaged |= cursor_failed(&c) || symbol->peer_count > symbol->alias_count;
	if (!symbol->alias_count || lookup->damaged)
		return true;
	const char **aliases = arena_array(lookup->request.arena, symbol->alias_count, sizeof(*aliases));
	c = index_cursor(lookup->index, entry->offset + cursor_offset(&c), symbol->alias_count * sizeof(uint32_t));
	for (size_t i = 0; aliases && i < symbol->alias_count; i++)
		aliases[i] = string_at(lookup, cursor_u32(&c));
	lookup->damaged |= cursor_failed(&c);
	symbol->aliases = aliases;
	return aliases;
}

/* False without memory. */
static bool name_symbol(struct lookup *lookup, uint64_t address, struct naming *ret)
{
	if (seek(lookup, &lookup->index->symbols, address, &lookup->symbol_entry) && !read_symbol(lookup))
		return false;
	if (address < lookup->symbol.end)
		symbol_range_name(&lookup->symbol, address, ret);
	return true;
}

static void open_block(struct lookup *lookup)
{
	const struct entry *entry = &lookup->block_entry;
	struct cursor header = index_cursor(lookup->index, entry->offset, INDEX_LONGEST_RECORD);
	uint64_t unit = entry->offset - cursor_uleb(&header);
	uint64_t size = cursor_uleb(&header);
	struct cursor c = index_cursor(lookup->index, entry->offset + cursor_offset(&header), size);
	lookup->block = (struct block){ c, unit, entry->start };
	lookup->damaged |= cursor_failed(&header);
}

static void read_up_to(struct block *block, uint64_t address)
{
	/* A copy stays in registers. */
	struct block at = *block;
	while (at.end <= address && cursor_remaining(&at.c)) {
		uint64_t head = cursor_uleb(&at.c);
		at.end += head >> STRETCH_FLAG_BITS;
		at.line += zigzag_decode((uint32_t)cursor_uleb(&at.c));
		at.column = (uint32_t)cursor_uleb(&at.c);
		if (head & STRETCH_NEW_SCOPE)
			at.scope += zigzag_decode((uint32_t)cursor_uleb(&at.c));
		if (head & STRETCH_NEW_FILE)
			at.file = (uint32_t)cursor_uleb(&at.c);
		at.discriminator = head & STRETCH_DISCRIMINATOR ? (uint32_t)cursor_uleb(&at.c) : 0;
	}
	*block = at;
}

static const char *unit_string_at(struct lookup *lookup, uint64_t number)
{
	if (!number)
		return NULL;
	struct cursor c = index_cursor(lookup->index, lookup->block.unit - number * sizeof(uint32_t), sizeof(uint32_t));
	uint32_t offset = cursor_u32(&c);
	lookup->damaged |= cursor_failed(&c);
	return string_at(lookup, offset);
}

/* Gives the distance back to its parent, or zero. */
static uint64_t read_scope(struct lookup *lookup, uint64_t offset, struct dwarf_scope *scope)
{
	struct symv_frame *frame = &scope->frame;
	struct cursor c = index_cursor(lookup->index, offset, INDEX_LONGEST_RECORD);
	uint64_t head = cursor_uleb(&c);
	*frame = (struct symv_frame){ unit_string_at(lookup, cursor_uleb(&c)) };
	frame->function_line = (uint32_t)cursor_uleb(&c);
	if (head >> 1) {
		frame->file = unit_string_at(lookup, cursor_uleb(&c));
		frame->line = (uint32_t)cursor_uleb(&c);
		frame->column = (uint32_t)cursor_uleb(&c);
	} else {
		scope->extent.start = (uint32_t)cursor_uleb(&c);
		scope->extent.size = (uint32_t)cursor_uleb(&c);
		scope->twin = unit_string_at(lookup, cursor_uleb(&c));
	}
	frame->discriminator = head & 1 ? (uint32_t)cursor_uleb(&c) : 0;
	lookup->damaged |= cursor_failed(&c);
	return head >> 1;
}

static void read_chain(struct lookup *lookup, uint64_t offset)
{
	if (offset == lookup->chain_offset)
		return;
	lookup->chain_offset = offset;
	for (uint32_t count = 1; count <= DWARF_NESTING_LIMIT; count++) {
		struct dwarf_scope *scope = &lookup->chain[count - 1];
		uint64_t distance = read_scope(lookup, offset, scope);
		scope->parent = distance ? count : DWARF_NO_SCOPE;
		if (!distance) {
			lookup->chain[0].depth = count;
			return;
		}
		offset -= distance;
	}
	lookup->damaged = true;
}

/* False without memory. */
static bool name_frames(struct lookup *lookup, uint64_t address, struct naming *ret)
{
	struct block *block = &lookup->block;
	if (seek(lookup, &lookup->index->blocks, address, &lookup->block_entry))
		open_block(lookup);
	read_up_to(block, address);
	lookup->damaged |= cursor_failed(&block->c);
	if (address >= block->end)
		return true;
	struct dwarf_place place = { { NULL, NULL, block->line, block->column, block->discriminator },
				     block->scope ? 0 : DWARF_NO_SCOPE,
				     block->file != STRETCH_WITHOUT_LINE };
	if (place.has_line)
		place.line.file = unit_string_at(lookup, block->file - 1);
	if (block->scope)
		read_chain(lookup, block->unit + block->scope);
	return lookup->damaged || dwarf_place_frames(&place, lookup->chain, &lookup->request, ret);
}

struct batch {
	struct index *index;
	const elf_vaddr *addresses;
	size_t count;
	const struct naming_request *request;
	struct arena *arenas; /* by thread */
	struct naming *namings;
};

static struct symv_error *error_damaged(void)
{
	return error_new(SYMV_ERROR_CORRUPT, "the index is damaged");
}

static struct symv_error *name_in_volume(const struct batch *batch, struct index *volume, size_t task,
					 struct arena *arena)
{
	struct dwarf_scope chain[DWARF_NESTING_LIMIT];
	struct lookup lookup = { volume, *batch->request, .chain_offset = UINT64_MAX, .chain = chain };
	lookup.request.arena = arena;
	bool wants_symbols = volume == batch->index, wants_frames = lookup.request.lines || lookup.request.inlines;
	bool has_memory = true;
	size_t end = MIN((task + 1) * ADDRESSES_PER_TASK, batch->count);
	for (size_t i = task * ADDRESSES_PER_TASK; i < end && has_memory && !lookup.damaged; i++) {
		uint64_t address = batch->addresses[i].value;
		struct naming *naming = &batch->namings[i];
		has_memory = (!wants_symbols || name_symbol(&lookup, address, naming)) &&
			     (!wants_frames || naming->frame_count || name_frames(&lookup, address, naming));
	}
	return !has_memory ? error_no_memory() : lookup.damaged ? error_damaged() : NULL;
}

static struct symv_error *name_part(void *context, size_t task, unsigned int thread)
{
	const struct batch *batch = context;
	/* A copy of the arena keeps two threads from writing to one cache line. */
	struct arena arena = batch->arenas[thread];
	struct symv_error *err = NULL;
	for (struct index *volume = batch->index; volume && !err; volume = volume->earlier)
		err = name_in_volume(batch, volume, task, &arena);
	batch->arenas[thread] = arena;
	return err;
}

struct symv_error *index_name(struct index *index, const elf_vaddr *addresses, size_t count,
			      const struct naming_request *request, struct naming *ret)
{
	if (count * PAGES_PER_ADDRESS > index_page_count(blob_bytes(index->blob).size) &&
	    !index_is_whole(index, request->threads))
		return error_damaged();
	size_t task_count = (count + ADDRESSES_PER_TASK - 1) / ADDRESSES_PER_TASK;
	size_t threads = MAX(MIN(request->threads, task_count), 1);
	auto_free struct arena *arenas = calloc(threads, sizeof(*arenas));
	if (!arenas)
		return error_no_memory();
	arenas[0] = *request->arena;
	struct symv_error *err = parallel_for((unsigned int)threads, task_count, name_part,
					      &(struct batch){ index, addresses, count, request, arenas, ret });
	*request->arena = arenas[0];
	for (size_t i = 1; i < threads; i++)
		arena_adopt(request->arena, &arenas[i]);
	if (err)
		memset(ret, 0, count * sizeof(*ret));
	return err;
}
