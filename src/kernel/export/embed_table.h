/* One table of kernel symbols that is right for a whole trace, and says so where none can be. */
#pragma once

#include "resolve/capture.h"

/* `trace` was made with capture_create_for_recording(), and `with` may be NULL. It warns of each ambiguous range. */
must_check struct symv_error *embed_table_build(const struct symv_capture *trace, const struct symv_capture *with,
						struct buffer *ret);
