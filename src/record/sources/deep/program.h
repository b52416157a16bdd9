/* Loading copy.bpf.c, with a libbpf that is itself loaded on first use, and reading the ring that it fills. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "record/sources/deep/layout.h"

/* `size` is that of the record's bytes. */
typedef void deep_record_visitor(void *context, const struct deep_record *record, size_t size);

struct deep_program {
	int fd;
	int ring; /* can be polled */
	struct deep_shared *shared;
	_Atomic uint64_t *consumed;
	const _Atomic uint64_t *produced; /* the ring's bytes follow a page later, twice over */
	size_t ring_size;
	size_t page_size;
	uint32_t last_seen_id;
};

/* False, with nothing to release, if the kernel, our privileges or this build do not allow it. */
bool deep_program_load(uint32_t copied_bytes, struct deep_program *ret);
void deep_program_release(struct deep_program *program);

/* Visits the records that are ready, and gives their room back. */
void deep_program_drain(struct deep_program *program, deep_record_visitor *visit, void *context);

/*
 * The kernel drops the samples of an event that has a program while it runs a kprobe's or tracepoint's program, or a
 * system call on a BPF map. This says whether either has come up.
 */
bool deep_program_would_hide_samples(struct deep_program *program);
