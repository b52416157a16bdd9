#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "profiler.h"

struct {
	__uint(type, BPF_MAP_TYPE_STACK_TRACE);
	__uint(map_flags, BPF_F_STACK_BUILD_ID);
	__uint(max_entries, PROFILER_MAX_STACKS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, PROFILER_MAX_DEPTH * sizeof(struct bpf_stack_build_id));
} stacks SEC(".maps");

/* By stack ID. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, PROFILER_MAX_STACKS);
	__type(key, __u32);
	__type(value, __u64);
} counts SEC(".maps");

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("perf_event")
int on_sample(void *context)
{
	/* A failure is a negative number, which is past the end of `counts`. */
	__u32 stack = (__u32)bpf_get_stackid(context, &stacks, BPF_F_USER_STACK);
	__u64 *count = bpf_map_lookup_elem(&counts, &stack);
	if (count)
		__sync_fetch_and_add(count, 1);
	return 0;
}
