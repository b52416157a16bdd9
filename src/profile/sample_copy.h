/* A sample only borrows what it points to. These copy that into an arena, and are false when out of memory. */
#pragma once

#include "base/containers/arena.h"
#include "model/sample.h"

must_check static inline bool sample_own_frames(struct arena *arena, struct sample *sample)
{
	if (sample->depth == 0)
		return true;
	sample->frames = arena_copy(arena, sample->frames, sample->depth * sizeof(*sample->frames));
	return sample->frames != NULL;
}

must_check static inline bool sample_own_texts(struct arena *arena, struct sample *sample)
{
	struct span addresses =
		span_of(sample->text_addresses, sample->text_address_count * sizeof(struct text_address));
	bool owned = span_own(arena, &sample->text) && span_own(arena, &addresses);
	sample->text_addresses = (const struct text_address *)addresses.data;
	return owned && arena_own_string(arena, &sample->comm) && arena_own_string(arena, &sample->wait.waker_comm);
}

/* All but the `user` state. */
must_check static inline bool sample_own_all(struct arena *arena, struct sample *sample)
{
	return sample_own_frames(arena, sample) && sample_own_texts(arena, sample);
}

/* Roughly what sample_own_all() takes. */
static inline size_t sample_own_size(const struct sample *sample)
{
	return sample->depth * sizeof(*sample->frames) + sample->text.size;
}
