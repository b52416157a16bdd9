#include "tools/doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/bpf.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/dynamic.h"
#include "base/io/file.h"
#include "base/io/format.h"
#include "base/io/text.h"
#include "bpf/table.h"
#include "kernel/live/files.h"
#include "perf/ring.h"
#include "symbols/demangle_llvm.h"

#define BPF_REMEDY "run as root, or with CAP_BPF and CAP_PERFMON"
/* _IOWR('f', 17, struct procmap_query), which is newer than the headers that the project must build with. */
#define PROCMAP_QUERY_SIZE 104
#define PROCMAP_QUERY_REQUEST _IOC(_IOC_READ | _IOC_WRITE, 'f', 17, PROCMAP_QUERY_SIZE)

/* Each probe returns NULL, or why the ability is missing and how to get it. */

#define missing(...) error_new(SYMV_ERROR_UNSUPPORTED, __VA_ARGS__)

/* `if_unknown` explains a kernel that refuses the attr itself. */
static struct symv_error *try_event(struct perf_event_attr attr, pid_t pid, const char *if_unknown)
{
	attr.disabled = 1;
	auto_close int fd = perf_open(&attr, pid, pid < 0 ? MAX(sched_getcpu(), 0) : -1, 0);
	if (if_unknown && (fd == -EINVAL || fd == -ENOENT || fd == -EOPNOTSUPP || fd == -ENODEV))
		return missing("%s", if_unknown);
	return fd < 0 ? perf_open_error(-fd, "open the event") : NULL;
}

static struct symv_error *probe_own_processes(void)
{
	return try_event(perf_side_band_attr(), 0, NULL);
}

static struct symv_error *probe_kernel_samples(void)
{
	struct perf_event_attr attr = perf_side_band_attr();
	attr.exclude_kernel = 0;
	return try_event(attr, 0, NULL);
}

static struct symv_error *probe_whole_machine(void)
{
	return try_event(perf_side_band_attr(), -1, NULL);
}

static struct symv_error *probe_cycles(void)
{
	struct perf_event_attr attr = perf_side_band_attr();
	attr.type = PERF_TYPE_HARDWARE;
	attr.config = PERF_COUNT_HW_CPU_CYCLES;
	attr.sample_period = UINT32_MAX;
	return try_event(attr, 0,
			 "cpu-clock is sampled instead; a virtual machine needs its host to pass the PMU through");
}

static struct symv_error *probe_mmap2_build_ids(void)
{
	struct perf_event_attr attr = perf_side_band_attr();
	attr.mmap = attr.mmap2 = attr.build_id = 1;
	return try_event(attr, 0, "they came with Linux 5.12; symvault's own recordings do not need them");
}

static struct symv_error *probe_kernel_changes(void)
{
	struct perf_event_attr attr = perf_side_band_attr();
	attr.ksymbol = attr.bpf_event = 1;
	return try_event(attr, -1, "they came with Linux 5.1; names of BPF code will have snapshot evidence");
}

/* A kernel that has the ioctl refuses an empty query with another error. */
static struct symv_error *probe_procmap_query(void)
{
	auto_close int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_remedy(error_os(errno, "/proc/self/maps"), "mount /proc");
	uint8_t query[PROCMAP_QUERY_SIZE] = { 0 };
	if (ioctl(fd, PROCMAP_QUERY_REQUEST, query) != 0 && errno == ENOTTY)
		return missing("it came with Linux 6.11; build IDs are read from the files instead");
	return NULL;
}

static struct symv_error *probe_map_files(void)
{
	scoped(globfree) glob_t links = { 0 };
	if (glob("/proc/self/map_files/*", GLOB_NOSORT, NULL, &links) != 0)
		return missing("this kernel lists none; files are opened through /proc/PID/root instead");
	auto_close int fd = open(links.gl_pathv[0], O_PATH | O_CLOEXEC);
	if (fd >= 0)
		return NULL;
	return missing("files are opened through /proc/PID/root instead, which misses deleted libraries; "
		       "run as root, or with CAP_CHECKPOINT_RESTORE");
}

static struct symv_error *probe_kernel_addresses(void)
{
	scoped(buffer_release) struct buffer table = { 0 };
	TRY(live_read_kallsyms(&table));
	uint64_t address;
	for (struct span rest = buffer_span(&table), line; text_next_line(&rest, &line);)
		if (text_parse_hex(text_next_word(&line), &address) && address != 0)
			return NULL;
	return missing("they all read as zero; run as root or with CAP_SYSLOG, with kernel.kptr_restrict at most 1");
}

static struct symv_error *probe_kcore(void)
{
	auto_close int fd = open(LIVE_KCORE_PATH, O_RDONLY | O_CLOEXEC);
	if (fd >= 0)
		return NULL;
	const char *remedy = errno == ENOENT ? "it needs a kernel built with CONFIG_PROC_KCORE"
					     : "run as root or with CAP_SYS_RAWIO, on a kernel that is not locked down";
	return error_remedy(error_os(errno, LIVE_KCORE_PATH), "%s", remedy);
}

static struct symv_error *probe_module_events(void)
{
	if (access("/sys/kernel/tracing/events/module/module_load/id", R_OK) == 0 ||
	    access("/sys/kernel/debug/tracing/events/module/module_load/id", R_OK) == 0)
		return NULL;
	return missing("they cannot be read; run as root, after `mount -t tracefs tracefs /sys/kernel/tracing`");
}

static struct symv_error *probe_bpf_programs(void)
{
	union bpf_attr attr;
	memset(&attr, 0, sizeof(attr));
	if (syscall(SYS_bpf, BPF_PROG_GET_NEXT_ID, &attr, sizeof(attr)) == 0 || errno == ENOENT)
		return NULL;
	return error_remedy(error_os(errno, "cannot list them"), "run as root, or with CAP_SYS_ADMIN");
}

