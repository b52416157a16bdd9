/*
 * The identity of a mapped ELF file. The file is only ever read, never mapped, so nothing that happens to it can
 * raise a signal; and only the parts that are needed, into a copy with holes.
 */
#pragma once

#include "proc/mapped_file.h"

/* All zeros is an empty one. */
struct live_image {
	struct elf *elf;         /* NULL if no ELF file holds the mapping */
	struct blob *sparse;     /* the ELF file's size, with zeros for what was not read */
	struct digest digest;    /* of what was read */
	struct object_info info; /* its kind, build ID, size, segments and place */
};

void live_image_release(struct live_image *image);

typedef struct symv_error *live_range_visitor(void *context, file_offset start, uint64_t size);

struct live_image_request {
	int fd;
	uint64_t file_size;
	const struct live_mapping *mapping; /* picks an ELF file that is inside another file, such as a zip */
	/* Given the headers, says what else to read. May be NULL. */
	struct symv_error *(*list_more)(struct blob *sparse, const char *name, live_range_visitor *visit,
					void *context);
};

/* The errors of this file's functions do not name the file. */
must_check struct symv_error *live_image_read(const struct live_image_request *request, struct live_image *ret);

/* Called after each piece of a long read. */
typedef struct symv_error *live_piece_visitor(void *context, struct span piece);

/* Fails if the file ends early. */
must_check struct symv_error *live_read_pieces(int fd, uint64_t offset, uint64_t size, live_piece_visitor *visit,
					       void *context);

struct live_digest_request {
	int fd;
	bool whole_file;              /* and not its code alone */
	struct blob *bytes;           /* the file's, if they have been read already */
	live_piece_visitor *progress; /* may be NULL */
	void *context;
	/* Shown the bytes of each executable segment in order, with their offset in the ELF file. May be NULL. */
	void (*on_code)(void *code_context, size_t segment, uint64_t offset, struct span piece);
	void *code_context;
};

/* Fills the digests of its info. */
must_check struct symv_error *live_image_digest(struct live_image *image, const struct live_digest_request *request);

/*
 * The separate debug file that goes with the image, if it is next to it or, with `in_system_folders`, under
 * /usr/lib/debug of that root. The handle stays negative if there is none.
 */
void live_image_find_debug_file(const struct live_image *image, int root, struct span path, bool in_system_folders,
				struct live_file *ret);

/* Whether a process with its vDSO at this address has the same one as the caller. */
bool live_vdso_is_ours(const struct live_mapping *mapping);
/* The vDSO's bytes, and what they say. `process` may be negative if it is ours. */
must_check struct symv_error *live_vdso_read(int process, const struct live_mapping *mapping, struct live_image *ret);
