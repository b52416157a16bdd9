/*
 * stopwatch FILE COMMAND...: runs the command and writes its wall seconds, CPU seconds and peak KiB to FILE.
 *
 * A process's peak memory includes what its parent had when it forked, so Python cannot measure a small program.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
	STATUS_FAILED = 125,
	STATUS_NOT_RUN = 127,
	STATUS_SIGNAL_BASE = 128
};

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double seconds(struct timeval time)
{
	return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return STATUS_FAILED;
	double start = now();
	pid_t child = fork();
	if (child == 0) {
		execvp(argv[2], argv + 2);
		perror(argv[2]);
		_exit(STATUS_NOT_RUN);
	}
	int status;
	struct rusage usage;
	if (child < 0 || wait4(child, &status, 0, &usage) < 0)
		return STATUS_FAILED;
	double wall = now() - start;

	FILE *report = fopen(argv[1], "w");
	if (!report)
		return STATUS_FAILED;
	fprintf(report, "%f %f %ld\n", wall, seconds(usage.ru_utime) + seconds(usage.ru_stime), usage.ru_maxrss);
	if (fclose(report) != 0)
		return STATUS_FAILED;
	return WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNAL_BASE + WTERMSIG(status);
}
