/* A core dump, all the way to a report. */
#include "harness.h"

void fuzz_one(struct span input)
{
	fuzz_report(input);
}
