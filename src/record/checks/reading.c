#include "record/checks/reading.h"

#include <errno.h>
#include <fcntl.h>

#include "base/time.h"
#include "record/checks/page_hashes.h"

#define SWEPT_PAGES_LIMIT 16384
#define METHOD_SEARCH_SIZE (32 * CODE_PAGE_SIZE)
#define SWEPT_RANGE_LIMIT (UINT64_C(4) << 30)

void reading_destroy(struct reading *reading)
{
	if (!reading)
		return;
	for (size_t i = 0; i < reading->pages.count; i++) {
		free(reading->pages.items[i].changed.items);
		free(reading->pages.items[i].bytes);
		free(reading->pages.items[i].methods.items);
	}
	free(reading->pages.items);
	free(reading->ranges.items);
	free(reading);
}

/* Opened only when they are needed, which they are not while every check holds. */
static struct examination *opened(const struct reading *reading, struct examination *examination)
{
	if (examination->process < 0 && (examination->process = live_process_open(reading->procfs, reading->pid)) >= 0)
		examination->pagemap = openat(examination->process, "pagemap", O_RDONLY | O_CLOEXEC);
	return examination;
}

struct sweep_pass {
	struct reading *reading;
	const struct code_range *range;
};

static bool add_swept_page(void *context, uint64_t address, enum page_state state)
{
	const struct sweep_pass *pass = context;
	struct reading *reading = pass->reading;
	if (reading->sweep == SWEEP_WRITTEN && state != PAGE_PRIVATE)
		return true;
	struct read_page page = { .address = address, .range = *pass->range, .may_be_copy = pass->range->covers_file };
	return reading->pages.count < SWEPT_PAGES_LIMIT && array_append(&reading->pages, page);
}

static void sweep(struct reading *reading, const struct examination *examination)
{
	for (size_t i = 0; i < reading->mapped_count; i++) {
		const struct code_range *range = &reading->ranges.items[i];
		bool is_wanted = range->file ? range->file->hashes != NULL : true;
		if (is_wanted && (reading->sweep == SWEEP_RESIDENT || (range->file && !range->is_copy)))
			live_visit_pages(examination->pagemap, range->start,
					 range->start + MIN(range->end - range->start, SWEPT_RANGE_LIMIT),
					 add_swept_page, &(struct sweep_pass){ reading, range });
	}
}

static void judge_file_page(const struct reading *reading, struct examination *examination, struct read_page *page,
			    const uint8_t *bytes)
{
	const struct code_range *range = &page->range;
	struct hashed_page code = page_hashes_at(range->file->hashes, range->offset + (page->address - range->start));
	if (!code.size)
		return;
	uint64_t hash = bytes ? hashed_page_hash(&code, bytes) : 0;
	if (bytes && hash == code.hash)
		page->finding = PAGE_HELD;
	else if (bytes && hash == page->hash)
		page->finding = PAGE_AS_BEFORE;
	else if (examine_page(opened(reading, examination), range, page->address, bytes, &page->changed))
		page->finding = bytes || page->changed.count ? PAGE_CHANGED : PAGE_HELD;
	page->hash = hash;
}

static bool has_bytes_of(const struct code_range *origin, uint64_t address, const uint8_t *bytes)
{
	struct hashed_page code = page_hashes_at(origin->file->hashes, origin->offset + (address - origin->start));
	return hashed_page_matches(&code, bytes);
}

/* Code that is where its file's mapping puts it is that code. Elsewhere, only one page may have its bytes. */
static bool find_origin(const struct reading *reading, uint64_t address, const uint8_t *bytes, struct code_range *ret)
{
	uint64_t hash = hash_bytes(span_of(bytes, CODE_PAGE_SIZE));
	size_t found = 0;
	*ret = (struct code_range){ 0 };
	for (size_t i = 0; i < reading->ranges.count; i++) {
		const struct code_range *range = &reading->ranges.items[i];
		if (!range->file || range->is_copy)
			continue;
		if (has_bytes_of(range, address, bytes)) {
			*ret = (struct code_range){ .start = address,
						    .offset = range->offset + (address - range->start),
						    .file = range->file };
			return true;
		}
		uint64_t offset;
		size_t count = range->file == ret->file ? 0 : page_hashes_search(range->file->hashes, hash, &offset);
		if (count)
			*ret = (struct code_range){ .start = address, .offset = offset, .file = range->file };
		found += count;
	}
	return found == 1 && memcmp(bytes, bytes + 1, CODE_PAGE_SIZE - 1) != 0;
}

