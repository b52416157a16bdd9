#include "input/core/unpack.h"

#include <errno.h>
#include <lzma.h>
#include <zstd.h>

#include "base/dynamic.h"
#include "base/io/file.h"
#include "elf/compression.h"
#include "input/core/input.h"

#define LZ4_MAGIC "\x04\x22\x4d\x18"
#define SCRATCH_NAME "a temporary copy of the core"
#define TASK "Unpacking the core"

enum {
	STEP_SIZE = 256 << 10,
	FREE_GIB = 1,
	RATIO_LIMIT = 1000,
	HOLE_SIZE = 4096,
	RELEASE_STEP = 1 << 20,
	XZ_MEMORY_LIMIT = 256 << 20,
	LZ4_VERSION = 100,
};

struct lz4_library {
	size_t (*LZ4F_createDecompressionContext)(void **ret, unsigned int version);
	size_t (*LZ4F_freeDecompressionContext)(void *context);
	size_t (*LZ4F_decompress)(void *context, void *output, size_t *output_size, const void *input,
				  size_t *input_size, const void *options);
	unsigned int (*LZ4F_isError)(size_t result);
};

enum stream_state {
	STREAM_IN_FRAME,
	STREAM_AFTER_FRAME,
	STREAM_DAMAGED,
};

struct unpacker {
	/* Takes some of `input`, and adds to `output` up to STEP_SIZE. */
	enum stream_state (*step)(struct unpacker *self);
	struct span input;
	uint8_t *output;
	size_t output_size;
	enum stream_state state;

	ZSTD_DCtx *zstd;
	lzma_stream xz;
	struct lz4_library lz4;
	void *lz4_context;
};

static void unpacker_release(struct unpacker *self)
{
	free(self->output);
	ZSTD_freeDCtx(self->zstd);
	lzma_end(&self->xz);
	if (self->lz4_context)
		self->lz4.LZ4F_freeDecompressionContext(self->lz4_context);
}

static enum stream_state step_zstd(struct unpacker *self)
{
	ZSTD_inBuffer input = { .src = self->input.data, .size = self->input.size };
	ZSTD_outBuffer output = { .dst = self->output, .size = STEP_SIZE, .pos = self->output_size };
	size_t result = ZSTD_decompressStream(self->zstd, &output, &input);
	self->input = span_after(self->input, input.pos);
	self->output_size = output.pos;
	return ZSTD_isError(result) ? STREAM_DAMAGED : result ? STREAM_IN_FRAME : STREAM_AFTER_FRAME;
}

static enum stream_state step_xz(struct unpacker *self)
{
	self->xz.next_in = self->input.data;
	self->xz.avail_in = self->input.size;
	self->xz.next_out = self->output + self->output_size;
	self->xz.avail_out = STEP_SIZE - self->output_size;
	lzma_ret result = lzma_code(&self->xz, LZMA_FINISH);
	self->input = span_of(self->xz.next_in, self->xz.avail_in);
	self->output_size = STEP_SIZE - self->xz.avail_out;
	if (result == LZMA_OK || result == LZMA_BUF_ERROR)
		return STREAM_IN_FRAME;
	return result == LZMA_STREAM_END ? STREAM_AFTER_FRAME : STREAM_DAMAGED;
}

static enum stream_state step_lz4(struct unpacker *self)
{
	size_t taken = self->input.size, added = STEP_SIZE - self->output_size;
	size_t result = self->lz4.LZ4F_decompress(self->lz4_context, self->output + self->output_size, &added,
						  self->input.data, &taken, NULL);
	if (self->lz4.LZ4F_isError(result))
		return STREAM_DAMAGED;
	self->input = span_after(self->input, taken);
	self->output_size += added;
	return result ? STREAM_IN_FRAME : STREAM_AFTER_FRAME;
}

static struct symv_error *start_lz4(struct unpacker *self)
{
	static const struct dynamic_symbol symbols[] = {
		DYNAMIC_SYMBOL(struct lz4_library, LZ4F_createDecompressionContext),
		DYNAMIC_SYMBOL(struct lz4_library, LZ4F_freeDecompressionContext),
		DYNAMIC_SYMBOL(struct lz4_library, LZ4F_decompress),
		DYNAMIC_SYMBOL(struct lz4_library, LZ4F_isError),
	};
	TRY(dynamic_load("liblz4.so.1", "liblz4-1", symbols, ARRAY_SIZE(symbols), &self->lz4));
	self->step = step_lz4;
	self->lz4.LZ4F_createDecompressionContext(&self->lz4_context, LZ4_VERSION);
	return self->lz4_context ? NULL : error_no_memory();
}

