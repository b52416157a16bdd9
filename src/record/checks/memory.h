/* Reading another process's memory. These can hang, as when a page has to be fetched from a file's server. */
#pragma once

#include "base/span.h"

/* The unit in which code is compared, whatever the machine's pages are. */
#define CODE_PAGE_SIZE UINT64_C(4096)
#define LIVE_PAGES_AT_ONCE 32

/*
 * Reads up to LIVE_PAGES_AT_ONCE pages, one after the other into `ret`. Gives how many it read before one that it
 * cannot. If that is none, errno says why.
 */
size_t live_read_pages(uint32_t tid, const uint64_t *addresses, size_t count, uint8_t *ret);
bool live_read_bytes(uint32_t tid, uint64_t address, void *ret, size_t size);

enum page_state {
	PAGE_ABSENT,
	PAGE_SHARED,  /* with a file */
	PAGE_PRIVATE, /* anonymous, or a copy of a file's page that has been written to */
};

/* False to stop. */
typedef bool live_page_visitor(void *context, uint64_t address, enum page_state state);

/* Visits the pages of a range that are not absent, by the process's open pagemap. That takes less privilege. */
void live_visit_pages(int pagemap, uint64_t start, uint64_t end, live_page_visitor *visit, void *context);
