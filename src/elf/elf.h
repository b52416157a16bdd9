/* An ELF file of either class and byte order, for any machine. Immutable once created, and thread-safe. */
#pragma once

#include <elf.h>
#include <stdatomic.h>

#include "base/containers/blob.h"
#include "base/cursor.h"
#include "base/hash.h"
#include "base/offsets.h"

struct elf_segment {
	uint32_t type;
	uint32_t flags;
	uint64_t offset;
	uint64_t address;
	uint64_t physical_address;
	uint64_t file_size;
	uint64_t memory_size;
	uint64_t alignment;
};

struct elf_section {
	const char *name; /* "" if unreadable */
	uint32_t type;
	uint32_t link;
	uint32_t info;
	uint64_t flags;
	/* In a relocatable file every allocated section gets an address of its own, above zero, and code comes first.
	 */
	uint64_t address;
	uint64_t offset;
	uint64_t size; /* in the file, so before inflating */
	uint64_t alignment;
	uint64_t entry_size;
};

struct elf {
	char *name; /* for messages */
	struct blob *blob;
	struct span bytes;
	bool is_64;
	bool big_endian;
	uint16_t type;
	uint16_t machine;
	uint32_t flags;
	uint64_t entry;
	struct span build_id; /* empty if there is none */

	struct elf_segment *segments;
	size_t segment_count;
	struct code_segment *code_segments; /* none in a separate debug file */
	size_t code_segment_count;
	struct elf_section *sections; /* by index, the null section included */
	size_t section_count;
	bool debug_only; /* a separate debug file: its code sections hold no bytes */

	uint64_t headers_end;
	struct loaded_section *loaded;
	pthread_mutex_t digest_lock;
	struct digest code_digest; /* once it was asked for */
	atomic_size_t references;
};

static inline bool elf_has_magic(struct span bytes)
{
	return span_starts_with(bytes, ELFMAG);
}

/* Takes its own reference to the blob. An empty, cut or non-ELF file is an error. */
must_check struct symv_error *elf_create(struct blob *blob, const char *name, struct elf **ret);
/* Needs only the ELF header, and leaves out a table that is cut: for a file's first pages, or one that merely runs. */
must_check struct symv_error *elf_create_lenient(struct blob *blob, const char *name, struct elf **ret);
/* The vDSO of this process, which is the running kernel's. NULL if it has none, or none of 64 bits. */
must_check struct symv_error *elf_create_own_vdso(struct elf **ret);
struct elf *elf_ref(struct elf *elf);
void elf_unref(struct elf *elf);
DEFINE_SCOPED(struct elf, elf_unref)
#define auto_elf scoped(elf_unref_scoped)

static inline struct cursor elf_cursor(const struct elf *elf, struct span bytes)
{
	return cursor_over_endian(bytes, elf->big_endian);
}

static inline size_t elf_word_size(const struct elf *elf)
{
	return elf->is_64 ? sizeof(uint64_t) : sizeof(uint32_t);
}

/* The digest of the executable segments, which stripping does not change. Zero if the file does not hold them. */
must_check struct symv_error *elf_code_digest(const struct elf *elf, struct digest *ret);
/* The file's bytes from an address to the end of its section, or of its segment if there are no sections. */
struct span elf_bytes_at(const struct elf *elf, elf_vaddr address);

/* Sections */

/* The first of that name, or NULL. ".debug_x" also finds ".zdebug_x". */
const struct elf_section *elf_section_named(const struct elf *elf, const char *name);
const struct elf_section *elf_section_of_type(const struct elf *elf, uint32_t type);
/* The allocated section that holds the address, or NULL. */
const struct elf_section *elf_section_at(const struct elf *elf, elf_vaddr address);
/* False for NULL, and for a section that is empty or SHT_NOBITS. */
bool elf_section_has_bytes(const struct elf_section *section);
bool elf_section_is_compressed(const struct elf_section *section);
/* Whether it holds the stubs through which imported and indirect functions are called. */
bool elf_section_is_plt(const struct elf_section *section);
/* Whether it has a .debug_info or a .debug_line with bytes. */
bool elf_has_dwarf(const struct elf *elf);
/* Whether the gold linker made it. */
bool elf_is_from_gold(const struct elf *elf);
/* Whether its linker relocated a discarded section as if it were at zero, so that code far into it looks live. */
bool elf_keeps_discarded_offsets(const struct elf *elf);

/* The bytes as they are in the file. Empty for NULL, for SHT_NOBITS, and if any of them are missing. */
struct span elf_section_raw(const struct elf *elf, const struct elf_section *section);
/* A string table up to its last NUL, so that no lookup in it has to search for one. */
struct span elf_section_strings(const struct elf *elf, const struct elf_section *section);
/*
 * The contents, inflated and (for the unallocated sections of a relocatable file) relocated on first use. They live as
 * long as the file. Empty for NULL and for SHT_NOBITS.
 */
must_check struct symv_error *elf_section_data(const struct elf *elf, const struct elf_section *section,
					       struct span *ret);
/* The size that its contents have or claim. Zero if they cannot be had. */
uint64_t elf_section_data_size(const struct elf *elf, const struct elf_section *section);
struct inflater;
/* Gives NULL unless the contents have yet to be inflated, and can be in pieces. */
must_check struct symv_error *elf_section_inflater(const struct elf *elf, const struct elf_section *section,
						   struct inflater **ret);
/* Loads several at once, largest first; NULL entries are skipped. elf_section_data() reports any failure. */
void elf_sections_preload(const struct elf *elf, const struct elf_section *const *sections, size_t count,
			  unsigned int threads);

/* Links to other files */

/* .gnu_debuglink: a file name, and the CRC-32 of that file. */
bool elf_debuglink(const struct elf *elf, const char **ret_name, uint32_t *ret_crc);
uint32_t elf_debuglink_crc(const struct elf *elf);
/* .gnu_debugaltlink: the path and build ID of a file that dwz shares. */
bool elf_debugaltlink(const struct elf *elf, const char **ret_path, struct span *ret_build_id);
