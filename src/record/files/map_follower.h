/* Reads a perf map as it grows, so that each line has a time, and leaves out the lines that an earlier program wrote.
 */
#pragma once

#include "proc/perf_map.h"

/* All zeros, with an `fd` of -1, has no file yet. */
struct map_follower {
	int fd;
	struct perf_map_mark read; /* how far its lines have been sent */
	struct perf_map_mark stale;
	uint64_t looked_ns; /* no line that is still to be sent is older */
	uint64_t size;      /* of the file at that time */
	uint64_t modified_ns;
	bool is_rewritten;

	/* What the last look found, until it is accepted or dropped. */
	struct buffer text;
	struct map_look {
		uint64_t started_ns;
		uint64_t ended_ns; /* zero if there is none */
		uint64_t size;
		uint64_t modified_ns;
		struct perf_map_mark read;
		bool starts_over;
	} look;
};

void map_follower_release(struct map_follower *follower);

/* Takes the descriptor. `stale` is the part of the file that is not this program's. */
void map_follower_open(struct map_follower *follower, int fd, struct perf_map_mark stale);
/* Reads the new lines into `text`. With `is_last`, also one that has no end. */
void map_follower_look(struct map_follower *follower, bool is_last);
/* Moves past them. Otherwise the next look reads them again. */
void map_follower_accept(struct map_follower *follower);
