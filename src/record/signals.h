/* How a program that records takes its signals: through descriptors, with no handler. */
#pragma once

#include "record/workload.h"

struct signals {
	int requests; /* readable on Ctrl-C, SIGTERM or SIGHUP */
	int any;      /* the same, or when a child has ended */
	struct inheritance before;
};

/* Also makes a broken pipe and a limit on file size errors, not deaths, and allows as many open files as it can. */
must_check struct symv_error *signals_take_over(struct signals *ret);
/* Lets a request to stop end the program, as usual. */
void signals_give_back_requests(const struct signals *signals);
void signals_release(struct signals *signals);

/* Reads what has come. True if that was a request to stop, which it passes on to the workload. */
bool signals_poll(const struct signals *signals, const struct workload *workload);
/* Waits for the workload to end. One that has been asked to gets some seconds, and then SIGTERM. */
void signals_await(const struct signals *signals, struct workload *workload, bool was_asked);
