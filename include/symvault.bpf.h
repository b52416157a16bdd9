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
 * The table is three maps that libbpf pins by name. Give `symvault build-id --watch --pin DIR` or
 * symv_file_table_create() the folder that is your object's pin_root_path, by default /sys/fs/bpf. Either side may
 * start first.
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

/* A bit of `kind` inside the table, on a first revision that is over. Callers never see it. */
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

/* A file, whatever it holds. */
struct symv__inode {
	__u64 inode;
	__u64 subvolume;
	__u32 device;
	__u32 generation;
};

struct symv__version {
	struct symv_file_key key;
	__u64 modified_ns;
};

/* The last key of each file that nobody has opened for writing since. It outlasts a rename, unlink or chmod. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, SYMV_FILE_TABLE_ENTRIES);
	__type(key, struct symv__inode);
	__type(value, struct symv__version);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} symv_file_keys SEC(".maps") __weak;

/*
 * What must never be evicted, or a key could repeat. Each file has two places in each array, chosen by a hash. Sharing
 * both with other files can give it a new revision for nothing, but never an old one again.
 */
struct symv__writes {
	__u8 has_key[1 << 20]; /* by inode */
	__u32 counts[1 << 17]; /* by version: the writes that ctime may have missed */
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct symv__writes);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} symv_writes SEC(".maps") __weak;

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
	struct timespec64___symv i_mtime;   /* before Linux 6.7 */
	struct timespec64___symv __i_mtime; /* NOLINT(bugprone-reserved-identifier): until 6.10 */
	__s64 i_mtime_sec;
	__u32 i_mtime_nsec;
	unsigned int i_nlink;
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
	SYMV__REVISION_BASE = 16,              /* programs that were built with version 0.1 make up lower ones */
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

static __always_inline __u64 symv__modified_ns(const struct inode___symv *inode)
{
	const __u64 second = 1000000000;
	if (bpf_core_field_exists(inode->i_mtime_sec))
		return (__u64)BPF_CORE_READ(inode, i_mtime_sec) * second + BPF_CORE_READ(inode, i_mtime_nsec);
	if (bpf_core_field_exists(inode->__i_mtime))
		return (__u64)BPF_CORE_READ(inode, __i_mtime.tv_sec) * second +
		       (__u64)BPF_CORE_READ(inode, __i_mtime.tv_nsec);
	return (__u64)BPF_CORE_READ(inode, i_mtime.tv_sec) * second + (__u64)BPF_CORE_READ(inode, i_mtime.tv_nsec);
}

/* All but the revision. */
static __always_inline void symv__read_version(const struct inode___symv *inode, struct symv_file_key *key)
{
	key->inode = BPF_CORE_READ(inode, i_ino);
	key->subvolume = symv__subvolume(inode);
	key->size = (__u64)BPF_CORE_READ(inode, i_size);
	key->device = BPF_CORE_READ(inode, i_sb, s_dev);
	key->generation = BPF_CORE_READ(inode, i_generation);
	symv__read_ctime(inode, key);
	key->revision = 0;
}

static __always_inline struct symv__inode symv__inode_of(const struct symv_file_key *key)
{
	return (struct symv__inode){
		.inode = key->inode,
		.subvolume = key->subvolume,
		.device = key->device,
		.generation = key->generation,
	};
}

static __always_inline __u64 symv__mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 29;
}

static __always_inline __u64 symv__inode_hash(const struct symv_file_key *key)
{
	return symv__mix(symv__mix(symv__mix(0, key->inode), key->subvolume),
			 (__u64)key->device << 32 | key->generation);
}

static __always_inline __u64 symv__version_hash(const struct symv_file_key *key)
{
	return symv__mix(symv__mix(symv__inode_hash(key), (__u64)key->ctime_seconds), key->ctime_nanoseconds);
}

/* Place 0 or 1 of a hash, in an array of struct symv__writes. */
#define SYMV__PLACE(array, hash, place) (array)[((hash) >> 32 * (place)) & (sizeof(array) / sizeof(*(array)) - 1)]

static __always_inline struct symv__writes *symv__get_writes(void)
{
	__u32 only = 0;
	return bpf_map_lookup_elem(&symv_writes, &only);
}

/* ctime moves once a clock tick at most, and not at all for some writes through a mapping. The owner counts those. */
static __always_inline __u32 symv__revision(const struct symv__writes *writes, const struct symv_file_key *key)
{
	__u64 hash = symv__version_hash(key);
	__u32 first = SYMV__PLACE(writes->counts, hash, 0), second = SYMV__PLACE(writes->counts, hash, 1);
	return first && second ? SYMV__REVISION_BASE + (first < second ? first : second) : 0;
}

