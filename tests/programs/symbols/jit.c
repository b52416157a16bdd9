/*
 * A JIT compiler that puts "first" and then "second" at one address, moves "second", and runs each for a while. It
 * logs them in a jitdump or in a perf map, and prints when each ran: NAME START_NS END_NS.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
	PAGE = 4096,
	SPACING = 256
};

/* dec %rdi; jnz back; ret */
static const unsigned char code[] = { 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3 };
static FILE *out;

static uint64_t now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

#define PUT(type, ...) fwrite((type[]){ __VA_ARGS__ }, sizeof((type[]){ __VA_ARGS__ }), 1, out)

static void begin_record(uint32_t type, size_t size)
{
	PUT(uint32_t, type, 16 + size);
	PUT(uint64_t, now());
}

static void log_load(const char *name, uintptr_t address, uint64_t number)
{
	begin_record(2, 32 + sizeof("script.js"));
	PUT(uint64_t, address, 1, address);
	PUT(uint32_t, 10 * number, 0);
	fwrite("script.js", sizeof("script.js"), 1, out);

	begin_record(0, 40 + strlen(name) + 1 + sizeof(code));
	PUT(uint32_t, getpid(), getpid());
	PUT(uint64_t, address, address, sizeof(code), number);
	fwrite(name, strlen(name) + 1, 1, out);
	fwrite(code, sizeof(code), 1, out);
}

static void log_move(uintptr_t from, uintptr_t to, uint64_t number)
{
	begin_record(1, 48);
	PUT(uint32_t, getpid(), getpid());
	PUT(uint64_t, to, from, to, sizeof(code), number);
}

static void run(const char *name, void *address)
{
	fflush(out);
	memcpy(address, code, sizeof(code));
	uint64_t start = now();
	for (clock_t until = clock() + CLOCKS_PER_SEC / 20; clock() < until;)
		((void (*)(long))address)(1000000);
	printf("%s %" PRIu64 " %" PRIu64 "\n", name, start, now());
}

int main(int count, char **arguments)
{
	int dump = count > 1 && strcmp(arguments[1], "jitdump") == 0;
	char path[64], *area = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	snprintf(path, sizeof(path), dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
	out = fopen(path, "w+");
	if (!out || area == MAP_FAILED)
		return 1;
	printf("%s\n", path);
	uintptr_t here = (uintptr_t)area, there = here + SPACING;
	if (dump) {
		PUT(uint32_t, 0x4a695444, 1, 40, 62, 0, getpid());
		PUT(uint64_t, now(), 0);
		fflush(out);
		/* This mapping is how a recorder learns of the file. */
		mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(out), 0);
		log_load("first", here, 1);
	} else {
		fprintf(out, "%" PRIxPTR " 6 first\n%" PRIxPTR " 6 second\n%" PRIxPTR " 6 moved\n", here, here, there);
	}
	run("first", area);
	if (dump)
		log_load("second", here, 2);
	run("second", area);
	if (dump)
		log_move(here, there, 2);
	run("moved", area + SPACING);
	return 0;
}
