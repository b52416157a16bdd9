/*
 * Interpreted frames must be copied while they stand still: by the BPF program of sources/deep, or else by live.c, from
 * a thread that is blocked or that holder.c keeps off its CPU. copy.c shows such a copy to the unwinder.
 *
 * The registry tells them which processes have an interpreter. Its key is the address of the vDSO, which a fork keeps
 * and an exec changes, so that a worker is known from its first instruction. Should two programs have the same key,
 * the copy is of the wrong places. It is still true memory, which the process's own interpreter then finds no use for.
 */
#pragma once

#include <pthread.h>

#include "record/interpreters/slots.h"
#include "stack/interpreter.h"

/* Thread-safe. */
struct interpreter_registry {
	pthread_mutex_t lock;
	struct interpreter_slots *slots;
	bool owns_slots;
	_Atomic bool has_any;
};

/* `ret` starts as zeros. `shared` is the BPF program's table, or NULL. */
must_check struct symv_error *interpreter_registry_begin(struct interpreter_slots *shared,
							 struct interpreter_registry *ret);
void interpreter_registry_release(struct interpreter_registry *registry);

void interpreter_registry_add(struct interpreter_registry *registry, uint64_t vdso,
			      const struct interpreter *interpreter);
/* Gives only its ops and facts. */
bool interpreter_registry_find(struct interpreter_registry *registry, uint64_t vdso, struct interpreter *ret);
