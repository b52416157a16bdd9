/* A private, unchanging /proc/kallsyms, for tools that fail when two reads of it differ. */
#pragma once

#include "base/containers/blob.h"

/* Takes the consistent table to freeze. Call it before the fork. */
must_check struct symv_error *freeze_prepare(struct blob **ret_table);
/* Moves the caller into a new mount namespace with that table. Safe between fork and exec. Gives 0 or an errno. */
must_check int freeze_enter(const struct blob *table);
/* The error for what freeze_enter() gave. */
error_maker struct symv_error *freeze_error(int errnum);

/* Gives the calling process, which must have one thread, the live file back. Does nothing if it is not frozen. */
must_check struct symv_error *freeze_leave(void);
