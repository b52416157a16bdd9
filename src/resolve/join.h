/* Names a recording with the help of a capture that was taken beside it, and saw what the recording missed. */
#pragma once

#include "resolve/capture.h"

/* Refuses a capture of another kernel, boot or time, unless the recording's options force it. */
must_check struct symv_error *join_create(const struct symv_capture *recorded, const struct symv_capture *with,
					  struct join **ret);
void join_destroy(struct join *join);

/* A frame as one capture's timeline places it. */
struct placement {
	const struct symv_capture *capture;
	struct timeline_hit hit;
};

struct frame_query {
	uint64_t address;
	uint64_t time_ns;
	uint32_t pid;
	bool kernel;
};

/* What the capture's own timeline says. */
struct placement locate_in_timeline(const struct symv_capture *capture, const struct frame_query *query);
/* The better founded of the recording's own placement and the other capture's. Times stay on the recording's clock. */
struct placement join_locate_frame(const struct join *join, const struct frame_query *query, struct placement own);

/* A recording vouches for nothing outside its time, except the kernel's own text. */
void limit_to_recording(const struct recording *recording, uint64_t time_ns, struct timeline_hit *hit);
