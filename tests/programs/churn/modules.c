/* Modules that take each other's place. To be run, each must provide the hash algorithm of its own name. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/if_alg.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "churn.h"

void run_hash(const struct job *job)
{
	static char data[16384];
	struct sockaddr_alg address = { .salg_family = AF_ALG, .salg_type = "hash" };
	snprintf((char *)address.salg_name, sizeof(address.salg_name), "%s", job->algorithm);
	int algorithm = socket(AF_ALG, SOCK_SEQPACKET, 0);
	require(bind(algorithm, (struct sockaddr *)&address, sizeof(address)) == 0, job->algorithm);
	int hash = accept(algorithm, NULL, NULL);
	do
		require(write(hash, data, sizeof(data)) > 0, "hash");
	while (now_ns() < job->until_ns);
	close(hash);
	close(algorithm);
}

static uint64_t section_address(const char *module, const char *section)
{
	char path[256];
	uint64_t address = 0;
	snprintf(path, sizeof(path), "/sys/module/%s/sections/%s", module, section);
	FILE *file = fopen(path, "r");
	if (file) {
		require(fscanf(file, "%" SCNx64, &address) == 1, path);
		fclose(file);
	}
	return address;
}

static void load(const char *module)
{
	char path[256];
	snprintf(path, sizeof(path), "/modules/%s.ko", module);
	int fd = open(path, O_RDONLY);
	uint64_t from_ns = now_ns();
	require(fd >= 0 && syscall(SYS_finit_module, fd, "", 0) == 0, path);
	close(fd);
	printf("{\"kind\":\"module\",\"name\":\"%s\",\"from\":%" PRIu64 ",\"sections\":{\".text\":%" PRIu64
	       ",\".init.text\":%" PRIu64 ",\".exit.text\":%" PRIu64 "}}\n",
	       module, from_ns, section_address(module, ".text"), section_address(module, ".init.text"),
	       section_address(module, ".exit.text"));
}

/* Returns the process that does it. A life measured this way keeps pace with an emulator on a busy host. */
static pid_t read_kallsyms(unsigned int times)
{
	static char text[65536];
	pid_t pid = fork();
	require(pid >= 0, "fork");
	if (pid > 0)
		return pid;
	/* Waiting for a CPU would lengthen the life. */
	require(setpriority(PRIO_PROCESS, 0, -10) == 0, "setpriority");
	while (times--) {
		int fd = open("/proc/kallsyms", O_RDONLY);
		while (read(fd, text, sizeof(text)) > 0)
			continue;
		close(fd);
	}
	_exit(0);
}

void churn_modules(const struct options *options)
{
	for (unsigned int i = 0; keep_going(options, i); i++) {
		const char *module = options->operands[i % (unsigned int)options->operand_count];
		struct job job = { 0 };
		snprintf(job.algorithm, sizeof(job.algorithm), "%s", module);
		load(module);
		pid_t reader = options->reads ? read_kallsyms(options->reads) : 0;
		do
			live(options, job);
		while (reader && waitpid(reader, NULL, WNOHANG) == 0);
		while (syscall(SYS_delete_module, module, O_NONBLOCK) != 0) {
			require(errno == EAGAIN || errno == EBUSY, module);
			usleep(1000);
		}
	}
}
