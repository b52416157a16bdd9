/* What user space passes to the BPF program that computes a descriptor's key. */
#pragma once

#include "symvault.bpf.h"

struct file_key_request {
	__u32 fd;
	__s32 guarded;
	struct symv_file_key key;
};
