/* The notes and the memory of a core dump, as the kernel and gdb write it for x86-64 and arm64. */
#pragma once

#include "base/containers/array.h"
#include "elf/elf.h"

/* One mapping of the process. gdb leaves out those of which it dumps nothing. */
struct core_region {
	uint64_t start;
	uint64_t size;
	struct span bytes; /* from its start, as far as they were dumped and the file holds them */
	bool is_executable;
};

struct core_mapped_file {
	uint64_t start;
	uint64_t size;
	file_offset offset;
	const char *path;
};

struct core_thread {
	uint32_t tid;
	uint16_t signal;       /* the process's: each thread repeats it */
	struct span registers; /* the machine's elf_gregset_t */
};

struct core_file {
	struct elf *elf;
	ARRAY(struct core_region) regions;    /* by address */
	ARRAY(struct core_mapped_file) files; /* by address */
	ARRAY(struct core_thread) threads;    /* the one that took the signal is first */
	uint32_t pid;
	struct span comm;
	struct span arguments;   /* their first 80 bytes */
	struct span signal_info; /* the first thread's siginfo_t */
	struct span auxiliary_vector;
	uint64_t whole_size; /* as its headers promise it */
	const char *damage;  /* other than being cut; NULL if there is none */
};

/* `ret` starts zeroed, and needs releasing even after a failure. */
must_check struct symv_error *core_file_parse(struct blob *blob, const char *name, struct core_file *ret);
void core_file_release(struct core_file *core);

/* NULL if there is none. */
const struct core_region *core_region_at(const struct core_file *core, uint64_t address);
/* The dumped bytes from the address to the end of its region. */
struct span core_bytes_at(const struct core_file *core, uint64_t address);
/* Gives how many bytes it has read, up to the first that was not dumped. */
size_t core_read(const struct core_file *core, uint64_t address, void *ret, size_t size);
/* The value for a type such as AT_ENTRY, or zero. */
uint64_t core_auxiliary_value(const struct core_file *core, uint64_t type);
