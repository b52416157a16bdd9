#pragma once

typedef unsigned long work_function(unsigned long state);

struct code {
	const char *name;
	work_function *work;
	const char *end;
};

extern const struct code spin_code;
