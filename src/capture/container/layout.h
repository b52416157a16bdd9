/* What the archive's writer and reader agree on. */
#pragma once

#include "capture/container/archive.h"

#define ARCHIVE_END_NAME "end"
#define SEEK_TABLE_MAGIC "symvseek"

enum {
	TAR_BLOCK_SIZE = 512,
	TAR_TRAILER_SIZE = 2 * TAR_BLOCK_SIZE,
	END_MARKER_SIZE = 8 + 16,      /* the count and the digest */
	SKIPPABLE_HEADER_SIZE = 4 + 4, /* the magic and the size */
	SEEK_FOOTER_SIZE = 8 + 4 + 8,  /* the entries' hash, their size and the magic */
	SEEK_FRAME_MAGIC = 0x184d2a5d, /* one of zstd's sixteen for frames to skip */
	FRAME_CONTENT_LIMIT = ARCHIVE_MEMBER_LIMIT + TAR_BLOCK_SIZE + TAR_TRAILER_SIZE,
};

static inline size_t tar_padding(size_t size)
{
	return -size % TAR_BLOCK_SIZE;
}

void tar_header_encode(struct buffer *out, const char *name, size_t size, uint64_t modified_s);
/* False unless the bytes start with the sound ustar header of a regular file. The name points into them. */
bool tar_header_decode(struct span bytes, const char **ret_name, uint32_t *ret_size);
