/* Which build of a module a line is from. A developer loads one build after another under the same name. */
#pragma once

#include "resolve/capture.h"

struct log_module_life {
	uint64_t name_hash;
	struct timeline_extent extent;
};

/* The modules of a capture. */
struct log_modules {
	const struct symv_capture *capture;
	ARRAY(struct log_module_life) lives; /* by hash */
};

must_check struct symv_error *log_modules_list(const struct symv_capture *capture, struct log_modules *ret);

enum log_module_state {
	LOG_MODULE_ABSENT,    /* the capture does not have it */
	LOG_MODULE_LOADED,    /* at that time; or there is no time to go by, and only one build */
	LOG_MODULE_UNWATCHED, /* the capture has one build, but not at that time */
	LOG_MODULE_AMBIGUOUS, /* it has several, and none at that time */
};

struct log_module {
	enum log_module_state state;
	object_id object; /* unless it is absent or ambiguous */
};

/* The time is the log's, or zero. */
struct log_module log_module_at(const struct log_modules *modules, struct span name, uint64_t time_ns);
