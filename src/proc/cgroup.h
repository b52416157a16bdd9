/* Control groups, as folders. */
#pragma once

#include "base/error.h"

/* By its folder, or by the path that /proc/PID/cgroup shows. */
must_check struct symv_error *live_cgroup_open(const char *path, int *ret);
