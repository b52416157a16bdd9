/*
 * What libdebuginfod's verbose log says of one fetch. The library itself returns "not found" for every HTTP error and
 * for a download that was cut, and never says which server failed.
 */
#pragma once

#include "base/span.h"

/* The spans point into the log. */
struct fetch_log {
	struct span failure; /* the first answer that was not "I lack that file"; empty if there was none */
	struct span server;  /* that gave it; empty if that is unknown */
	bool asked_servers;
	bool knows_signatures;
	bool passed_max_time; /* DEBUGINFOD_MAXTIME */
};

struct fetch_log fetch_log_read(struct span log);
