/*
 * Whether two builds, files, machines or boots are the same. Each comparison can also answer that it cannot tell, and
 * its caller decides what that is worth: a name needs IDENTITY_SAME, while a refusal needs IDENTITY_DIFFERENT.
 *
 * build.c compares code by what it holds, file.c by where it is stored, and open_file.c a file on this machine with a
 * recorded one. dumped.c goes by the first page that a core dump holds. machine.c compares machines and boots.
 * version.h tells one state of a file from another, for caches.
 */
#pragma once

#include "base/io/buffer.h"
#include "model/object.h"

struct elf;
struct recording;
struct statx;
struct symv_file_key;

enum identity {
	IDENTITY_UNKNOWN,
	IDENTITY_SAME,
	IDENTITY_DIFFERENT,
};

static inline enum identity identity_from(bool both_known, bool equal)
{
	return !both_known ? IDENTITY_UNKNOWN : equal ? IDENTITY_SAME : IDENTITY_DIFFERENT;
}

/* Builds. */

/* BPF stack maps and old perf.data files pad a short build ID with zeros, to 20 bytes. An empty ID is not known. */
enum identity identity_of_build_ids(struct span a, struct span b);
enum identity identity_of_digests(const struct digest *a, const struct digest *b);
/* Two files of one capture: by build ID and code, or else by all their contents. */
enum identity identity_of_captured_files(const struct object_info *a, const struct object_info *b);

static inline bool build_id_matches(struct span a, struct span b)
{
	return identity_of_build_ids(a, b) == IDENTITY_SAME;
}

/* Whatever is not known is zero. */
struct wanted_build {
	struct span build_id;
	struct digest code_digest;
	struct digest content_digest;
	const struct object_info *mapped; /* what a recording says of where its code is */
	const struct elf *code;           /* its program or library, when a debug file is wanted */
};

/* Whether `file` is the program, the library or a debug file of that build. */
must_check struct symv_error *identity_of_elf(const struct wanted_build *wanted, const struct elf *file,
					      enum identity *ret);

/* Of the ID that Go's linker derives from a program's contents. Zero if the file has none. */
struct digest identity_digest_of_go_build(const struct elf *file);
/* A file that has no GNU build ID in a core dump: by Go's ID, and by where its code is. */
enum identity identity_of_dumped_file(const struct object_info *mapped, const struct elf *file);

/* Files. */

/* By inode and generation alone, since /proc and the kernel's records disagree about devices on overlays. */
enum identity identity_of_inodes(const struct file_key *a, const struct file_key *b);
/* By device too. */
enum identity identity_of_file_keys(const struct file_key *a, const struct file_key *b);
/* The files that two recordings of one machine saw in a mapping. */
enum identity identity_of_mapped_files(const struct object_info *recorded, const struct object_info *beside);
/* A file as a BPF program saw it, and one of a capture. */
enum identity identity_of_bpf_file(const struct symv_file_key *key, const struct object_info *file);
/* An open file, and one that a mapping had. On another device, it may be a view of the same one. */
enum identity identity_of_open_inode(const struct file_key *key, const struct statx *file, int fd);
/* Whether the open file is the very one that was mapped, unchanged. `recording_path` may be NULL. */
enum identity identity_of_open_file(const struct recording *recording, const char *recording_path,
				    const struct object_info *mapped, int fd);

/* One state of a file's contents. It has no padding. */
struct file_version {
	uint64_t device; /* as stat() has it, which overlayfs and btrfs make differ from the mapping's */
	uint64_t inode;
	uint64_t size;
	uint64_t modified_ns; /* since 1970 */
	uint64_t changed_ns;
};

/* Whether one inode holds the same bytes at two times. A rename or a new link moves only `changed_ns`. */
enum identity identity_of_contents(const struct file_version *before, const struct file_version *after);

/* Machines and boots. */

/* Whatever is not known is zero. */
struct boot {
	const char *id;
	const char *kernel_release;
	struct span kernel_build_id;
	uint64_t text_address;
};

/* By host name and kernel release. */
enum identity identity_of_this_machine(const struct recording *recording);
/* By the best that was recorded: the boot ID, the build ID, or the machine. The slide is the caller's to check. */
enum identity identity_of_running_kernel(const struct recording *recording, struct span kernel_build_id,
					 const struct boot *running);
/* By release, build ID and slide, as far as both have them. What differs is described in `difference`. */
enum identity identity_of_boots(const struct boot *a, const struct boot *b, struct buffer *difference);
