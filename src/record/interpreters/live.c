#include "record/interpreters/live.h"

#include <elf.h>
#include <sys/uio.h>

#include "base/hash.h"
#include "base/time.h"
#include "kernel/live/files.h"
#include "proc/scheduling.h"
#include "record/checks/memory.h"
#include "record/interpreters/copy.h"

/* So long can an exec go unnoticed. */
#define LOOK_INTERVAL_NS (10 * NS_PER_MS)
#define KNOWN_LOOK_INTERVAL_NS (100 * NS_PER_MS)
#define AUXILIARY_ENTRY_LIMIT 64

void live_thread_release(struct live_thread *thread)
{
	free(thread->blocks.items);
}

void live_copier_release(struct live_copier *copier)
{
	interpreted_stack_release(&copier->stack);
}

static void look_at_thread(const struct live_procfs *procfs, struct live_thread *thread)
{
	auto_close int folder = live_thread_open(procfs, thread->pid, thread->tid);
	Elf64_auxv_t entries[AUXILIARY_ENTRY_LIMIT];
	size_t count = live_read_short_file(folder, "auxv", entries, sizeof(entries)).size / sizeof(*entries);
	thread->vdso = 0;
	for (size_t i = 0; i < count; i++)
		thread->vdso = entries[i].a_type == AT_SYSINFO_EHDR ? entries[i].a_un.a_val : thread->vdso;
	struct live_status status;
	if (!thread->inner_tid && live_read_status(procfs, folder, &status))
		thread->inner_tid = status.inner_tid ?: thread->tid;
	thread->looked_ns = monotonic_ns();
}

static uint16_t *slot_for(struct live_copier *copier, uint64_t address)
{
	size_t at = hash_pair(address, 0) % ARRAY_SIZE(copier->block_slots);
	while (copier->block_slots[at] && copier->block_addresses[copier->block_slots[at] - 1] != address)
		at = (at + 1) % ARRAY_SIZE(copier->block_slots);
	return &copier->block_slots[at];
}

/* One system call for all of them. It stops at the first that is no longer mapped. */
static void fetch_blocks(struct live_copier *copier, const uint64_t *addresses, size_t count)
{
	struct iovec theirs[LIVE_BLOCK_LIMIT];
	size_t runs = 0;
	count = MIN(count, LIVE_BLOCK_LIMIT - copier->block_count);
	for (size_t i = 0; i < count; i++) {
		if (i && addresses[i] == addresses[i - 1] + LIVE_BLOCK_SIZE)
			theirs[runs - 1].iov_len += LIVE_BLOCK_SIZE;
		else /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address in the other process. */
			theirs[runs++] = (struct iovec){ (void *)(uintptr_t)addresses[i], LIVE_BLOCK_SIZE };
	}
	struct iovec ours = { copier->blocks + copier->block_count, count * LIVE_BLOCK_SIZE };
	ssize_t size = count ? process_vm_readv((pid_t)copier->thread->tid, &ours, 1, theirs, runs, 0) : 0;
	for (ssize_t i = 0; i < size / LIVE_BLOCK_SIZE; i++) {
		copier->block_addresses[copier->block_count] = addresses[i];
		copier->block_was_used[copier->block_count] = false;
		*slot_for(copier, addresses[i]) = (uint16_t)++copier->block_count;
	}
}

static bool read_blocks(struct live_copier *copier, uint64_t address, uint8_t *ret, size_t size)
{
	while (size) {
		uint64_t start = address - address % LIVE_BLOCK_SIZE;
		const uint16_t *slot = slot_for(copier, start);
		if (!*slot)
			fetch_blocks(copier, &start, 1);
		if (!*slot)
			return copier->block_count == LIVE_BLOCK_LIMIT &&
			       live_read_bytes(copier->thread->tid, address, ret, size);
		size_t part = MIN(size, LIVE_BLOCK_SIZE - address % LIVE_BLOCK_SIZE);
		memcpy(ret, copier->blocks[*slot - 1] + address % LIVE_BLOCK_SIZE, part);
		copier->block_was_used[*slot - 1] = true;
		address += part;
		ret += part;
		size -= part;
	}
	return true;
}

static bool read_memory(struct process_view *view, uint64_t address, void *ret, size_t size)
{
	struct live_copier *copier = container_of(view, struct live_copier, view);
	if (!read_blocks(copier, address, ret, size))
		return false;
	struct memory_piece *seen = &copier->seen[hash_pair(address, 0) % LIVE_SEEN_SLOTS];
	if (copier->pieces && size && (seen->address != address || seen->size < size)) {
		*seen = (struct memory_piece){ address, size };
		copy_append_piece(copier->pieces, address, span_of(ret, size));
	}
	return true;
}

static int compare_addresses(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void remember_blocks(const struct live_copier *copier, struct live_thread *thread)
{
	bool has_new = copier->block_count > thread->blocks.count;
	thread->blocks.count = 0;
	for (size_t i = 0; i < copier->block_count; i++)
		if (copier->block_was_used[i] && !array_append(&thread->blocks, copier->block_addresses[i]))
			break;
	if (has_new)
		array_sort(thread->blocks.items, thread->blocks.count, sizeof(uint64_t), compare_addresses);
}

bool live_copier_copy(struct live_copier *copier, struct live_thread *thread, struct buffer *pieces)
{
	struct interpreter interpreter;
	if (monotonic_ns() > thread->looked_ns + (thread->state ? KNOWN_LOOK_INTERVAL_NS : LOOK_INTERVAL_NS))
		look_at_thread(copier->procfs, thread);
	if (!interpreter_registry_find(copier->registry, thread->vdso, &interpreter))
		return false;
	copier->view = (struct process_view){ .read_memory = read_memory };
	copier->thread = thread;
	copier->pieces = NULL;
	copier->block_count = 0;
	memset(copier->block_slots, 0, sizeof(copier->block_slots));
	memset(copier->seen, 0, sizeof(copier->seen));
	fetch_blocks(copier, thread->blocks.items, thread->blocks.count);
	thread->state = interpreter.ops->find_thread(&interpreter, &copier->view, thread->inner_tid, thread->state);
	if (thread->state) {
		copier->pieces = pieces;
		copy_append_piece(pieces, thread->state, span_of(NULL, 0));
		interpreter.ops->read_stack(&interpreter, &copier->view, thread->state, &copier->stack);
	}
	remember_blocks(copier, thread);
	return !pieces->failed;
}
