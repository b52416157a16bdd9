/*
 * Compiled rules, found by run-time address or else by file and offset. Its size is fixed: a slot holds the last
 * address that fell on it, and everything is dropped when the rules fill their pool.
 */
#pragma once

#include "stack/rule.h"
#include "stack/unwind.h"

enum {
	RULE_ADDRESS_SLOTS = 1 << 13,
	RULE_FILE_SLOTS = 1 << 15,
	RULE_POOL_SIZE = 2 << 20,
};

struct address_slot {
	uint64_t identity;
	uint64_t key;
	uint64_t from_ns;
	uint64_t until_ns;
	const struct rule *rule;
};

struct file_slot {
	uint64_t serial;
	uint64_t key;
	const struct rule *rule;
};

/* All zeros, but for the machine, is an empty cache. */
struct rule_cache {
	const struct machine *machine;
	struct address_slot by_address[RULE_ADDRESS_SLOTS];
	struct file_slot by_file[RULE_FILE_SLOTS];
	size_t pool_used;
	_Alignas(struct rule) uint8_t pool[RULE_POOL_SIZE];
};

/* The rule lasts until the next call. */
const struct rule *rule_cache_find(struct rule_cache *cache, struct process_view *view, uint64_t address,
				   bool is_return);
