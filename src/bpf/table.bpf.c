/* The kernel's side of the file table: keys for user space, and the hooks that notice writes which ctime misses. */
#include "symvault.bpf.h"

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

/* An entry without an ID marks a key that may have been handed out. */
static __always_inline void note_key(const void *file, struct symv_file_key *key)
{
	symv_get_file_key(file, key);
	struct symv_file_id unknown = { 0 };
	if (key->revision != SYMV_FILE_UNSTABLE && !bpf_map_lookup_elem(&symv_file_ids, key))
		bpf_map_update_elem(&symv_file_ids, key, &unknown, BPF_NOEXIST);
}

static __always_inline void start_revision_if_writable(const struct file___symv *file)
{
	if (!(BPF_CORE_READ(file, f_mode) & FMODE_WRITE))
		return;
	struct symv_file_key key;
	symv__inode_key(symv__real_inode(file), &key);
	struct symv_file_id *current = bpf_map_lookup_elem(&symv_file_ids, &key);
	if (!current)
		return;
	/* After evictions the count starts again, and must not run into what is left of the last one. */
	key.revision += 2;
	bpf_map_delete_elem(&symv_file_ids, &key);
	key.revision--;
	current->kind |= SYMV__SUPERSEDED;
	struct symv_file_id unknown = { 0 };
	bpf_map_update_elem(&symv_file_ids, &key, &unknown, BPF_ANY);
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
	note_key(file, &key);
	request->key = key;
	return 0;
}

SEC("fentry/security_file_open")
int symv_on_open(const __u64 *arguments)
{
	start_revision_if_writable((const void *)arguments[0]);
	return 0;
}

SEC("fentry/security_mmap_file")
int symv_on_mmap(const __u64 *arguments)
{
	const void *file = (const void *)arguments[0];
	__u64 protection = arguments[1], flags = arguments[2];
	struct symv_file_key key;
	if (file && (flags & MAP_SHARED))
		start_revision_if_writable(file);
	if (file && (protection & PROT_EXEC))
		note_key(file, &key);
	return 0;
}