static struct symv_error *probe_bpf_kallsyms(void)
{
	int listed;
	if (!live_read_sysctl("net/core/bpf_jit_kallsyms", &listed))
		return missing("net.core.bpf_jit_kallsyms cannot be read; run as root, outside a network namespace");
	return listed ? NULL : missing("run `sysctl net.core.bpf_jit_kallsyms=1`");
}

static struct symv_error *probe_stack_maps(void)
{
	union bpf_attr attr;
	memset(&attr, 0, sizeof(attr));
	attr.map_type = BPF_MAP_TYPE_STACK_TRACE;
	attr.map_flags = BPF_F_STACK_BUILD_ID;
	attr.key_size = sizeof(uint32_t);
	attr.value_size = sizeof(struct bpf_stack_build_id);
	attr.max_entries = 1;
	auto_close int fd = (int)syscall(SYS_bpf, BPF_MAP_CREATE, &attr, sizeof(attr));
	return fd >= 0 ? NULL : error_remedy(error_os(errno, "cannot make one"), BPF_REMEDY);
}

static struct symv_error *probe_file_table(void)
{
	auto_bpf_table struct symv_file_table *table = NULL;
	return symv_file_table_create(NULL, &table);
}

static struct symv_error *probe_bpf_file_system(void)
{
	struct statfs file_system;
	if (statfs("/sys/fs/bpf", &file_system) != 0 || (uint32_t)file_system.f_type != BPF_FS_MAGIC)
		return missing("run `mount -t bpf bpf /sys/fs/bpf`");
	return NULL;
}

static struct symv_error *probe_vma_iterator(void)
{
	static const char context_type[] = "bpf_iter__task_vma";
	scoped(buffer_release) struct buffer types = { 0 };
	struct symv_error *err = file_read(AT_FDCWD, "/sys/kernel/btf/vmlinux", &types);
	if (err)
		return error_remedy(err, "they need a kernel built with CONFIG_DEBUG_INFO_BTF");
	if (types.size == 0 || !memmem(types.data, types.size, context_type, sizeof(context_type)))
		return missing("they came with Linux 5.12");
	return probe_stack_maps();
}

static struct symv_error *probe_libtraceevent(void)
{
	if (!HAVE_LIBTRACEEVENT)
		return missing("this build lacks it; install libtraceevent-dev, and build again");
	return dynamic_load("libtraceevent.so.1", "libtraceevent1", NULL, 0, NULL);
}

static struct symv_error *probe_debuginfod(void)
{
	if (!HAVE_LIBDEBUGINFOD)
		return missing("this build lacks it; build again with -Dlibdebuginfod=enabled");
	TRY(dynamic_load("libdebuginfod.so.1", "libdebuginfod1", NULL, 0, NULL));
	return span_of_string(getenv("DEBUGINFOD_URLS")).size ? NULL : missing("set DEBUGINFOD_URLS to a server");
}

static struct symv_error *probe_llvm_demangler(void)
{
	return have_llvm_demangler ? NULL
				   : missing("this build lacks it; install llvm-22-dev and g++, and build again");
}

static const struct {
	const char *title;
	struct symv_error *(*probe)(void); /* NULL for a heading */
} abilities[] = {
	{ "Recording" },
	{ "perf events on your own processes (record)", probe_own_processes },
	{ "samples in the kernel", probe_kernel_samples },
	{ "perf events on the whole machine (record -a, build-id --watch)", probe_whole_machine },
	{ "the hardware cycle counter", probe_cycles },
	{ "Ways to the build ID of a mapped file" },
	{ "the PROCMAP_QUERY ioctl", probe_procmap_query },
	{ "/proc/PID/map_files", probe_map_files },
	{ "build IDs in MMAP2 records", probe_mmap2_build_ids },
	{ "BPF stack maps with build IDs", probe_stack_maps },
	{ "BPF task_vma iterators", probe_vma_iterator },
	{ "the BPF file table (symvault.bpf.h)", probe_file_table },
	{ "a bpf file system at /sys/fs/bpf (build-id --watch --pin)", probe_bpf_file_system },
	{ "The kernel" },
	{ "addresses in /proc/kallsyms", probe_kernel_addresses },
	{ "/proc/kcore (kcore, record --kcore)", probe_kcore },
	{ "events for BPF code, trampolines and kprobe pages", probe_kernel_changes },
	{ "tracepoints for modules", probe_module_events },
	{ "the list of BPF programs, with their source lines", probe_bpf_programs },
	{ "BPF programs in /proc/kallsyms", probe_bpf_kallsyms },
	{ "Optional libraries" },
	{ "libtraceevent (report trace.dat)", probe_libtraceevent },
	{ "debuginfod (fetching debug files)", probe_debuginfod },
	{ "LLVM's demangler (names of C++20)", probe_llvm_demangler },
};

void doctor_report(struct buffer *out)
{
	struct live_kernel_identity kernel;
	live_kernel_identify(&kernel);
	buffer_printf(out, "symvault %s on Linux %s, as user %u\n", SYMVAULT_VERSION, kernel.release, geteuid());
	for (size_t i = 0; i < ARRAY_SIZE(abilities); i++) {
		if (!abilities[i].probe) {
			buffer_printf(out, "\n%s\n", abilities[i].title);
			continue;
		}
		auto_error struct symv_error *lack = abilities[i].probe();
		buffer_printf(out, "  %-4s %s\n", lack ? "no" : "yes", abilities[i].title);
		if (lack) {
			buffer_text(out, "         ");
			format_name(out, symv_error_message(lack));
			buffer_u8(out, '\n');
		}
	}
}
