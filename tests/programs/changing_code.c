/* A library whose function NAME runs at any address. Builds with another STEP differ in that function alone. */
#ifndef STEP
#define STEP 1
#endif

__attribute__((aligned(64))) void NAME(long count)
{
	for (volatile long i = 0; i < count; i += STEP)
		;
}

__attribute__((aligned(256))) void neighbour(long count)
{
	for (volatile long i = 0; i < count; i += 5)
		;
}
