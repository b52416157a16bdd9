/* What the stand-ins for addr2line and llvm-symbolizer share: their own options, open files, and the input loop. */
#pragma once

#include <getopt.h>

#include "base/containers/intern.h"
#include "base/io/writer.h"
#include "cli.h"

/* One line of input. */
struct request {
	struct symv_capture *file; /* NULL if there is nothing to look up */
	const char *module;        /* as it was named */
	const char *failure;       /* why the module could not be opened */
	uint64_t address;          /* as it is printed */
	bool has_address;
	uint8_t command; /* up to the dialect */
};

struct session;

struct dialect {
	/* Reads one line, and says with `ret_location` where it is, if anywhere. */
	struct symv_error *(*parse)(struct session *session, struct span line, struct request *ret,
				    struct symv_location *ret_location);
	/* One of these is set. The first is called in order, and the second from any thread. */
	struct symv_error *(*print)(struct session *session, const struct request *request,
				    const struct symv_result *result);
	void (*format)(const struct session *session, const struct request *request, const struct symv_result *result,
		       struct buffer *out);
};

struct open_file {
	struct symv_capture *capture;
	const char *failure;
};

/* Embed it in the dialect's state. Start with zeros but for `dialect`. */
struct session {
	const struct dialect *dialect;
	struct symv_store_opts store_opts;
	uint64_t capture_flags;
	uint64_t batch_flags;
	ARRAY(const char *) debug_dirs;

	struct symv_store *store;
	struct symv_batch *batch;
	struct writer *writer;
	struct intern_table paths;
	ARRAY(struct open_file) files; /* by the number of the path */
	struct arena arena;
};

enum session_option {
	OPTION_STORE = 256,
	OPTION_DEBUG_DIR,
	OPTION_FORCE,
	OPTION_THREADS,
	FIRST_DIALECT_OPTION,
};

#define SESSION_OPTIONS \
	{ "store", required_argument, NULL, OPTION_STORE }, \
		{ "debug-dir", required_argument, NULL, OPTION_DEBUG_DIR }, \
		{ "force", no_argument, NULL, OPTION_FORCE }, \
	{ \
		"threads", required_argument, NULL, OPTION_THREADS \
	}

/* Replaces each @FILE by the words in that file. */
must_check struct symv_error *session_expand_arguments(struct session *session, int *argc, char ***argv);
/* Handles a code from getopt that is not the dialect's own, which may be a mistake in `word`. */
must_check struct symv_error *session_option(struct session *session, int code, const char *word);
void session_print_help(const struct command *command, const char *options);

must_check struct symv_error *session_start(struct session *session);
void session_release(struct session *session);

/* Sets the request's module, and its file or failure. */
must_check struct symv_error *session_open(struct session *session, struct span path, struct request *request);
/* Reads a symbol's name with an optional +OFFSET. */
must_check struct symv_error *session_find_symbol(const struct symv_capture *file, struct span text, uint64_t *ret);
/* Empty past the last. Without lines, the file is the one that the symbol table gives, as in the original tools. */
static inline struct symv_frame session_frame(const struct symv_result *result, size_t index)
{
	struct symv_frame frame = index < result->frame_count ? result->frames[index] : (struct symv_frame){ 0 };
	if (!frame.file && result->frame_count == 1)
		frame.file = result->symbol_file;
	return frame;
}
/* Answers the operands, or without any the lines of standard input, each as soon as its writer pauses. */
must_check struct symv_error *session_answer(struct session *session, char *const *operands);
