/* A preload library under which any work seems long: each look at a clock finds it a second later. */
#include <stdatomic.h>
#include <sys/select.h>
#include <time.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library uses reserved names. */
int clock_gettime(clockid_t clock, struct timespec *ret)
{
	static atomic_long seconds;
	*ret = (struct timespec){ ++seconds };
	return 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): likewise. */
int nanosleep(const struct timespec *wanted, struct timespec *left)
{
	return select(0, NULL, NULL, NULL, &(struct timeval){ .tv_usec = 1000 });
}
