/* Where a capture's bytes go: a file under its final name, or a pipe, socket, FIFO or device. */
#pragma once

#include "base/error.h"
#include "base/span.h"

struct destination {
	int fd;
	char *name;    /* for messages */
	char *created; /* the path of a regular file that we made */
	char *backup;  /* where the earlier one went */
	bool can_stall;
	_Atomic uint64_t size;
	_Atomic bool writing;
	/* Once this is set, a receiver that takes nothing for long, or until that descriptor is readable, is given up.
	 */
	_Atomic bool impatient;
	int interrupt;
};

#define DESTINATION_NONE ((struct destination){ .fd = -1, .interrupt = -1 })

/*
 * Opens anything but a regular file. A FIFO waits for its reader, or for `interrupt` to be readable. For "-", the
 * standard descriptors that led there are pointed elsewhere, so that nothing else can get into the stream.
 */
must_check struct symv_error *destination_prepare(const char *path, int interrupt, struct destination *ret);
/* Makes the regular file, if it is one. An earlier one is kept as PATH.old, where only a capture is replaced. */
must_check struct symv_error *destination_create(struct destination *destination);
/* Removes the new file, and puts the earlier one back. */
void destination_undo(struct destination *destination);
must_check struct symv_error *destination_close(struct destination *destination);
void destination_release(struct destination *destination);

must_check struct symv_error *destination_write(struct destination *destination, struct span bytes);
