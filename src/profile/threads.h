/* Numbers the processes and threads of a profile. A thread whose name or cgroup changes gets a new number. */
#pragma once

#include "base/containers/intern.h"
#include "model/profile.h"
#include "profile/query/filter.h"
#include "timeline/timeline.h"

enum {
	THREAD_CACHE_SIZE = 256
};

/* What the timeline said of a thread for a stretch of time. */
struct known_thread {
	uint64_t from_ns;
	uint64_t until_ns;
	uint32_t pid;
	uint32_t tid;
	uint32_t number;
	bool is_selected; /* by the filter */
};

/* What shows whether a thread ever ran. */
struct thread_waits {
	struct time_range unbroken; /* the waits so far, while each begins where the last one ended */
	bool has_run;
};

/* It starts as zeros, but for the filter. */
struct thread_table {
	const struct sample_filter *filter;
	const struct timeline *timeline;
	ARRAY(struct profile_process) processes;
	ARRAY(struct profile_thread) threads;
	ARRAY(struct thread_waits) waits; /* by thread */
	struct intern_table strings;
	struct intern_table process_keys;
	struct intern_table thread_keys;
	struct known_thread cache[THREAD_CACHE_SIZE];
};

void thread_table_release(struct thread_table *table);
/* Sets the timeline of the recording that the next threads come from. */
void thread_table_start(struct thread_table *table, const struct timeline *timeline);
/* `comm` is the name that the source gives, or NULL. The answer lasts until the next call; NULL without memory. */
const struct known_thread *thread_table_find(struct thread_table *table, uint32_t pid, uint32_t tid, uint64_t time_ns,
					     const char *comm);
/* For each sample in the selected time, of any type. */
void thread_table_note_sample(struct thread_table *table, uint32_t number, const struct sample_head *head,
			      bool is_wait);
/* Decides which threads were idle. */
void thread_table_finish(struct thread_table *table, struct time_range selected);
