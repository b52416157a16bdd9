/* The parts of symvault.bpf.h that need a capture or an input file. */
#include "base/io/encoding.h"
#include "base/io/file.h"
#include "bpf/stack_map.h"
#include "bpf/table.h"
#include "identity/identity.h"
#include "resolve/capture.h"

struct symv_bpf_stacks {
	struct bpf_stacks parsed;
};

DEFINE_SCOPED(struct symv_bpf_stacks, symv_bpf_stacks_destroy)

struct symv_error *symv_bpf_stacks_create(const char *path, struct symv_bpf_stacks **ret)
{
	auto_close int fd = -1;
	auto_blob struct blob *file = NULL;
	TRY(file_open_stream(path, &fd));
	TRY(blob_from_fd(fd, file_display_name(path), BLOB_READ, &file));
	if (!bpf_stacks_look_raw(blob_bytes(file)))
		TRY(encoding_decode(&file, file_display_name(path)));
	scoped(symv_bpf_stacks_destroy_scoped) struct symv_bpf_stacks *stacks = calloc(1, sizeof(*stacks));
	if (!stacks)
		return error_no_memory();
	TRY(bpf_stacks_parse(blob_bytes(file), file_display_name(path), &stacks->parsed));
	*ret = take_ptr(stacks);
	return NULL;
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

struct symv_error *symv_locate_bpf_stack(struct symv_capture *capture, const struct bpf_stack_build_id *frames,
					 size_t count, uint32_t pid, uint64_t time_ns, struct symv_location *ret,
					 size_t *ret_count)
{
	size_t depth = 0;
	for (; depth < count && frames[depth].status != BPF_STACK_BUILD_ID_EMPTY; depth++) {
		const struct bpf_stack_build_id *frame = &frames[depth];
		uint32_t flags = depth > 0 ? SYMV_QUERY_RETURN_ADDRESS : 0;
		if (frame->status == BPF_STACK_BUILD_ID_VALID)
			TRY(symv_locate_build_id(capture, frame->build_id, sizeof(frame->build_id), frame->offset,
						 flags, &ret[depth]));
		else if (frame->status == BPF_STACK_BUILD_ID_IP)
			symv_locate(capture, &(struct symv_query){ frame->ip, time_ns, pid, flags }, 1, &ret[depth]);
		else
			return error_new(SYMV_ERROR_INVALID, "frame %zu of a BPF stack has the unknown status %d",
					 depth, frame->status);
	}
	*ret_count = depth;
	return NULL;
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
