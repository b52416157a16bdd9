/* The identities of files, of a process's mappings and of the running kernel, as lines of text or JSON. */
#pragma once

#include "base/io/buffer.h"
#include "model/object.h"

enum identity_format {
	IDENTITY_TEXT,
	IDENTITY_JSONL,
};

/* These append whole lines. The file may be a compressed module. */
must_check struct symv_error *identify_file(const char *path, enum identity_format format, struct buffer *out);
must_check struct symv_error *identify_process(uint32_t pid, enum identity_format format, struct buffer *out);
must_check struct symv_error *identify_kernel(enum identity_format format, struct buffer *out);

/* The identity and name, with which a line ends. In JSON they are a run of members. */
void identity_format_rest(struct buffer *out, enum identity_format format, const struct object_info *object);
