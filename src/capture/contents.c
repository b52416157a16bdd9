#include "capture/contents.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/io/file.h"

#define SCRATCH_NAME "a temporary file in $TMPDIR"

enum {
	/* Little of a large program is ever read. From a file, only that takes up memory. */
	LARGEST_IN_MEMORY = 8 << 20
};

void content_list_release(struct content_list *list)
{
	for (size_t i = 0; i < list->all.count; i++)
		blob_unref(list->all.items[i].on_disk);
	free(list->all.items);
	map_release(&list->latest);
}

static uint64_t key_of(object_id object, enum content_kind kind)
{
	return (uint64_t)object << 32 | kind;
}

bool content_list_add(struct content_list *list, const struct content_ref *content)
{
	return array_append(&list->all, (struct listed_content){ *content }) &&
	       map_put(&list->latest, key_of(content->object, content->kind), list->all.count - 1);
}

struct listed_content *content_list_find(const struct content_list *list, object_id object, enum content_kind kind)
{
	uint64_t index = map_get(&list->latest, key_of(object, kind));
	return index == MAP_ABSENT ? NULL : &list->all.items[index];
}

static const struct archive_member *find_part(const struct content_list *list, const struct content_ref *content,
					      uint32_t part)
{
	struct member_name name = member_name_of_part(content, part);
	return archive_find(list->archive, name.text);
}

/* So a size is never trusted further than the members that are there. */
bool content_has_all_parts(const struct content_list *list, const struct content_ref *content)
{
	uint64_t size = 0;
	for (uint32_t part = 0; part < content->part_count; part++) {
		const struct archive_member *member = find_part(list, content, part);
		if (!member)
			return false;
		size += member->size;
	}
	return size == content->size && size <= SIZE_MAX;
}

static struct symv_error *inflate_to_memory(const struct content_list *list, const struct content_ref *content,
					    struct blob **ret)
{
	auto_blob struct blob *blob = NULL;
	uint8_t *next;
	TRY(blob_allocate((size_t)content->size, &next, &blob));
	scoped(archive_scratch_release) struct archive_scratch scratch = { 0 };
	for (uint32_t part = 0; part < content->part_count; part++) {
		struct span bytes;
		TRY(archive_read(list->archive, find_part(list, content, part), &scratch, &bytes));
		next = mempcpy(next, bytes.data, bytes.size);
	}
	*ret = take_ptr(blob);
	return NULL;
}

static struct symv_error *inflate_to_disk(const struct content_list *list, const struct content_ref *content,
					  struct blob **ret)
{
	auto_close int fd = -1;
	TRY(file_check_size_limit(SCRATCH_NAME, content->size) ?: file_open_scratch(&fd));
	scoped(archive_scratch_release) struct archive_scratch scratch = { 0 };
	for (uint32_t part = 0; part < content->part_count; part++) {
		struct span bytes;
		TRY(archive_read(list->archive, find_part(list, content, part), &scratch, &bytes));
		TRY(file_write(fd, SCRATCH_NAME, bytes));
	}
	return blob_from_fd(fd, SCRATCH_NAME, BLOB_MAP, ret);
}

struct symv_error *content_inflate(const struct content_list *list, struct listed_content *content, struct blob **ret)
{
	const struct content_ref *ref = &content->ref;
	if (!content_has_all_parts(list, ref))
		return error_new(SYMV_ERROR_CORRUPT, "%s: a part of object %" PRIu32 " is missing", list->capture_name,
				 ref->object);
	bool is_file = ref->kind == CONTENT_FILE || ref->kind == CONTENT_DEBUG_FILE;
	if (is_file && ref->size > LARGEST_IN_MEMORY && !content->on_disk) {
		struct blob *blob = NULL, *none = NULL;
		/* Without room on the disk, memory does. Damage is met again there. */
		symv_error_destroy(inflate_to_disk(list, ref, &blob));
		if (!atomic_compare_exchange_strong(&content->on_disk, &none, blob))
			blob_unref(blob);
	}
	*ret = blob_ref(content->on_disk);
	return *ret ? NULL : inflate_to_memory(list, ref, ret);
}
