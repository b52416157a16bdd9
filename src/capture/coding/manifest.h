/* A capture's first member, which says what it is, and the names of the others. */
#pragma once

#include "base/containers/arena.h"
#include "model/recording.h"

#define CAPTURE_FORMAT_VERSION 1
#define MANIFEST_MEMBER "manifest"
#define JOURNAL_PREFIX "journal/"
#define SAMPLES_PREFIX "samples/"

void manifest_encode(struct buffer *out, const struct recording *recording);
/* Sets what a manifest says, with copies in the arena. Refuses a capture that needs what this version lacks. */
must_check struct symv_error *manifest_decode(struct span bytes, struct arena *arena, struct recording *recording);

/* Where the bytes of one content are. Each version of each content has its own serial number. */
struct content_ref {
	object_id object;
	enum content_kind kind;
	uint32_t serial;
	uint32_t part_count;
	uint64_t size;
};

struct member_name {
	char text[64];
};

/* "journal/00000007" */
struct member_name member_name_numbered(const char *prefix, uint64_t number);
/* False if the name has another form. */
bool member_name_parse(const char *name, const char *prefix, uint64_t *ret_number);
/* "objects/12/file.3.00000" */
struct member_name member_name_of_part(const struct content_ref *content, uint32_t part);
