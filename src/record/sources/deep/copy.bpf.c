/*
 * Runs in the interrupt that takes a sample. It sends the pages of the user stack that the sample itself lacks, and the
 * frames of an interpreter.
 */
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "record/sources/deep/layout.h"
#include "stack/python/copy.bpf.h"

#define KERNEL_TYPE __attribute__((preserve_access_index))
#define KEEP_SAMPLE 1
#define RESERVE_TRIES 4

/* Offsets in the structs of Go's runtime. A wrong one leads to other pages, which no walk then reads. */
enum {
	G_STACK_LOW = 0,
	G_STACK_HIGH = 8,
	G_M = 48,
	G_SAVED_STACK_POINTER = 56,
	M_CURRENT_G_LEAST = 176,
	M_CURRENT_G_MOST = 208,
};

struct mm_struct {
	unsigned long start_stack;
	struct {
		void *vdso;
	} KERNEL_TYPE context;
} KERNEL_TYPE;

struct upid {
	int nr;
} KERNEL_TYPE;

struct pid {
	unsigned int level;
	struct upid numbers[1];
} KERNEL_TYPE;

struct task_struct {
	struct mm_struct *mm;
	struct pid *thread_pid;
} KERNEL_TYPE;

struct thread_struct___x86 {
	unsigned long fsbase;
} KERNEL_TYPE;

struct task_struct___x86 {
	struct thread_struct___x86 thread;
} KERNEL_TYPE;

struct thread_struct___arm64 {
	struct {
		unsigned long tp_value;
	} KERNEL_TYPE uw;
} KERNEL_TYPE;

struct task_struct___arm64 {
	struct thread_struct___arm64 thread;
} KERNEL_TYPE;

/* With the members of both machines. */
struct pt_regs {
	unsigned long sp;
	unsigned long orig_ax;
	unsigned long di;
	int syscallno;
	unsigned long orig_x0;
} KERNEL_TYPE;

struct perf_sample_data {
	__u64 sample_flags;
	__u64 time;
} KERNEL_TYPE;

struct bpf_perf_event_data_kern {
	struct perf_sample_data *data;
} KERNEL_TYPE;

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} symv_pages SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct deep_shared));
} symv_shared SEC(".maps");

/* It has an entry for each CPU. An array of the kind that is made for this allows none so large. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct piece_writer));
} symv_writers SEC(".maps");

struct copying {
	struct deep_origin origin;
	__u64 stack_pointer;
	__u64 first_page;
	__u64 sampled_end; /* of the sample's own copy, which also ends at a page that was never touched */
	__u64 sent;
};

static __always_inline bool is_x86(void)
{
	return bpf_core_field_exists(((struct pt_regs *)0)->orig_ax);
}

static __always_inline bool is_in_map_call(const struct pt_regs *registers, __u64 bpf_call_number)
{
	__u64 number = is_x86() ? registers->orig_ax : (__u64)registers->syscallno;
	__u32 command = (__u32)(is_x86() ? registers->di : registers->orig_x0);
	return number == bpf_call_number && ((command >= BPF_MAP_LOOKUP_ELEM && command <= BPF_MAP_DELETE_ELEM) ||
					     (command >= BPF_MAP_LOOKUP_BATCH && command <= BPF_MAP_DELETE_BATCH));
}

static __always_inline __u64 thread_pointer(struct task_struct *task)
{
	return is_x86() ? ((struct task_struct___x86 *)task)->thread.fsbase
			: ((struct task_struct___arm64 *)task)->thread.uw.tp_value;
}

/* Go's descriptor of the stack that the thread is on, or zero. */
static __always_inline __u64 running_g(struct task_struct *task, __u64 stack_pointer)
{
	__u64 g = is_x86() ? user_word(thread_pointer(task) - sizeof(g)) : 0;
	return g && user_word(g + G_STACK_LOW) - 1 < stack_pointer && stack_pointer < user_word(g + G_STACK_HIGH) ? g
														  : 0;
}

