/*
 * symvault for BPF: the build ID of a struct file, in any context and with no page fault; and names for stack maps.
 *
 * In a BPF program (CO-RE, with or without vmlinux.h, under a GPL-compatible licence):
 *
 *     struct symv_file_key key;
 *     struct symv_file_id id;
 *     if (!symv_identify_file(bprm->file, &key, &id))
 *             ... not in the table yet: pass the key to user space, which resolves it ...
 *
 * The table is a map that libbpf pins by name. Give `symvault build-id --watch --pin DIR` or symv_file_table_create()
 * the folder that is your object's pin_root_path, by default /sys/fs/bpf. Either side may start first.
 *
 * In user space this header declares the library's side.
 */
#ifndef SYMVAULT_BPF_H
#define SYMVAULT_BPF_H

#ifndef __VMLINUX_H__
#include <linux/bpf.h>
#endif

#define SYMV_FILE_ID_MAX_SIZE 64
#define SYMV_FILE_TABLE_ENTRIES 16384
/* The revision of a file whose contents can change unseen. Such a key never resolves. */
#define SYMV_FILE_UNSTABLE 0xffffffffU

/* One version of one file. On overlayfs it describes the file in the layer below. It has no padding. */
struct symv_file_key {
	__u64 inode;
	__u64 subvolume; /* on btrfs, where inode numbers repeat */
	__u64 size;
	__s64 ctime_seconds;
	__u32 ctime_nanoseconds;
	__u32 device; /* the kernel's own number: major << 20 | minor */
	__u32 generation;
	__u32 revision; /* tells apart the writes that leave all the above unchanged */
};

enum symv_file_id_kind {
	SYMV_FILE_ID_UNKNOWN,
	SYMV_FILE_ID_BUILD_ID,
	SYMV_FILE_ID_CONTENT_HASH,  /* of a file without a build ID */
	SYMV_FILE_ID_BUILD_ID_HASH, /* of a build ID that is longer than SYMV_FILE_ID_MAX_SIZE */
};

struct symv_file_id {
	__u32 kind; /* enum symv_file_id_kind */
	__u32 size;
	__u8 bytes[SYMV_FILE_ID_MAX_SIZE];
};

/* A bit of `kind` inside the table, on a revision that is over. Callers never see it. */
#define SYMV__SUPERSEDED 0x80000000U

#ifdef __bpf__

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, SYMV_FILE_TABLE_ENTRIES);
	__type(key, struct symv_file_key);
	__type(value, struct symv_file_id);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} symv_file_ids SEC(".maps") __weak;

/* The kernel's types, as far as they are used. libbpf ignores what follows three underscores. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
typedef struct {
	int counter;
} atomic_t___symv;
struct super_block___symv {
	__u32 s_dev;
	unsigned long s_magic;
};
struct address_space___symv {
	struct inode___symv *host;
	atomic_t___symv i_mmap_writable;
};
struct timespec64___symv {
	__s64 tv_sec;
	long tv_nsec;
};
struct inode___symv {
	struct super_block___symv *i_sb;
	struct address_space___symv *i_mapping;
	unsigned long i_ino;
	__s64 i_size;
	__u32 i_generation;
	atomic_t___symv i_writecount;
	struct timespec64___symv i_ctime;   /* before Linux 6.6 */
	struct timespec64___symv __i_ctime; /* NOLINT(bugprone-reserved-identifier): until 6.10 */
	__s64 i_ctime_sec;
	__u32 i_ctime_nsec;
};
struct file___symv {
	struct inode___symv *f_inode;
	struct address_space___symv *f_mapping;
	void *private_data;
	unsigned int f_mode;
};
struct btrfs_key___symv {
	__u64 objectid;
};
struct btrfs_root___symv {
	struct btrfs_key___symv root_key;
};
struct btrfs_inode___symv {
	struct btrfs_root___symv *root;
	struct inode___symv vfs_inode;
};
#pragma clang attribute pop

enum {
	SYMV__OVERLAYFS_MAGIC = 0x794c7630,
	SYMV__OVERLAYFS_MAX_DEPTH = 2,
	SYMV__CTIME_QUERIED_MASK = 0x7fffffff, /* since 6.13 the top bit of the nanoseconds is a flag */
	SYMV__MAX_REVISIONS = 8,
};
#define SYMV__BTRFS_MAGIC 0x9123683eU

