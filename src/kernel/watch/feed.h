/* The kernel's reports of changes to its code, from every CPU and whichever process causes them, in time order. */
#pragma once

#include "kernel/live/change.h"

struct kernel_feed;

/* Follows BPF code and stubs. It fails without the privilege to watch the whole machine, and before Linux 5.1. */
must_check struct symv_error *kernel_feed_create(struct kernel_feed **ret);
void kernel_feed_destroy(struct kernel_feed *feed);
DEFINE_SCOPED(struct kernel_feed, kernel_feed_destroy)
#define auto_kernel_feed scoped(kernel_feed_destroy_scoped)

/* Modules give no records of their own, so these come from tracepoints. */
must_check struct symv_error *kernel_feed_follow_modules(struct kernel_feed *feed, int tracefs);
/* Before Linux 5.9 nothing reports ftrace trampolines and kprobe pages. */
bool kernel_feed_follows_stubs(const struct kernel_feed *feed);
/* Whether a CPU has come online, or come back as after a suspend. Only a new feed hears it. */
bool kernel_feed_misses_cpus(const struct kernel_feed *feed);

/* Waits for a change, for `other_fd` or for the time to pass. `feed` may be NULL. */
void kernel_feed_wait(struct kernel_feed *feed, int other_fd, int timeout_ms);
/* Whether a change is waiting. */
bool kernel_feed_has_news(const struct kernel_feed *feed);
/* Fills an empty list with all the changes up to `until_ns`, which is not in the future. `feed` may be NULL. */
must_check struct symv_error *kernel_feed_take(struct kernel_feed *feed, uint64_t until_ns, struct kernel_changes *ret);
