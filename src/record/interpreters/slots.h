/* The table of known interpreters, which the BPF program reads too. */
#pragma once

#include "stack/interpreter_facts.h"

enum {
	INTERPRETER_ROWS = 256,
	INTERPRETER_ROW_SLOTS = 4,
};

struct interpreter_slot {
	__u64 key; /* zero if it is free */
	__u64 used_ns;
	struct interpreter_facts facts;
};

struct interpreter_slots {
	struct interpreter_slot rows[INTERPRETER_ROWS][INTERPRETER_ROW_SLOTS];
};

static inline struct interpreter_slot *interpreter_row(struct interpreter_slots *slots, __u64 key)
{
	return slots->rows[key * 0x9e3779b97f4a7c15 >> 40 & (INTERPRETER_ROWS - 1)];
}

/* NULL if there is none. */
static inline struct interpreter_slot *interpreter_slot_find(struct interpreter_slots *slots, __u64 key)
{
	struct interpreter_slot *row = interpreter_row(slots, key);
	for (int i = 0; key && i < INTERPRETER_ROW_SLOTS; i++) {
		if (row[i].key == key)
			return &row[i];
	}
	return (void *)0;
}
