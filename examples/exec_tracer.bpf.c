#include "file_event.h"

struct linux_binprm {
	void *file;
	const char *filename;
} __attribute__((preserve_access_index));

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} events SEC(".maps");

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* The arguments are the task, its earlier pid, and the binprm. */
SEC("tp_btf/sched_process_exec")
int on_exec(const __u64 *arguments)
{
	const struct linux_binprm *bprm = (const void *)arguments[2];
	struct file_event event = { .pid = bpf_get_current_pid_tgid() >> 32 };
	symv_identify_file(bprm->file, &event.key, &event.id);
	bpf_probe_read_kernel_str(event.name, sizeof(event.name), bprm->filename);
	bpf_ringbuf_output(&events, &event, sizeof(event), 0);
	return 0;
}
