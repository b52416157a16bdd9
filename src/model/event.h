/*
 * What every source, live or from a file, says about changes to code. Events may come in any order: the timeline
 * sorts them by time, and keeps the order of equal times. Time zero is "since before the recording".
 */
#pragma once

#include "model/object.h"

/* The values are stored in captures. After each kind is its member of the union. */
enum event_kind {
	/* Processes. These have a pid. */
	EVENT_SCAN = 1, /* the process was read from /proc: its THREAD and MAP events follow, and replace all others */
	EVENT_THREAD = 2,    /* comm: the thread exists, with this name from now on */
	EVENT_FORK = 3,      /* parent: a new thread, or a new process if pid == tid */
	EVENT_EXEC = 4,      /* comm: the process starts an empty address space */
	EVENT_EXIT = 5,      /* of one thread */
	EVENT_CONTAINER = 6, /* container: holds from now on; a child inherits the cgroup */
	EVENT_MAP = 7,       /* mapping: replaces what it overlaps; without an object, anonymous code */
	/*
	 * mapping: names what is inside the process's anonymous code. A perf map or a jitdump is mapped once, over all
	 * addresses, at any time in the life of the address space that wrote it; it holds for that whole life.
	 */
	EVENT_JIT_MAP = 8,

	/* The kernel. */
	EVENT_KERNEL_MAP = 9,    /* mapping: replaces what it overlaps; without an object, code that was never read */
	EVENT_KERNEL_UNMAP = 10, /* mapping: only its range counts */
	EVENT_KERNEL_ALIAS = 11, /* alias: holds at all times; a repeat is ignored */

	/* Objects, at any time. A later description or content replaces an earlier one. */
	EVENT_OBJECT = 12,  /* object */
	EVENT_CONTENT = 13, /* content */

	EVENT_GAP = 14,   /* gap: from this event's time */
	EVENT_CLOCK = 15, /* clock: its reading at this event's time */
	EVENT_NOTE = 16,  /* note: something that the recording left out, and the remedy, for people */

	/* A perf map that was followed has these in place of contents. They happened after `since_ns`, up to their
	 * time. */
	EVENT_JIT_LINE = 17,   /* jit: the line was written to the object */
	EVENT_JIT_CHANGE = 18, /* jit: the process replaced these bytes, which lie in one page of 4096 */
};

enum jit_line_flags {
	JIT_LINE_UNORDERED = 1 << 0,   /* it does not replace the lines that have the same `since_ns` */
	JIT_LINE_UNWITNESSED = 1 << 1, /* the code was not watched, so the line says nothing of earlier times */
	JIT_LINE_OLD = 1 << 2,         /* it is older than every change in this capture of a series */
};

struct event_jit {
	uint64_t start;
	uint64_t size;
	uint64_t since_ns;
	/* The rest is a line's. */
	const char *name;
	object_id object;
	uint32_t flags; /* enum jit_line_flags */
};

enum mapping_flags {
	MAPPING_PERMANENT = 1 << 0, /* the kernel's own text: no gap taints it, and it holds outside the recording */
};

struct event_mapping {
	uint64_t start;
	uint64_t size;
	object_offset offset; /* of `start` */
	object_id object;
	uint32_t flags; /* enum mapping_flags */
	/* CAPTURED when changes were watched. SNAPSHOT, GIVEN or FORCED weaken the evidence of every name inside. */
	enum symv_evidence evidence;
};

/* A name is only as sure as the weakest link from address to mapping to file. Of two sure links, gives the first. */
static inline enum symv_evidence evidence_weaker(enum symv_evidence a, enum symv_evidence b)
{
	/* Snapshot is the weakest, so that --strict withholds it whatever else is involved. */
	static const uint8_t doubt[SYMV_EVIDENCE_FORCED + 1] = {
		[SYMV_EVIDENCE_GIVEN] = 1, [SYMV_EVIDENCE_FORCED] = 2, [SYMV_EVIDENCE_SNAPSHOT] = 3
	};
	uint8_t doubt_a = (size_t)a < sizeof(doubt) ? doubt[a] : 0;
	uint8_t doubt_b = (size_t)b < sizeof(doubt) ? doubt[b] : 0;
	return a == SYMV_EVIDENCE_NONE || doubt_b > doubt_a ? b : a;
}

