/*
 * Spends its time below main() and outer(), in the kernel or the vDSO. It prints its pid, and then takes steps:
 *   sockets MS, getppid MS, clock MS    that many milliseconds in the function of that name and "_loop"
 *   naps COUNT                          sleeps so often, under the name "zzz"
 *   exec PROGRAM STEP...
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define LOOP(name, body) \
	__attribute__((noipa)) void name##_loop(void) \
	{ \
		for (int i = 0; i < 100; i++) \
			body; \
	}

LOOP(sockets, close(socket(AF_INET, SOCK_STREAM, 0)))
LOOP(getppid, syscall(SYS_getppid))
LOOP(clock, clock_gettime(CLOCK_MONOTONIC_COARSE, &(struct timespec){ 0 }))

/* syscall() leaves the frame pointer alone, and so hides only this function. */
__attribute__((noipa)) static void naps(long count)
{
	prctl(PR_SET_NAME, "zzz");
	while (count--)
		syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = 1000000 }, NULL);
	prctl(PR_SET_NAME, "awake");
}

__attribute__((noipa)) void outer(const char *step, long length)
{
	if (strcmp(step, "naps") == 0) {
		naps(length);
		return;
	}
	void (*loop)(void) = strcmp(step, "sockets") == 0 ? sockets_loop
			     : strcmp(step, "clock") == 0 ? clock_loop
							  : getppid_loop;
	/* A guest is charged for the time that its host takes away, in which it takes no samples. */
	clock_t shortest = CLOCKS_PER_SEC;
	for (clock_t left = length * (CLOCKS_PER_SEC / 1000); left > 0;) {
		clock_t start = clock();
		for (int i = 0; i < (loop == clock_loop ? 50 : 1); i++)
			loop();
		clock_t taken = clock() - start;
		shortest = MIN(shortest, MAX(taken, 1));
		/* A clock that once stood still must not make the rest endless. */
		left -= MAX(MIN(taken, 3 * shortest), taken / 4);
	}
}

int main(int argc, char **argv)
{
	printf("%d\n", getpid());
	fflush(stdout);
	for (int i = 1; i + 1 < argc; i += 2) {
		if (strcmp(argv[i], "exec") == 0)
			return execv(argv[i + 1], argv + i + 1);
		outer(argv[i], atol(argv[i + 1]));
	}
	return 0;
}
