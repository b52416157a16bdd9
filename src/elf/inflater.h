/* Inflating a section piece by piece, so that a reader can stop early and need not keep what it has passed. */
#pragma once

#include "elf/compression.h"

struct inflater;

/* Gives NULL for zlib data where ISA-L is missing: libdeflate only inflates whole. */
must_check struct symv_error *inflater_create(enum compression compression, struct span input, struct inflater **ret);
void inflater_destroy(struct inflater *inflater);

/* False unless the data has that many more bytes. */
must_check bool inflater_read(struct inflater *inflater, uint8_t *output, size_t size);
/* False unless the data ends here, and its checksum holds. */
must_check bool inflater_finish(struct inflater *inflater);
/* The part of the input that has been used since the last call. */
struct span inflater_take_used(struct inflater *inflater);
