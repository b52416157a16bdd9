/* Joins the encoded units, the symbols and one copy of each string into one volume of an index. */
#pragma once

#include "base/containers/blob.h"
#include "symbols/index/unit.h"
#include "symbols/symbol.h"

struct index_parts {
	const struct encoded_unit *units;
	size_t unit_count;
	const range_list *symbols;
	int64_t string_allowance; /* how many bytes of strings may be read, repeats included */
	uint32_t next_unit;       /* or INDEX_LAST_VOLUME */
};

/* Gives NULL past the allowance, or past 4 GiB. */
must_check struct symv_error *index_join(const struct index_parts *parts, const struct digest *key, struct blob **ret);
