/* The parts of symvault.bpf.h that read a file of stacks, or find a key's file in a capture. */
#include "base/io/encoding.h"
#include "base/io/file.h"
#include "bpf/stacks/stack_map.h"
#include "bpf/table.h"
#include "identity/identity.h"
#include "resolve/capture.h"

struct symv_bpf_stacks {
	struct bpf_stacks parsed;
};

DEFINE_SCOPED(struct symv_bpf_stacks, symv_bpf_stacks_destroy)

struct symv_error *symv_bpf_stacks_create_with(const struct symv_bpf_stacks_opts *given, struct symv_bpf_stacks **ret)
{
	struct symv_bpf_stacks_opts opts;
	TRY(options_copy(given, "symv_bpf_stacks_opts", sizeof(opts), &opts));
	const char *path = opts.path ?: "-";
	auto_close int fd = -1;
	auto_blob struct blob *file = NULL;
	TRY(file_open_stream(path, &fd));
	TRY(blob_from_fd(fd, file_display_name(path), BLOB_READ, &file));
	if (!bpf_stacks_look_raw(blob_bytes(file)))
		TRY(encoding_decode(&file, file_display_name(path)));
	scoped(symv_bpf_stacks_destroy_scoped) struct symv_bpf_stacks *stacks = calloc(1, sizeof(*stacks));
	if (!stacks)
		return error_no_memory();
	TRY(bpf_stacks_parse(blob_bytes(file), file_display_name(path), opts.key, &stacks->parsed));
	*ret = take_ptr(stacks);
	return NULL;
}

struct symv_error *symv_bpf_stacks_create(const char *path, struct symv_bpf_stacks **ret)
{
	return symv_bpf_stacks_create_with(
		&(struct symv_bpf_stacks_opts){ .size = sizeof(struct symv_bpf_stacks_opts), .path = path }, ret);
}

void symv_bpf_stacks_destroy(struct symv_bpf_stacks *stacks)
{
	if (stacks)
		bpf_stacks_release(&stacks->parsed);
	free(stacks);
}

const struct symv_bpf_stack *symv_bpf_stacks_get(const struct symv_bpf_stacks *stacks, size_t index)
{
	return index < stacks->parsed.stacks.count ? &stacks->parsed.stacks.items[index] : NULL;
}

const char *symv_bpf_stacks_damage(const struct symv_bpf_stacks *stacks)
{
	return stacks->parsed.damage ? symv_error_message(stacks->parsed.damage) : NULL;
}

void symv_capture_resolve_file(const struct symv_capture *capture, const struct symv_file_key *key,
			       struct symv_file_id *ret)
{
	*ret = (struct symv_file_id){ 0 };
	/* A capture cannot tell a later revision from the first. */
	if (key->revision != 0)
		return;
	struct symv_file_id agreed = { 0 };
	for (size_t i = 1; i < capture->object_count; i++) {
		const struct object_info *file = capture->objects[i].info;
		if (identity_of_bpf_file(key, file) != IDENTITY_SAME)
			continue;
		struct symv_file_id id = file_id_of(file->build_id, &file->content_digest);
		if (file->missed || (agreed.kind && memcmp(&id, &agreed, sizeof(id)) != 0))
			return;
		agreed = id;
	}
	*ret = agreed;
}
