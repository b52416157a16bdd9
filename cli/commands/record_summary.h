/* What `record` and `snapshot` say at the end. */
#pragma once

#include "record/recorder.h"

void print_recording_summary(const struct recorder_summary *summary);
