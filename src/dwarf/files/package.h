/* A .dwp: the .dwo files of a program joined into one, in GNU's version 2 or DWARF 5's format. */
#pragma once

#include "dwarf/files/file.h"

bool is_package(const struct elf *elf);
/* What the unit's own .dwo would hold. Leaves `ret` alone if the package lacks the unit. */
must_check struct symv_error *package_extract(const struct debug_file *package, uint64_t id, struct debug_file **ret);
