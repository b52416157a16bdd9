/* Dies three calls deep on arm64, without a C library. */
#define NOINLINE __attribute__((noinline))

int *volatile nowhere = (int *)0x10;

NOINLINE static int leaf(void)
{
	return *nowhere;
}

NOINLINE static int middle(void)
{
	return leaf() + 1;
}

int run(void);
int run(void)
{
	return middle() + 1;
}

__asm__(".globl _start\n"
	".type _start, %function\n"
	"_start:\n"
	".cfi_startproc\n"
	".cfi_undefined x30\n"
	"bl run\n"
	"brk 0\n"
	".cfi_endproc\n"
	".size _start, . - _start\n");
