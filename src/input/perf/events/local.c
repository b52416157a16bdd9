#include "input/perf/events/local.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io/file.h"
#include "base/time.h"
#include "identity/identity.h"
#include "kernel/live/files.h"

/* For the distance between perf's clock and the date. No JIT frees code and uses its place again in that time. */
#define CREATION_SLACK_NS (50 * (int64_t)NS_PER_MS)

static int64_t date_of_clock_zero(enum clock_kind clock)
{
	if (clock == CLOCK_KIND_REALTIME || clock == CLOCK_KIND_TAI)
		return 0;
	struct timespec date, reading;
	clock_gettime(CLOCK_REALTIME, &date);
	clock_gettime(clock == CLOCK_KIND_BOOTTIME ? CLOCK_BOOTTIME : CLOCK_MONOTONIC, &reading);
	return (date.tv_sec - reading.tv_sec) * (int64_t)NS_PER_SECOND + (date.tv_nsec - reading.tv_nsec);
}

struct perf_local perf_local_inspect(const struct recording *recording)
{
	if (identity_of_this_machine(recording) != IDENTITY_SAME || recording->end_ns > INT64_MAX / 2)
		return (struct perf_local){ 0 };
	struct perf_local local = { .epoch_ns = date_of_clock_zero(recording->clock) };
	struct statx file;
	if (statx(AT_FDCWD, recording->name, 0, STATX_TYPE | STATX_MTIME | STATX_BTIME, &file) ||
	    S_ISFIFO(file.stx_mode)) {
		file.stx_mask = 0;
		file.stx_mtime = (struct statx_timestamp){ .tv_sec = time(NULL) + 1 };
	}
	local.ended_ns = local.finished_ns = date_of(file.stx_mtime);
	bool has_birth = file.stx_mask & STATX_BTIME;
	if (!recording->end_ns) {
		local.epoch_ns = date_of(file.stx_btime);
		local.is_untimed = local.is_original = has_birth && local.epoch_ns <= local.finished_ns;
		return local;
	}
	int64_t latest = local.finished_ns - (int64_t)recording->end_ns;
	local.is_this_boot = local.epoch_ns <= latest + DATE_SLACK_NS;

	/* perf makes its file before the first record, and ends it after the last. A copy is made all at once. */
	int64_t earliest = date_of(file.stx_btime) - (int64_t)recording->start_ns;
	local.is_original = has_birth ? earliest <= latest : local.is_this_boot && file.stx_mask;
	if (has_birth && local.is_original && (local.epoch_ns < earliest || !local.is_this_boot))
		local.epoch_ns = earliest;
	local.ended_ns = local.epoch_ns + (int64_t)recording->end_ns;
	return local;
}

bool perf_local_runs_kernel(const struct perf_local *local, const struct recording *recording)
{
	struct live_kernel_identity ours;
	live_kernel_identify(&ours);
	enum identity kernels = identity_of_build_ids(recording->kernel_build_id, live_build_id_span(&ours.build_id));
	return kernels == IDENTITY_UNKNOWN
		       ? local->is_this_boot ||
				 (local->is_untimed && local->epoch_ns >= date_of_clock_zero(CLOCK_KIND_BOOTTIME))
		       : kernels == IDENTITY_SAME;
}

/* False if there is no such regular file. */
static bool open_file(const char *path, int *ret_fd, struct statx *ret)
{
	auto_error struct symv_error *missing = file_open_regular(AT_FDCWD, path, ret_fd);
	return !missing && statx(*ret_fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, ret) == 0;
}

static struct symv_error *read_file(int fd, const char *path, struct blob **ret)
{
	/* A copy, since a running JIT may cut the file. */
	auto_error struct symv_error *err = blob_from_fd(fd, path, BLOB_READ, ret);
	return err && symv_error_code(err) == SYMV_ERROR_NO_MEMORY ? take_ptr(err) : NULL;
}

/* A perf map has only a pid to its name, so it must have been written while this process held that pid. */
struct symv_error *perf_local_read_perf_map(const struct perf_local *local, const char *path, struct perf_life life,
					    struct blob **ret, uint64_t *ret_created_ns)
{
	auto_close int fd = -1;
	struct statx file;
	if (!(local->is_this_boot || local->is_untimed) || !open_file(path, &fd, &file))
		return NULL;
	if (local->is_untimed)
		life = (struct perf_life){ 0, (uint64_t)(local->finished_ns - local->epoch_ns) + 1 };
	int64_t written = date_of(file.stx_mtime);
	bool is_too_old = written < local->epoch_ns + (int64_t)life.from_ns - DATE_SLACK_NS;
	bool is_too_new = life.until_ns && written > local->epoch_ns + (int64_t)life.until_ns + DATE_SLACK_NS;
	int64_t created_ns = date_of(file.stx_btime) - local->epoch_ns - CREATION_SLACK_NS;
	if ((file.stx_mask & STATX_BTIME) && !local->is_untimed && created_ns > 0)
		*ret_created_ns = (uint64_t)created_ns;
	/* Anyone can make a file in /tmp. */
	bool is_strangers = file.stx_uid != 0 && file.stx_uid != geteuid() && geteuid() != 0;
	return is_too_old || is_too_new || is_strangers ? NULL : read_file(fd, path, ret);
}

struct symv_error *perf_local_read_jitdump(const struct perf_local *local, const char *path, const struct file_key *key,
					   struct blob **ret)
{
	auto_close int fd = -1;
	struct statx file;
	if (!local->is_this_boot || !open_file(path, &fd, &file) || file.stx_ino != key->inode)
		return NULL;
	bool is_reborn = (file.stx_mask & STATX_BTIME) && date_of(file.stx_btime) > local->finished_ns;
	return is_reborn ? NULL : read_file(fd, path, ret);
}
