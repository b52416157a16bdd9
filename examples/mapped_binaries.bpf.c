#include "file_event.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct qstr {
	const char *name;
};
struct dentry {
	struct qstr d_name;
};
struct path {
	struct dentry *dentry;
};
struct file {
	struct path f_path;
};
struct vm_area_struct {
	unsigned long vm_start;
	unsigned long vm_end;
	unsigned long vm_flags;
	struct file *vm_file;
};
struct task_struct {
	int tgid;
};
struct bpf_iter_meta {
	void *seq;
};
struct bpf_iter__task_vma {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
	struct vm_area_struct *vma;
};
#pragma clang attribute pop

#define VM_EXEC 4

char LICENSE[] SEC("license") = "Dual MIT/GPL";

SEC("iter/task_vma")
int list_mappings(const struct bpf_iter__task_vma *context)
{
	const struct task_struct *task = context->task;
	const struct vm_area_struct *vma = context->vma;
	if (!task || !vma || !vma->vm_file || !(vma->vm_flags & VM_EXEC))
		return 0;
	struct file_event event = { .pid = (__u64)task->tgid, .start = vma->vm_start, .end = vma->vm_end };
	symv_identify_file(vma->vm_file, &event.key, &event.id);
	bpf_probe_read_kernel_str(event.name, sizeof(event.name),
				  BPF_CORE_READ(vma, vm_file, f_path.dentry, d_name.name));
	bpf_seq_write(context->meta->seq, &event, sizeof(event));
	return 0;
}
