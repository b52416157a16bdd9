/*
 * Changes the kernel's code, and logs what was where and when, as JSON lines on CLOCK_MONOTONIC. For guests only.
 *
 *   kernel_churn bpf [OPTIONS]                  loads and unloads programs of two functions, with source lines
 *   kernel_churn fentry [OPTIONS] [FUNCTION]    the same, attached through a BPF trampoline, by default to getppid()
 *   kernel_churn modules [OPTIONS] NAME...      loads and unloads /modules/NAME.ko in turn
 *   kernel_churn worker [--count N] SOCKET      runs the code for N churners, so that they can stay unrecorded
 *
 * Options: --life MS, --reads N, --plain, --count N, --stable N, --queue N, --prefix TEXT, --ready FILE,
 * --linger, and --run or --worker SOCKET.
 */
#include "churn.h"

#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t stopping;

static void stop(int number)
{
	stopping = number;
}

uint64_t now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void require(bool ok, const char *what)
{
	if (!ok) {
		perror(what);
		exit(1);
	}
}

bool keep_going(const struct options *options, unsigned int done)
{
	if (done == 1 && options->ready)
		close(creat(options->ready, 0644));
	return !stopping && (options->count == 0 || done < options->count);
}

static void run_job(const struct job *job)
{
	if (job->program_id)
		run_program(job);
	else
		run_hash(job);
}

void live(const struct options *options, struct job job)
{
	job.until_ns = now_ns() + options->life_ms * UINT64_C(1000000);
	if (options->worker >= 0) {
		uint64_t from_ns = now_ns();
		pid_t pid;
		require(write(options->worker, &job, sizeof(job)) == sizeof(job), "send a job");
		require(read(options->worker, &pid, sizeof(pid)) == sizeof(pid), "wait for the worker");
		printf("{\"kind\":\"job\",\"from\":%" PRIu64 ",\"pid\":%d,\"module\":\"%s\"}\n", from_ns, pid,
		       job.algorithm);
	} else if (options->run) {
		run_job(&job);
	} else if (options->life_ms) {
		usleep(options->life_ms * 1000);
	}
}

static struct sockaddr_un socket_address(const char *path)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	return address;
}

static int connect_to_worker(const char *path)
{
	struct sockaddr_un address = socket_address(path);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	while (connect(fd, (struct sockaddr *)&address, sizeof(address)) != 0) {
		require(!stopping, "connect to the worker");
		usleep(20000);
	}
	return fd;
}

/* Each job gets a process, whose pid tells when a sample was taken without the help of any clock. */
static void serve_client(int client)
{
	for (struct job job; read(client, &job, sizeof(job)) == sizeof(job);) {
		pid_t pid = fork();
		if (pid == 0) {
			run_job(&job);
			_exit(0);
		}
		int status;
		require(waitpid(pid, &status, 0) == pid && status == 0, "run a job");
		require(write(client, &pid, sizeof(pid)) == sizeof(pid), "answer");
	}
	exit(0);
}

static void serve(const struct options *options)
{
	struct sockaddr_un address = socket_address(options->operands[0]);
	int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	require(bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0 && listen(listener, 8) == 0,
		address.sun_path);
	for (unsigned int served = 0; served == 0 || served < options->count; served++) {
		int client = accept(listener, NULL, NULL);
		require(client >= 0, "accept");
		if (fork() == 0)
			serve_client(client);
		close(client);
	}
	unlink(address.sun_path);
	for (int status; wait(&status) > 0;)
		require(status == 0, "a job failed");
}

static struct options parse_options(int argc, char **argv)
{
	static const struct option known[] = {
		{ "life", 1, NULL, 'l' },  { "count", 1, NULL, 'c' },  { "stable", 1, NULL, 's' },
		{ "queue", 1, NULL, 'q' }, { "prefix", 1, NULL, 'p' }, { "ready", 1, NULL, 'y' },
		{ "run", 0, NULL, 'r' },   { "worker", 1, NULL, 'w' }, { "reads", 1, NULL, 'k' },
		{ "plain", 0, NULL, 'n' }, { "linger", 0, NULL, 'g' }, { 0 },
	};
	struct options options = { .life_ms = 250, .queue = 1, .prefix = "churn", .worker = -1 };
	for (int letter; (letter = getopt_long(argc, argv, "", known, NULL)) != -1;) {
		if (letter == 'l')
			options.life_ms = (unsigned int)atoi(optarg);
		else if (letter == 'k')
			options.reads = (unsigned int)atoi(optarg);
		else if (letter == 'n')
			options.plain = true;
		else if (letter == 'g')
			options.linger = true;
		else if (letter == 'c')
			options.count = (unsigned int)atoi(optarg);
		else if (letter == 's')
			options.stable = (unsigned int)atoi(optarg);
		else if (letter == 'q')
			options.queue = (unsigned int)atoi(optarg);
		else if (letter == 'p')
			options.prefix = optarg;
		else if (letter == 'y')
			options.ready = optarg;
		else if (letter == 'r')
			options.run = true;
		else if (letter == 'w')
			options.worker = connect_to_worker(optarg);
		else
			exit(2);
	}
	options.operands = argv + optind;
	options.operand_count = argc - optind;
	return options;
}

int main(int argc, char **argv)
{
	if (argc < 2)
		return 2;
	setlinebuf(stdout);
	struct options options = parse_options(argc - 1, argv + 1);
	if (strcmp(argv[1], "worker") == 0 && options.operand_count == 1) {
		serve(&options);
		return 0;
	}
	signal(SIGTERM, stop);
	if (strcmp(argv[1], "bpf") == 0)
		churn_programs(&options);
	else if (strcmp(argv[1], "fentry") == 0)
		churn_trampolines(&options);
	else if (strcmp(argv[1], "modules") == 0 && options.operand_count > 0)
		churn_modules(&options);
	else
		return 2;
	if (options.linger && !stopping)
		pause();
	return 0;
}
