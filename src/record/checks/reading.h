/* One reading of some pages of a process, on a thread that may hang. It touches nothing of the journal's. */
#pragma once

#include "record/checks/hotspot.h"

enum page_finding {
	PAGE_UNREAD, /* nothing is known: the process is gone, or the page is no longer code */
	PAGE_HELD,   /* it has its file's bytes */
	PAGE_AS_BEFORE,
	PAGE_CHANGED,
	PAGE_GENERATED,
	PAGE_COPIED, /* anonymous, with the bytes of a file's page */
};

struct read_page {
	uint64_t address;
	struct code_range range; /* as the journal had it */
	uint64_t hash;           /* as it was last seen, in a JVM or changed from its file's; otherwise zero */
	bool may_be_copy;
	uint64_t method_start; /* of the first Java method in its last copy; zero if there was none */

	enum page_finding finding;
	address_ranges changed;   /* PAGE_CHANGED */
	uint8_t *bytes;           /* PAGE_GENERATED */
	hotspot_methods methods;  /* likewise */
	struct code_range copied; /* PAGE_COPIED, with all of its neighbours that are so too */
};

/* Which pages are read besides those that are listed. */
enum sweep {
	SWEEP_NONE,
	SWEEP_WRITTEN,
	SWEEP_RESIDENT,
};

struct reading {
	struct job job;
	struct reading *next;
	const struct live_procfs *procfs;
	uint32_t pid;
	uint32_t tid;
	uint64_t serial;
	uint64_t listed_size; /* of the perf map, as far as it had been read */
	enum sweep sweep;
	ARRAY(struct code_range) ranges; /* if it sweeps or seeks copies: all of the process's */
	size_t mapped_count;             /* the rest of them have been covered by anonymous code */
	ARRAY(struct read_page) pages;
	struct code_range jvm; /* has a file if the layout is to be read from it */
	struct hotspot_layout hotspot;

	uint64_t started_ns;
	bool is_denied;
	_Atomic uint64_t ended_ns; /* zero until the results may be read */
};

void reading_run(struct job *job);
void reading_destroy(struct reading *reading);
DEFINE_SCOPED(struct reading, reading_destroy)
