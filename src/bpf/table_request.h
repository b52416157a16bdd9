/* What user space passes to the BPF program that computes a descriptor's key. */
#pragma once

#include "symvault.bpf.h"

struct file_key_request {
	__u64 fd;
	struct symv_file_key key;
};
