/* Spins on a function's first instruction, called by the last instruction of another, until a timer ends it. */
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

__attribute__((noinline, noreturn)) void spin(void)
{
	for (;;) // the first instruction
		;
}

__attribute__((noinline)) void caller(void)
{
	spin(); // the last call
}

void next(int number)
{
	_exit(number != SIGVTALRM);
}

int main(void)
{
	signal(SIGVTALRM, next);
	setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_usec = 50000 }, NULL);
	caller();
}
