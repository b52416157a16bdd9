/* The kernel's side of the file table: keys for user space, and the hooks that notice writes which ctime misses. */
#include "symvault.bpf.h"

#include <linux/magic.h>

#include "bpf/table_request.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct fdtable___symv {
	unsigned int max_fds;
	void **fd;
};
struct files_struct___symv {
	struct fdtable___symv *fdt;
};
struct task_struct___symv {
	struct files_struct___symv *files;
};
#pragma clang attribute pop

enum {
	FMODE_WRITE = 2,
	PROT_EXEC = 4,
	MAP_SHARED = 1
};

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Elsewhere a file can be written where no hook sees it, and only its ctime tells. */
static __always_inline int is_written_only_here(const struct inode___symv *inode)
{
	__u32 magic = (__u32)BPF_CORE_READ(inode, i_sb, s_magic);
	/* A memfd, which has no link, is born open for writing. */
	return BPF_CORE_READ(inode, i_nlink) &&
	       (magic == EXT4_SUPER_MAGIC || magic == XFS_SUPER_MAGIC || magic == BTRFS_SUPER_MAGIC ||
		magic == F2FS_SUPER_MAGIC || magic == TMPFS_MAGIC);
}

/* An entry without an ID marks a key that may have been handed out. `guarded` is whether the hooks are attached. */
static __always_inline void note_key(const void *file, int guarded, struct symv_file_key *key)
{
	const struct inode___symv *inode = symv__real_inode(file);
	struct symv__version version = { .modified_ns = symv__modified_ns(inode) };
	symv_get_file_key(file, key);
	if (key->revision == SYMV_FILE_UNSTABLE)
		return;
	struct symv_file_id unknown = { 0 };
	if (!bpf_map_lookup_elem(&symv_file_ids, key))
		bpf_map_update_elem(&symv_file_ids, key, &unknown, BPF_NOEXIST);
	if (!guarded || !is_written_only_here(inode))
		return;
	struct symv__inode which = symv__inode_of(key);
	const struct symv__version *last = bpf_map_lookup_elem(&symv_file_keys, &which);
	if (last && symv__version_hash(&last->key) == symv__version_hash(key) && last->key.revision == key->revision)
		return;
	version.key = *key;
	bpf_map_update_elem(&symv_file_keys, &which, &version, BPF_ANY);
	/* Whoever opened it just now found nothing to delete. */
	if (symv__is_writable(inode))
		bpf_map_delete_elem(&symv_file_keys, &which);
}

/*
 * A write through a descriptor keeps ctime only within one tick of the last, when the key's entry is still young. One
 * through a mapping can keep it at any time, so that is counted whatever has been evicted.
 */
static __always_inline void note_writer(const struct file___symv *file, int is_mapping)
{
	struct symv__writes *writes = symv__get_writes();
	if (!writes || !(BPF_CORE_READ(file, f_mode) & FMODE_WRITE))
		return;
	struct symv_file_key key;
	symv__read_version(symv__real_inode(file), &key);
	__u64 hash = symv__inode_hash(&key);
	if (!SYMV__PLACE(writes->has_key, hash, 0) || !SYMV__PLACE(writes->has_key, hash, 1))
		return;
	struct symv__inode which = symv__inode_of(&key);
	bpf_map_delete_elem(&symv_file_keys, &which);
	struct symv_file_id *first = bpf_map_lookup_elem(&symv_file_ids, &key);
	key.revision = symv__revision(writes, &key);
	if (!is_mapping && !first && !bpf_map_lookup_elem(&symv_file_ids, &key))
		return;
	hash = symv__version_hash(&key);
	__sync_fetch_and_add(&SYMV__PLACE(writes->counts, hash, 0), 1);
	__sync_fetch_and_add(&SYMV__PLACE(writes->counts, hash, 1), 1);
	/* A program that was built with version 0.1 knows no counts, and would keep the old ID without this. */
	if (first)
		first->kind |= SYMV__SUPERSEDED;
}

/* stat() shows other numbers than the kernel's on overlayfs and btrfs. Running the same code makes the keys agree. */
SEC("syscall")
int symv_key_of_fd(struct file_key_request *request)
{
	const struct task_struct___symv *task = (void *)bpf_get_current_task();
	const struct fdtable___symv *table = BPF_CORE_READ(task, files, fdt);
	__u64 fd = request->fd;
	void *file = 0;
	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	struct symv_file_key key;
	note_key(file, request->guarded, &key);
	request->key = key;
	return 0;
}

static __always_inline int on_mmap(const __u64 *arguments)
{
	const void *file = (const void *)arguments[0];
	__u64 protection = arguments[1], flags = arguments[2];
	struct symv_file_key key;
	if (file && (flags & MAP_SHARED))
		note_writer(file, 1);
	if (file && (protection & PROT_EXEC))
		note_key(file, 1, &key);
	return 0;
}

SEC("fentry/security_file_open")
int symv_open_hook(const __u64 *arguments)
{
	note_writer((const void *)arguments[0], 0);
	return 0;
}

SEC("fentry/security_mmap_file")
int symv_mmap_hook(const __u64 *arguments)
{
	return on_mmap(arguments);
}

/* For arm64 before 6.4, which has no fentry programs on kernel functions. Its registers begin with the arguments. */
SEC("kprobe/security_file_open")
int symv_open_probe(const __u64 *registers)
{
	note_writer((const void *)registers[0], 0);
	return 0;
}

SEC("kprobe/security_mmap_file")
int symv_mmap_probe(const __u64 *registers)
{
	return on_mmap(registers);
}
