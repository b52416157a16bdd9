/* What a recording says about itself and its machine. Whatever is not known is zero. */
#pragma once

#include "model/event.h"

enum recording_format {
	RECORDING_NONE, /* the live machine, or files that the user named */
	RECORDING_CAPTURE,
	RECORDING_PERF_DATA,
	RECORDING_TRACE_DAT,
	RECORDING_CORE,
};

/* The values are stored in captures, as are the next ones. */
enum sample_type_flags {
	SAMPLE_TYPE_HAS_TIME = 1 << 0,
	SAMPLE_TYPE_HAS_CPU = 1 << 1,
	SAMPLE_TYPE_HAS_CALL_CHAIN = 1 << 2,
	SAMPLE_TYPE_TRACEPOINT = 1 << 3,
	SAMPLE_TYPE_MULTILINE = 1 << 5, /* the newlines in its text are the event's own */
};

/* What a period counts. All times are in nanoseconds. */
enum sample_unit {
	UNIT_EVENTS = 0,
	UNIT_CPU_TIME = 1,
	UNIT_WAIT_TIME = 2,
	UNIT_WALL_TIME = 3, /* the two together, as only a report has them */
};

#define SAMPLE_TYPE_LIMIT ((size_t)UINT16_MAX)

/* One perf event or trace event. Samples of different types are never summed. */
struct sample_type {
	const char *name; /* "cpu-clock", "sched_switch" */
	uint32_t flags;   /* enum sample_type_flags */
	enum sample_unit unit;
};

struct recording {
	enum recording_format format;
	const char *name; /* of the file, for messages */
	const char *hostname;
	const char *kernel_release;
	const char *boot_id;
	struct span kernel_build_id;
	uint64_t kernel_text_address; /* of _text, at run time */
	uint16_t elf_machine;         /* EM_X86_64 */
	uint32_t cpu_count;           /* possible CPUs */
	enum clock_kind clock;
	/* A query outside these is outside-capture. A snapshot or a live process has no end, and answers always. */
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t start_date_s; /* since 1970, for people */
	const char *command;   /* the one that was recorded, for people */
	const char *writer;    /* the program that made the file */
	bool is_snapshot;
	bool all_processes;
	bool is_shrunk;       /* its frames are numbers in a table of names, and no addresses */
	bool is_of_damaged;   /* it was shrunk from a recording that was cut or damaged */
	bool has_wait_totals; /* samples that each sum many waits, and so have the time zero */
	/* It places the kernel and its modules itself, so a saved kallsyms may only supply their symbols. */
	bool has_kernel_maps;
	bool has_copied_stacks; /* it is from `perf record --call-graph dwarf` */

	const struct sample_type *sample_types;
	size_t sample_type_count;

	/* How trace-cmd shows a trace.dat. */
	const char *const *instance_names; /* "" for the top one */
	size_t instance_count;
	uint64_t shown_time_offset_ns; /* wraps if it is negative */
	bool time_is_count;            /* of cycles or events */

	const char *damage; /* what was cut or damaged, naming the file; NULL if it is whole */
};
