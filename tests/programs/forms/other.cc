#include "shapes.hh"

unsigned long other_unit(ring *items)
{
	ring_fill(items, shapes::Box<unsigned long>{ seed }.twice());
	return shapes::with_local_class(items->head) + (unsigned long)shapes::Box<int>{ int(seed) }.twice();
}
