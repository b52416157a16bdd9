/* What is annotated: one function in one build, with the locations that have samples in it, and its pieces of code. */
#pragma once

#include "annotate/annotate.h"
#include "annotate/code.h"
#include "annotate/source.h"
#include "annotate/weights.h"
#include "profile/query/labels.h"

struct annotator {
	struct symv_store *store;
	struct annotate_opts opts;
	const struct query_result *result;
	const struct profile *profile;
	struct labels labels;
	struct code_cache code;
	struct weights weights;
	ARRAY(struct symv_batch *) batches;
	ARRAY(struct annotation *) made;
	struct arena arena;
};

/* One symbol's code. It is the function's own, or that of another into which it was inlined. */
struct piece {
	struct symv_location start;
	uint64_t size;
	const struct profile_mapping *mapping; /* NULL if unknown */
	const char *symbol;
	bool is_own;
};

struct subject {
	uint32_t label; /* INTERN_NONE for a function that has no samples */
	const struct symv_object *object;
	ARRAY(uint32_t) locations;
	ARRAY(struct piece) pieces;           /* by offset */
	ARRAY(struct symv_frame) definitions; /* the names and declared lines that its frames have */
};

typedef ARRAY(struct subject) subject_list;

void subject_list_release(subject_list *subjects);

/* One for each build in which a location that `is_sampled` has the label. */
must_check struct symv_error *subjects_of_label(const struct annotator *annotator, uint32_t label,
						const bool *is_sampled, subject_list *ret);
/* The functions of this name in the files that have samples, whether or not the functions have any. */
must_check struct symv_error *subjects_of_symbol(struct annotator *annotator, const char *name, subject_list *ret);

/* Kernel code holds the addresses of its load, so two loads of one module are two builds here. Either may be NULL. */
bool is_same_build(const struct symv_object *a, const struct symv_object *b);

/* The innermost frame that is the subject's; the count of frames if none is. */
size_t subject_find_frame(const struct subject *subject, const struct symv_result *result);
/* The offset that a location is named at, which for a return address is in the call. */
static inline uint64_t named_offset(const struct symv_location *place)
{
	return place->offset - (place->flags & SYMV_QUERY_RETURN_ADDRESS ? 1 : 0);
}

/* The results last as long as the annotator. */
must_check struct symv_error *annotator_name(struct annotator *annotator, const struct symv_location *places,
					     size_t count, const struct symv_batch **ret);
