/* Reads passes of kallsyms on request, on a thread of its own, so that changes are attended to meanwhile. */
#pragma once

#include "kernel/live/kallsyms_pass.h"

struct kallsyms_thread;

/* It starts on the first pass at once, and signals the eventfd after each. With `stay_parked` it prepares the next. */
must_check struct symv_error *kallsyms_thread_create(int done_fd, bool stay_parked, struct kallsyms_thread **ret);
void kallsyms_thread_destroy(struct kallsyms_thread *thread);

/* Does nothing if a pass is under way, or has not been taken. */
void kallsyms_thread_request(struct kallsyms_thread *thread);
/* The pass, or its failure. `ret->text` is NULL if none has finished. Release it in any case. */
must_check struct symv_error *kallsyms_thread_take(struct kallsyms_thread *thread, struct kallsyms_pass *ret);
