/* What the fuzz targets share. Each target is one file that defines fuzz_one(). */
#pragma once

#include "base/containers/blob.h"
#include "base/naming.h"
#include "elf/elf.h"

void fuzz_one(struct span input);

/* Whether the call succeeded. Bad input may fail, but only with a message. */
bool succeeded(struct symv_error *err);
struct blob *fuzz_blob(struct span bytes);
/* The path of an in-memory file with these bytes. Each slot holds one file, until its next use. */
const char *fuzz_file(size_t slot, struct span bytes);
/* Moves what precedes the next line of "%%" out of `rest`, for targets that take several files. */
struct span fuzz_next_part(struct span *rest);

enum {
	FUZZ_ADDRESSES = 96
};

/* Ascending addresses from all over the file's code. Returns their count. */
size_t fuzz_addresses(const struct elf *elf, elf_vaddr ret[static FUZZ_ADDRESSES]);

/* These read every string of the answers, so that the sanitizers see a bad one. */
void fuzz_read_namings(const struct naming *namings, size_t count);
void fuzz_resolve(const struct symv_capture_opts *sources, const uint64_t *addresses, size_t count);
/* A whole report, in a format that depends on the input. */
void fuzz_report(struct span recording);
