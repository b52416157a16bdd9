#include "perf/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/io/file.h"
#include "base/io/text.h"

/* Without a stable TSC, a CPU's clock can stand still until its next tick. */
#define LONGER_THAN_A_TICK_MS 12
#define CPU_LIMIT 65536

int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags)
{
	attr->size = sizeof(*attr);
	long fd = syscall(SYS_perf_event_open, attr, pid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : (int)fd;
}

struct symv_error *perf_open_error(int errnum, const char *what)
{
	struct symv_error *err = error_os(errnum, "cannot %s: perf_event_open", what);
	if (errnum == EMFILE)
		return error_remedy(err, "raise the limit on open files (ulimit -n)");
	if (errnum == ENOSYS)
		return error_remedy(err, "this kernel or sandbox has no perf events; `symvault snapshot` needs none");
	if (errnum != EACCES && errnum != EPERM)
		return err;
	scoped(buffer_release) struct buffer level = { 0 };
	auto_error struct symv_error *unread = file_read(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", &level);
	struct span shown = unread ? span_of_string("unknown") : text_trim(buffer_span(&level));
	return error_remedy(err,
			    "run as root or with CAP_PERFMON, or lower kernel.perf_event_paranoid (now %.*s); "
			    "a container must also allow the system call",
			    SPAN_ARGS(shown));
}

struct perf_event_attr perf_side_band_attr(void)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		.watermark = 1,
		.wakeup_watermark = 1,
	};
}

static bool read_enabled_time(int fd, uint64_t *ret_ns)
{
	uint64_t count_and_time[2] = { 0 };
	bool was_read = read(fd, count_and_time, sizeof(count_and_time)) == sizeof(count_and_time);
	*ret_ns = count_and_time[1];
	return was_read;
}

static bool time_runs(int fd, unsigned patience_ms)
{
	uint64_t first_ns, later_ns;
	if (!read_enabled_time(fd, &first_ns))
		return false;
	for (unsigned waited_ms = 0; read_enabled_time(fd, &later_ns); waited_ms++) {
		if (later_ns > first_ns || waited_ms == patience_ms)
			return later_ns > first_ns;
		usleep(1000);
	}
	return false;
}

bool perf_has_fine_clock(int fd)
{
	return time_runs(fd, 0);
}

bool perf_time_runs(int fd)
{
	return time_runs(fd, LONGER_THAN_A_TICK_MS);
}

struct symv_error *perf_list_cpus(const char *which, struct cpu_list *ret)
{
	char path[64];
	snprintf(path, sizeof(path), "/sys/devices/system/cpu/%s", which);
	scoped(buffer_release) struct buffer text = { 0 };
	auto_error struct symv_error *unread = file_read(AT_FDCWD, path, &text);
	if (unread) /* a chroot without sysfs */
		buffer_printf(&text, "0-%ld", sysconf(_SC_NPROCESSORS_CONF) - 1);
	const char *list = buffer_string(&text);
	return buffer_check(&text) ?: perf_parse_cpus(list, path, ret);
}

struct symv_error *perf_parse_cpus(const char *text, const char *path, struct cpu_list *ret)
{
	const char *next = text;
	for (char *end;; next = end + 1) {
		long first = strtol(next, &end, 10);
		long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
		if (end == next || first < 0 || last >= CPU_LIMIT)
			return error_new(SYMV_ERROR_CORRUPT, "%s: not a list of CPUs", path);
		for (long cpu = first; cpu <= last; cpu++)
			if (!array_append(ret, (int)cpu))
				return error_no_memory();
		if (*end != ',')
			return NULL;
	}
}

struct symv_error *perf_ring_map(struct perf_ring *ring, int fd, size_t size)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	auto_free uint8_t *joined = malloc(PERF_RECORD_SIZE_LIMIT);
	if (!joined)
		return error_no_memory();
	size = MAX(size, page);
	void *mapped = mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (mapped == MAP_FAILED)
		return error_remedy(error_os(errno, "cannot map a perf ring"),
				    "raise kernel.perf_event_mlock_kb or the limit on locked memory (ulimit -l)");
	*ring = (struct perf_ring){
		.control = mapped,
		.data = (uint8_t *)mapped + page,
		.size = size,
		.joined = take_ptr(joined),
	};
	return NULL;
}

void perf_ring_release(struct perf_ring *ring)
{
	if (ring->control)
		munmap(ring->control, (size_t)(ring->data - (uint8_t *)ring->control) + ring->size);
	free(ring->joined);
	*ring = (struct perf_ring){ 0 };
}

bool perf_ring_peek(struct perf_ring *ring, struct span *ret)
{
	if (ring->tail == ring->head && ring->control)
		ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
	if (ring->tail == ring->head)
		return false;
	/* Records are aligned to the size of a header, so a header never wraps. */
	size_t start = (size_t)ring->tail & (ring->size - 1);
	struct span before_wrap = span_of(ring->data + start, ring->size - start);
	struct perf_header header;
	if (!perf_header_decode(before_wrap, __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__, &header))
		return false;
	*ret = span_head(before_wrap, header.size);
	if (ret->size < header.size) {
		memcpy(ring->joined, before_wrap.data, before_wrap.size);
		memcpy(ring->joined + before_wrap.size, ring->data, header.size - before_wrap.size);
		*ret = span_of(ring->joined, header.size);
	}
	return true;
}

void perf_ring_consume(struct perf_ring *ring, struct span record)
{
	ring->tail += record.size;
	__atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
}

size_t perf_ring_backlog(const struct perf_ring *ring)
{
	return (size_t)(__atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) - ring->tail);
}
