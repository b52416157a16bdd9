#include "record/threads/kernel_stack.h"

#include "base/io/text.h"
#include "kernel/format/kallsyms.h"
#include "kernel/live/files.h"

/* No symbol is at these addresses. */
#define REPEATED_NAME 1
#define AMBIGUOUS 2

struct symbol {
	uint64_t address;
	uint64_t key;
};

void kernel_addresses_release(struct kernel_addresses *addresses)
{
	map_release(&addresses->address_of_symbol);
	map_release(&addresses->instance_of_module);
	free(addresses->frames.items);
}

static uint64_t key_of(struct span name, struct span module)
{
	return hash_pair(hash_bytes(name), module.size ? hash_bytes(module) : 0);
}

static int compare_symbols(const void *a, const void *b)
{
	return COMPARE(((const struct symbol *)a)->address, ((const struct symbol *)b)->address);
}

static bool put(struct map *map, uint64_t key, uint64_t address, uint64_t if_taken)
{
	uint64_t known = map_get(map, key);
	return map_put(map, key, known == MAP_ABSENT || known == address ? address : if_taken);
}

static struct symv_error *read_symbols(struct kernel_addresses *addresses)
{
	struct map *map = &addresses->address_of_symbol;
	map_release(map);
	addresses->was_read = true;
	scoped(buffer_release) struct buffer text = { 0 };
	symv_error_destroy(live_read_kallsyms(&text));
	auto_array ARRAY(struct symbol) symbols = { 0 };
	struct kallsyms_reader reader = { .rest = buffer_span(&text) };
	for (struct kallsyms_line line; kallsyms_next(&reader, &line);) {
		if (line.address <= AMBIGUOUS || line.address == MAP_ABSENT || !kallsyms_type_is_code(line.type) ||
		    kallsyms_owner_is_generated(line.owner))
			continue;
		struct symbol symbol = { line.address, key_of(line.name, line.owner) };
		if (!array_append(&symbols, symbol) || !put(map, symbol.key, symbol.address, REPEATED_NAME))
			return error_no_memory();
	}
	/* The size that the kernel prints is the distance to the next symbol. */
	array_sort(symbols.items, symbols.count, sizeof(*symbols.items), compare_symbols);
	for (size_t i = 0, next = 0; i < symbols.count; i++) {
		struct symbol symbol = symbols.items[i];
		while (next < symbols.count && symbols.items[next].address <= symbol.address)
			next++;
		if (next < symbols.count && map_get(map, symbol.key) == REPEATED_NAME &&
		    !put(map, hash_pair(symbol.key, symbols.items[next].address - symbol.address), symbol.address,
			 AMBIGUOUS))
			return error_no_memory();
	}
	return NULL;
}

static struct symv_error *follow_module(struct kernel_addresses *addresses, struct span module)
{
	uint64_t instance = module.size ? live_module_instance(module) : 0, key = hash_bytes(module);
	if (addresses->was_read && (!instance || map_get(&addresses->instance_of_module, key) == instance))
		return NULL;
	return map_put(&addresses->instance_of_module, key, instance) ? read_symbols(addresses) : error_no_memory();
}

static struct span take_until(struct span *rest, char end)
{
	const uint8_t *found = rest->size ? memchr(rest->data, end, rest->size) : NULL;
	struct span part = span_head(*rest, found ? (size_t)(found - rest->data) : rest->size);
	*rest = span_after(*rest, part.size + 1);
	return part;
}

/* A line is "[<0>] name+0x10/0x80 [module]". Zero if its address is in doubt. */
static struct symv_error *find_address(struct kernel_addresses *addresses, struct span line, uint64_t *ret)
{
	*ret = 0;
	text_next_word(&line);
	struct span place = text_next_word(&line), module = span_after(text_next_word(&line), 1);
	struct span name = take_until(&place, '+');
	module = take_until(&module, ']');
	uint64_t offset, size;
	if (!text_parse_hex(take_until(&place, '/'), &offset) || !text_parse_hex(place, &size))
		return NULL;
	TRY(follow_module(addresses, module));
	uint64_t key = key_of(name, module), address = map_get(&addresses->address_of_symbol, key);
	if (address == REPEATED_NAME)
		address = map_get(&addresses->address_of_symbol, hash_pair(key, size));
	if (address != MAP_ABSENT && address != AMBIGUOUS)
		*ret = address + offset;
	return NULL;
}

struct symv_error *kernel_stack_prepend(struct kernel_addresses *addresses, struct span text, struct sample *sample)
{
	addresses->frames.count = 0;
	for (struct span line; text_next_line(&text, &line);) {
		uint64_t address;
		TRY(find_address(addresses, line, &address));
		if (!address)
			return NULL;
		if (!array_append(&addresses->frames, frame_at(FRAME_KERNEL, address, true)))
			return error_no_memory();
	}
	for (uint32_t i = 0; i < sample->depth; i++)
		if (!array_append(&addresses->frames, sample->frames[i]))
			return error_no_memory();
	sample->frames = addresses->frames.items;
	sample->depth = (uint32_t)addresses->frames.count;
	return NULL;
}