static __always_inline int symv__is_writable(const struct inode___symv *inode)
{
	return BPF_CORE_READ(inode, i_writecount.counter) > 0 ||
	       BPF_CORE_READ(inode, i_mapping, i_mmap_writable.counter) > 0;
}

/* Takes the file's last key, if the table has its ID and only its names or attributes have changed since. */
static __always_inline void symv__keep_last_key(const struct inode___symv *inode, struct symv_file_key *key)
{
	struct symv__inode which = symv__inode_of(key);
	const struct symv__version *last = bpf_map_lookup_elem(&symv_file_keys, &which);
	if (!last || last->key.size != key->size || last->modified_ns != symv__modified_ns(inode))
		return;
	/* An entry that is evicted meanwhile is given to another file at once. */
	struct symv_file_key kept = last->key;
	const struct symv_file_id *id = bpf_map_lookup_elem(&symv_file_ids, &kept);
	if (id && id->kind != SYMV_FILE_ID_UNKNOWN && symv__inode_hash(&kept) == symv__inode_hash(key))
		*key = kept;
}

/* The key of a struct file. */
static __always_inline void symv_get_file_key(const void *file, struct symv_file_key *key)
{
	const struct inode___symv *inode = symv__real_inode(file);
	struct symv__writes *writes = symv__get_writes();
	symv__read_version(inode, key);
	if (!inode || !writes) {
		key->revision = SYMV_FILE_UNSTABLE;
		return;
	}
	__u64 hash = symv__inode_hash(key);
	if (!SYMV__PLACE(writes->has_key, hash, 0) || !SYMV__PLACE(writes->has_key, hash, 1))
		SYMV__PLACE(writes->has_key, hash, 0) = SYMV__PLACE(writes->has_key, hash, 1) = 1;
	key->revision = symv__revision(writes, key);
	symv__keep_last_key(inode, key);
	/* The hooks of version 0.1 leave only this mark of a write. */
	const struct symv_file_id *entry = bpf_map_lookup_elem(&symv_file_ids, key);
	if (symv__is_writable(inode) || (entry && (entry->kind & SYMV__SUPERSEDED)))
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

/* Stacks */

enum symv_bpf_stack_flags {
	/* The frames are 64-bit addresses, as in an ordinary stack map, and not struct bpf_stack_build_id. */
	SYMV_BPF_STACK_ADDRESSES = 1 << 0,
	/* The time is from bpf_ktime_get_boot_ns(), like bpftrace's nsecs, and not from bpf_ktime_get_ns(). */
	SYMV_BPF_STACK_BOOTTIME = 1 << 1,
	/* The first kernel frame is a return address too, as when an fentry or raw tracepoint program took the stack.
	 */
	SYMV_BPF_STACK_AT_CALL = 1 << 2,
};

/*
 * Locates the frames of one stack, leaf first, up to `count` or the first empty one, and stores how many there were.
 * A kernel stack may be followed by its user stack. For an address, `pid` and `time_ns` are used as in struct
 * symv_query. In a live process that may have run another program there, it is SYMV_REASON_UNVERIFIED.
 */
SYMV_API struct symv_error *symv_locate_bpf_frames(struct symv_capture *capture, const void *frames, size_t count,
						   uint32_t pid, uint64_t time_ns, uint32_t flags,
						   struct symv_location *ret, size_t *ret_count);
/* The same without flags, for stacks that were taken with BPF_F_STACK_BUILD_ID or BPF_F_USER_BUILD_ID. */
SYMV_API struct symv_error *symv_locate_bpf_stack(struct symv_capture *capture, const struct bpf_stack_build_id *frames,
						  size_t count, uint32_t pid, uint64_t time_ns,
						  struct symv_location *ret, size_t *ret_count);

/* The stacks of a file: a stack map's raw values, or what `bpftool map dump` or `bpftrace -f json` prints. */
struct symv_bpf_stacks;

/* A record's kernel and user stacks are two of these, with one `id`. What is unknown is zero. Later versions add
 * fields. */
struct symv_bpf_stack {
	const struct bpf_stack_build_id *frames; /* a plain address has the status BPF_STACK_BUILD_ID_IP */
	size_t frame_count;
	uint64_t id; /* the stack map's key; in a raw file, for a longer key, or for a record, the position from 0 */
	uint64_t time_ns;
	uint64_t count; /* the number that the record holds */
	uint32_t pid;
	uint32_t flags; /* for symv_locate_bpf_frames() */
};

struct symv_bpf_stacks_opts {
	size_t size;
	const char *path; /* "-", the default, is standard input */
	const char *key;  /* what the first fields of bpftrace's keys are, as in "pid,nsecs" */
};

SYMV_API struct symv_error *symv_bpf_stacks_create_with(const struct symv_bpf_stacks_opts *opts,
							struct symv_bpf_stacks **ret);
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
