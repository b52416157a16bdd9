#include "base/edit_distance.h"

#include "base/scope.h"

size_t edit_distance(struct span a, struct span b)
{
	b = span_head(b, EDIT_DISTANCE_LONGEST_WORD);
	size_t row[EDIT_DISTANCE_LONGEST_WORD + 1];
	for (size_t j = 0; j <= b.size; j++)
		row[j] = j;
	for (size_t i = 0; i < a.size; i++) {
		size_t diagonal = row[0]++;
		for (size_t j = 0; j < b.size; j++) {
			size_t changed = diagonal + (a.data[i] != b.data[j]);
			diagonal = row[j + 1];
			row[j + 1] = MIN(changed, MIN(row[j], diagonal) + 1);
		}
	}
	return row[b.size];
}
