/* Each kind of offset has its own type, because mixing them up gives a plausible and wrong name. */
#pragma once

#include <stdint.h>

/* Bytes from the start of a file. */
typedef struct {
	uint64_t value;
} file_offset;

/* An address as an ELF file's own headers, symbols and debug information give it. */
typedef struct {
	uint64_t value;
} elf_vaddr;

/* Bytes from the start of one section of a relocatable file. */
typedef struct {
	uint64_t value;
} section_offset;

/* A position in an object, in the terms that the object's kind sets (model/object.h). */
typedef struct {
	uint64_t value;
} object_offset;

/* An executable PT_LOAD header. A separate debug file cannot stand in for it: its file offsets are not the real ones.
 */
struct code_segment {
	file_offset offset;
	elf_vaddr address;
	uint64_t size;
};
