/* Inflating sections, and whole files such as modules. The errors do not name the file. */
#pragma once

#include "base/containers/blob.h"

enum compression {
	COMPRESSION_NONE,
	COMPRESSION_ZLIB,
	COMPRESSION_ZSTD,
	COMPRESSION_GZIP,
	COMPRESSION_XZ,
};

/* By the magic number of a gzip, xz or zstd file. */
enum compression compression_of(struct span bytes);

/* The most that so many bytes may inflate to. */
uint64_t inflate_limit(size_t compressed_size);
error_maker struct symv_error *error_inflate_limit(void);

/* For zlib, zstd or no compression, where the size is known. */
must_check struct symv_error *inflate_exactly(enum compression compression, struct span input, uint8_t *output,
					      size_t size);
/* A gzip, xz or zstd file. */
must_check struct symv_error *inflate_file(struct span input, struct blob **ret);
