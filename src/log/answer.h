/* What the parts of the log filter share: their sources, and the text that they give for a frame. */
#pragma once

#include "base/containers/map.h"
#include "log/dialects/dialects.h"
#include "log/machine_code.h"
#include "tools/lookup.h"

struct log_sources {
	struct symv_store *store;
	struct symv_capture *capture;
	struct symv_batch *batch;
	struct lookup lookup;
	const char *vmlinux; /* the option, or NULL */
	bool force;
	struct intern_table said;
	ARRAY(struct log_decoder) decoders;
	struct map code_numbers;        /* by the address of an object */
	ARRAY(struct elf *) code_files; /* NULL for an object whose bytes are not at hand */
};

void log_sources_release(struct log_sources *sources);

/* Says each distinct message once, and only so many in all. */
printf_like(2, 3) void log_warn(struct log_sources *sources, const char *format, ...);
/* How a warning about a file of another build ends. */
const char *log_mismatch_outcome(const struct log_sources *sources);

/* What the log has said of the kernel and process that a line comes from. What it has not said is zero. */
struct log_context {
	const char *release;
	const char *build;    /* for log_build_in() */
	const char *build_id; /* in hex */
	uint64_t slide;
	uint32_t has_slide;
	uint32_t pid;
};

/* What a frame says of whether a file is of the build that ran. */
enum log_fit {
	LOG_FIT_UNKNOWN,
	LOG_FIT_AGREES,
	LOG_FIT_MISFIT, /* several of these refute it */
	LOG_FIT_REFUTES,
};

static inline enum log_fit log_fit_of_call(enum log_call call)
{
	return call == LOG_CALL_FOUND ? LOG_FIT_AGREES : call == LOG_CALL_NONE ? LOG_FIT_MISFIT : LOG_FIT_UNKNOWN;
}

/* What answering a frame showed, which bears on its neighbours. */
struct log_findings {
	const char *file; /* the one that `fit` is about. Equal files have equal pointers. */
	enum log_fit fit;
	enum log_call call;    /* before a return address */
	bool pc_follows;       /* it is a signal's return or an interrupt's entry */
	bool is_known;         /* a function of that name holds the offset */
	bool is_surely_kernel; /* no program's frame looks like it */
};

/* The places that a frame may be. More than one is ambiguous. */
struct log_answer {
	struct buffer text;
	size_t count;
	const char *source_root; /* taken off the start of paths; may be NULL */
	const char *doubt;       /* shown after the places; may be NULL */
	struct log_findings findings;
	bool may_be_tracepoint; /* asks for the next */
	bool calls_tracepoint;  /* the call before it does */
	bool is_in_tracepoint;  /* its innermost function is a tracepoint's */
};

/* Innermost first. Frames without a line add nothing, since the log already names their function. */
void log_answer_add_frames(struct log_answer *answer, const struct symv_frame *frames, size_t count);
/* For a frame that the log does not name: its symbol is worth having even without a line. */
void log_answer_add_result(struct log_answer *answer, const struct symv_result *result);

/* The result lasts until the next call. */
must_check struct symv_error *log_symbolize(struct log_sources *sources, const struct symv_location *location,
					    const struct symv_result **ret);
/* The frame's symbol and offset, in every object on its side that the lookup covers, or only in the module or file
 * `owner`. */
must_check struct symv_error *log_answer_by_name(struct log_sources *sources, struct lookup *lookup,
						 const struct log_frame *frame, struct span owner,
						 struct log_answer *answer);

struct log_build_id {
	uint8_t bytes[64];
	size_t size; /* zero if the text is no build ID */
};

struct log_build_id log_build_id_parse(struct span hex);

static inline uint32_t log_frame_flags(const struct log_frame *frame)
{
	return frame->exact ? 0 : SYMV_QUERY_RETURN_ADDRESS;
}
