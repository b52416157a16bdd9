/* The locations of shrunk captures, which hold the answers and not what gave them. */
#pragma once

#include "base/containers/map.h"
#include "capture/coding/names.h"
#include "profile/frame_table.h"

/* All zeros is none. The tables of all inputs are numbered as one. */
struct shrunk_names {
	named_places places;
	ARRAY(struct blob *) tables;
	struct map readable_of_name;
	struct arena arena;
};

void shrunk_names_release(struct shrunk_names *names);
/* Gives the numbers that the capture's places have got. */
must_check struct symv_error *shrunk_names_add(struct shrunk_names *names, const struct symv_capture *capture,
					       struct place_range *ret);
/* As a batch with those flags would have answered. */
must_check struct symv_error *shrunk_names_get(struct shrunk_names *names, size_t number, uint64_t batch_flags,
					       struct profile_location *ret);
