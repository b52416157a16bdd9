#include "store/index_file.h"

#include "base/io/file.h"
#include "base/io/text.h"
#include "store/id_folder.h"

struct index_name {
	char text[2 * sizeof(struct digest) + sizeof(INDEX_SUFFIX)];
};

static struct index_name index_name_of(const struct store_file *file)
{
	struct index_name name;
	text_format_hex_bytes(digest_span(&file->version), name.text);
	memcpy(name.text + 2 * sizeof(struct digest), INDEX_SUFFIX, sizeof(INDEX_SUFFIX));
	return name;
}

struct span index_id_folder_of(const struct store_file *file)
{
	return id_can_name_file(file->elf->build_id) ? file->elf->build_id : digest_span(&file->version);
}

struct digest index_key_of(const struct store_file *file)
{
	enum {
		SAMPLE_SIZE = 1024
	};
	const struct elf *elf = file->elf;
	uint64_t layout = 0;
	for (size_t i = 0; i < elf->section_count; i++)
		layout = hash_pair(hash_pair(layout, elf->sections[i].offset), elf->sections[i].size);
	const uint64_t parts[] = {
		hash_bytes(span_of_string(SYMVAULT_VERSION)),
		hash_bytes(index_id_folder_of(file)),
		hash_bytes(span_head(elf->bytes, SAMPLE_SIZE)),
		elf->bytes.size,
		layout,
	};
	return digest_of(span_of(parts, sizeof(parts)));
}

static bool index_path(const struct store *store, const struct store_file *file, struct buffer *ret)
{
	if (!id_folder_path(store, index_id_folder_of(file), ret))
		return false;
	buffer_printf(ret, "/%s", index_name_of(file).text);
	return !ret->failed;
}

struct blob *index_file_load(struct store *store, const struct store_file *file)
{
	scoped(buffer_release) struct buffer path = { 0 };
	struct blob *blob = NULL;
	if (index_path(store, file, &path))
		symv_error_destroy(blob_open(buffer_string(&path), store->access, &blob));
	return blob;
}

struct symv_error *index_file_save(struct store *store, const struct store_file *file, const struct span *pieces,
				   size_t count)
{
	uint64_t size = 0;
	for (size_t i = 0; i < count; i++)
		size += pieces[i].size;
	TRY(file_check_size_limit("an index", size));
	/* An index checks its own pages, so it need not wait for the disk. */
	return id_folder_write(store, index_id_folder_of(file), index_name_of(file).text, pieces, count,
			       file->is_public, WRITE_QUICKLY);
}

void index_file_remove(struct store *store, const struct store_file *file)
{
	scoped(buffer_release) struct buffer path = { 0 };
	if (index_path(store, file, &path))
		unlink(buffer_string(&path));
}

bool index_file_share(struct store *store, const struct store_file *from, const struct store_file *to)
{
	scoped(buffer_release) struct buffer source = { 0 };
	scoped(buffer_release) struct buffer target = { 0 };
	if (!index_path(store, from, &source) || !index_path(store, to, &target) ||
	    access(buffer_string(&source), R_OK))
		return false;
	if (digest_equal(&from->version, &to->version))
		return true;
	unlink(buffer_string(&target));
	return link(buffer_string(&source), buffer_string(&target)) == 0;
}
