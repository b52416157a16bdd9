/* Which code a core's process had mapped where. */
#pragma once

#include "input/core/file.h"
#include "model/event.h"

/* Describes each program, library and the vDSO, and maps their code and all anonymous code. */
must_check struct symv_error *core_emit_code(const struct core_file *core, struct event_sink *sink);
