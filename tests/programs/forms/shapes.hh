// Code that gcc describes inside other functions and inside types, and templates that two units both instantiate.
#pragma once

#include "shared.h"

extern volatile unsigned long seed;

namespace shapes
{
template <typename T> struct Box {
	T value;
	__attribute__((noinline)) T scaled(T factor) const
	{
		return T(mix((unsigned long)(value * factor)));
	}
	T twice() const
	{
		return scaled(2) + value;
	}
};

template <typename Function> __attribute__((noinline)) unsigned long call(Function function)
{
	return function(seed) + function(seed);
}

inline unsigned long with_local_class(unsigned long start)
{
	struct Counter {
		unsigned long count;
		__attribute__((noinline)) void add(unsigned long step)
		{
			count += mix(step);
		}
	} counter{ start };
	counter.add(seed);
	return counter.count;
}
} // namespace shapes

unsigned long other_unit(ring *items);