static __always_inline int symv__is_file(const struct file___symv *file)
{
	const struct inode___symv *inode = BPF_CORE_READ(file, f_inode);
	return inode && BPF_CORE_READ(file, f_mapping, host) == inode;
}

/*
 * An exec sees the overlay's file and a mapping the layer's, so go down to the layer's. The overlay's private data is
 * that file, or since 6.13 a struct that begins with it. Its types are not used: they exist only while its module is
 * loaded.
 */
static __always_inline const struct inode___symv *symv__real_inode(const struct file___symv *file)
{
#pragma unroll
	for (int depth = 0; depth < SYMV__OVERLAYFS_MAX_DEPTH; depth++) {
		if (BPF_CORE_READ(file, f_inode, i_sb, s_magic) != SYMV__OVERLAYFS_MAGIC)
			break;
		const void *data = BPF_CORE_READ(file, private_data), *first = 0;
		bpf_probe_read_kernel(&first, sizeof(first), data);
		file = symv__is_file(first) ? first : data;
	}
	return BPF_CORE_READ(file, f_inode);
}

static __always_inline __u64 symv__subvolume(const struct inode___symv *inode)
{
	const struct btrfs_inode___symv *outer = 0;
	if (!bpf_core_field_exists(outer->root) || (__u32)BPF_CORE_READ(inode, i_sb, s_magic) != SYMV__BTRFS_MAGIC)
		return 0;
	outer = (const void *)((const char *)inode -
			       __builtin_preserve_field_info(outer->vfs_inode, BPF_FIELD_BYTE_OFFSET));
	return BPF_CORE_READ(outer, root, root_key.objectid);
}

static __always_inline void symv__read_ctime(const struct inode___symv *inode, struct symv_file_key *key)
{
	if (bpf_core_field_exists(inode->i_ctime_sec)) {
		key->ctime_seconds = BPF_CORE_READ(inode, i_ctime_sec);
		key->ctime_nanoseconds = BPF_CORE_READ(inode, i_ctime_nsec) & SYMV__CTIME_QUERIED_MASK;
	} else if (bpf_core_field_exists(inode->__i_ctime)) {
		key->ctime_seconds = BPF_CORE_READ(inode, __i_ctime.tv_sec);
		key->ctime_nanoseconds = (__u32)BPF_CORE_READ(inode, __i_ctime.tv_nsec);
	} else {
		key->ctime_seconds = BPF_CORE_READ(inode, i_ctime.tv_sec);
		key->ctime_nanoseconds = (__u32)BPF_CORE_READ(inode, i_ctime.tv_nsec);
	}
}

/*
 * ctime moves once a clock tick at most, and not at all for some writes through a mapping. So the table's owner adds an
 * entry for the next revision whenever a known file is opened for writing, and the last revision is the current one.
 * It also marks the old entry, which may outlast the new one in the table.
 */
static __always_inline void symv__inode_key(const struct inode___symv *inode, struct symv_file_key *key)
{
	key->inode = BPF_CORE_READ(inode, i_ino);
	key->subvolume = symv__subvolume(inode);
	key->size = (__u64)BPF_CORE_READ(inode, i_size);
	key->device = BPF_CORE_READ(inode, i_sb, s_dev);
	key->generation = BPF_CORE_READ(inode, i_generation);
	symv__read_ctime(inode, key);
	key->revision = 0;
	const struct symv_file_id *entry = bpf_map_lookup_elem(&symv_file_ids, key);
	for (__u32 next = 1; next <= SYMV__MAX_REVISIONS; next++) {
		int superseded = entry && (entry->kind & SYMV__SUPERSEDED);
		key->revision = next;
		entry = bpf_map_lookup_elem(&symv_file_ids, key);
		if (!entry && !superseded) {
			key->revision = next - 1;
			return;
		}
	}
	key->revision = SYMV_FILE_UNSTABLE;
}

