/*
 * Runs code from many kinds of place, and logs on standard output which function was where, and when. Its arguments are
 * a series of the steps in the table at the end. Lengths are milliseconds of CPU time, so load changes no test.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "spin_code.h"

enum {
	PAGE = 4096
};

static char *own_path;

static void require(int ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(1);
	}
}

static long long now_ns(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void run_code(const struct code *code, const char *milliseconds)
{
	long long from = now_ns(CLOCK_MONOTONIC);
	long long end = now_ns(CLOCK_THREAD_CPUTIME_ID) + atoll(milliseconds) * 1000000;
	/* A guest's CPU time also passes while its host runs something else, so there is a least amount of work too. */
	volatile unsigned long state = 1;
	for (int rounds = 2 * atoi(milliseconds); rounds > 0 || now_ns(CLOCK_THREAD_CPUTIME_ID) < end; rounds--)
		state = code->work(state);
	dprintf(STDOUT_FILENO, "{\"name\":\"%s\",\"pid\":%d,\"start\":%zu,\"end\":%zu,\"from\":%lld,\"to\":%lld}\n",
		code->name, getpid(), (size_t)code->work, (size_t)code->end, from, now_ns(CLOCK_MONOTONIC));
}

static void spin(char **words)
{
	run_code(&spin_code, words[0]);
}

static void spin_until(char **words)
{
	while (access(words[0], F_OK) != 0)
		run_code(&spin_code, "5");
}

static void load(char **words)
{
	void *library = dlopen(words[0], RTLD_NOW);
	require(library != NULL, words[0]);
	run_code(dlsym(library, "spin_code"), words[1]);
	dlclose(library);
}

static void load_and_overwrite(char **words)
{
	void *library = dlopen(words[0], RTLD_NOW);
	require(library != NULL, words[0]);
	struct code code = *(struct code *)dlsym(library, "spin_code");
	run_code(&code, words[3]);
	require(system(words[1]) == 0, words[1]);
	code.name = words[2];
	run_code(&code, words[3]);
	_exit(0); /* the library's relocations are gone, so its destructors would crash */
}

static int copy_to_memfd(const char *path)
{
	int source = open(path, O_RDONLY | O_CLOEXEC), copy = memfd_create("code", MFD_CLOEXEC);
	require(source >= 0 && copy >= 0 && sendfile(copy, source, NULL, 1 << 30) > 0, path);
	close(source);
	return copy;
}

static void load_memfd(char **words)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", copy_to_memfd(words[0]));
	load((char *[]){ path, words[1] });
}

static void exec_memfd(char **words)
{
	require(fexecve(copy_to_memfd(words[0]), words, environ) == 0, words[0]);
}

static char *map_code(const char *path, size_t offset, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char *start = mmap(NULL, offset % PAGE + size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, offset / PAGE * PAGE);
	require(start != MAP_FAILED, path);
	close(fd);
	return start + offset % PAGE;
}

static void map(char **words)
{
	map_code(words[0], 0, PAGE);
}

/* Maps only the function's own pages, so the file's first one is never touched. */
static void run_piece(char **words)
{
	size_t size = strtoul(words[3], NULL, 0);
	char *start = map_code(words[0], strtoul(words[2], NULL, 0), size);
	run_code(&(struct code){ words[1], (work_function *)start, start + size }, words[4]);
}

static void evict(char **words)
{
	int fd = open(words[0], O_RDONLY | O_CLOEXEC);
	require(fd >= 0 && fsync(fd) == 0 && posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED) == 0, words[0]);
	close(fd);
}

static void jit(char **words)
{
	size_t size = (size_t)(spin_code.end - (const char *)spin_code.work);
	char *start = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	     path[64];
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *table = fopen(path, "w");
	require(start != MAP_FAILED && table, path);
	memcpy(start, (const void *)spin_code.work, size);
	__builtin___clear_cache(start, start + size);
	fprintf(table, "%zx %zx jit_code\n", (size_t)start, size);
	fclose(table);
	run_code(&(struct code){ "jit_code", (work_function *)start, start + size }, words[0]);
}

static void run_steps(char **words);

static pthread_t leader;

static void *outlive(void *words)
{
	pthread_join(leader, NULL);
	run_steps(words);
	exit(0);
}

static void leave_to_thread(char **words)
{
	pthread_t thread;
	leader = pthread_self();
	require(pthread_create(&thread, NULL, outlive, words) == 0, "pthread_create");
	pthread_exit(NULL);
}

