/* backtraces print|crash: prints a glibc backtrace, from a plain call or from the handler of a crash. */
#include <execinfo.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

volatile int *volatile target;
volatile int calls;

__attribute__((noipa)) void print_stack(int signal_number)
{
	void *frames[16];
	backtrace_symbols_fd(frames, backtrace(frames, 16), STDOUT_FILENO);
	/* Long enough for a recorder to copy the files. */
	usleep(50000);
	_exit(signal_number ? 0 : calls);
}

static inline __attribute__((always_inline)) void report(void)
{
	print_stack(0); /* inlined-call */
	calls++;
}

__attribute__((noipa)) static void run(void)
{
	report(); /* outer-call */
	calls++;
}

__attribute__((noipa)) static void crash(volatile int *pointer)
{
	calls = 1;
	*pointer = 1; /* fault */
}

int main(int argc, char **argv)
{
	if (argc > 2)
		signal(SIGSEGV, print_stack);
	if (argc > 1 && strcmp(argv[1], "crash") == 0)
		crash(target); /* main-crash */
	run();                 /* main-run */
	return calls;
}
