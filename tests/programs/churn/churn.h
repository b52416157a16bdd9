/* Shared by the parts of kernel_churn. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct options {
	unsigned int life_ms;
	unsigned int reads;  /* a module lives on until kallsyms has been read so many times */
	unsigned int count;  /* of programs or modules to go through; 0 is "until SIGTERM" */
	unsigned int stable; /* programs that are loaded first, and stay */
	unsigned int queue;  /* programs that are alive at once; the oldest goes first */
	const char *prefix;
	const char *ready; /* a file to create once the churn is under way */
	bool plain;        /* programs of one function, without BTF, which load several times faster */
	bool run;
	bool linger; /* the last programs stay until SIGTERM */
	int worker;  /* a socket to the process that runs the code, or -1 */
	char **operands;
	int operand_count;
};

/* Code to keep running for a while: a BPF program by its ID, or else a hash algorithm. */
struct job {
	uint32_t program_id;
	bool attached; /* the program runs in getppid() */
	char algorithm[32];
	uint64_t until_ns;
};

uint64_t now_ns(void);
/* Exits with errno's message unless `ok`. */
void require(bool ok, const char *what);
/* Whether to go on after `done` rounds. */
bool keep_going(const struct options *options, unsigned int done);
/* Lets one life pass, with the job running here, in the worker, or nowhere. */
void live(const struct options *options, struct job job);

void run_program(const struct job *job);
void run_hash(const struct job *job);

void churn_programs(const struct options *options);
void churn_trampolines(const struct options *options);
void churn_modules(const struct options *options);