static void start_children(char **words)
{
	for (int left = atoi(words[0]); left > 0; left--) {
		pid_t child = fork();
		if (child == 0)
			_exit(execl(own_path, own_path, (char *)NULL));
		require(child > 0 && waitpid(child, NULL, 0) == child, "fork");
	}
}

static void leave_to_child(char **words)
{
	(void)words;
	pid_t child = fork();
	if (child)
		exit(waitpid(child, NULL, 0) != child);
}

/* The delay lets a recorder see that the memory is shared. */
static int exec_late(void *words)
{
	usleep(50000);
	return execl(*(char **)words, *(char **)words, "spin", ((char **)words)[1], (char *)NULL);
}

static char clone_stack[1 << 18] __attribute__((aligned(16)));

static void spawn(char **words)
{
	pid_t child = clone(exec_late, clone_stack + sizeof(clone_stack), CLONE_VM | CLONE_VFORK | SIGCHLD, words);
	require(child > 0 && waitpid(child, NULL, 0) == child, words[0]);
}

struct replacement {
	void *library;
	const char *path;
	sem_t is_done;
};

static int replace_library(void *context)
{
	struct replacement *replacement = context;
	dlclose(replacement->library);
	replacement->library = dlopen(replacement->path, RTLD_NOW);
	sem_post(&replacement->is_done);
	return pause();
}

static void load_through_sharer(char **words)
{
	require(syscall(SYS_kcmp, getpid(), getpid(), KCMP_VM, 0, 0) == 0, "kcmp");
	struct replacement replacement = { .library = dlopen(words[0], RTLD_NOW), .path = words[1] };
	require(replacement.library && sem_init(&replacement.is_done, 0, 0) == 0, words[0]);
	run_code(dlsym(replacement.library, "spin_code"), words[2]);
	pid_t sharer = clone(replace_library, clone_stack + sizeof(clone_stack), CLONE_VM | SIGCHLD, &replacement);
	require(sharer > 0 && sem_wait(&replacement.is_done) == 0 && replacement.library, words[1]);
	run_code(dlsym(replacement.library, "spin_code"), words[2]);
	kill(sharer, SIGKILL);
}

static void shell(char **words)
{
	require(system(words[0]) == 0, words[0]);
}

static void wait_for_line(char **words)
{
	(void)words;
	for (char letter = 0; letter != '\n' && read(STDIN_FILENO, &letter, 1) == 1;)
		continue;
}

static const struct step {
	const char *name;
	int word_count;
	void (*run)(char **words);
} steps[] = {
	{ "spin", 1, spin },                    /* MS */
	{ "spin-until", 1, spin_until },        /* FILE, in runs of 5 ms until that exists */
	{ "load", 2, load },                    /* LIBRARY MS */
	{ "overwrite", 4, load_and_overwrite }, /* LIBRARY COMMAND NEW_FUNCTION MS, and then it exits */
	{ "load-memfd", 2, load_memfd },        /* LIBRARY MS */
	{ "exec-memfd", 1, exec_memfd },        /* PROGRAM, which takes the steps that follow */
	{ "piece", 5, run_piece },              /* FILE FUNCTION OFFSET SIZE MS */
	{ "map", 1, map },                      /* FILE */
	{ "evict", 1, evict },                  /* FILE */
	{ "jit", 1, jit },                      /* MS */
	{ "thread", 0, leave_to_thread },       /* the leader exits, and a thread takes the steps that follow */
	{ "children", 1, start_children },      /* COUNT, each of which execs and exits */
	{ "fork", 0, leave_to_child },          /* the child takes the steps that follow */
	{ "spawn", 2, spawn },                  /* PROGRAM MS, as by vfork */
	{ "share", 3, load_through_sharer },    /* LIBRARY NEXT MS: a process with our memory loads NEXT */
	{ "sh", 1, shell },                     /* COMMAND */
	{ "wait", 0, wait_for_line },           /* for a line on standard input */
	{ NULL, 0, NULL },
};

static void run_steps(char **words)
{
	while (*words) {
		const struct step *step = steps;
		while (step->name && strcmp(step->name, *words) != 0)
			step++;
		require(step->name != NULL, *words);
		step->run(words + 1);
		words += 1 + step->word_count;
	}
}

int main(int argc, char **argv)
{
	own_path = argv[0];
	if (argc > 1)
		run_steps(argv + 1);
	return 0;
}
