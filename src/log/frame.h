/* What one line of a log says: its frames, and what it tells of the kernel or process that wrote it. */
#pragma once

#include "base/span.h"

enum log_frame_kind {
	LOG_FRAME_KERNEL,   /* name+0x10/0x40 [module] */
	LOG_FRAME_SYMBOL,   /* name+16 or name+0x10, from a tracer: of the kernel or of a process */
	LOG_FRAME_ADDRESS,  /* an address alone */
	LOG_FRAME_BUILD_ID, /* a build ID and a file offset */
	LOG_FRAME_FILE,     /* a path, and an offset from its load base or from a symbol: glibc and the sanitizers */
	LOG_FRAME_FAULT,    /* the kernel's line on a crashed process: a file's name, and one of its mappings */
};

/* Spans point into the line. What the line does not give is zero. */
struct log_frame {
	enum log_frame_kind kind;
	bool exact;       /* a PC, or an address that its writer already moved into the call */
	bool leads_stack; /* exact if it is the first of its stack, as in a tracer's output */
	bool unreliable;  /* marked with '?': only found lying on the stack */
	uint64_t address; /* at run time */
	struct span symbol;
	uint64_t offset;
	uint64_t size;        /* of the symbol; for a fault, of the mapping */
	struct span object;   /* a module's name, or a path */
	struct span build_id; /* in hex */
	uint64_t mapping_start;
	uint32_t pid;
};

struct log_facts {
	bool starts_boot;   /* the kernel's banner */
	bool starts_report; /* "cut here", "BUG:" */
	struct span release;
	struct span build;    /* what follows the release, for log_build_in() */
	struct span build_id; /* of the kernel, in hex */
	bool has_slide;
	uint64_t slide; /* Kernel Offset */
	uint32_t pid;   /* a sanitizer's "==812==" */
};

/* What tells two builds of one release apart. Either can be empty. */
struct log_build {
	struct span number;  /* "#1" */
	struct span package; /* Debian's version */
};

/* In a report's header, or in a kernel's banner. */
struct log_build log_build_in(struct span text);
