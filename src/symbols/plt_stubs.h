/* The machine code of PLT stubs. */
#pragma once

#include "base/containers/array.h"
#include "elf/elf.h"

struct plt_stub {
	uint64_t start;
	uint64_t end;
	uint64_t slot; /* the address of the GOT entry that it jumps through */
};

typedef ARRAY(struct plt_stub) stub_list;

/* Appends the stubs of one section; none for a machine whose stubs are not known. False without memory. */
must_check bool plt_decode(const struct elf *elf, const struct elf_section *section, stub_list *ret);