/* The goroutine that has moved to its thread's system stack. Where the thread notes it varies with Go's version. */
static __always_inline __u64 waiting_g(__u64 system_g)
{
	__u64 m = user_word(system_g + G_M);
	if (user_word(m) != system_g)
		return 0;
	for (__u64 offset = M_CURRENT_G_LEAST; offset <= M_CURRENT_G_MOST; offset += sizeof(m)) {
		__u64 g = user_word(m + offset);
		if (g && user_word(g + G_M) == m)
			return g;
	}
	return 0;
}

/* How many bytes of stack are in use; more than the limit if that is unknown. */
static __always_inline __u64 stack_size(struct task_struct *task, const struct deep_shared *shared, __u64 stack_pointer,
					__u64 g)
{
	__u64 ids = bpf_get_current_pid_tgid();
	__u64 size = task->mm->start_stack - stack_pointer;
	/* C libraries keep a thread's control block just above its stack. Go's is elsewhere, and does not point to
	 * itself. */
	__u64 block = thread_pointer(task);
	if (size > DEEP_STACK_LIMIT && (__u32)ids != ids >> 32 && (!is_x86() || user_word(block) == block))
		size = block - stack_pointer;
	if (g && (size > DEEP_STACK_LIMIT || user_word(user_word(g + G_M)) != g))
		return user_word(g + G_STACK_HIGH) - stack_pointer;
	__u64 key = deep_hint_key(ids >> 32, stack_pointer);
	const struct deep_hint *hint = &shared->hints[deep_hint_slot(key)];
	return size > DEEP_STACK_LIMIT && hint->key == key ? hint->end - stack_pointer : size;
}

static __always_inline struct deep_origin origin_of(struct bpf_perf_event_data_kern *context)
{
	struct perf_sample_data *data = BPF_CORE_READ(context, data);
	bool has_time =
		bpf_core_field_exists(data->sample_flags) && BPF_CORE_READ(data, sample_flags) & PERF_SAMPLE_TIME;
	return (struct deep_origin){
		.time_ns = has_time ? BPF_CORE_READ(data, time) : bpf_ktime_get_ns(),
		.tid = (__u32)bpf_get_current_pid_tgid(),
		.cpu = (__u16)bpf_get_smp_processor_id(),
		.is_sample_time = has_time,
	};
}

/* False if the ring has no room. */
VERIFIED_ONCE int offer_page(struct copying *copying, __u64 address)
{
	if (!copying)
		return false;
	struct deep_record *record = bpf_ringbuf_reserve(&symv_pages, sizeof(*record), 0);
	if (!record)
		return false;
	record->origin = copying->origin;
	record->stack_pointer = copying->stack_pointer;
	record->address = address;
	if (bpf_probe_read_user(record->bytes, sizeof(record->bytes), (void *)address)) {
		bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
	} else {
		bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
		copying->sent++;
	}
	return true;
}

/* Gives 1 to end the loop. */
static long send_page(__u32 index, struct copying *copying)
{
	__u64 address = copying->first_page + (__u64)index * DEEP_PAGE_SIZE;
	if (address + DEEP_PAGE_SIZE <= copying->sampled_end) {
		__u8 byte;
		if (bpf_probe_read_user(&byte, sizeof(byte), (void *)address))
			copying->sampled_end = 0;
		return 0;
	}
	/* In an NMI the ring refuses while another CPU is reserving. */
	for (int i = 0; i < RESERVE_TRIES; i++) {
		if (offer_page(copying, address))
			return 0;
	}
	return 1;
}

static __always_inline void send_pages(struct copying *copying, __u64 start, __u64 size)
{
	copying->first_page = start & -(__u64)DEEP_PAGE_SIZE;
	if (size && size <= DEEP_STACK_LIMIT)
		bpf_loop((__u32)((start + size - 1 - copying->first_page) / DEEP_PAGE_SIZE + 1), send_page, copying, 0);
}

_Static_assert(WRITER_HEAD_WORDS * sizeof(__u64) == __builtin_offsetof(struct deep_record, bytes), "a record's head");

