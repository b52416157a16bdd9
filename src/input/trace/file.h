/* The trace.dat container, versions 6 and 7: where each part is. */
#pragma once

#include "base/containers/blob.h"
#include "input/trace/formats.h"

enum trace_compression {
	TRACE_COMPRESSION_NONE,
	TRACE_COMPRESSION_ZSTD,
	TRACE_COMPRESSION_ZLIB,
};

/* In version 7, a section has the id of the option that points to it. */
enum trace_option {
	TRACE_OPTION_DONE = 0,
	TRACE_OPTION_DATE = 1,
	TRACE_OPTION_BUFFER = 3,
	TRACE_OPTION_CLOCK = 4,
	TRACE_OPTION_UNAME = 5,
	TRACE_OPTION_OFFSET = 7,
	TRACE_OPTION_CPU_COUNT = 8,
	TRACE_OPTION_TSC_TO_NS = 14,
	TRACE_OPTION_HEADERS = 16,
	TRACE_OPTION_FTRACE_FORMATS = 17,
	TRACE_OPTION_EVENT_FORMATS = 18,
	TRACE_OPTION_KALLSYMS = 19,
	TRACE_OPTION_PRINTK = 20,
	TRACE_OPTION_COMMANDS = 21,
	TRACE_OPTION_LATENCY_TEXT = 22,
	TRACE_OPTION_BTF = 23,
	TRACE_OPTION_LAST_BOOT = 24,
	TRACE_OPTION_MODULES = 25,
	TRACE_OPTION_COUNT
};

enum {
	TRACE_SECTION_HEADER_SIZE = 16,
	TRACE_SECTION_LIMIT = 1 << 30,
	TRACE_SECTION_COMPRESSED = 1 << 0,
};

/* One CPU's pages in one instance. */
struct trace_stream {
	struct span bytes;
	uint32_t cpu;
	uint32_t instance;
	uint32_t page_size;
	bool compressed;
};

/* A run of the file's bytes. */
struct file_range {
	uint64_t offset;
	uint64_t size;
};

/* All zeros is empty. */
struct trace_file {
	struct blob *blob;
	const char *name;
	bool has_sections; /* version 7 */
	enum trace_compression compression;
	struct trace_formats formats;
	struct span commands; /* "PID NAME" lines */
	struct span modules;  /* as in /proc/modules */
	struct span btf;      /* of the kernel itself */
	struct span clock;    /* of the top instance: "local" */
	struct span uname;    /* "Linux HOST RELEASE MACHINE" */
	uint32_t cpu_count;
	uint64_t time_offset_ns;
	uint32_t tsc_multiplier;
	uint32_t tsc_shift;
	ARRAY(const char *) instances; /* "" is the top one */
	ARRAY(struct span) last_boots; /* "INSTANCE:" and that instance's last_boot_info */
	ARRAY(struct trace_stream) streams;
	bool is_cut; /* inside the streams */

	/* For writing a copy. */
	struct file_range kallsyms_range; /* with its size or section header; empty if there is none */
	uint64_t headers_end;             /* in version 6, after which nothing is found but by an offset */
	uint64_t last_link;               /* in version 7, where the zero that ends the chain of options is */
	ARRAY(uint64_t) links;            /* the places that hold an offset in the file */
	bool has_unknown_options;

	struct blob *inflated[TRACE_OPTION_COUNT];
};

/* Borrows the name. Release the file even after a failure. */
must_check struct symv_error *trace_file_parse(struct blob *blob, const char *name, struct trace_file *ret);
void trace_file_release(struct trace_file *file);

enum trace_inflation {
	TRACE_INFLATED, /* to exactly the size */
	TRACE_INFLATION_DAMAGED,
	TRACE_INFLATION_NO_MEMORY,
};

must_check enum trace_inflation trace_inflate(enum trace_compression compression, struct span bytes, uint8_t *ret,
					      size_t size);
