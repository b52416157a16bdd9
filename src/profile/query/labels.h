/* A label is what a table's row or a flame graph's box stands for: all the frames that are counted as one. */
#pragma once

#include "base/containers/intern.h"
#include "profile/query/namesakes.h"

/* Frames are told apart by function name, and by whichever of these are asked for. */
enum label_detail {
	LABEL_BY_OBJECT = 1 << 0, /* ignored when comparing, since paths change between builds */
	LABEL_BY_LINE = 1 << 1,
	LABEL_BY_INLINING = 1 << 2,
	LABEL_BY_FILE = 1 << 3,
	LABEL_NOT_BY_FUNCTION = 1 << 4, /* the name is then empty */
};

enum label_flags {
	LABEL_KERNEL = 1 << 0,
	LABEL_INLINED = 1 << 1,     /* in every frame that has the label */
	LABEL_PLACEHOLDER = 1 << 2, /* no code: a thread's name, or a marker */
};

struct label {
	const char *name;   /* an unnamed frame has its object and reason: "[libc.so.6: no-symbol]" */
	const char *object; /* NULL if unknown */
	const char *file;   /* NULL unless LABEL_BY_LINE or LABEL_BY_FILE */
	uint32_t line;
	uint8_t flags;    /* enum label_flags */
	uint8_t evidence; /* enum symv_evidence: the weakest among its frames */
	uint8_t reason;   /* enum symv_reason */
};

struct label_run {
	const uint32_t *labels; /* innermost first */
	size_t count;
};

/* The labels of a profile and its base, numbered together. */
struct labels {
	ARRAY(struct label) list;
	struct label_run *of_location[SIDE_COUNT];
	unsigned int detail; /* enum label_detail */
	uint32_t unsampled;  /* the label of time that no sample covers */
	bool comparing;
	struct namesakes namesakes;
	struct intern_table object_names;        /* when comparing, of those with nameless functions */
	ARRAY(struct span) object_builds;        /* their build IDs; empty where those differ */
	struct intern_table shared_names;        /* when comparing: those that one profile has in several objects */
	struct intern_table objects[SIDE_COUNT]; /* likewise: the names of each profile's objects */
	struct intern_table keys;
	struct intern_table names;
	struct buffer scratch;
	struct arena arena;
};

#define LABEL_TRUNCATED_NAME "[truncated]"
#define LABEL_NO_STACK_NAME "[no stack]"
#define LABEL_UNSAMPLED_NAME "[unsampled]"

/* `ret` starts zeroed, and needs releasing even after a failure. */
must_check struct symv_error *labels_build(const struct query_result *result, unsigned int detail, struct labels *ret);
void labels_release(struct labels *labels);
must_check struct symv_error *labels_add_placeholder(struct labels *labels, const char *name, uint32_t *ret);

enum unnamed_place {
	UNNAMED_OBJECT,   /* "[libz.so.1: no-symbol]" */
	UNNAMED_FUNCTION, /* "[libz.so.1+0x3a40: no-symbol]", by where its function starts, if that is known */
	UNNAMED_OFFSET,   /* the same, by its own offset */
};

/* These are not escaped. */
void format_unnamed(struct buffer *out, const struct symv_result *result, enum unnamed_place place);
/* " [or scan_left]", after the name of code that several functions were folded into. */
void format_twins(struct buffer *out, const struct symv_result *result);
/* The file name, or "[kernel]" and the like. */
const char *object_short_name(const char *object);
