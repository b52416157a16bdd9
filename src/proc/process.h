/*
 * A running process as it is now, for naming its addresses on the spot.
 *
 * It is put together from parts that the recorder uses too. procfs.h lists the mappings, mapped_file.h reaches the file
 * behind each, and image.h reads that file's identity. path_lookup.h and fuse.h keep a silent FUSE server from stalling
 * them.
 */
#pragma once

#include "base/containers/arena.h"
#include "model/event.h"

/*
 * Sends its threads, executable mappings, files, vDSO and JIT maps, all at time zero. A file that cannot be had is an
 * object that says why. The arena takes the names.
 */
must_check struct symv_error *live_process_describe(uint32_t pid, struct arena *arena, struct event_sink *sink);
/* The same. That one maps the files, and with BLOB_READ this one copies them. */
must_check struct symv_error *live_process_describe_with(uint32_t pid, enum blob_access access, struct arena *arena,
							 struct event_sink *sink);
