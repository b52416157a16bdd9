#include "base/time.h"
#include "identity/identity.h"
#include "symvault.bpf.h"

#define KERNEL_MINOR_BITS 20

enum identity identity_of_inodes(const struct file_key *a, const struct file_key *b)
{
	bool generations_agree = !a->generation || !b->generation || a->generation == b->generation;
	return identity_from(a->inode && b->inode, a->inode == b->inode && generations_agree);
}

enum identity identity_of_file_keys(const struct file_key *a, const struct file_key *b)
{
	enum identity inodes = identity_of_inodes(a, b);
	return inodes == IDENTITY_SAME && (a->major != b->major || a->minor != b->minor) ? IDENTITY_DIFFERENT : inodes;
}

/* The inode comes first, since perf may have read the build ID from a later file at that path. */
enum identity identity_of_mapped_files(const struct object_info *recorded, const struct object_info *beside)
{
	enum identity inodes =
		identity_from(recorded->key.inode && beside->key.inode, recorded->key.inode == beside->key.inode);
	if (inodes == IDENTITY_SAME || !recorded->build_id.size)
		return inodes;
	return build_id_matches(recorded->build_id, beside->build_id) ? IDENTITY_SAME : IDENTITY_DIFFERENT;
}

/*
 * The recorder sees an overlay's device where a key has the layer's, so the devices may differ. That is safe with a
 * time to the nanosecond, but not for images, whose files can share an inode number, a size and a made-up time.
 */
enum identity identity_of_bpf_file(const struct symv_file_key *key, const struct object_info *file)
{
	uint64_t changed_ns = (uint64_t)key->ctime_seconds * NS_PER_SECOND + key->ctime_nanoseconds;
	if (file->kind != OBJECT_ELF || file->key.inode != key->inode || file->size != key->size ||
	    file->changed_ns != changed_ns)
		return IDENTITY_DIFFERENT;
	if (key->device != (file->key.major << KERNEL_MINOR_BITS | file->key.minor))
		return key->ctime_nanoseconds ? IDENTITY_SAME : IDENTITY_UNKNOWN;
	return !file->key.generation || file->key.generation == key->generation ? IDENTITY_SAME : IDENTITY_DIFFERENT;
}

enum identity identity_of_contents(const struct file_version *before, const struct file_version *after)
{
	return before->size == after->size && before->modified_ns == after->modified_ns ? IDENTITY_SAME
											: IDENTITY_DIFFERENT;
}
