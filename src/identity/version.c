#include "identity/version.h"

#include "base/time.h"

/* exFAT's step, and the longest tick of Linux. */
#define COARSE_STEP_NS (10 * NS_PER_MS)

struct digest version_of_status(const struct stat *status)
{
	const int64_t fields[] = {
		(int64_t)status->st_dev, (int64_t)status->st_ino, status->st_size,         status->st_mtim.tv_sec,
		status->st_mtim.tv_nsec, status->st_ctim.tv_sec,  status->st_ctim.tv_nsec,
	};
	return digest_of(span_of(fields, sizeof(fields)));
}

/* Files are stamped by the coarse clock. A time that is further ahead of it is another machine's. */
static bool is_of_this_tick(uint64_t changed_ns)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return changed_ns - ((uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec) <= 2 * COARSE_STEP_NS;
}

bool change_time_vouches(uint64_t changed_ns)
{
	if (changed_ns % COARSE_STEP_NS == 0)
		return false;
	for (uint64_t waited_ns = 0; is_of_this_tick(changed_ns); waited_ns += NS_PER_MS) {
		if (waited_ns > 2 * COARSE_STEP_NS)
			return false;
		nanosleep(&(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
	}
	return true;
}
