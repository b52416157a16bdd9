/* Printing each exec and executable mapping on the machine with its file's identity, and keeping the BPF table. */
#pragma once

#include "base/notices.h"
#include "base/writer.h"
#include "tools/identify.h"

struct identity_watch {
	enum identity_format format;
	const char *pin_dir; /* NULL to keep no BPF table */
	int stop_fd;         /* the watch ends when this can be read */
	struct writer *writer;
	struct notices *notices;
};

must_check struct symv_error *watch_identities(const struct identity_watch *options);
