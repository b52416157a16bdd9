#include "record/sources/deep/stacks.h"

#include <poll.h>
#include <stdatomic.h>

#include "base/containers/array.h"
#include "base/hash.h"
#include "base/io/buffer.h"
#include "base/threads/thread.h"
#include "base/time.h"
#include "record/sources/deep/program.h"

#define RECENT_PAGE_SLOTS 1024
#define HELD_BYTES_LIMIT ((size_t)64 << 20)
/* Copies from different CPUs are not quite in the order of their times. */
#define DISORDER_NS (20 * NS_PER_MS)
#define TIDY_INTERVAL_NS (100 * NS_PER_MS)

/* The outer pages of a stack seldom change, so copies share them. */
struct page {
	uint64_t address;
	size_t users;
	uint8_t bytes[DEEP_PAGE_SIZE];
};

struct deep_copy {
	struct deep_copy *next; /* of its CPU */
	struct deep_origin origin;
	uint64_t stack_pointer;
	ARRAY(struct page *) pages;
	struct buffer pieces;
};

struct copy_list {
	struct deep_copy *first;
	struct deep_copy *last;
};

struct deep_stacks {
	struct deep_program program;
	int bell;
	pthread_t thread;
	bool has_thread;
	uint64_t tidied_ns;

	pthread_mutex_t lock; /* guards the rest, and the ring */
	ARRAY(struct copy_list) by_cpu;
	struct page *recent[RECENT_PAGE_SLOTS];
	size_t held_bytes;
	uint64_t last_dropped_ns; /* when a copy found no room here */
};

static void release_page(struct deep_stacks *deep, struct page *page)
{
	if (!page || --page->users)
		return;
	deep->held_bytes -= sizeof(*page);
	free(page);
}

/* NULL without memory. It has no user yet but the table of recent pages. */
static struct page *find_page(struct deep_stacks *deep, const struct deep_record *record)
{
	size_t slot = (hash_pair(record->origin.tid, 0) + record->address / DEEP_PAGE_SIZE) % RECENT_PAGE_SLOTS;
	struct page *page = deep->recent[slot];
	if (page && page->address == record->address && memcmp(page->bytes, record->bytes, DEEP_PAGE_SIZE) == 0)
		return page;
	release_page(deep, page);
	page = deep->recent[slot] = malloc(sizeof(*page));
	if (!page)
		return NULL;
	deep->held_bytes += sizeof(*page);
	page->address = record->address;
	page->users = 1;
	memcpy(page->bytes, record->bytes, DEEP_PAGE_SIZE);
	return page;
}

/* NULL without memory. */
static struct deep_copy *copy_for(struct deep_stacks *deep, const struct deep_record *record)
{
	while (deep->by_cpu.count <= record->origin.cpu) {
		if (!array_append(&deep->by_cpu, (struct copy_list){ 0 }))
			return NULL;
	}
	struct copy_list *list = &deep->by_cpu.items[record->origin.cpu];
	if (list->first && memcmp(&list->last->origin, &record->origin, sizeof(record->origin)) == 0)
		return list->last;
	struct deep_copy *copy = malloc(sizeof(*copy));
	if (!copy)
		return NULL;
	*copy = (struct deep_copy){ .origin = record->origin, .stack_pointer = record->stack_pointer };
	deep->held_bytes += sizeof(*copy);
	*(list->first ? &list->last->next : &list->first) = copy;
	return list->last = copy;
}

static void keep_record(void *context, const struct deep_record *record, size_t size)
{
	struct deep_stacks *deep = context;
	struct deep_copy *copy = deep->held_bytes < HELD_BYTES_LIMIT ? copy_for(deep, record) : NULL;
	if (copy && record->address == DEEP_PIECES) {
		size_t before = copy->pieces.size;
		buffer_append(&copy->pieces, span_of(record->bytes, size));
		deep->held_bytes += copy->pieces.size - before;
		return;
	}
	struct page *page = copy ? find_page(deep, record) : NULL;
	if (page && array_append(&copy->pages, page)) {
		page->users++;
		deep->held_bytes += sizeof(struct page *);
	} else {
		deep->last_dropped_ns = MAX(deep->last_dropped_ns, record->origin.time_ns);
	}
}

static void drop_first(struct deep_stacks *deep, struct copy_list *list)
{
	struct deep_copy *copy = list->first;
	list->first = copy->next;
	for (size_t i = 0; i < copy->pages.count; i++)
		release_page(deep, copy->pages.items[i]);
	deep->held_bytes -= sizeof(*copy) + copy->pages.count * sizeof(struct page *) + copy->pieces.size;
	free(copy->pages.items);
	buffer_release(&copy->pieces);
	free(copy);
}

static void drop_before(struct deep_stacks *deep, uint64_t time_ns)
{
	for (size_t cpu = 0; cpu < deep->by_cpu.count; cpu++) {
		struct copy_list *list = &deep->by_cpu.items[cpu];
		while (list->first && list->first->origin.time_ns < time_ns)
			drop_first(deep, list);
	}
}

/* Empties the ring when it fills faster than samples are unwound. */
static void *run(void *context)
{
	struct deep_stacks *deep = context;
	thread_hurry();
	struct pollfd polls[] = { { deep->bell, POLLIN }, { deep->program.ring, POLLIN } };
	while (poll(polls, ARRAY_SIZE(polls), -1) < 0 || !polls[0].revents) {
		hold_lock(&deep->lock);
		deep_program_drain(&deep->program, keep_record, deep);
	}
	return NULL;
}

