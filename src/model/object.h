/* An object is code with an identity. A path is only a hint. */
#pragma once

#include "base/containers/blob.h"
#include "base/hash.h"
#include "base/offsets.h"

/* Each source numbers its own objects. A mapping can use a number before the object is described. */
typedef uint32_t object_id;
#define OBJECT_NONE ((object_id)0)

/* The values are stored in captures. After each kind is what its object_offset means. */
enum object_kind {
	OBJECT_UNDESCRIBED = 0, /* mapped, but the recording ends before it says more */
	OBJECT_ELF = 1,         /* a file offset */
	OBJECT_VDSO = 2,        /* a file offset */
	OBJECT_KERNEL = 3,      /* the run-time address minus `base`, as for the next three */
	OBJECT_MODULE = 4,
	OBJECT_BPF = 5,         /* one function of a program, or a BPF trampoline */
	OBJECT_KERNEL_STUB = 6, /* an ftrace trampoline or a kprobe page */
	OBJECT_PERF_MAP = 7,    /* the address itself */
	OBJECT_JITDUMP = 8,     /* an offset in the jitdump file, inside a load record's code */
	OBJECT_NAMES = 9,       /* nothing: it is never mapped, and only holds a shrunk capture's table */
	OBJECT_GIVEN_ELF = 10,  /* a virtual address of the file; never in a capture */
};

/* A file as perf events and /proc/PID/maps see it. A zero inode is "not known". */
struct file_key {
	uint32_t major;
	uint32_t minor;
	uint64_t inode;
	uint64_t generation;
};

/* Whatever is not known is zero. */
struct object_info {
	enum object_kind kind;
	/* A path; a module's name; or kallsyms's name for BPF code and stubs, which covers the whole mapping. */
	const char *name;
	const char *owner; /* of a stub, as kallsyms tags it: "__builtin__ftrace" */
	struct span build_id;

	struct digest content_digest; /* of the whole file: the identity of one without a build ID */
	struct digest code_digest;    /* of its executable segments: tells apart two files with one build ID */
	struct file_key key;
	uint64_t size;
	uint64_t changed_ns; /* the file's ctime */
	const struct code_segment *segments;
	size_t segment_count;
	file_offset embedded_at; /* where the ELF file starts inside the mapped one, such as a zip */
	struct {
		file_offset offset;
		uint64_t size;
	} widest_mapping; /* where the segments are not known; never so in a capture */

	bool has_first_page;    /* in a core dump, which gave the segments; never so in a capture */
	struct digest go_build; /* of the Go build ID in that page */

	uint64_t base;      /* the run-time address of offset zero, for kernel code */
	const char *anchor; /* the kernel symbol that is at `base`: "_text" or "_stext" */

	bool end_unwatched;  /* kernel code that can have been unloaded unseen; never so in a capture */
	uint64_t created_ns; /* of a perf map, which says nothing of earlier times; zero in a capture */

	object_id same_contents_as; /* the contents are stored once, with that object */
	enum symv_reason missed;    /* the object can never be named, for this reason */
	const char *missed_detail;  /* why it, or its contents, could not be captured; for people */
};

/* The bytes that can come with an object. The values are stored in captures. */
enum content_kind {
	CONTENT_FILE = 0,       /* the ELF file, perf map or jitdump */
	CONTENT_DEBUG_FILE = 1, /* a separate debug file that only the process could reach */
	CONTENT_SYMBOLS = 2,    /* the object's lines of /proc/kallsyms */
	CONTENT_SECTIONS = 3,   /* a module's section addresses, as text */
	CONTENT_LINES = 4,      /* a BPF function's BTF name and source lines */
	CONTENT_TEXT = 5,       /* kernel code, with its addresses */
	CONTENT_NAMES = 6,      /* of a shrunk capture: what each of its frames stands for */
	CONTENT_KIND_COUNT
};

/* Gives contents on demand, so that what no address needs is never read. Thread-safe. */
struct content_source {
	struct symv_error *(*load)(struct content_source *source, object_id object, enum content_kind kind,
				   struct blob **ret);
};

/* Exactly one of `blob` and `source` is set. A sink that keeps the blob takes its own reference. */
struct content {
	struct blob *blob;
	struct content_source *source; /* outlives the sink */
	object_id object;              /* the source's number for it */
};

static inline bool content_present(const struct content *content)
{
	return content->blob || content->source;
}

/* A new reference, or NULL if the content is not present. */
must_check struct symv_error *content_load(const struct content *content, enum content_kind kind, struct blob **ret);

static inline bool object_is_kernel_code(enum object_kind kind)
{
	return kind >= OBJECT_KERNEL && kind <= OBJECT_KERNEL_STUB;
}

/* False if no segment holds it. */
bool segments_address_of(const struct code_segment *segments, size_t count, file_offset offset, elf_vaddr *ret);
bool segments_offset_of(const struct code_segment *segments, size_t count, elf_vaddr address, file_offset *ret);
