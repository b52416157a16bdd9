/* Keeps a slip after -o from costing a file that cannot be made again. */
#pragma once

#include "model/recording.h"

/* `output` may be NULL in all of these. */

must_check struct symv_error *refuse_to_overwrite(const char *output, const char *const *inputs, size_t count);
must_check struct symv_error *refuse_to_overwrite_sources(const char *output, const struct symv_capture_opts *sources);
/* `written` is the one format that may be replaced, or RECORDING_NONE. */
must_check struct symv_error *refuse_to_overwrite_recording(const char *output, enum recording_format written);