enum gap_scope {
	GAP_PROCESSES = 1 << 0,
	GAP_KERNEL = 1 << 1,
	GAP_SAMPLES = 1 << 2, /* only counted: a lost sample changes no name */
	/* Kernel code lived at an unknown address. It taints nothing, but what seems unmapped may have been it. */
	GAP_UNPLACED = 1 << 3,
};

/*
 * A mapping gives no name at a time T if a gap in its scope falls anywhere between the mapping's own time and T.
 * So a source recovers by sending the mappings again, with a time after the gap's end.
 */
struct event_gap {
	uint64_t end_ns;
	uint64_t lost_count; /* zero if unknown */
	uint32_t scope;      /* enum gap_scope */
	/* There is no sign that a change was among what was lost: names stay, with snapshot evidence. */
	bool weakens_only;
};

/* The values are stored in captures. */
enum clock_kind {
	CLOCK_KIND_UNKNOWN = 0,
	CLOCK_KIND_MONOTONIC = 1,
	CLOCK_KIND_PERF = 2, /* perf's default, and ftrace's "global" and "perf" */
	CLOCK_KIND_MONOTONIC_RAW = 3,
	CLOCK_KIND_BOOTTIME = 4,
	CLOCK_KIND_REALTIME = 5,
	CLOCK_KIND_TAI = 6,
	CLOCK_KIND_FTRACE_LOCAL = 7, /* ftrace's default: the raw scheduler clock, which can be a second from perf's */
	CLOCK_KIND_COUNT
};

/* Whatever an event points to is borrowed for the one call. */
struct event {
	enum event_kind kind;
	uint32_t pid;
	uint32_t tid;
	uint64_t time_ns;
	union {
		const char *comm;
		const char *note;
		struct {
			uint32_t pid;
			uint32_t tid;
			bool at_unknown_time; /* in the parent's life; never so in a capture */
		} parent;
		struct {
			const char *cgroup;
			uint32_t inner_pid; /* in its own pid namespace; zero if that is ours */
		} container;
		struct event_mapping mapping;
		struct event_jit jit;
		struct {
			uint64_t start;
			uint64_t size;
			uint64_t target; /* the run-time address of the kernel text that shows at `start` */
		} alias;
		struct {
			object_id id;
			const struct object_info *info;
		} object;
		struct {
			enum content_kind kind;
			struct content bytes; /* its `object` says whose they are */
		} content;
		struct event_gap gap;
		struct {
			enum clock_kind kind;
			uint64_t reading_ns;
		} clock;
	};
};

/* Embed it in the receiver's own struct, and get back there with container_of(). */
struct event_sink {
	struct symv_error *(*accept)(struct event_sink *sink, const struct event *event);
	object_id last_object; /* lets the parts of one source number objects without clashing */
};

static inline must_check struct symv_error *event_emit(struct event_sink *sink, const struct event *event)
{
	return sink->accept(sink, event);
}

static inline object_id event_new_object_id(struct event_sink *sink)
{
	return __atomic_add_fetch(&sink->last_object, 1, __ATOMIC_RELAXED);
}

static inline must_check struct symv_error *event_emit_object(struct event_sink *sink, object_id id,
							      const struct object_info *info)
{
	return event_emit(sink, &(struct event){ .kind = EVENT_OBJECT, .object = { id, info } });
}

static inline must_check struct symv_error *event_emit_content(struct event_sink *sink, object_id id,
							       enum content_kind kind, struct blob *blob)
{
	return event_emit(sink, &(struct event){ .kind = EVENT_CONTENT, .content = { kind, { blob, NULL, id } } });
}