/* The key of a struct file. */
static __always_inline void symv_get_file_key(const void *file, struct symv_file_key *key)
{
	const struct inode___symv *inode = symv__real_inode(file);
	symv__inode_key(inode, key);
	if (!inode || BPF_CORE_READ(inode, i_writecount.counter) > 0 ||
	    BPF_CORE_READ(inode, i_mapping, i_mmap_writable.counter) > 0)
		key->revision = SYMV_FILE_UNSTABLE;
}

/* Fills both, and returns 1 if the table has the file's ID. Otherwise the ID is all zeros. */
static __always_inline int symv_identify_file(const void *file, struct symv_file_key *key, struct symv_file_id *id)
{
	symv_get_file_key(file, key);
	const struct symv_file_id *known = bpf_map_lookup_elem(&symv_file_ids, key);
	if (known) {
		*id = *known;
		if (id->kind != SYMV_FILE_ID_UNKNOWN && !(id->kind & SYMV__SUPERSEDED))
			return 1;
	}
	__builtin_memset(id, 0, sizeof(*id));
	return 0;
}

#else /* user space */

#include "symvault.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The table. Thread-safe. It needs libbpf, a kernel with BTF, and CAP_BPF with CAP_PERFMON or CAP_SYS_ADMIN. */

struct symv_file_table;

/*
 * Opens the table that is pinned in `dir`, on a bpf file system, or makes it. It lasts until its pins are removed.
 * NULL gives a private table, which is enough to learn the keys of files.
 */
SYMV_API struct symv_error *symv_file_table_create(const char *dir, struct symv_file_table **ret);
SYMV_API void symv_file_table_destroy(struct symv_file_table *table);

/* Enters a file that is open for reading, and gives its key. The ID is unknown if the file is being written. */
SYMV_API struct symv_error *symv_file_table_add(struct symv_file_table *table, int fd, struct symv_file_key *ret_key,
						struct symv_file_id *ret);

/*
 * The ID for a key that a BPF program emitted. If the table lacks it, the file at `path` is entered, in case it is
 * that file; `path` may be NULL. The ID is unknown, which is no error, when the file is gone or has changed.
 */
SYMV_API struct symv_error *symv_file_table_resolve(struct symv_file_table *table, const struct symv_file_key *key,
						    const char *path, struct symv_file_id *ret);

/* The same from a capture that was recorded while the file was mapped, on any machine. */
SYMV_API void symv_capture_resolve_file(const struct symv_capture *capture, const struct symv_file_key *key,
					struct symv_file_id *ret);

/* Stacks taken with BPF_F_STACK_BUILD_ID or BPF_F_USER_BUILD_ID */

/*
 * Locates the frames of one stack, leaf first, up to `count` or the first empty one, and stores how many there were.
 * Where the kernel gave a raw address, `pid` and `time_ns` are used as in struct symv_query.
 */
SYMV_API struct symv_error *symv_locate_bpf_stack(struct symv_capture *capture, const struct bpf_stack_build_id *frames,
						  size_t count, uint32_t pid, uint64_t time_ns,
						  struct symv_location *ret, size_t *ret_count);

/* The stacks of a file: a raw array of struct bpf_stack_build_id, or what `bpftool map dump -j` prints. */
struct symv_bpf_stacks;

/* Later versions add fields at the end. */
struct symv_bpf_stack {
	const struct bpf_stack_build_id *frames;
	size_t frame_count;
	uint64_t id; /* the map's key; in a raw file, or for a key of more than 8 bytes, the position from 0 */
};

/* "-" is standard input. */
SYMV_API struct symv_error *symv_bpf_stacks_create(const char *path, struct symv_bpf_stacks **ret);
SYMV_API void symv_bpf_stacks_destroy(struct symv_bpf_stacks *stacks);
/* NULL past the last. */
SYMV_API const struct symv_bpf_stack *symv_bpf_stacks_get(const struct symv_bpf_stacks *stacks, size_t index);
/* NULL if the file was whole. Otherwise what was cut or damaged; the intact stacks are there. */
SYMV_API const char *symv_bpf_stacks_damage(const struct symv_bpf_stacks *stacks);

#ifdef __cplusplus
}
#endif

#endif
#endif