static bool is_copied_too(const struct reading *reading, const struct code_range *copied, uint64_t address)
{
	uint8_t bytes[CODE_PAGE_SIZE];
	return live_read_pages(reading->tid, &address, 1, bytes) && has_bytes_of(copied, address, bytes);
}

static void widen_copy(const struct reading *reading, struct read_page *page)
{
	struct code_range *copied = &page->copied;
	copied->end = copied->start + CODE_PAGE_SIZE;
	while (copied->end < page->range.end && is_copied_too(reading, copied, copied->end))
		copied->end += CODE_PAGE_SIZE;
	while (copied->start > page->range.start && is_copied_too(reading, copied, copied->start - CODE_PAGE_SIZE)) {
		copied->start -= CODE_PAGE_SIZE;
		copied->offset -= CODE_PAGE_SIZE;
	}
}

/* A long search is worth making only if the page may have become part of another method. */
static void list_java_methods(const struct reading *reading, struct read_page *page)
{
	uint64_t hash = hash_bytes(span_of(page->bytes, CODE_PAGE_SIZE));
	uint64_t distance = hash != page->hash ? METHOD_SEARCH_SIZE : CODE_PAGE_SIZE;
	struct hotspot_page java = {
		.tid = reading->tid,
		.address = page->address,
		.bytes = page->bytes,
		.likely_start = page->method_start < page->address ? page->method_start : 0,
		.least_start = page->address - MIN(distance, page->address),
	};
	hotspot_list_methods(&reading->hotspot, &java, &page->methods);
	page->hash = hash;
}

/* `copied` is the last run of copied pages. */
static void judge_anonymous_page(const struct reading *reading, struct read_page *page, const uint8_t *bytes,
				 struct code_range *copied)
{
	if (!bytes || (page->address >= copied->start && page->address < copied->end))
		return;
	if (page->may_be_copy && find_origin(reading, page->address, bytes, &page->copied)) {
		widen_copy(reading, page);
		*copied = page->copied;
		page->finding = PAGE_COPIED;
	} else if ((page->bytes = malloc(CODE_PAGE_SIZE))) {
		memcpy(page->bytes, bytes, CODE_PAGE_SIZE);
		page->finding = PAGE_GENERATED;
		if (reading->hotspot.compile_id_at)
			list_java_methods(reading, page);
	}
}

static int by_address(const void *a, const void *b)
{
	return COMPARE(((const struct read_page *)a)->address, ((const struct read_page *)b)->address);
}

static void read_pages(struct reading *reading, struct examination *examination)
{
	uint8_t bytes[LIVE_PAGES_AT_ONCE * CODE_PAGE_SIZE];
	struct code_range copied = { 0 };
	array_sort(reading->pages.items, reading->pages.count, sizeof(struct read_page), by_address);
	for (size_t first = 0; first < reading->pages.count;) {
		uint64_t addresses[LIVE_PAGES_AT_ONCE];
		size_t count = MIN(reading->pages.count - first, ARRAY_SIZE(addresses));
		for (size_t i = 0; i < count; i++)
			addresses[i] = reading->pages.items[first + i].address;
		size_t read = reading->is_denied ? 0 : live_read_pages(reading->tid, addresses, count, bytes);
		if (!read && !reading->is_denied && errno == ESRCH) {
			/* That thread has exited, and the leader may have too. */
			struct live_status status;
			if (!live_read_status(reading->procfs, opened(reading, examination)->process, &status) ||
			    status.tid == reading->tid || !status.tid)
				return;
			reading->tid = status.tid;
			continue;
		}
		reading->is_denied |= !read && errno != EFAULT;
		for (size_t i = 0; i < MAX(read, (size_t)1); i++, first++) {
			struct read_page *page = &reading->pages.items[first];
			const uint8_t *own = read ? bytes + i * CODE_PAGE_SIZE : NULL;
			if (page->range.file)
				judge_file_page(reading, examination, page, own);
			else
				judge_anonymous_page(reading, page, own, &copied);
		}
	}
}

void reading_run(struct job *job)
{
	struct reading *reading = container_of(job, struct reading, job);
	struct examination examination = { .process = -1, .pagemap = -1, .fd = -1 };
	reading->started_ns = monotonic_ns();
	if (reading->sweep)
		sweep(reading, opened(reading, &examination));
	if (reading->jvm.file)
		reading->hotspot = hotspot_read_layout(opened(reading, &examination), reading->tid, &reading->jvm);
	read_pages(reading, &examination);
	examination_release(&examination);
	reading->ended_ns = monotonic_ns();
}
