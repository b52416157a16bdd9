#include "stack/runtime.h"

#include "stack/go/frames.h"

static const struct runtime *const runtimes[] = {
	&go_runtime,
};

const struct runtime *runtime_of_file(const struct elf *elf)
{
	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++) {
		if (runtimes[i]->is_in_file(elf))
			return runtimes[i];
	}
	return NULL;
}
