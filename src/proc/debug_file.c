/* Separate debug files that only the process's own view of the filesystem has. */
#include <libdeflate.h>

#include "base/io/format.h"
#include "elf/elf.h"
#include "proc/image.h"

#define DEBUG_FOLDER "/usr/lib/debug"

struct debug_search {
	const struct live_image *image;
	int root;
	uint32_t crc;
	struct buffer path;
	bool has_timed_out; /* once is enough, as the object itself is waiting */
};

static struct symv_error *add_to_crc(void *context, struct span piece)
{
	uint32_t *crc = context;
	*crc = libdeflate_crc32(*crc, piece.data, piece.size);
	return NULL;
}

static struct symv_error *check_match(const struct debug_search *search, const struct live_file *file, bool *ret)
{
	auto_close int fd = -1;
	TRY(live_file_open(file, -1, &fd));
	struct span wanted = search->image->info.build_id;
	if (wanted.size == 0) {
		uint32_t crc = 0;
		TRY(live_read_pieces(fd, 0, file->version.size, add_to_crc, &crc));
		*ret = crc == search->crc;
		return NULL;
	}
	scoped(live_image_release) struct live_image found = { 0 };
	struct live_image_request request = { fd, file->version.size, &(struct live_mapping){ 0 } };
	TRY(live_image_read(&request, &found));
	/* A debuglink can have the stripped file's own name. */
	*ret = span_equal(found.info.build_id, wanted) && (elf_has_dwarf(found.elf) || found.elf->debug_only);
	return NULL;
}

/* Uses up the path. */
static bool try_path(struct debug_search *search, struct live_file *ret)
{
	if (search->has_timed_out)
		return false;
	const char *path = buffer_string(&search->path);
	bool matches = false;
	auto_error struct symv_error *err = live_file_in_root(search->root, path, ret);
	search->path.size = 0;
	if (!err)
		err = check_match(search, ret, &matches);
	search->has_timed_out = err && symv_error_code(err) == SYMV_ERROR_LIMIT;
	if (!matches)
		live_file_release(ret);
	return matches;
}

static bool try_build_id(struct debug_search *search, struct live_file *ret)
{
	struct span id = search->image->info.build_id;
	if (id.size < 2)
		return false;
	buffer_text(&search->path, DEBUG_FOLDER "/.build-id/");
	format_hex_bytes(&search->path, span_head(id, 1));
	buffer_u8(&search->path, '/');
	format_hex_bytes(&search->path, span_after(id, 1));
	buffer_text(&search->path, ".debug");
	return try_path(search, ret);
}

static bool try_debuglink(struct debug_search *search, struct span path, bool in_system_folders, struct live_file *ret)
{
	static const struct {
		const char *before;
		const char *after;
	} places[] = { { "", "" }, { "", "/.debug" }, { DEBUG_FOLDER, "" } };
	const char *name;
	const uint8_t *last_slash = path.size ? memrchr(path.data, '/', path.size) : NULL;
	if (!last_slash || !elf_debuglink(search->image->elf, &name, &search->crc) || strchr(name, '/'))
		return false;
	struct span folder = span_head(path, (size_t)(last_slash - path.data));
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		if (*places[i].before && !in_system_folders)
			continue;
		buffer_printf(&search->path, "%s%.*s%s/%s", places[i].before, SPAN_ARGS(folder), places[i].after, name);
		if (try_path(search, ret))
			return true;
	}
	return false;
}

void live_image_find_debug_file(const struct live_image *image, int root, struct span path, bool in_system_folders,
				struct live_file *ret)
{
	*ret = LIVE_FILE_NONE;
	if (root < 0 || elf_has_dwarf(image->elf))
		return;
	struct debug_search search = { .image = image, .root = root };
	if (!in_system_folders || !try_build_id(&search, ret))
		try_debuglink(&search, path, in_system_folders, ret);
	buffer_release(&search.path);
}