static struct symv_error *start(struct unpacker *self)
{
	self->output = malloc(STEP_SIZE);
	if (!self->output)
		return error_no_memory();
	if (span_starts_with(self->input, LZ4_MAGIC))
		return start_lz4(self);
	if (compression_of(self->input) == COMPRESSION_XZ) {
		self->step = step_xz;
		return lzma_stream_decoder(&self->xz, XZ_MEMORY_LIMIT, LZMA_CONCATENATED) ? error_no_memory() : NULL;
	}
	self->step = step_zstd;
	self->zstd = ZSTD_createDCtx();
	return self->zstd ? NULL : error_no_memory();
}

/* Inflates until the output has that size, or the input ends. */
static struct span fill(struct unpacker *self, size_t size)
{
	while (self->output_size < size && self->state != STREAM_DAMAGED &&
	       (self->input.size || self->state == STREAM_IN_FRAME)) {
		size_t left = self->input.size, had = self->output_size;
		self->state = self->step(self);
		if (left == self->input.size && had == self->output_size)
			break;
	}
	return span_of(self->output, self->output_size);
}

static bool is_hole(struct span bytes)
{
	static const uint8_t zeros[HOLE_SIZE];
	return span_equal(span_head(bytes, HOLE_SIZE), span_of(zeros, HOLE_SIZE));
}

/* Most of a core is pages that were never touched. */
static struct symv_error *write_sparsely(int fd, uint64_t offset, struct span bytes, uint64_t *written)
{
	TRY(file_check_size_limit(SCRATCH_NAME, offset + bytes.size));
	for (size_t start = 0, end = 0; start < bytes.size; start = end += HOLE_SIZE) {
		while (end < bytes.size && !is_hole(span_after(bytes, end)))
			end += HOLE_SIZE;
		if (end == start)
			continue;
		if (lseek(fd, (off_t)(offset + start), SEEK_SET) < 0)
			return error_os(errno, SCRATCH_NAME);
		TRY(file_write(fd, SCRATCH_NAME, span_after(span_head(bytes, end), start)));
		*written += MIN(end, bytes.size) - start;
	}
	return NULL;
}

static struct symv_error *write_all(struct unpacker *self, const struct blob *file, struct notices *notices, int fd)
{
	struct span packed = blob_bytes(file);
	uint64_t size = 0, written = 0;
	size_t released = 0;
	for (struct span bytes; (bytes = fill(self, STEP_SIZE)).size; self->output_size = 0) {
		TRY(write_sparsely(fd, size, bytes, &written));
		if (written > MAX((uint64_t)FREE_GIB << 30, (uint64_t)packed.size * RATIO_LIMIT))
			return error_new(SYMV_ERROR_LIMIT, "it unpacks to more than %d GiB and %d times its size",
					 FREE_GIB, RATIO_LIMIT);
		size += bytes.size;
		size_t taken = packed.size - self->input.size;
		if (taken - released < RELEASE_STEP)
			continue;
		blob_release_pages(file, span_after(span_head(packed, taken), released));
		notice_progress(notices, TASK, taken - 1, packed.size);
		released = taken;
	}
	return ftruncate(fd, (off_t)size) ? error_os(errno, SCRATCH_NAME) : NULL;
}

bool core_may_be_packed(struct span start)
{
	enum compression compression = compression_of(start);
	return compression == COMPRESSION_ZSTD || compression == COMPRESSION_XZ || span_starts_with(start, LZ4_MAGIC);
}

struct symv_error *core_input_open_packed(struct blob *file, const char *name, struct notices *notices,
					  struct input **ret)
{
	scoped(unpacker_release) struct unpacker self = { .input = blob_bytes(file), .xz = LZMA_STREAM_INIT };
	TRY(start(&self));
	if (!core_input_has_magic(fill(&self, INPUT_MAGIC_SIZE)))
		return NULL;
	auto_close int scratch = -1;
	TRY(file_open_scratch(&scratch));
	struct symv_error *err = write_all(&self, file, notices, scratch);
	notice_progress(notices, TASK, 1, 1);
	if (err && symv_error_code(err) == SYMV_ERROR_LIMIT)
		return error_remedy(error_context(err, "%s", name), "unpack it yourself first");
	if (err)
		return error_remedy(err, "set TMPDIR to a folder with more room");
	/* A checksum covers the whole, so nothing says which bytes are the wrong ones. */
	if (self.state == STREAM_DAMAGED)
		return error_new(SYMV_ERROR_CORRUPT, "%s: its compressed data is damaged; get another copy", name);
	auto_blob struct blob *core = NULL;
	TRY(blob_from_fd(scratch, name, BLOB_MAP, &core));
	TRY(core_input_open(core, name, notices, ret));
	if (self.state == STREAM_IN_FRAME)
		input_note_damage(*ret, "its compressed data is cut");
	return NULL;
}
