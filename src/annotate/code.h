/* The bytes of an object's code, from the best source that has evidence. */
#pragma once

#include "base/containers/arena.h"
#include "base/containers/array.h"
#include "base/containers/map.h"
#include "disasm/disasm.h"
#include "model/annotation.h"

/* Keeps what was loaded, since the kernel's text takes a while to inflate. All zeros is empty. */
struct code_cache {
	bool hides_folders;   /* of this machine, in remarks */
	struct map of_object; /* to an index into `blobs` */
	ARRAY(struct blob *) blobs;
	struct arena arena;
};

void code_cache_release(struct code_cache *cache);

struct code {
	struct span bytes; /* they last as long as the cache and the capture */
	uint64_t address;
	struct disasm_target target;
	const struct elf *file; /* NULL unless they are a file's, in which `address` then is */
	enum code_origin origin;
	const char *remark;
};

/* Without all `size` bytes, the origin is CODE_NONE. */
must_check struct symv_error *code_find(struct code_cache *cache, const struct symv_location *start, uint64_t size,
					struct code *ret);
