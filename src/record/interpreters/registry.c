#include "record/interpreters/registry.h"

#include <stdatomic.h>

#include "base/time.h"

struct symv_error *interpreter_registry_begin(struct interpreter_slots *shared, struct interpreter_registry *ret)
{
	ret->owns_slots = !shared;
	ret->slots = shared ?: calloc(1, sizeof(*ret->slots));
	return ret->slots ? NULL : error_no_memory();
}

void interpreter_registry_release(struct interpreter_registry *registry)
{
	if (registry->owns_slots)
		free(registry->slots);
}

static struct interpreter_slot *least_used(struct interpreter_slot *row)
{
	struct interpreter_slot *least = row;
	for (size_t i = 1; i < INTERPRETER_ROW_SLOTS; i++)
		least = row[i].used_ns < least->used_ns ? &row[i] : least;
	return least;
}

void interpreter_registry_add(struct interpreter_registry *registry, uint64_t vdso,
			      const struct interpreter *interpreter)
{
	hold_lock(&registry->lock);
	struct interpreter_slot *slot =
		interpreter_slot_find(registry->slots, vdso) ?: least_used(interpreter_row(registry->slots, vdso));
	slot->used_ns = monotonic_ns();
	if (slot->key == vdso && memcmp(&slot->facts, &interpreter->facts, sizeof(slot->facts)) == 0)
		return;
	/* The BPF program takes no lock. */
	slot->key = 0;
	atomic_thread_fence(memory_order_release);
	slot->facts = interpreter->facts;
	atomic_thread_fence(memory_order_release);
	slot->key = vdso;
	registry->has_any = true;
}

bool interpreter_registry_find(struct interpreter_registry *registry, uint64_t vdso, struct interpreter *ret)
{
	hold_lock(&registry->lock);
	const struct interpreter_slot *slot = interpreter_slot_find(registry->slots, vdso);
	if (slot)
		*ret = (struct interpreter){ interpreter_of_language(slot->facts.language), slot->facts };
	return slot;
}
