/*
 * arm64, without a C library: stops at the end of known call chains, and prints what a sample there would hold, in
 * the records of single_step.c. It lists no return addresses.
 */
typedef unsigned long word;

#define NOINLINE __attribute__((noinline))
#define STOP() __asm__ volatile("brk #0" ::: "memory")

enum {
	SYS_WRITE = 64,
	SYS_KILL = 129,
	SYS_RT_SIGACTION = 134,
	SYS_GETPID = 172,
	SIGTRAP = 5,
	SIGUSR1 = 10,
	SA_SIGINFO_AND_RESTORER = 0x04000004,
	REGISTERS_IN_UCONTEXT = 23, /* in words: x0 to x30, sp and pc */
};

word stack_top;
static volatile word sink;
__attribute__((visibility("hidden"))) void signal_return(void);

__asm__(".globl _start\n.type _start,%function\n_start:\n.cfi_startproc\n.cfi_undefined x30\n"
	"mov x0, sp\nadrp x1, stack_top\nstr x0, [x1, :lo12:stack_top]\nbl run\nmov x0, #0\nmov x8, #93\nsvc #0\n"
	".cfi_endproc\n.size _start, .-_start\n"
	/* As in the vDSO, it has no table. */
	".type signal_return,%function\nsignal_return:\nmov x8, #139\nsvc #0\n.size signal_return, .-signal_return\n"
	/* Code with a frame pointer and no table, which calls its argument. */
	".type no_table,%function\nno_table:\nsub sp, sp, #48\nstp x29, x30, [sp]\nmov x29, sp\nblr x0\n"
	"ldp x29, x30, [sp]\nadd sp, sp, #48\nret\n.size no_table, .-no_table\n");

void no_table(void (*function)(void));

static inline __attribute__((always_inline)) word system_call(word number, word a, word b, word c, word d)
{
	register word x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c, x3 __asm__("x3") = d;
	register word x8 __asm__("x8") = number;
	__asm__ volatile("svc #0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x8) : "memory");
	return x0;
}

static void on_stop(int number, void *info, word *context)
{
	word *registers = context + REGISTERS_IN_UCONTEXT;
	word sizes[] = { stack_top - registers[31], 0 };
	system_call(SYS_WRITE, 1, (word)registers, 33 * sizeof(word), 0);
	system_call(SYS_WRITE, 1, (word)&sizes[0], sizeof(word), 0);
	system_call(SYS_WRITE, 1, registers[31], sizes[0], 0);
	system_call(SYS_WRITE, 1, (word)&sizes[1], sizeof(word), 0);
	registers[32] += 4;
}

NOINLINE void leaf(void)
{
	STOP();
}

NOINLINE void middle(void)
{
	volatile word locals[40];
	locals[sink % 40] = 0;
	leaf();
	STOP();
	sink += locals[sink % 40];
}

NOINLINE void handler(int number, void *info, word *context)
{
	leaf();
	sink++;
}

NOINLINE void interrupted(void)
{
	system_call(SYS_KILL, system_call(SYS_GETPID, 0, 0, 0, 0), SIGUSR1, 0, 0);
	sink++;
}

NOINLINE static void handle(word number, void (*function)(int, void *, word *))
{
	word action[] = { (word)function, SA_SIGINFO_AND_RESTORER, (word)signal_return, 0 };
	system_call(SYS_RT_SIGACTION, number, (word)action, 0, sizeof(word));
}

void run(void)
{
	handle(SIGTRAP, on_stop);
	handle(SIGUSR1, handler);
	middle();
	interrupted();
	no_table(leaf);
	sink++;
}
