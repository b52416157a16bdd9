/*
 * x86-64: traps after every instruction of a short workload, and prints what a sample there would hold, with the true
 * return addresses. Those come from watching each call, not from any table. It saves its mappings in ./maps.
 *
 * A record is 64-bit words: the registers in perf's order, the size of the stack, the stack, the number of return
 * addresses, and those, outermost first.
 */
#define _GNU_SOURCE
#include <alloca.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define TRAP_FLAG 0x100

static volatile long sink;
static volatile sig_atomic_t finished;
static uint64_t return_addresses[256];
static uint64_t return_slots[256];
static uint64_t depth;
static pid_t parent;

static void emit(const void *data, uint64_t size)
{
	if (write(STDOUT_FILENO, data, size) != (ssize_t)size)
		_exit(1);
}

static void on_step(int number, siginfo_t *info, void *context)
{
	static const int order[] = { REG_RAX, REG_RBX, REG_RCX, REG_RDX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_RIP,
				     REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15 };
	static uint64_t last_ip, last_sp;
	greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;
	uint64_t ip = saved[REG_RIP], sp = saved[REG_RSP], top = *(uint64_t *)sp;
	if (getpid() != parent)
		_exit(0);
	saved[REG_EFL] = finished ? saved[REG_EFL] & ~TRAP_FLAG : saved[REG_EFL] | TRAP_FLAG;
	if (number != SIGTRAP || finished)
		return;
	while (depth && return_slots[depth - 1] < sp)
		depth--;
	if (sp == last_sp - 8 && top > last_ip && top <= last_ip + 8 && ip != top) {
		return_addresses[depth] = top;
		return_slots[depth++] = sp;
	}
	last_ip = ip;
	last_sp = sp;

	uint64_t words[18];
	for (int i = 0; i < 17; i++)
		words[i] = saved[order[i]];
	words[17] = (uint64_t)environ - sp;
	emit(words, sizeof(words));
	emit((void *)sp, words[17]);
	emit(&depth, sizeof(depth));
	emit(return_addresses, depth * sizeof(uint64_t));
}

NOINLINE int compare(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

/* Both a variable size and a large alignment: gcc then describes the frame by expressions. */
NOINLINE void realigned(int count)
{
	_Alignas(64) volatile char aligned[64];
	int *numbers = alloca(count * sizeof(int));
	for (int i = 0; i < count; i++)
		numbers[i] = i * 7 % count;
	aligned[0] = 1;
	qsort(numbers, count, sizeof(int), compare);
	sink += numbers[0] + aligned[0];
}

NOINLINE void called_by_generated_code(void)
{
	sink++;
}

static int child_main(void *unused)
{
	return 0;
}

NOINLINE void workload(void)
{
	realigned(4 + (int)(sink & 1));
	char *volatile block = malloc(100);
	free(block);
	static char child_stack[1 << 14];
	if (clone(child_main, child_stack + sizeof(child_stack), 0, NULL) < 0)
		_exit(1);
}

/* Each calls its argument. */
static const unsigned char with_frame_pointer[] = {
	0x55, 0x48, 0x89, 0xe5, /* push %rbp; mov %rsp,%rbp */
	0xff, 0xd7, 0x90,       /* call *%rdi; nop */
	0x5d, 0xc3,             /* pop %rbp; ret */
};
static const unsigned char without_frame_pointer[] = {
	0x6a, 0x00, 0xff, 0xd7, /* push $0; call *%rdi */
	0x58, 0xc3,             /* pop %rax; ret */
};

NOINLINE void run_generated(unsigned char *page)
{
	/* This gives the function a frame pointer, which is the one that a careless walk would follow. */
	sink = (long)__builtin_frame_address(0);
	((void (*)(void (*)(void)))page)(called_by_generated_code);
	((void (*)(void (*)(void)))(page + 64))(called_by_generated_code);
	sink++;
}

static void save_maps(void)
{
	static char text[1 << 16];
	int from = open("/proc/self/maps", O_RDONLY), to = open("maps", O_WRONLY | O_CREAT | O_TRUNC, 0600);
	for (ssize_t size; (size = read(from, text, sizeof(text))) > 0;) {
		if (write(to, text, size) != size)
			_exit(1);
	}
}

int main(int argc, char **argv)
{
	static char handler_stack[1 << 16];
	unsigned char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED)
		return 1;
	memcpy(page, with_frame_pointer, sizeof(with_frame_pointer));
	memcpy(page + 64, without_frame_pointer, sizeof(without_frame_pointer));
	save_maps();
	parent = getpid();
	struct sigaction action = { .sa_sigaction = on_step, .sa_flags = SA_SIGINFO | SA_ONSTACK };
	sigaltstack(&(stack_t){ .ss_sp = handler_stack, .ss_size = sizeof(handler_stack) }, NULL);
	sigaction(SIGTRAP, &action, NULL);
	__asm__ volatile("int3" ::: "memory");
	if (argc > 1)
		run_generated(page);
	else
		workload();
	finished = 1;
	return 0;
}
