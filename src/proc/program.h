/* What /proc tells of how a process came by the program that it runs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All false if it cannot be read. */
struct live_program {
	bool is_first;      /* the process has not called exec since its fork */
	bool is_randomized; /* its libraries, and its program if that can move, lie at random addresses */
};

struct live_program live_program_of(uint32_t pid);
