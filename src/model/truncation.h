/* What to tell people about stacks that stop short. */
#pragma once

#include "model/sample.h"

struct truncation_advice {
	const char *cause;  /* completes "truncated ..." */
	const char *remedy; /* NULL if there is none */
};

struct truncation_advice truncation_advice(enum truncation why);
