/*
 * The frames of processes in a log: from a capture, by build ID, or from the file that the log names. user.c places a
 * frame, files.c finds its file, and places.c names it.
 */
#pragma once

#include "log/answer.h"

/* A file that frames name. Its addresses are its own. */
struct log_file {
	struct symv_capture *capture; /* NULL if it cannot be used */
	struct elf *elf;
	struct lookup lookup;
};

/* Set the first, and zero the rest. */
struct log_user {
	struct log_sources *sources;

	struct intern_table paths;
	ARRAY(struct log_file) files; /* numbered like `paths` */
};

void log_user_release(struct log_user *user);

/* For LOG_FRAME_FILE, LOG_FRAME_FAULT and LOG_FRAME_BUILD_ID. */
must_check struct symv_error *log_user_frame(struct log_user *user, const struct log_context *context,
					     const struct log_frame *frame, struct log_answer *answer);

/* Gives NULL, and says why, if there is none. The pointer lasts until the next call. */
must_check struct symv_error *log_find_file(struct log_user *user, const struct log_frame *frame,
					    struct log_answer *answer, struct log_file **ret);

/* The location may be in no file. */
must_check struct symv_error *log_add_user_place(struct log_sources *sources, const struct log_frame *frame,
						 struct symv_location location, struct log_answer *answer);

/* Whether the frame's path has the name of the object's file, apart from a version, or of a link that started it. */
bool log_names_object(const struct log_frame *frame, const struct symv_object *object);

/* In the process that the frame or the log names if the sources have it, and otherwise in any. */
struct symv_location log_locate(const struct log_sources *sources, const struct log_context *context,
				const struct log_frame *frame);
