#include <zstd.h>
#include <zstd_errors.h>

#include "base/containers/intern.h"
#include "base/cursor.h"
#include "base/hash.h"
#include "capture/container/layout.h"

struct archive {
	struct blob *file;
	const char *name;
	ARRAY(struct archive_member) members;
	struct intern_table names;
	ARRAY(size_t) member_of_name; /* by the name's number */
	bool has_end;
	uint64_t end_offset;
	struct digest digest;
	const char *damage;
};

bool archive_has_magic(struct span file)
{
	struct cursor c = cursor_over(file);
	return cursor_u32(&c) == ZSTD_MAGICNUMBER;
}

static struct symv_error *add_member(struct archive *archive, struct archive_member member)
{
	uint32_t number = intern(&archive->names, span_of_string(member.name));
	if (number == INTERN_NONE)
		return error_no_memory();
	if (number == archive->member_of_name.count && !array_append(&archive->member_of_name, archive->members.count))
		return error_no_memory();
	member.name = intern_string(&archive->names, number);
	return array_append(&archive->members, member) ? NULL : error_no_memory();
}

static struct archive_member next_seek_entry(struct cursor *entries, uint64_t *offset)
{
	struct archive_member member = { .offset = *offset };
	member.frame_size = cursor_u32(entries);
	member.size = cursor_u32(entries);
	member.name = cursor_string(entries);
	*offset += member.frame_size;
	return member;
}

/* False unless the table is sound, and its frames fill the file up to it. */
static bool find_seek_entries(struct span file, struct span *ret)
{
	if (file.size < SKIPPABLE_HEADER_SIZE + SEEK_FOOTER_SIZE || !span_ends_with(file, SEEK_TABLE_MAGIC))
		return false;
	struct cursor footer = cursor_over(span_after(file, file.size - SEEK_FOOTER_SIZE));
	uint64_t hash = cursor_u64(&footer);
	uint64_t size = cursor_u32(&footer);
	uint64_t table_offset = file.size - SEEK_FOOTER_SIZE - SKIPPABLE_HEADER_SIZE - size;

	struct cursor table = cursor_over(file);
	cursor_seek(&table, table_offset);
	if (cursor_u32(&table) != SEEK_FRAME_MAGIC || cursor_u32(&table) != size + SEEK_FOOTER_SIZE)
		return false;
	*ret = cursor_take(&table, size);
	struct cursor entries = cursor_over(*ret);
	uint64_t offset = 0;
	while (cursor_remaining(&entries)) {
		if (next_seek_entry(&entries, &offset).size > ARCHIVE_MEMBER_LIMIT)
			return false;
	}
	return !cursor_failed(&entries) && offset == table_offset && hash_bytes(*ret) == hash;
}

static struct symv_error *take_seek_entries(struct archive *archive, struct span bytes)
{
	struct cursor entries = cursor_over(bytes);
	for (uint64_t offset = 0; cursor_remaining(&entries);)
		TRY(add_member(archive, next_seek_entry(&entries, &offset)));
	return NULL;
}

static struct symv_error *prepare_scratch(struct archive_scratch *scratch, size_t size)
{
	if (!scratch->context)
		scratch->context = ZSTD_createDCtx();
	return scratch->context && buffer_room(&scratch->bytes, size) ? NULL : error_no_memory();
}

/* Inflates only the block that holds the tar header, so that a scan does not pay for the files inside. */
static struct symv_error *peek_member(struct span frame, struct archive_scratch *scratch, struct archive_member *member)
{
	member->name = "";
	if (ZSTD_getFrameContentSize(frame.data, frame.size) > FRAME_CONTENT_LIMIT)
		return NULL;
	TRY(prepare_scratch(scratch, TAR_BLOCK_SIZE));
	ZSTD_DCtx_reset(scratch->context, ZSTD_reset_session_only);
	ZSTD_inBuffer in = { frame.data, frame.size, 0 };
	ZSTD_outBuffer out = { scratch->bytes.data, TAR_BLOCK_SIZE, 0 };
	size_t status = ZSTD_decompressStream(scratch->context, &out, &in);
	if (ZSTD_getErrorCode(status) == ZSTD_error_memory_allocation)
		return error_no_memory();
	if (ZSTD_isError(status) || !tar_header_decode(span_of(out.dst, out.pos), &member->name, &member->size))
		*member = (struct archive_member){ "", member->offset, member->frame_size, 0 };
	return NULL;
}

