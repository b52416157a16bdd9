/* The command that a recording runs. It is forked first, and held back from its exec until the events are open. */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "base/containers/blob.h"

/* What the recorder changed about its own process, as the command should find it. */
struct inheritance {
	sigset_t signal_mask;
	struct rlimit open_files;
};

struct workload_options {
	char **argv;
	const struct inheritance *inheritance;
	const struct blob *frozen_kallsyms; /* may be NULL */
};

struct workload {
	pid_t pid; /* zero when there is none, or none any more */
	int channel;
	const char *name;
	int status;      /* as a shell would give it */
	uint64_t cpu_ns; /* once it has ended: its own, and that of the descendants that it waited for */
};

#define WORKLOAD_NONE ((struct workload){ .channel = -1 })

/* An error here is the command's own, with the status to give for it: it is not found, or cannot be run. */
must_check struct symv_error *workload_find(const char *name, int *ret_status);

/* Call it before there are other threads. */
must_check struct symv_error *workload_fork(const struct workload_options *options, struct workload *ret);
/* Lets it exec. After a failure it has ended. */
must_check struct symv_error *workload_run(struct workload *workload);
/* Whether it has ended. Then `status` is set. */
bool workload_reap(struct workload *workload);
void workload_signal(const struct workload *workload, int signal_number);
/* One that was never let run exits. */
void workload_release(struct workload *workload);
