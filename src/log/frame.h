/* What one line of a log says: its frames, and what it tells of the kernel or process that wrote it. */
#pragma once

#include "base/span.h"

enum log_frame_kind {
	LOG_FRAME_KERNEL,   /* name+0x10/0x40 [module] */
	LOG_FRAME_SYMBOL,   /* name+16 or name+0x10, from a tracer: of the kernel or of a process */
	LOG_FRAME_ADDRESS,  /* an address alone */
	LOG_FRAME_BUILD_ID, /* a build ID and a file offset */
	LOG_FRAME_FILE,     /* a path, and an address in that file or an offset from one of its symbols */
	LOG_FRAME_FAULT,    /* the kernel's line on a crashed process: a file's name, and one of its mappings */
	LOG_FRAME_OPAQUE,   /* nothing to look up, but still a frame of its stack */
};

enum log_side {
	LOG_SIDE_EITHER,
	LOG_SIDE_KERNEL,
	LOG_SIDE_USER,
};

/* Spans point into the line. What the line does not give is zero. */
struct log_frame {
	enum log_frame_kind kind;
	enum log_side side;
	bool exact;            /* a PC, or an address that its writer already moved into the call */
	bool traced;           /* from a tracer, whose first frame is a PC unless it was taken at a tracepoint */
	bool unreliable;       /* marked with '?': only found lying on the stack */
	bool from_lowest_page; /* the offset counts from the file's first mapping, which need not be its address zero */
	uint16_t machine;      /* of a PC in a dump of registers: EM_X86_64 */
	uint32_t pid;
	uint64_t address; /* at run time */
	struct span symbol;
	uint64_t offset;
	uint64_t size;        /* of the symbol; for a fault, of the mapping */
	struct span object;   /* a module's name, or a path */
	struct span build_id; /* in hex */
	uint64_t mapping_start;
	/* What the writer called a frame that it also gives by its place. A file that disagrees is of another build. */
	struct span function;
	uint64_t function_offset;

	/* The filter adds these, from the rest of the line and from its neighbours. */
	bool is_first;         /* of a tracer's stack */
	uint64_t time_ns;      /* on the kernel's clock */
	struct span next_line; /* of a fault, which its Code: line follows */
};

struct log_facts {
	bool starts_boot;    /* the kernel's banner */
	bool starts_report;  /* "cut here", "BUG:" */
	bool starts_process; /* "Process 812 (app) of user 1000 dumped core." */
	bool pc_follows;     /* a frame on the next line is a PC */
	struct span release;
	struct span build;    /* what follows the release, for log_build_in() */
	struct span file;     /* of a process, whose build ID this line gives */
	struct span build_id; /* of that file, or else of the kernel; in hex */
	bool has_slide;
	uint64_t slide; /* Kernel Offset */
	uint32_t pid;
};

/* What tells two builds of one release apart. Any can be empty. */
struct log_build {
	struct span number;  /* "#1" */
	struct span package; /* Debian's version */
	struct span date;    /* "Dec 25 09:00:01" */
};

#define LOG_CODE_LIMIT 128

/* The instructions around a PC, from a "Code:" line. */
struct log_code {
	uint8_t bytes[LOG_CODE_LIMIT]; /* words are stored little-endian */
	size_t size;
	size_t pc;        /* where the marked one is */
	size_t word_size; /* 1 on x86 */
};

/* For 64-bit machines. The last pages hold x86's vsyscalls, and what a broken walk makes of -1. */
static inline bool log_is_kernel_address(uint64_t address)
{
	return address >= UINT64_C(0xff00000000000000) && address < UINT64_C(0xffffffffff600000);
}
