#include "kernel/live/kallsyms_file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/time.h"
#include "kernel/live/files.h"
#include "proc/mounts.h"

/* At least a page: the kernel then makes whole lines during each read(), and keeps none for the next. */
#define READ_SIZE ((size_t)64 << 10)
/* The kernel looks one line ahead, and would remember for good where the modules end. */
#define PARKING_DISTANCE ((size_t)4096)
/* How often to list the modules while it is not known where the core's lines end. */
#define CORE_BYTES_PER_LIST ((size_t)512 << 10)
/* The core has few lines after _einittext. A search is quicker without the underscore, which is so common. */
#define NEAR_TAIL_MARK "einittext\n"
/* From there on, the modules are listed after reading for so many times as long as a listing takes. */
#define READING_PER_LISTING 2

struct reading {
	struct kallsyms_pass *pass;
	struct buffer text;
	bool near_tail;
	bool in_tail;
	size_t listed_size; /* of the text, at the last listing */
	uint64_t listed_ns;
	uint64_t listing_cost_ns; /* the least: a listing can also wait for the module lock */
};

static void reading_release(struct reading *reading)
{
	buffer_release(&reading->text);
}

static struct symv_error *open_kallsyms(int *ret)
{
	*ret = live_open_unfrozen_kallsyms();
	if (*ret >= 0)
		return NULL;
	if (errno == ENOENT)
		return error_remedy(error_os(errno, LIVE_KALLSYMS_PATH),
				    "mount /proc, or use a kernel with CONFIG_KALLSYMS");
	return error_os(errno, LIVE_KALLSYMS_PATH);
}

static struct symv_error *read_some(int fd, void *room, size_t size, size_t *ret)
{
	ssize_t count = TEMP_FAILURE_RETRY(read(fd, room, size));
	*ret = count < 0 ? 0 : (size_t)count;
	return count < 0 ? error_os(errno, "read " LIVE_KALLSYMS_PATH) : NULL;
}

void kallsyms_file_release(struct kallsyms_file *file)
{
	close_scoped(&file->parked);
	file->parked = -1;
}

struct symv_error *kallsyms_file_park(struct kallsyms_file *file, const atomic_bool *cancel)
{
	if (file->parked >= 0)
		return NULL;
	auto_close int fd = -1;
	TRY(open_kallsyms(&fd));
	uint8_t discarded[8192];
	for (size_t left = file->core_size - MIN(file->core_size, PARKING_DISTANCE), count = 1; left && count;
	     left -= count) {
		if (cancel && *cancel)
			return NULL;
		TRY(read_some(fd, discarded, MIN(left, sizeof(discarded)), &count));
	}
	file->parked = take_fd(&fd);
	return NULL;
}

static struct symv_error *end_stretch(struct reading *reading, bool quiet)
{
	struct kallsyms_pass *pass = reading->pass;
	struct stretch stretch = { reading->text.size, quiet, pass->lists.count - 1 };
	if (quiet && pass->stretches.count && pass->stretches.items[pass->stretches.count - 1].list == stretch.list)
		pass->stretches.count--;
	return array_append(&pass->stretches, stretch) ? NULL : error_no_memory();
}

/* What was read since the last listing is quiet if this one agrees with it. */
static struct symv_error *list_modules(struct reading *reading)
{
	struct kallsyms_pass *pass = reading->pass;
	scoped(module_list_release) struct module_list list;
	TRY(module_list_read(&list));
	reading->listing_cost_ns = MIN(reading->listing_cost_ns, monotonic_ns() - list.time_ns);
	bool quiet = pass->lists.count && module_lists_agree(kallsyms_pass_last_list(pass), &list);
	if (pass->lists.count)
		TRY(end_stretch(reading, quiet));
	if (!reading->in_tail)
		pass->time_ns = list.time_ns;
	if (!quiet) {
		module_list_find_instances(&list);
		if (!array_append(&pass->lists, list))
			return error_no_memory();
		list = (struct module_list){ 0 };
	}
	reading->listed_size = reading->text.size;
	reading->listed_ns = monotonic_ns();
	return NULL;
}

static bool listing_is_due(const struct reading *reading)
{
	if (!reading->near_tail)
		return reading->text.size - reading->listed_size >= CORE_BYTES_PER_LIST;
	return monotonic_ns() - reading->listed_ns >= READING_PER_LISTING * reading->listing_cost_ns;
}

/* The tail starts with the first line that has an owner, after a tab. */
static void find_tail(struct reading *reading, size_t fresh)
{
	const uint8_t *text = reading->text.data;
	const uint8_t *added = text + reading->text.size - fresh;
	const uint8_t *tab = memchr(added, '\t', fresh);
	const uint8_t *newline = tab ? memrchr(text, '\n', (size_t)(tab - text)) : NULL;
	reading->in_tail = tab != NULL;
	reading->near_tail |= tab || strstr((const char *)added, NEAR_TAIL_MARK);
	reading->pass->tail = !tab ? reading->text.size : newline ? (size_t)(newline + 1 - text) : 0;
}

/* Faulting in a whole table 4 KiB at a time would add a tenth to the cost of reading it. */
static void reserve_huge_pages(struct buffer *text)
{
	const size_t huge_page = (size_t)2 << 20, size = 8 * huge_page;
	uint8_t *room = buffer_room(text, size + huge_page);
	if (room)
		madvise(room + (-(uintptr_t)room & (huge_page - 1)), size, MADV_HUGEPAGE);
}

static struct symv_error *read_to_end(int fd, struct reading *reading)
{
	TRY(list_modules(reading));
	for (;;) {
		uint8_t *room = buffer_room(&reading->text, READ_SIZE + 1);
		if (!room)
			return error_no_memory();
		size_t count;
		TRY(read_some(fd, room, READ_SIZE, &count));
		if (count == 0)
			return list_modules(reading);
		room[count] = 0;
		reading->text.size += count;
		if (!reading->in_tail)
			find_tail(reading, count);
		if (listing_is_due(reading))
			TRY(list_modules(reading));
	}
}

struct symv_error *kallsyms_file_read(struct kallsyms_file *file, struct kallsyms_pass *ret)
{
	*ret = (struct kallsyms_pass){ 0 };
	TRY(kallsyms_file_park(file, NULL));
	auto_close int fd = take_fd(&file->parked);
	scoped(reading_release) struct reading reading = { .pass = ret,
							   .near_tail = file->core_size != 0,
							   .listing_cost_ns = NS_PER_SECOND };
	if (file->core_size == 0)
		reserve_huge_pages(&reading.text);
	TRY(read_to_end(fd, &reading));
	TRY(blob_from_buffer(&reading.text, &ret->text));
	if (file->core_size == 0)
		file->core_size = ret->tail;
	return kallsyms_pass_divide(ret);
}
