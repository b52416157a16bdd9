/* Inode evidence, for a file that was recorded without a build ID. */
#pragma once

#include "model/object.h"

struct symv_capture;

/* Whether the open file is the very one that the object describes, and has not changed since it was mapped. */
bool is_same_file(const struct symv_capture *capture, const struct object_info *info, int fd);
