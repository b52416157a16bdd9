/* Reading from a FUSE mount without depending on its server ever answering. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/*
 * In any mount namespace, and without asking the server. NFS passes for FUSE unless the mount table of the caller, or
 * of the process, which may be negative, has it.
 */
bool fuse_serves(uint64_t device, int process);
/* A temporary copy of the file with this O_PATH handle. Gives up when the server is silent for two seconds. */
must_check struct symv_error *fuse_fetch(int handle, uint64_t size, int *ret);

/* Gives an O_PATH handle, or -1 and errno. It runs after a fork, so it must neither allocate nor lock. */
typedef int fuse_path_opener(int folder, const char *path);

/* What the opener gives, or ETIMEDOUT after two seconds. */
int fuse_look_up(fuse_path_opener *opener, int folder, const char *path);
