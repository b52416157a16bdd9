/* Finding a path in another process's view, without depending on any FUSE server that is on the way. */
#pragma once

#include <stdbool.h>

/*
 * An O_PATH handle, or -1 and errno, for a path that stays inside the folder `root`, symbolic links included.
 * ETIMEDOUT means that a server was silent.
 */
int live_open_in_root(int root, const char *path);
/* The root folder of a task, or -1. */
int live_root_open(int task);
bool live_is_on_fuse(int handle);
