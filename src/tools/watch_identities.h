/* Printing each exec and executable mapping on the machine with its file's identity, and keeping the BPF table. */
#pragma once

#include "base/io/writer.h"
#include "tools/identify.h"

struct identity_watch {
	enum identity_format format;
	const char *pin_dir; /* NULL to keep no BPF table */
	int stop_fd;         /* the watch ends when this can be read */
	struct writer *writer;
	void (*on_ready)(void); /* called once whatever was mapped at the start has been dealt with */
};

must_check struct symv_error *watch_identities(const struct identity_watch *options);
