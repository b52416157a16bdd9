/*
 * Namesakes are different functions of one name in one object, such as two static ones. Where a profile has them, each
 * is shown with the least that tells it from the others: "work [reader.c]".
 */
#pragma once

#include "base/containers/intern.h"
#include "base/containers/map.h"
#include "profile/query/query.h"

/* All zeros is empty. */
struct namesakes {
	struct intern_table strings;
	struct map string_numbers; /* by the string's address */
	struct intern_table symbol_keys;
	ARRAY(struct function_source) symbols; /* where the code of each is from */
	struct intern_table source_keys;
	ARRAY(struct function_source) sources;
	struct map marks;   /* from the numbers of an object and a name, to what is shown with that name */
	bool by_file_alone; /* lines and offsets move between the builds that are compared */
	bool failed;
};

must_check struct symv_error *namesakes_find(const struct query_result *result, struct namesakes *ret);
void namesakes_release(struct namesakes *namesakes);
/* Appends what follows the name of a frame's function, if anything. Not escaped. */
void namesakes_format(struct namesakes *namesakes, const struct profile_location *location, size_t frame,
		      struct buffer *out);
