/*
 * Changes its own code in the way that its first argument names, and logs what ran when, as spinner.c does. It loads
 * ./old.so and ./new.so, which are builds of changing_code.c. At "pause" it waits for a line.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), _exit(1)))
#define PAGE 4096
#define PAGE_OF(code) ((char *)((long)(code) & -PAGE))
#define SIZE 64
#define AREA ((char *)0x20000000)
#define RX (PROT_READ | PROT_EXEC)

static char *old_code, *new_code, *neighbour;
static long spell_ms = 250;

static long long now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void run(const char *name, char *code)
{
	long long from = now();
	for (clock_t end = clock() + spell_ms * (CLOCKS_PER_SEC / 1000); clock() < end;)
		((void (*)(long))code)(200000);
	dprintf(1, "{\"pid\": %d, \"name\": \"%s\", \"start\": %ld, \"end\": %ld, \"from\": %lld, \"to\": %lld}\n",
		getpid(), name, (long)code, (long)code + SIZE, from, now());
}

static void wait_for_line(void)
{
	dprintf(1, "{}\n");
	for (char byte = 0; byte != '\n';)
		CHECK(read(0, &byte, 1) == 1);
}

static void poke(char *code, const void *bytes, size_t size)
{
	CHECK(pwrite(open("/proc/self/mem", O_RDWR), bytes, size, (long)code) == (ssize_t)size);
}

static int map_new_over_old(void *unused)
{
	wait_for_line();
	CHECK(mmap(PAGE_OF(old_code), PAGE, RX, MAP_PRIVATE | MAP_FIXED, open("new.so", O_RDONLY), PAGE) != MAP_FAILED);
	return unused != NULL;
}

static void change(const char *how)
{
	static char bytes[1 << 16] __attribute__((aligned(16)));
	if (!strcmp(how, "mprotect")) {
		CHECK(!mprotect(PAGE_OF(old_code), PAGE, PROT_READ | PROT_WRITE));
		memcpy(old_code, new_code, SIZE);
		CHECK(!mprotect(PAGE_OF(old_code), PAGE, RX));
	} else if (!strcmp(how, "poke")) {
		poke(old_code, new_code, SIZE);
	} else if (!strcmp(how, "mremap")) {
		CHECK(mremap(PAGE_OF(new_code), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, PAGE_OF(old_code)) !=
		      MAP_FAILED);
	} else if (!strcmp(how, "shared")) {
		size_t size = read(open("new.so", O_RDONLY), bytes, sizeof(bytes));
		memcpy(mmap(NULL, size, PROT_WRITE, MAP_SHARED, open("old.so", O_RDWR), 0), bytes, size);
	} else if (!strcmp(how, "sibling")) {
		CHECK(waitpid(clone(map_new_over_old, bytes + sizeof(bytes), CLONE_VM | SIGCHLD, NULL), NULL, 0) > 0);
	} else if (!strcmp(how, "restore")) {
		CHECK(pread(open("old.so", O_RDONLY), bytes, PAGE, PAGE) == PAGE);
		poke(PAGE_OF(old_code), bytes, PAGE);
	} else if (!strcmp(how, "breakpoint")) {
		/* On its last byte, which never runs. */
		poke(old_code + SIZE - 1, "\xcc", 1);
	} else if (!strcmp(how, "huge")) {
		memcpy(bytes, PAGE_OF(old_code), PAGE);
		mmap(PAGE_OF(old_code), PAGE, RX | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
		memcpy(PAGE_OF(old_code), bytes, PAGE);
	} else {
		CHECK(!"known");
	}
}

static void list(int mode, char *code, const char *name)
{
	char path[64];
	sprintf(path, "/tmp/perf-%d.map", getpid());
	int map = open(path, O_WRONLY | O_CREAT | mode, 0644);
	dprintf(map, "%lx %x %s\n", (long)code, SIZE, name);
	close(map);
}

/* Steps that end with a digit are about that slot of generated code, and the next argument is a name. */
static void generate(const char *step, const char *name)
{
	static char *area;
	area = area ?: mmap(AREA, PAGE, RX | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	CHECK(area == AREA);
	char *slot = area + 256 * (step[strlen(step) - 1] - '0');
	if (!strncmp(step, "emit", 4))
		memcpy(slot, strcmp(name, "old") ? new_code : old_code, SIZE);
	else if (!strncmp(step, "run", 3))
		run(name, slot);
	else
		list(strncmp(step, "dump", 4) ? O_APPEND : O_TRUNC, slot, name);
}

int main(int count, char **steps)
{
	void *old = dlopen("./old.so", RTLD_NOW), *new = dlopen("./new.so", RTLD_NOW);
	CHECK(old && new);
	old_code = dlsym(old, "old");
	new_code = dlsym(new, "new");
	neighbour = dlsym(old, "neighbour");
	for (int i = 1; i < count; i++) {
		const char *step = steps[i];
		if (strpbrk(step, "0123456789"))
			generate(step, steps[++i]);
		else if (!strcmp(step, "old") || !strcmp(step, "new"))
			run(step, old_code);
		else if (!strcmp(step, "neighbour"))
			run(step, neighbour);
		else if (!strcmp(step, "pause"))
			wait_for_line();
		else if (!strcmp(step, "ms"))
			spell_ms = atol(steps[++i]);
		else if (!strcmp(step, "hide"))
			prctl(PR_SET_DUMPABLE, 0);
		else if (!strcmp(step, "exec"))
			steps[i] = steps[0], execv(steps[0], steps + i);
		else if (!strcmp(step, "fork") && fork())
			_exit(wait(NULL) < 0);
		else if (strcmp(step, "fork") != 0)
			change(step);
	}
	_exit(0);
}
