#include <stdatomic.h>
#include <time.h>
#include <zstd.h>

#include "base/hash.h"
#include "capture/container/layout.h"

enum {
	COMPRESSION_LEVEL = 1 /* the recorder shares its CPUs with the workload */
};

struct packer {
	ZSTD_CCtx *context;
	struct buffer plain;
	struct buffer frame;
};

struct archive_writer {
	archive_output *output;
	void *context;
	_Atomic(struct packer *) spare; /* saves most members the page faults of a new one */

	pthread_mutex_t lock; /* guards the rest, and the output */
	bool broken;
	uint64_t member_count;
	struct digester *digester;
	struct buffer seek_entries;
};

static void packer_destroy(struct packer *packer)
{
	if (!packer)
		return;
	ZSTD_freeCCtx(packer->context);
	buffer_release(&packer->plain);
	buffer_release(&packer->frame);
	free(packer);
}
DEFINE_SCOPED(struct packer, packer_destroy)

static struct packer *packer_create(void)
{
	scoped(packer_destroy_scoped) struct packer *packer = calloc(1, sizeof(*packer));
	if (!packer)
		return NULL;
	packer->context = ZSTD_createCCtx();
	if (!packer->context)
		return NULL;
	ZSTD_CCtx_setParameter(packer->context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
	ZSTD_CCtx_setParameter(packer->context, ZSTD_c_checksumFlag, 1);
	return take_ptr(packer);
}

static struct symv_error *pack(struct packer *packer, const char *name, struct span data, size_t trailer_size)
{
	packer->plain.size = packer->frame.size = 0;
	tar_header_encode(&packer->plain, name, data.size, (uint64_t)time(NULL));
	buffer_append(&packer->plain, data);
	buffer_fill(&packer->plain, 0, tar_padding(data.size) + trailer_size);
	size_t bound = ZSTD_compressBound(packer->plain.size);
	uint8_t *room = buffer_room(&packer->frame, bound);
	if (!room || packer->plain.failed)
		return error_no_memory();
	size_t size = ZSTD_compress2(packer->context, room, bound, packer->plain.data, packer->plain.size);
	if (ZSTD_isError(size))
		return error_no_memory();
	packer->frame.size = size;
	return NULL;
}

struct symv_error *archive_writer_create(archive_output *output, void *context, struct archive_writer **ret)
{
	auto_free struct archive_writer *writer = calloc(1, sizeof(*writer));
	if (!writer)
		return error_no_memory();
	writer->output = output;
	writer->context = context;
	writer->digester = digester_create();
	if (!writer->digester)
		return error_no_memory();
	*ret = take_ptr(writer);
	return NULL;
}

void archive_writer_destroy(struct archive_writer *writer)
{
	if (!writer)
		return;
	packer_destroy(writer->spare);
	digester_destroy(writer->digester);
	buffer_release(&writer->seek_entries);
	free(writer);
}

/* Part of a failed write may be in the file, and a reader would find nothing that followed it. */
static struct symv_error *put(struct archive_writer *writer, struct span bytes)
{
	if (writer->broken)
		return error_new(SYMV_ERROR_INVALID, "the capture cannot go on after a failed write");
	struct symv_error *err = writer->output(writer->context, bytes);
	writer->broken = err != NULL;
	return err;
}

static struct symv_error *put_member(struct archive_writer *writer, const char *name, size_t size, struct span frame)
{
	TRY(put(writer, frame));
	writer->member_count++;
	digester_add(writer->digester, frame);
	buffer_u32(&writer->seek_entries, (uint32_t)frame.size);
	buffer_u32(&writer->seek_entries, (uint32_t)size);
	buffer_append(&writer->seek_entries, span_of(name, strlen(name) + 1));
	return buffer_check(&writer->seek_entries);
}

struct symv_error *archive_writer_add(struct archive_writer *writer, const char *name, struct span data)
{
	if (data.size > ARCHIVE_MEMBER_LIMIT || strlen(name) >= ARCHIVE_NAME_SIZE)
		return error_new(SYMV_ERROR_LIMIT, "%s: too large for one member of a capture", name);
	scoped(packer_destroy_scoped) struct packer *packer = atomic_exchange(&writer->spare, NULL);
	if (!packer)
		packer = packer_create();
	if (!packer)
		return error_no_memory();
	TRY(pack(packer, name, data, 0));
	hold_lock(&writer->lock);
	TRY(put_member(writer, name, data.size, buffer_span(&packer->frame)));
	packer = atomic_exchange(&writer->spare, packer);
	return NULL;
}

static struct symv_error *put_end_marker(struct archive_writer *writer)
{
	scoped(buffer_release) struct buffer marker = { 0 };
	struct digest digest = digester_result(writer->digester);
	buffer_u64(&marker, writer->member_count);
	buffer_append(&marker, digest_span(&digest));
	scoped(packer_destroy_scoped) struct packer *packer = packer_create();
	if (!packer || marker.failed)
		return error_no_memory();
	TRY(pack(packer, ARCHIVE_END_NAME, buffer_span(&marker), TAR_TRAILER_SIZE));
	return put_member(writer, ARCHIVE_END_NAME, marker.size, buffer_span(&packer->frame));
}

struct symv_error *archive_writer_finish(struct archive_writer *writer)
{
	hold_lock(&writer->lock);
	TRY(put_end_marker(writer));
	struct span entries = buffer_span(&writer->seek_entries);
	scoped(buffer_release) struct buffer table = { 0 };
	buffer_u32(&table, SEEK_FRAME_MAGIC);
	buffer_u32(&table, (uint32_t)(entries.size + SEEK_FOOTER_SIZE));
	buffer_append(&table, entries);
	buffer_u64(&table, hash_bytes(entries));
	buffer_u32(&table, (uint32_t)entries.size);
	buffer_text(&table, SEEK_TABLE_MAGIC);
	TRY(buffer_check(&table));
	return put(writer, buffer_span(&table));
}
