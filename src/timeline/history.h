/* A value that changes over time, for each of many pids or tids. All zeros is an empty history. */
#pragma once

#include "base/containers/array.h"
#include "base/containers/map.h"

struct history_entry {
	uint64_t key;
	uint64_t time_ns;
	const void *value;
};

struct history {
	ARRAY(struct history_entry) entries; /* once sealed, by key and then by time */
	struct map latest;                   /* while building: a key's last entry */
};

void history_release(struct history *history);

/* While building, in time order. False without memory. */
must_check bool history_add(struct history *history, uint32_t key, uint64_t time_ns, const void *value);
const void *history_latest(const struct history *history, uint32_t key);
must_check bool history_seal(struct history *history);

/* Once sealed. NULL before the key's first entry. Lowers `*until_ns` to the time of the key's next change. */
const void *history_at(const struct history *history, uint32_t key, uint64_t time_ns, uint64_t *until_ns);
