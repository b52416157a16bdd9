/*
 * The "Code:" lines of oopses. Each is decoded, and compared with the file that its PC is in. If they differ, that file
 * is of another build, and names nothing from the start of that report until a later report agrees with it. A report
 * has frames before its Code: line, so lines are read here before any of them is answered.
 */
#pragma once

#include "log/context.h"
#include "log/kernel/images.h"

struct log_code_line {
	const uint8_t *line;
	const char *text;
};

struct log_code_verdict {
	const uint8_t *from; /* the line from which it holds */
	size_t report;
	struct log_image *image;
	bool differs;
};

/* All zeros is the start of a log. */
struct log_code_lines {
	/* Of the last lines that were read, in their order. */
	ARRAY(struct log_code_line) lines;
	ARRAY(struct log_code_verdict) verdicts;
	struct arena texts;

	size_t boot;
	size_t report;
	bool report_has_header;
	struct buffer pc_line; /* the last that had a PC from a dump of registers, since the last Code: line */
	bool follows_pc;       /* it was the line before */
	struct buffer plain_line;
};

void log_code_lines_release(struct log_code_lines *code);
/* `contexts` has read the same lines. */
must_check struct symv_error *log_code_lines_read(struct log_code_lines *code, struct log_kernel *kernel,
						  const struct log_contexts *contexts, struct span lines);
/* Says whether that changes which files may be used. */
bool log_code_verdict_apply(const struct log_code_verdict *verdict);
