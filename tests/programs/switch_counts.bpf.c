/* Counts the stacks at which threads stop running, in two maps that are laid out as bcc's tools have them. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct key {
	__u64 time_ns;
	__u32 pid;
	int kernel_stack_id;
	int user_stack_id;
	char name[20];
};

struct {
	__uint(type, BPF_MAP_TYPE_STACK_TRACE);
	__uint(max_entries, 4096);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, 24 * sizeof(__u64));
} stack_traces SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 256);
	__type(key, struct key);
	__type(value, __u64);
} counts SEC(".maps");

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("tracepoint/sched/sched_switch")
int on_switch(void *context)
{
	struct key key = { .time_ns = bpf_ktime_get_ns(), .pid = (__u32)(bpf_get_current_pid_tgid() >> 32) };
	__u64 one = 1;
	bpf_get_current_comm(key.name, sizeof(key.name));
	if (key.name[0] != 'z') /* as kernel_calls.c names a thread that naps */
		return 0;
	key.kernel_stack_id = (int)bpf_get_stackid(context, &stack_traces, 0);
	key.user_stack_id = (int)bpf_get_stackid(context, &stack_traces, BPF_F_USER_STACK);
	bpf_map_update_elem(&counts, &key, &one, BPF_NOEXIST);
	return 0;
}
