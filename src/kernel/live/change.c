#include "kernel/live/change.h"

void kernel_changes_release(struct kernel_changes *changes)
{
	for (size_t i = 0; i < changes->count; i++) {
		free(changes->items[i].name);
		bpf_functions_release(&changes->items[i].functions);
	}
	free(changes->items);
	*changes = (struct kernel_changes){ 0 };
}