struct deep_stacks *deep_stacks_create(uint32_t copied_bytes)
{
	struct deep_stacks *deep = calloc(1, sizeof(*deep));
	if (!deep || !deep_program_load(copied_bytes, &deep->program)) {
		free(deep);
		return NULL;
	}
	auto_error struct symv_error *err =
		bell_create(&deep->bell) ?: thread_start("symv-stacks", run, deep, &deep->thread);
	deep->has_thread = !err;
	if (err)
		deep_stacks_destroy(take_ptr(deep));
	return deep;
}

void deep_stacks_destroy(struct deep_stacks *deep)
{
	if (!deep)
		return;
	if (deep->has_thread) {
		bell_ring(deep->bell);
		pthread_join(deep->thread, NULL);
	}
	drop_before(deep, UINT64_MAX);
	for (size_t i = 0; i < RECENT_PAGE_SLOTS; i++)
		release_page(deep, deep->recent[i]);
	free(deep->by_cpu.items);
	close_scoped(&deep->bell);
	deep_program_release(&deep->program);
	free(deep);
}

int deep_stacks_program(const struct deep_stacks *deep)
{
	return deep->program.fd;
}

struct interpreter_slots *deep_stacks_interpreters(const struct deep_stacks *deep)
{
	return &deep->program.shared->interpreters;
}

bool deep_stacks_would_hide_samples(struct deep_stacks *deep)
{
	return deep_program_would_hide_samples(&deep->program);
}

/* The copy is the last that its CPU made up to the sample's time. */
static bool is_copy_of(const struct deep_stacks *deep, const struct deep_copy *copy, const struct deep_reader *reader)
{
	uint64_t time_ns = copy->origin.time_ns;
	if (copy->stack_pointer != reader->stack_pointer)
		return false;
	if (copy->origin.is_sample_time)
		return time_ns == reader->head->time_ns;
	/* The program ran just before the sample, so this is its copy unless a later one has gone missing. */
	return time_ns <= reader->head->time_ns && reader->head->time_ns - time_ns < DISORDER_NS &&
	       MAX(deep->program.shared->last_empty_ns, deep->last_dropped_ns) < time_ns;
}

static const struct deep_copy *find_copy(const struct deep_reader *reader)
{
	struct deep_stacks *deep = reader->deep;
	hold_lock(&deep->lock);
	deep_program_drain(&deep->program, keep_record, deep);
	if (reader->head->cpu >= deep->by_cpu.count)
		return NULL;
	struct copy_list *list = &deep->by_cpu.items[reader->head->cpu];
	while (list->first && list->first->next && list->first->next->origin.time_ns <= reader->head->time_ns)
		drop_first(deep, list);
	return list->first && is_copy_of(deep, list->first, reader) ? list->first : NULL;
}

/* NULL if it was not copied. A walk reads upwards, so the search starts at the page that was found last. */
static const struct page *page_at(struct deep_reader *reader, uint64_t address)
{
	size_t count = reader->copy ? reader->copy->pages.count : 0;
	for (size_t tried = 0; tried < count; tried++, reader->page_index = (reader->page_index + 1) % count) {
		const struct page *page = reader->copy->pages.items[reader->page_index];
		if (address - page->address < DEEP_PAGE_SIZE)
			return page;
	}
	return NULL;
}

static void look_for_copy(struct deep_reader *reader)
{
	if (!reader->has_looked)
		reader->copy = find_copy(reader);
	reader->has_looked = true;
}

struct span deep_reader_pieces(struct deep_reader *reader)
{
	look_for_copy(reader);
	return reader->copy ? buffer_span(&reader->copy->pieces) : span_of(NULL, 0);
}

bool deep_reader_read(struct deep_reader *reader, uint64_t address, void *ret, size_t size)
{
	look_for_copy(reader);
	const struct page *page = address % DEEP_PAGE_SIZE + size <= DEEP_PAGE_SIZE ? page_at(reader, address) : NULL;
	if (address - reader->stack_pointer < DEEP_STACK_LIMIT) {
		reader->has_missed |= !page;
		reader->read_end = MAX(reader->read_end, address + size);
	}
	if (page)
		memcpy(ret, page->bytes + address % DEEP_PAGE_SIZE, size);
	return page;
}

/* A stack of unknown size is first copied as far as the limit, and from then on as far as walks have needed. */
static void leave_hint(const struct deep_reader *reader)
{
	uint64_t key = deep_hint_key(reader->head->pid, reader->stack_pointer);
	struct deep_hint *hint = &reader->deep->program.shared->hints[deep_hint_slot(key)];
	uint64_t lowest = reader->stack_pointer >> DEEP_HINT_SHIFT << DEEP_HINT_SHIFT;
	*hint = (struct deep_hint){ key, reader->has_missed ? lowest + DEEP_STACK_LIMIT : reader->read_end };
}

void deep_reader_finish(struct deep_reader *reader)
{
	struct deep_stacks *deep = reader->deep;
	if (reader->read_end)
		leave_hint(reader);
	uint64_t time_ns = reader->head->time_ns;
	if (time_ns < deep->tidied_ns + TIDY_INTERVAL_NS)
		return;
	deep->tidied_ns = time_ns;
	hold_lock(&deep->lock);
	drop_before(deep, time_ns - DISORDER_NS);
}
