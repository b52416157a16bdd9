#include "record/checks/memory.h"

#include <sys/uio.h>
#include <unistd.h>

#include "base/scope.h"

#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_SWAPPED (UINT64_C(1) << 62)
#define PAGEMAP_SHARED (UINT64_C(1) << 61)
#define ENTRIES_AT_ONCE 1024

size_t live_read_pages(uint32_t tid, const uint64_t *addresses, size_t count, uint8_t *ret)
{
	struct iovec theirs[LIVE_PAGES_AT_ONCE];
	size_t pieces = 0;
	count = MIN(count, (size_t)LIVE_PAGES_AT_ONCE);
	for (size_t i = 0; i < count; i++) {
		if (i && addresses[i] == addresses[i - 1] + CODE_PAGE_SIZE)
			theirs[pieces - 1].iov_len += CODE_PAGE_SIZE;
		else
			theirs[pieces++] = (struct iovec){ (void *)(uintptr_t)addresses[i], CODE_PAGE_SIZE };
	}
	struct iovec ours = { .iov_len = count * CODE_PAGE_SIZE };
	ours.iov_base = ret;
	ssize_t size = process_vm_readv((pid_t)tid, &ours, 1, theirs, pieces, 0);
	return size < 0 ? 0 : (size_t)size / CODE_PAGE_SIZE;
}

bool live_read_bytes(uint32_t tid, uint64_t address, void *ret, size_t size)
{
	struct iovec ours = { ret, size }, theirs = { (void *)(uintptr_t)address, size };
	return process_vm_readv((pid_t)tid, &ours, 1, &theirs, 1, 0) == (ssize_t)size;
}

void live_visit_pages(int pagemap, uint64_t start, uint64_t end, live_page_visitor *visit, void *context)
{
	uint64_t page_size = (uint64_t)getpagesize(), entries[ENTRIES_AT_ONCE];
	for (uint64_t address = start; address < end;) {
		uint64_t first = address / page_size,
			 count = MIN((end - 1) / page_size - first + 1, ARRAY_SIZE(entries));
		ssize_t size = pread(pagemap, entries, count * sizeof(*entries), (off_t)(first * sizeof(*entries)));
		if (size < (ssize_t)sizeof(*entries))
			return;
		for (; address < end && address / page_size - first < (size_t)size / sizeof(*entries);
		     address += CODE_PAGE_SIZE) {
			uint64_t entry = entries[address / page_size - first];
			if ((entry & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED)) &&
			    !visit(context, address, entry & PAGEMAP_SHARED ? PAGE_SHARED : PAGE_PRIVATE))
				return;
		}
	}
}
