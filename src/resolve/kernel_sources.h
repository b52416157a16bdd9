/* What the options say about a kernel: the live one, saved kallsyms and modules, a kcore folder or a vmlinux. */
#pragma once

#include "model/recording.h"

struct kernel_sources;
struct symv_capture;

/*
 * Opens what capture->opts name, after the recording's own events are in capture->timeline, and sends what they add
 * to it: every mapping if the recording places no kernel code itself, and otherwise only aliases. With nothing named
 * it reads nothing yet. The kernel's namers find it in capture->kernel, for symbols that their objects lack.
 */
must_check struct symv_error *kernel_sources_create(const struct symv_capture *capture, struct event_sink *sink,
						    struct kernel_sources **ret);
void kernel_sources_destroy(struct kernel_sources *sources);
