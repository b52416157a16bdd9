/* Where functions start and end, by the unwind table that even a stripped file keeps. */
#pragma once

#include "elf/elf.h"

struct function_bounds {
	const struct elf *elf;
	uint64_t base;    /* the address of .eh_frame_hdr */
	struct span rows; /* empty without a usable table */
};

/* `elf` may be NULL. */
struct function_bounds function_bounds_of(const struct elf *elf);
/* The start of the first function above the address, or UINT64_MAX. */
uint64_t function_start_after(const struct function_bounds *bounds, uint64_t address);
/* The start of the last function at or below the address, or zero. */
uint64_t function_start_before(const struct function_bounds *bounds, uint64_t address);
/* The size of the function that starts at the address, or zero. */
uint64_t function_size_at(const struct function_bounds *bounds, uint64_t address);