VERIFIED_ONCE int send_pieces(struct piece_writer *writer)
{
	if (!writer)
		return 0;
	__u64 size = sizeof(writer->head) + writer->used;
	writer->used = 0;
	barrier_var(size);
	for (int i = 0; i < RESERVE_TRIES && size <= sizeof(writer->head) + sizeof(writer->bytes); i++) {
		if (bpf_ringbuf_output(&symv_pages, writer->head, size, BPF_RB_NO_WAKEUP) == 0)
			break;
	}
	return 0;
}

/* As the thread itself knows it. */
static __always_inline __u32 inner_tid(struct task_struct *task)
{
	struct pid *pid = BPF_CORE_READ(task, thread_pid);
	struct upid *number = (void *)pid + bpf_core_field_offset(pid->numbers) +
			      BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid);
	return (__u32)BPF_CORE_READ(number, nr);
}

/* Sends a record even for a thread without frames, so that no other sample's is taken for this one's. */
VERIFIED_ONCE int copy_interpreted(struct deep_shared *shared, const struct copying *copying)
{
	if (!shared || !copying)
		return false;
	struct task_struct *task = (void *)bpf_get_current_task();
	__u64 key = (__u64)BPF_CORE_READ(task, mm, context.vdso);
	const struct interpreter_slot *slot = interpreter_slot_find(&shared->interpreters, key);
	struct piece_writer *writer = slot ? bpf_map_lookup_elem(&symv_writers, &(__u32){ copying->origin.cpu }) : NULL;
	if (!writer)
		return false;
	struct deep_record *head = (void *)writer->head;
	head->origin = copying->origin;
	head->stack_pointer = copying->stack_pointer;
	head->address = DEEP_PIECES;
	writer->used = 0;
	for (int i = 0; i < SEEN_SLOTS; i++)
		((volatile __u64 *)writer->seen)[i] = 0;
	__u64 *state = &shared->thread_states[copying->origin.tid % DEEP_THREAD_SLOTS];
	if (slot->facts.language == INTERPRETER_PYTHON)
		*state = python_copy(writer, &slot->facts, inner_tid(task), *state);
	send_pieces(writer);
	return true;
}

SEC("perf_event")
int symv_deep_stack(void *context)
{
	struct deep_shared *shared = bpf_map_lookup_elem(&symv_shared, &(__u32){ 0 });
	struct task_struct *task = bpf_get_current_task_btf();
	/* Kernel threads have no user stack, and that of a 32-bit process is not unwound. */
	if (!shared || task->mm->start_stack >> 32 == 0)
		return KEEP_SAMPLE;
	const struct pt_regs *registers = (struct pt_regs *)bpf_task_pt_regs(task);
	if (is_in_map_call(registers, shared->bpf_call_number))
		shared->saw_map_call = true;

	__u64 stack_pointer = registers->sp;
	__u64 g = running_g(task, stack_pointer);
	__u64 size = stack_size(task, shared, stack_pointer, g);
	struct copying copying = {
		.origin = origin_of(context),
		.stack_pointer = stack_pointer,
		.sampled_end = size > shared->copied_bytes ? stack_pointer + shared->copied_bytes : ~0ULL,
	};
	send_pages(&copying, stack_pointer, size);
	/* C code need not keep frame pointers, and then the kernel's chain never reaches the goroutine that called it.
	 */
	__u64 waiting = g ? waiting_g(g) : 0;
	if (waiting) {
		__u64 start = user_word(waiting + G_SAVED_STACK_POINTER) - 2 * sizeof(start);
		copying.sampled_end = 0;
		send_pages(&copying, start, user_word(waiting + G_STACK_HIGH) - start);
	}
	bool is_interpreted = copy_interpreted(shared, &copying);
	if (!copying.sent && !is_interpreted && (waiting || (size > shared->copied_bytes && size <= DEEP_STACK_LIMIT)))
		shared->last_empty_ns = copying.origin.time_ns;
	if ((copying.sent || is_interpreted) && bpf_ringbuf_query(&symv_pages, BPF_RB_AVAIL_DATA) >= shared->wake_bytes)
		bpf_ringbuf_output(&symv_pages, &size, sizeof(size), BPF_RB_FORCE_WAKEUP);
	return KEEP_SAMPLE;
}

/* The kernel lends the helpers that read memory only to a program with a licence that suits its own. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";
