/* Grouping: which samples and frames share a row of a table. */
#pragma once

#include "base/containers/intern.h"
#include "profile/query/events.h"

enum group_key {
	/* Of a sample. */
	GROUP_PROCESS,
	GROUP_THREAD,
	GROUP_CGROUP,
	GROUP_STATE,
	GROUP_WAKER,
	/* Of a frame. */
	GROUP_OBJECT,
	GROUP_FILE,
	GROUP_FUNCTION,
	GROUP_LINE,
	GROUP_KEY_COUNT,
	GROUP_SAMPLE_KEY_COUNT = GROUP_OBJECT
};

#define GROUP_KEY_NAMES "process, thread, cgroup, object, file, function, line, state or waker"

struct grouping {
	enum group_key sample_keys[GROUP_SAMPLE_KEY_COUNT]; /* in the order of their columns */
	size_t sample_key_count;
	unsigned int keys; /* a bit for each */
};

/* Adds the keys of "process,function". False if a word is no key. */
bool grouping_parse(const char *text, struct grouping *grouping);
const char *group_key_title(enum group_key key);

static inline struct grouping grouping_by(enum group_key frame_key)
{
	return (struct grouping){ .keys = 1U << frame_key };
}

static inline bool grouping_has(const struct grouping *grouping, enum group_key key)
{
	return grouping->keys >> key & 1;
}

static inline bool grouping_has_frame_key(const struct grouping *grouping)
{
	return grouping->keys >> GROUP_SAMPLE_KEY_COUNT;
}

/* Numbers the combinations of the sample keys' values. It starts as zeros, but for the first two members. */
struct groups {
	struct grouping grouping;
	bool comparing; /* pids and tids are then left out, since they differ between runs */
	struct intern_table cells;
	struct intern_table combinations; /* of cells */
	struct intern_table origins;      /* all that a count's group depends on */
	ARRAY(uint32_t) of_origin;
};

void groups_release(struct groups *groups);
must_check struct symv_error *groups_find(struct groups *groups, const struct profile *profile,
					  const struct profile_count *count, uint32_t *ret);
/* The value of the grouping's sample key with that index. Not escaped. */
const char *groups_cell(const struct groups *groups, uint32_t group, size_t column);

/* "COMM ID", for a process or a thread. Not escaped. */
void format_task_name(struct buffer *out, const char *comm, uint32_t id);
