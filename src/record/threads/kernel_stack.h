/* /proc shows a blocked thread's kernel stack as names, and a capture needs its addresses. */
#pragma once

#include "base/containers/array.h"
#include "base/containers/map.h"
#include "model/sample.h"

/* All zeros is empty. It reads kallsyms when it is first needed, and again for a module that is new to it. */
struct kernel_addresses {
	bool was_read;
	struct map address_of_symbol; /* by a hash of its name and module, and for a repeated name also its size */
	struct map instance_of_module;
	ARRAY(struct frame) frames;
};

void kernel_addresses_release(struct kernel_addresses *addresses);
/* Puts those frames before the sample's own, unless one is in doubt. They last until the next call. */
must_check struct symv_error *kernel_stack_prepend(struct kernel_addresses *addresses, struct span text,
						   struct sample *sample);
