/*
 * Waits from another tool's sched_switch events. A first pass gathers the schedule, which proves how long each wait
 * lasted (schedule.h). Then, as the samples are read, each sched_switch becomes its wait, with the same stack.
 * The other tracepoints are left out.
 */
#pragma once

#include "input/input.h"

/*
 * Gives the recording an event of waits, if it has none and has sched_switch. It is an error if no wait's end can be
 * proved. Call it after read_events.
 */
must_check struct symv_error *input_derive_waits(struct input *input);
