/*
 * Locating: (pid, time, address) to (object, offset). Built from events, then immutable and thread-safe.
 *
 * collect.c keeps the events as they come, and replay.c plays them in time order into histories (history.h) and sets of
 * mappings (mapping_set.h). locate.c answers queries from those, and extents.c lists them.
 */
#pragma once

#include "model/event.h"
#include "model/jit_runtime.h"

struct timeline;

#define TIME_ANY UINT64_C(0)
#define TIME_FOREVER UINT64_MAX
#define PID_ANY UINT32_C(0)

must_check struct symv_error *timeline_create(struct timeline **ret);
void timeline_destroy(struct timeline *timeline);
DEFINE_SCOPED(struct timeline, timeline_destroy)
#define auto_timeline scoped(timeline_destroy_scoped)

/* The sink for the next source's events. Each source has its own object numbers. */
struct event_sink *timeline_next_source(struct timeline *timeline);
/* Ends the building. Objects can be read before it; everything else, only after. */
must_check struct symv_error *timeline_finish(struct timeline *timeline);

struct timeline_object {
	struct object_info info;
	struct content contents[CONTENT_KIND_COUNT];
	bool is_followed; /* a perf map whose lines came as events; known once the building has ended */
};

/* The timeline numbers objects from 1 to the count. */
size_t timeline_object_count(const struct timeline *timeline);
const struct timeline_object *timeline_object(const struct timeline *timeline, object_id id);

/* One piece of a JIT object's code, loaded at a time. It replaces that object's mapping over all addresses. */
must_check struct symv_error *timeline_add_jit_code(struct timeline *timeline, uint64_t time_ns,
						    const struct event_mapping *code);

struct timeline_jit_symbol {
	const char *name; /* NULL if there is none */
	uint64_t offset;
	uint64_t size;
};

/* What an offset in a followed perf map stands for. */
struct timeline_jit_symbol timeline_jit_symbol(const struct timeline *timeline, object_offset offset);

struct timeline_mapping {
	struct event_mapping range;
	uint64_t time_ns;
	bool unmaps;
};

struct timeline_hit {
	const struct timeline_mapping *mapping; /* NULL if there is none */
	object_id object;
	object_offset offset;
	enum symv_evidence evidence;
	enum symv_reason reason;
	/* The same query gives the same answer at any time from the queried one up to, but not at, this one. */
	uint64_t until_ns;
};

/* A process from one fork, exec or scan to the next. */
struct address_space;

/* The space that the pid has at a time, even if it has exited; NULL if none. It stays so until `*ret_until_ns`. */
const struct address_space *timeline_space(const struct timeline *timeline, uint32_t pid, uint64_t time_ns,
					   uint64_t *ret_until_ns);
/* When the exec that started the space happened. Zero for NULL, and for a space that started in another way. */
uint64_t timeline_exec_time(const struct address_space *space);
/* From when on its pid may be another process's. */
uint64_t timeline_space_end(const struct address_space *space);
/* For a sample, which proves that its process still ran. `space` may be NULL. */
struct timeline_hit timeline_locate_in(const struct timeline *timeline, const struct address_space *space,
				       uint64_t time_ns, uint64_t address);

/* With PID_ANY or TIME_ANY, every candidate must agree. */
struct timeline_hit timeline_locate_user(const struct timeline *timeline, uint32_t pid, uint64_t time_ns,
					 uint64_t address);
struct timeline_hit timeline_locate_kernel(const struct timeline *timeline, uint64_t time_ns, uint64_t address);
/* Whether a process that started under this name ever had the object there. */
bool timeline_command_maps(const struct timeline *timeline, struct span name, uint64_t address, object_id object);

struct timeline_thread {
	const char *comm;   /* NULL if unknown */
	const char *cgroup; /* NULL if unknown */
	uint32_t inner_pid;
	uint64_t until_ns;
};

/* With TIME_ANY, as it was last. */
struct timeline_thread timeline_thread(const struct timeline *timeline, uint32_t pid, uint32_t tid, uint64_t time_ns);

/* Converts a reading of another clock to the timeline's own. False if the two were never compared. */
bool timeline_convert_time(const struct timeline *timeline, enum clock_kind clock, uint64_t reading_ns, uint64_t *ret);

/* The runtime that the process has mapped, or goes on to map. NULL if there is no known one. */
const struct jit_runtime *timeline_jit_runtime(const struct timeline *timeline, uint32_t pid, uint64_t time_ns);

/* A mapping, or what later ones left of it, with its life. */
struct timeline_extent {
	uint32_t pid; /* zero for the kernel */
	struct event_mapping range;
	uint64_t from_ns;
	uint64_t until_ns;
	uint64_t alias_target; /* zero unless it is an alias */
};

typedef struct symv_error *timeline_extent_visitor(void *context, const struct timeline_extent *extent);

/* What was mapped at a time, by address; or with TIME_ANY, everything that ever was. */
must_check struct symv_error *timeline_visit_user(const struct timeline *timeline, uint32_t pid, uint64_t time_ns,
						  timeline_extent_visitor *visit, void *context);
must_check struct symv_error *timeline_visit_kernel(const struct timeline *timeline, uint64_t time_ns,
						    timeline_extent_visitor *visit, void *context);

struct timeline_remarks {
	const char *const *notes;
	size_t note_count;
	uint64_t lost_samples;
};

struct timeline_remarks timeline_remarks(const struct timeline *timeline);
