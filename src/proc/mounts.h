/* Reaching the kernel's own file systems. What these mount is in no one's view, and goes with its descriptor. */
#pragma once

#include <stdbool.h>

/* Each gives a descriptor, or -1 and errno. */

/* The root of tracefs. With `may_mount`, also where the machine has not mounted it. */
int live_open_tracefs(bool may_mount);
/* The kernel's own file, even where a copy is mounted over it, if privileges allow. */
int live_open_unfrozen_kallsyms(void);

bool live_kallsyms_is_frozen(void);
