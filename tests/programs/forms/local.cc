#include "shapes.hh"

volatile unsigned long seed;

int main()
{
	static ring items;
	auto apart = [&](unsigned long value) __attribute__((noinline))
	{
		ring_fill(&items, value);
		return items.items[3];
	};
	auto inlined = [](unsigned long value) { return mix(value) + shapes::Box<unsigned long>{ value }.twice(); };
	return int(shapes::call(apart) + shapes::call(inlined) + shapes::with_local_class(seed) + other_unit(&items));
}
