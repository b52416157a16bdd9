#include "output/gzip.h"

#include <libdeflate.h>

enum {
	GZIP_LEVEL = 3
};

struct symv_error *gzip_append(struct buffer *out, struct span bytes)
{
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(GZIP_LEVEL);
	if (!compressor)
		return error_no_memory();
	size_t bound = libdeflate_gzip_compress_bound(compressor, bytes.size);
	uint8_t *room = buffer_room(out, bound);
	if (room)
		out->size += libdeflate_gzip_compress(compressor, bytes.data, bytes.size, room, bound);
	libdeflate_free_compressor(compressor);
	return buffer_check(out);
}
