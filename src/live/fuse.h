/* Reading from a FUSE mount without depending on its server ever answering. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* By the mount tables of the process, which may be negative, and of the caller. The server is not asked. */
bool fuse_serves(uint64_t device, int process);
/* A temporary copy of the file with this O_PATH handle. Gives up when the server is silent for two seconds. */
must_check struct symv_error *fuse_fetch(int handle, uint64_t size, int *ret);
