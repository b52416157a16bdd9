/* The other files that debug information refers to. One that is missing is a loss, and gives NULL. */
#pragma once

#include "dwarf/entries/unit.h"

must_check struct symv_error *find_supplement(struct dwarf *dwarf, struct debug_file **ret);

/* Opens the unit that a skeleton stands for, from the .dwp or its .dwo. Leaves ret->file NULL if there is none. */
must_check struct symv_error *open_split_unit(const struct unit *skeleton, struct linked_file *link,
					      struct abbrev_table *abbrevs, struct unit *ret);
