/* Kernel code with a tracepoint, and with each kind of instruction that a running kernel rewrites. */
#define NOINLINE __attribute__((noipa))

volatile int switches;

NOINLINE void __traceiter_sched_switch(void)
{
	switches = 0;
}

NOINLINE void pick_task(void)
{
	__traceiter_sched_switch(); /* tracepoint */
	switches = 1;               /* after-tracepoint */
}

NOINLINE void rewritten(void)
{
	__asm__ volatile("call pick_task\n"
			 ".byte 0x0f, 0x1f, 0x44, 0x00, 0x00\n"
			 "mov $switches, %rdi\n"
			 "lock incl (%rdi)\n"
			 "1: rdtsc\n"
			 "mov $7, %eax\n"
			 ".pushsection .altinstructions, \"a\"\n"
			 ".long 1b - ., 0, 0\n"
			 ".byte 2, 2\n"
			 ".popsection");
	__asm__ volatile("ud2"); /* trap */
}
