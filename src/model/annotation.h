/* One function's source and instructions, with the samples of one event at each. */
#pragma once

#include "model/recording.h"

/* Weights are in the event's own terms, as in a report. */
struct annotated_share {
	uint64_t samples; /* these three are of the samples whose innermost frame is here */
	uint64_t period;
	uint64_t self_weight;
	uint64_t total_weight; /* with what is called or inlined here */
	size_t last_counted;   /* so that a recursive stack adds to the total once */
};

struct annotated_line {
	const char *text; /* NULL without source. Not escaped, and its tabs are spaces */
	uint32_t number;
	bool has_code;
	struct annotated_share share;
};

enum source_evidence {
	SOURCE_NONE,
	SOURCE_CHECKSUM,   /* it has the checksum that the compiler noted */
	SOURCE_EMBEDDED,   /* the compiler put the text into the debug information, or into BTF */
	SOURCE_DEBUGINFOD, /* a server gave it for the build ID */
	SOURCE_GIVEN,      /* it lies in a folder that the user named */
	SOURCE_DATE,       /* it is no newer than the program on this machine */
};

struct annotated_file {
	const char *path; /* as the debug information has it */
	enum source_evidence evidence;
	const char *remark;           /* where the text is from; or why there is none, and the remedy */
	struct annotated_line *lines; /* they ascend, and long stretches without code are left out */
	size_t line_count;
};

struct annotated_instruction {
	const char *text;   /* NULL if the code is not at hand: there is then one entry for each sampled place */
	const char *target; /* "memcpy@plt", "crunch+0x1c"; NULL if it has none, or that has no name */
	struct span bytes;
	uint64_t address; /* as `text` counts addresses */
	uint64_t offset;  /* as in a location */
	bool has_offset;
	bool is_jump_target; /* of one of this function's instructions */
	bool starts_run;     /* it does not follow the one before it in memory */
	const char *symbol;
	uint64_t symbol_offset;
	const struct symv_frame *frames; /* from the innermost inlined function out to the annotated one */
	size_t frame_count;
	const struct annotated_file *file; /* these two are of the annotated function's own line; NULL if unknown */
	const struct annotated_line *line;
	struct annotated_share share;
};

enum code_origin {
	CODE_NONE,
	CODE_FILE,        /* a file that passed the identity check, or the capture's copy of it */
	CODE_KERNEL_COPY, /* copied from the running kernel */
	CODE_KERNEL_FILE, /* vmlinux or a module's file, which the kernel patches as it runs */
	CODE_JITDUMP,
};

/* A function that ran in several builds has one of these for each. */
struct annotation {
	const char *function; /* as the reports label it */
	const char *object;   /* NULL if unknown */
	struct span build_id;
	bool is_inlined; /* wherever it has samples */
	size_t event;    /* an index into the events of the query's result */
	struct annotated_share share;

	struct annotated_file *files; /* none without lines */
	size_t file_count;
	struct annotated_instruction *instructions; /* by address; none unless they were asked for */
	size_t instruction_count;
	enum code_origin origin;
	const char *code_remark; /* where the instructions are from; or why there are none, and the remedy */
};

struct annotations {
	const struct annotation *items;
	size_t count;
};
