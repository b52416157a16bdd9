/*
 * Behind the public handles: a capture joins its sources into a timeline, and its objects hold their namers.
 *
 * capture.c opens the sources, and join.c adds a second capture to a recording. locate.c and build_id.c turn a query
 * into an object and an offset. batch.c groups those by object, and object.c asks each object's namer (namer.h), whose
 * files object_files.c finds.
 */
#pragma once

#include "base/containers/intern.h"
#include "base/notices.h"
#include "input/input.h"
#include "kernel/names/shared_table.h"
#include "proc/program.h"
#include "resolve/namer.h"
#include "store/store.h"
#include "timeline/timeline.h"

struct symv_store {
	struct store *files;
	struct notices notices;
	unsigned int threads;
	enum blob_access access;
	struct table_cache kernel_tables;
};

struct symv_object {
	const struct symv_capture *capture;
	const struct object_info *info;
	const struct content *contents; /* by enum content_kind */
	const char *label;              /* as results show it */
	pthread_mutex_t lock;           /* guards the rest, and calls on the namer */
	bool opened;
	struct namer_or_reason names;
};

struct symv_capture {
	struct symv_store *store;
	struct symv_capture_opts opts; /* with its own copies of the strings */
	struct input *input;           /* NULL without a recording in a file */
	const struct recording *recording;
	struct kernel_sources *kernel; /* NULL unless the options name one, or the recording has kernel code */
	struct timeline *timeline;
	struct symv_object *objects;      /* by the timeline's numbers */
	size_t object_count;              /* the unused number zero included */
	struct store_file given_file;     /* opts.elf */
	const struct symv_object *given;  /* the one ELF file, when its own addresses are what is asked */
	struct join *join;                /* to a capture taken beside the recording */
	struct recording unrecorded;      /* stands in where there is no input */
	struct live_program live_program; /* of opts.live_pid */
	struct arena arena;

	pthread_mutex_t lock; /* guards the objects that are known by build ID alone */
	struct intern_table build_ids;
	ARRAY(struct symv_object *) by_build_id;
};

DEFINE_SCOPED(struct symv_store, symv_store_destroy)
#define auto_symv_store scoped(symv_store_destroy_scoped)
DEFINE_SCOPED(struct symv_capture, symv_capture_destroy)
#define auto_capture scoped(symv_capture_destroy_scoped)
DEFINE_SCOPED(struct symv_batch, symv_batch_destroy)
#define auto_batch scoped(symv_batch_destroy_scoped)

/* The recording at `path`, named with the help of `with`, which may be NULL and must outlive it. Ignores opts->path. */
must_check struct symv_error *capture_create_for_recording(struct symv_store *store, const char *path,
							   struct symv_capture *with,
							   const struct symv_capture_opts *opts,
							   struct symv_capture **ret);

struct located {
	struct symv_location location;
	const struct timeline_mapping *mapping; /* NULL if there is none */
	uint64_t until_ns;                      /* the answer holds from the queried time up to this one */
	uint64_t time_ns;                       /* these two are as queried */
	uint32_t pid;
};

/* Locates one frame of a sample. Thread-safe. */
struct located capture_locate_frame(const struct symv_capture *capture, uint32_t pid, uint64_t time_ns,
				    struct frame frame);

/* Copies a caller's option struct, which can be older or newer than ours, or NULL. */
must_check struct symv_error *options_copy(const void *given, const char *type_name, size_t size, void *ret);
/* A flag from a later version could be one that withholds names, so it is never ignored. */
must_check struct symv_error *options_check_flags(const char *type_name, uint64_t flags, uint64_t known);

/* False without memory. */
must_check bool object_init(struct symv_object *object, struct symv_capture *capture,
			    const struct timeline_object *described);
void object_release(struct symv_object *object);
/* The evidence for a name at the location, or NONE if --strict withholds it. Only after object_name(). */
enum symv_evidence location_evidence(const struct symv_location *location);

/* Opens the object's namer on first use, and asks it. The answers stay zeroed, with a reason, if it has none. */
must_check struct symv_error *object_name(const struct symv_object *object, const object_offset *offsets, size_t count,
					  const struct naming_request *request, struct naming *ret);
/*
 * Which of the functions that were folded into `callee` the call before a return address is meant for: zero for the one
 * that it shows, one more than its index for a twin, and -1 if debug information does not say. Only after
 * object_name().
 */
must_check struct symv_error *location_pick_twin(const struct symv_location *return_address,
						 const struct symv_result *callee, ptrdiff_t *ret);
must_check struct symv_error *object_find(const struct symv_object *object, struct span name, name_match_visitor *visit,
					  void *context);
