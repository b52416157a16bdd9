/* Finds the files of an OBJECT_ELF, OBJECT_VDSO or OBJECT_GIVEN_ELF, and the evidence that they are its own. */
#pragma once

#include "store/store.h"

struct symv_object;

/* Start with all zeros. */
struct object_files {
	struct store_file code;
	struct store_file debug;
	enum symv_evidence evidence;
	/* Why there is no file; or, beside a code file, why its debug file is left unused. */
	enum symv_reason reason;
	bool id_is_shared; /* a file with its build ID has other code */
};

void object_files_release(struct object_files *files);
#define auto_object_files scoped(object_files_release)

/* The file that was mapped. Without `fetch`, debuginfod is not asked. Only a lack of memory is an error. */
must_check struct symv_error *object_find_code_file(const struct symv_object *object, bool fetch,
						    struct object_files *files);
/* After that, the debug file, unless the code file has debug information itself. */
must_check struct symv_error *object_find_debug_file(const struct symv_object *object, struct object_files *files);

/* From the object's file offsets to its files' addresses. After patchelf, a file with the same code has other offsets.
 */
size_t object_files_segment_count(const struct symv_object *object, const struct object_files *files);
struct code_segment object_files_segment(const struct symv_object *object, const struct object_files *files,
					 size_t index);

/* Opens what symv_capture_opts.elf names: a path, or BUILDID:HEX for the file with the most names. */
must_check struct symv_error *given_file_open(struct store *store, const char *name, struct store_file *ret);
/* An object file has no addresses yet: as with other tools, a query is an offset in its first code section. */
uint64_t given_file_base(const struct elf *elf);
