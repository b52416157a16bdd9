/* Copies a thread's interpreted frames from its live process. The caller must prove that it did not run meanwhile. */
#pragma once

#include "proc/procfs.h"
#include "record/interpreters/registry.h"

#define LIVE_BLOCK_SIZE 512
#define LIVE_BLOCK_LIMIT 512
#define LIVE_SEEN_SLOTS 256

/* What one copy of a thread leaves for the next. It starts as zeros, but for the first two. */
struct live_thread {
	uint32_t pid;
	uint32_t tid;
	uint32_t inner_tid;
	uint64_t vdso;
	uint64_t looked_ns; /* at those two */
	uint64_t state;
	ARRAY(uint64_t) blocks; /* that were read, and are likely to be read again */
};

void live_thread_release(struct live_thread *thread);

/* Large. It starts as zeros, but for the first two, and belongs to one thread. */
struct live_copier {
	const struct live_procfs *procfs;
	struct interpreter_registry *registry;

	struct process_view view;
	struct live_thread *thread;
	struct buffer *pieces; /* NULL while reads are not to be kept */
	struct interpreted_stack stack;
	struct memory_piece seen[LIVE_SEEN_SLOTS];
	size_t block_count;
	uint16_t block_slots[2 * LIVE_BLOCK_LIMIT]; /* a hash table of their numbers, from one */
	uint64_t block_addresses[LIVE_BLOCK_LIMIT];
	bool block_was_used[LIVE_BLOCK_LIMIT];
	uint8_t blocks[LIVE_BLOCK_LIMIT][LIVE_BLOCK_SIZE];
};

void live_copier_release(struct live_copier *copier);
/* Appends the pieces. False if the process has no known interpreter. It can block. */
bool live_copier_copy(struct live_copier *copier, struct live_thread *thread, struct buffer *pieces);
