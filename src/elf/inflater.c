#include "elf/inflater.h"

#include <zstd.h>

#if __has_include(<isa-l/igzip_lib.h>)
#include <isa-l/igzip_lib.h>
#endif

#include "base/dynamic.h"

enum step {
	STEP_MORE,
	STEP_END,
	STEP_DAMAGE,
};

struct inflater {
	/* Moves `rest` and `output` on. */
	enum step (*step)(struct inflater *inflater, ZSTD_outBuffer *output);
	struct span rest;
	const uint8_t *used;
	enum step last;
	ZSTD_DCtx *zstd;
	struct zlib_stream *zlib;
};

#ifdef ISAL_ZLIB

struct zlib_stream {
	__typeof__(isal_inflate_init) *isal_inflate_init;
	__typeof__(isal_inflate) *isal_inflate;
	struct inflate_state state;
};

static enum step step_zlib(struct inflater *inflater, ZSTD_outBuffer *output)
{
	struct inflate_state *state = &inflater->zlib->state;
	state->next_in = (uint8_t *)inflater->rest.data;
	state->avail_in = (uint32_t)MIN(inflater->rest.size, INT32_MAX);
	state->next_out = (uint8_t *)output->dst + output->pos;
	state->avail_out = (uint32_t)MIN(output->size - output->pos, INT32_MAX);
	if (inflater->zlib->isal_inflate(state) != ISAL_DECOMP_OK)
		return STEP_DAMAGE;
	inflater->rest = span_after(inflater->rest, (size_t)(state->next_in - inflater->rest.data));
	output->pos = (size_t)(state->next_out - (uint8_t *)output->dst);
	return state->block_state == ISAL_BLOCK_FINISH ? STEP_END : STEP_MORE;
}

static struct symv_error *start_zlib(struct inflater *inflater)
{
	static const struct dynamic_symbol symbols[] = { DYNAMIC_SYMBOL(struct zlib_stream, isal_inflate_init),
							 DYNAMIC_SYMBOL(struct zlib_stream, isal_inflate) };
	struct zlib_stream *zlib = inflater->zlib = calloc(1, sizeof(*zlib));
	if (!zlib)
		return error_no_memory();
	auto_error struct symv_error *missing =
		dynamic_load("libisal.so.2", "libisal2", symbols, ARRAY_SIZE(symbols), zlib);
	if (missing)
		return NULL;
	zlib->isal_inflate_init(&zlib->state);
	zlib->state.crc_flag = ISAL_ZLIB;
	inflater->step = step_zlib;
	return NULL;
}

#else

static struct symv_error *start_zlib(__attribute__((unused)) struct inflater *inflater)
{
	return NULL;
}

#endif

static enum step step_zstd(struct inflater *inflater, ZSTD_outBuffer *output)
{
	ZSTD_inBuffer input = { inflater->rest.data, inflater->rest.size, 0 };
	size_t unfinished = ZSTD_decompressStream(inflater->zstd, output, &input);
	inflater->rest = span_after(inflater->rest, input.pos);
	return ZSTD_isError(unfinished) ? STEP_DAMAGE : unfinished || inflater->rest.size ? STEP_MORE : STEP_END;
}

static struct symv_error *start_zstd(struct inflater *inflater)
{
	inflater->zstd = ZSTD_createDCtx();
	inflater->step = step_zstd;
	return inflater->zstd ? NULL : error_no_memory();
}

void inflater_destroy(struct inflater *inflater)
{
	if (!inflater)
		return;
	ZSTD_freeDCtx(inflater->zstd);
	free(inflater->zlib);
	free(inflater);
}
DEFINE_SCOPED(struct inflater, inflater_destroy)

struct symv_error *inflater_create(enum compression compression, struct span input, struct inflater **ret)
{
	scoped(inflater_destroy_scoped) struct inflater *inflater = malloc(sizeof(*inflater));
	if (!inflater)
		return error_no_memory();
	*inflater = (struct inflater){ .rest = input, .used = input.data };
	if (compression == COMPRESSION_ZLIB)
		TRY(start_zlib(inflater));
	else if (compression == COMPRESSION_ZSTD)
		TRY(start_zstd(inflater));
	*ret = inflater->step ? take_ptr(inflater) : NULL;
	return NULL;
}

/* Until the output is full, or the data ends or stalls. */
static size_t fill(struct inflater *inflater, ZSTD_outBuffer output)
{
	while (output.pos < output.size && inflater->last == STEP_MORE) {
		size_t filled = output.pos, left = inflater->rest.size;
		inflater->last = inflater->step(inflater, &output);
		if (inflater->last == STEP_MORE && output.pos == filled && inflater->rest.size == left)
			inflater->last = STEP_DAMAGE;
	}
	return output.pos;
}

bool inflater_read(struct inflater *inflater, uint8_t *output, size_t size)
{
	return fill(inflater, (ZSTD_outBuffer){ output, size, 0 }) == size && inflater->last != STEP_DAMAGE;
}

bool inflater_finish(struct inflater *inflater)
{
	uint8_t extra;
	return fill(inflater, (ZSTD_outBuffer){ &extra, sizeof(extra), 0 }) == 0 && inflater->last == STEP_END;
}

struct span inflater_take_used(struct inflater *inflater)
{
	struct span used = span_of(inflater->used, (size_t)(inflater->rest.data - inflater->used));
	inflater->used = inflater->rest.data;
	return used;
}
