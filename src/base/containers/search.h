/* Binary search, over anything that has an index. */
#pragma once

#include <stddef.h>

/*
 * The first index from `first` up to `end` at which `is_before` is false, else `end`. That is an expression of
 * `index`, and must not be true again once it has been false: `partition_point(i, 0, count, rows[i].start <= address)`.
 */
#define partition_point(index, first, end, is_before) \
	({ \
		size_t low_ = (first); \
		for (size_t high_ = (end); low_ < high_;) { \
			size_t index = low_ + (high_ - low_) / 2; \
			if (is_before) \
				low_ = (index) + 1; \
			else \
				high_ = (index); \
		} \
		low_; \
	})
