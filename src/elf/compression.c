#include "elf/compression.h"

#include <libdeflate.h>
#include <lzma.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/cursor.h"

enum {
	FREE_SIZE_MB = 64,
	RATIO_LIMIT = 200,
	STREAM_STEP = 256 << 10,
	XZ_MEMORY_LIMIT = 256 << 20,
};

enum compression compression_of(struct span bytes)
{
	if (span_starts_with(bytes, "\x1f\x8b\x08"))
		return COMPRESSION_GZIP;
	if (span_starts_with(bytes, "\3757zXZ"))
		return COMPRESSION_XZ;
	return span_starts_with(bytes, "\x28\xb5\x2f\xfd") ? COMPRESSION_ZSTD : COMPRESSION_NONE;
}

uint64_t inflate_limit(size_t compressed_size)
{
	uint64_t limit = MAX((uint64_t)FREE_SIZE_MB << 20, (uint64_t)compressed_size * RATIO_LIMIT);
	return MIN(limit, SIZE_MAX / 2);
}

struct symv_error *error_inflate_limit(void)
{
	return error_new(SYMV_ERROR_LIMIT, "it inflates past the limit of %d MB and %d times its size", FREE_SIZE_MB,
			 RATIO_LIMIT);
}

static struct symv_error *error_damaged(void)
{
	return error_new(SYMV_ERROR_CORRUPT, "its compressed data is cut or damaged");
}

static struct symv_error *inflate_deflate(enum compression wrapper, struct span input, uint8_t *output, size_t size)
{
	struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
	if (!inflater)
		return error_no_memory();
	enum libdeflate_result result =
		wrapper == COMPRESSION_GZIP
			? libdeflate_gzip_decompress(inflater, input.data, input.size, output, size, NULL)
			: libdeflate_zlib_decompress(inflater, input.data, input.size, output, size, NULL);
	libdeflate_free_decompressor(inflater);
	return result == LIBDEFLATE_SUCCESS ? NULL : error_damaged();
}

static struct symv_error *zstd_failure(size_t status)
{
	return ZSTD_getErrorCode(status) == ZSTD_error_memory_allocation ? error_no_memory() : error_damaged();
}

struct symv_error *inflate_exactly(enum compression compression, struct span input, uint8_t *output, size_t size)
{
	if (compression == COMPRESSION_ZSTD) {
		size_t inflated = ZSTD_decompress(output, size, input.data, input.size);
		return inflated == size ? NULL : zstd_failure(inflated);
	}
	if (compression != COMPRESSION_NONE)
		return inflate_deflate(compression, input, output, size);
	if (input.size != size)
		return error_damaged();
	memcpy(output, input.data, size);
	return NULL;
}

static struct symv_error *inflate_gzip(struct span input, struct buffer *out)
{
	/* A gzip file ends with its inflated size. */
	struct cursor trailer = cursor_over(span_after(input, input.size - sizeof(uint32_t)));
	uint32_t size = cursor_u32(&trailer);
	if (size > inflate_limit(input.size))
		return error_inflate_limit();
	uint8_t *room = buffer_room(out, size);
	if (!room)
		return error_no_memory();
	out->size = size;
	return inflate_deflate(COMPRESSION_GZIP, input, room, size);
}

static struct symv_error *make_room(struct span input, struct buffer *out)
{
	if (out->size > inflate_limit(input.size))
		return error_inflate_limit();
	return buffer_room(out, STREAM_STEP) ? NULL : error_no_memory();
}

static struct symv_error *inflate_xz(struct span input, struct buffer *out)
{
	scoped(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret result = lzma_stream_decoder(&stream, XZ_MEMORY_LIMIT, 0);
	stream.next_in = input.data;
	stream.avail_in = input.size;
	while (result == LZMA_OK) {
		TRY(make_room(input, out));
		stream.next_out = out->data + out->size;
		stream.avail_out = STREAM_STEP;
		result = lzma_code(&stream, LZMA_FINISH);
		out->size += STREAM_STEP - stream.avail_out;
	}
	if (result == LZMA_MEM_ERROR)
		return error_no_memory();
	return result == LZMA_STREAM_END ? NULL : error_damaged();
}

DEFINE_SCOPED(ZSTD_DCtx, ZSTD_freeDCtx)

static struct symv_error *inflate_zstd(struct span input, struct buffer *out)
{
	scoped(ZSTD_freeDCtx_scoped) ZSTD_DCtx *stream = ZSTD_createDCtx();
	if (!stream)
		return error_no_memory();
	ZSTD_inBuffer source = { input.data, input.size, 0 };
	for (;;) {
		TRY(make_room(input, out));
		ZSTD_outBuffer target = { out->data + out->size, STREAM_STEP, 0 };
		size_t unfinished = ZSTD_decompressStream(stream, &target, &source);
		out->size += target.pos;
		if (ZSTD_isError(unfinished))
			return zstd_failure(unfinished);
		if (source.pos == source.size && (!unfinished || target.pos < target.size))
			return unfinished ? error_damaged() : NULL;
	}
}

struct symv_error *inflate_file(struct span input, struct blob **ret)
{
	scoped(buffer_release) struct buffer out = { 0 };
	switch (compression_of(input)) {
	case COMPRESSION_GZIP:
		TRY(inflate_gzip(input, &out));
		break;
	case COMPRESSION_XZ:
		TRY(inflate_xz(input, &out));
		break;
	case COMPRESSION_ZSTD:
		TRY(inflate_zstd(input, &out));
		break;
	default:
		return error_damaged();
	}
	return blob_from_buffer(&out, ret);
}
