/* What exec_tracer and mapped_binaries send from the kernel to user space. */
#pragma once

#include <symvault.bpf.h>

struct file_event {
	struct symv_file_key key;
	struct symv_file_id id;
	__u64 pid;
	__u64 start; /* of the mapping */
	__u64 end;
	char name[128];
};