/* It never searches for a frame past damage: a captured file could hold bytes that look like one. */
static struct symv_error *scan(struct archive *archive, struct archive_scratch *scratch)
{
	struct span file = blob_bytes(archive->file);
	for (struct span rest = file; archive_has_magic(rest);) {
		size_t size = ZSTD_findFrameCompressedSize(rest.data, rest.size);
		if (ZSTD_isError(size) || size > UINT32_MAX)
			break;
		struct archive_member member = { .offset = file.size - rest.size, .frame_size = (uint32_t)size };
		TRY(peek_member(span_head(rest, size), scratch, &member));
		TRY(add_member(archive, member));
		if (strcmp(member.name, ARCHIVE_END_NAME) == 0)
			break;
		rest = span_after(rest, size);
	}
	return NULL;
}

static struct symv_error *take_end_marker(struct archive *archive, struct archive_scratch *scratch)
{
	const struct archive_member *end = archive_find(archive, ARCHIVE_END_NAME);
	if (!end) {
		archive->damage = "the capture is cut short: it has no end marker";
		return NULL;
	}
	archive->members.count = (size_t)(end - archive->members.items);
	archive->end_offset = end->offset;
	struct span marker = { 0 };
	auto_error struct symv_error *err = archive_read(archive, end, scratch, &marker);
	if (err && symv_error_code(err) != SYMV_ERROR_CORRUPT)
		return take_ptr(err);
	struct cursor c = cursor_over(marker);
	uint64_t count = cursor_u64(&c);
	cursor_copy(&c, archive->digest.bytes, sizeof(archive->digest.bytes));
	if (cursor_failed(&c))
		archive->damage = "the capture's end marker is damaged";
	else if (count != archive->members.count)
		archive->damage = "the capture's end marker counts other members than are there";
	else
		archive->has_end = true;
	return NULL;
}

struct symv_error *archive_open(struct blob *file, const char *name, struct archive **ret)
{
	auto_archive struct archive *archive = calloc(1, sizeof(*archive));
	if (!archive)
		return error_no_memory();
	archive->file = blob_ref(file);
	archive->name = name;
	scoped(archive_scratch_release) struct archive_scratch scratch = { 0 };
	struct span entries;
	if (find_seek_entries(blob_bytes(file), &entries)) {
		TRY(take_seek_entries(archive, entries));
	} else {
		TRY(scan(archive, &scratch));
		archive->damage = "the capture is cut short or damaged in its seek table, which was rebuilt";
	}
	TRY(take_end_marker(archive, &scratch));
	*ret = take_ptr(archive);
	return NULL;
}

void archive_destroy(struct archive *archive)
{
	if (!archive)
		return;
	blob_unref(archive->file);
	free(archive->members.items);
	free(archive->member_of_name.items);
	intern_release(&archive->names);
	free(archive);
}

size_t archive_member_count(const struct archive *archive)
{
	return archive->members.count;
}

const struct archive_member *archive_member(const struct archive *archive, size_t index)
{
	return &archive->members.items[index];
}

const struct archive_member *archive_find(const struct archive *archive, const char *name)
{
	uint32_t number = intern_find(&archive->names, span_of_string(name));
	return number == INTERN_NONE ? NULL : &archive->members.items[archive->member_of_name.items[number]];
}

bool archive_has_end(const struct archive *archive)
{
	return archive->has_end;
}

const char *archive_damage(const struct archive *archive)
{
	return archive->damage;
}

void archive_scratch_release(struct archive_scratch *scratch)
{
	ZSTD_freeDCtx(scratch->context);
	buffer_release(&scratch->bytes);
}

struct symv_error *archive_read(const struct archive *archive, const struct archive_member *member,
				struct archive_scratch *scratch, struct span *ret)
{
	struct span frame =
		span_head(span_after(blob_bytes(archive->file), (size_t)member->offset), member->frame_size);
	size_t padded_size = TAR_BLOCK_SIZE + member->size + tar_padding(member->size);
	size_t capacity = padded_size + TAR_TRAILER_SIZE;
	TRY(prepare_scratch(scratch, capacity));
	size_t inflated = ZSTD_decompressDCtx(scratch->context, scratch->bytes.data, capacity, frame.data, frame.size);
	blob_release_pages(archive->file, frame);

	const char *name;
	uint32_t size;
	if (ZSTD_isError(inflated) || inflated < padded_size ||
	    !tar_header_decode(span_of(scratch->bytes.data, inflated), &name, &size) || size != member->size ||
	    strcmp(name, member->name) != 0)
		return error_corrupt(archive->name, member->offset, "%s is damaged",
				     *member->name ? member->name : "a member");
	*ret = span_of(scratch->bytes.data + TAR_BLOCK_SIZE, size);
	return NULL;
}

bool archive_digest_holds(const struct archive *archive)
{
	struct digest digest = digest_of(span_head(blob_bytes(archive->file), (size_t)archive->end_offset));
	return digest_equal(&digest, &archive->digest);
}
