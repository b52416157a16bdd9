#include "proc/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/containers/map.h"
#include "base/io/file.h"
#include "base/io/text.h"
#include "base/time.h"

#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)
#define CGROUP_DEPTH_LIMIT 64
#define FIRST_PID_NAMESPACE 0xEFFFFFFC /* its inode */

DEFINE_SCOPED(DIR, closedir)

static bool read_text(int dir, const char *path, struct buffer *ret)
{
	auto_error struct symv_error *err = file_read(dir, path, ret);
	return !err;
}

/* What follows `label` on the line that starts with it. */
static struct span labelled(const struct buffer *text, const char *label)
{
	for (struct span rest = buffer_span(text), line; text_next_line(&rest, &line);)
		if (span_starts_with(line, label))
			return span_after(line, strlen(label));
	return span_of(NULL, 0);
}

static uint32_t next_id(struct span *words)
{
	uint64_t id;
	return text_parse_decimal(text_next_word(words), &id) && id <= UINT32_MAX ? (uint32_t)id : 0;
}

/* Of a task's numbers from the outermost namespace inwards. Zero if it has none so deep. */
static uint32_t id_at_depth(struct span ids, size_t depth)
{
	for (size_t i = 0; i < depth; i++)
		text_next_word(&ids);
	return next_id(&ids);
}

struct symv_error *live_procfs_probe(struct live_procfs *ret)
{
	scoped(buffer_release) struct buffer status = { 0 };
	struct symv_error *err = file_read(AT_FDCWD, "/proc/self/status", &status);
	if (err)
		return error_remedy(err, "mount a /proc of this pid namespace");
	*ret = (struct live_procfs){ 0 };
	while (id_at_depth(labelled(&status, "NSpid:"), ret->depth + 1))
		ret->depth++;
	return NULL;
}

bool live_is_in_first_pid_namespace(void)
{
	struct stat namespace;
	return stat("/proc/self/ns/pid", &namespace) == 0 && namespace.st_ino == FIRST_PID_NAMESPACE;
}

/* The number that /proc has for one of our processes. Zero if there is none. */
static uint32_t number_in_procfs(const struct live_procfs *procfs, uint32_t pid)
{
	if (procfs->depth == 0)
		return pid;
	auto_close int handle = (int)syscall(SYS_pidfd_open, pid, 0);
	char path[64];
	snprintf(path, sizeof(path), "/proc/self/fdinfo/%d", handle);
	scoped(buffer_release) struct buffer info = { 0 };
	return handle >= 0 && read_text(AT_FDCWD, path, &info) ? id_at_depth(labelled(&info, "Pid:"), 0) : 0;
}

static int open_numbered(uint32_t number)
{
	char path[32];
	snprintf(path, sizeof(path), "/proc/%u", number);
	int fd = open(path, FOLDER_FLAGS);
	return fd < 0 ? -errno : fd;
}

int live_task_open(const struct live_procfs *procfs, uint32_t id)
{
	return open_numbered(number_in_procfs(procfs, id));
}

static DIR *open_folder(int dir, const char *path)
{
	auto_close int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	if (folder)
		take_fd(&fd);
	return folder;
}

/* Zero at the end. */
static uint32_t next_numbered_entry(DIR *folder)
{
	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		uint32_t number = id_at_depth(span_of_string(entry->d_name), 0);
		if (number)
			return number;
	}
	return 0;
}

static bool has_exited(int task)
{
	char first;
	return readlinkat(task, "root", &first, 1) < 0 && errno == ENOENT;
}

int live_process_open(const struct live_procfs *procfs, uint32_t pid)
{
	auto_close int leader = live_task_open(procfs, pid);
	if (leader < 0 || !has_exited(leader))
		return leader < 0 ? leader : take_fd(&leader);
	scoped(closedir_scoped) DIR *threads = open_folder(leader, "task");
	for (uint32_t number; (number = next_numbered_entry(threads));) {
		auto_close int thread = open_numbered(number);
		if (thread >= 0 && !has_exited(thread))
			return take_fd(&thread);
	}
	return -ESRCH;
}

struct symv_error *live_process_error(int errnum, uint32_t pid)
{
	if (errnum == ENOENT || errnum == ESRCH)
		return error_os(ESRCH, "process %u", pid);
	struct symv_error *err = error_os(errnum, "cannot read process %u", pid);
	return errnum == EACCES || errnum == EPERM ? error_remedy(err, "run as its user or as root") : err;
}

bool live_read_status(const struct live_procfs *procfs, int task, struct live_status *ret)
{
	scoped(buffer_release) struct buffer status = { 0 };
	if (!read_text(task, "status", &status))
		return false;
	/* A kernel without pid namespaces has only the plain lines. */
	struct span tids = labelled(&status, "NSpid:"), pids = labelled(&status, "NStgid:");
	struct span state = text_trim(labelled(&status, "State:"));
	*ret = (struct live_status){
		.tid = id_at_depth(tids.size ? tids : labelled(&status, "Pid:"), procfs->depth),
		.pid = id_at_depth(pids.size ? pids : labelled(&status, "Tgid:"), procfs->depth),
		.user = id_at_depth(labelled(&status, "Uid:"), 1),
		.exited = span_starts_with(state, "Z") || span_starts_with(state, "X"),
	};
	for (size_t depth = procfs->depth + 1; id_at_depth(pids, depth); depth++) {
		ret->inner_pid = id_at_depth(pids, depth);
		ret->inner_tid = id_at_depth(tids, depth);
	}
	return true;
}

void live_read_cgroup(int task, struct buffer *ret)
{
	scoped(buffer_release) struct buffer text = { 0 };
	if (!read_text(task, "cgroup", &text))
		return;
	/* Lines are "ID:CONTROLLERS:PATH". The unified hierarchy wins, unless only an old one says anything. */
	struct span best = { 0 };
	for (struct span rest = buffer_span(&text), line; text_next_line(&rest, &line);) {
		const uint8_t *path = memmem(line.data, line.size, ":/", 2);
		if (!path)
			continue;
		struct span found = span_after(line, (size_t)(path + 1 - line.data));
		bool preferred = span_starts_with(line, "0::") || memmem(line.data, line.size, "perf_event:", 11);
		if (best.size <= 1 || (preferred && found.size > 1))
			best = found;
	}
	buffer_append(ret, best);
}

struct span live_stat_field(struct span text, enum stat_field field)
{
	/* The name before the state can hold spaces and brackets. */
	const uint8_t *name_end = text.size ? memrchr(text.data, ')', text.size) : NULL;
	struct span rest = span_after(text, name_end ? (size_t)(name_end + 1 - text.data) : text.size);
	for (unsigned int passed = STAT_STATE; passed < field; passed++)
		text_next_word(&rest);
	return text_next_word(&rest);
}

uint64_t live_start_time(int task)
{
	scoped(buffer_release) struct buffer text = { 0 };
	if (!read_text(task, "stat", &text))
		return 0;
	uint64_t ticks;
	struct timespec boot;
	if (!text_parse_decimal(live_stat_field(buffer_span(&text), STAT_START_TIME), &ticks) ||
	    clock_gettime(CLOCK_BOOTTIME, &boot))
		return 0;
	uint64_t boot_ns = (uint64_t)boot.tv_sec * NS_PER_SECOND + (uint64_t)boot.tv_nsec;
	uint64_t age_ns = boot_ns - ticks * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
	uint64_t now_ns = monotonic_ns();
	return now_ns > age_ns ? now_ns - age_ns : 0;
}

bool live_may_read(int task)
{
	auto_close int maps = openat(task, "maps", O_RDONLY | O_CLOEXEC);
	return maps >= 0;
}

bool live_shares_our_root(int task)
{
	unsigned int wanted = STATX_INO | STATX_MNT_ID;
	struct statx ours, theirs;
	return statx(AT_FDCWD, "/", AT_STATX_DONT_SYNC, wanted, &ours) == 0 &&
	       statx(task, "root", AT_STATX_DONT_SYNC, wanted, &theirs) == 0 && (ours.stx_mask & STATX_MNT_ID) &&
	       ours.stx_mnt_id == theirs.stx_mnt_id && ours.stx_ino == theirs.stx_ino;
}

bool live_shares_memory(int task, uint32_t tid, uint32_t other_tid)
{
	/* Two tasks that have no memory, as after their exits, are equal too. */
	char first;
	return syscall(SYS_kcmp, tid, other_tid, KCMP_VM, 0, 0) == 0 && readlinkat(task, "exe", &first, 1) > 0;
}

/* Zero for one of another namespace, which can be as deep as ours and use the same numbers. */
static uint32_t our_pid_of(const struct live_procfs *procfs, uint32_t number)
{
	if (procfs->depth == 0)
		return number;
	auto_close int process = open_numbered(number);
	struct live_status status;
	if (process < 0 || !live_read_status(procfs, process, &status) || !status.pid)
		return 0;
	return number_in_procfs(procfs, status.pid) == number ? status.pid : 0;
}

struct symv_error *live_list_processes(const struct live_procfs *procfs, struct id_list *ret)
{
	scoped(closedir_scoped) DIR *folder = open_folder(AT_FDCWD, "/proc");
	if (!folder)
		return error_os(errno, "/proc");
	for (uint32_t number; (number = next_numbered_entry(folder));) {
		uint32_t pid = our_pid_of(procfs, number);
		if (pid && !array_append(ret, pid))
			return error_no_memory();
	}
	return NULL;
}

struct lineage {
	uint32_t pid;
	uint32_t parent;
};

static uint32_t parent_of(const struct live_procfs *procfs, uint32_t pid)
{
	auto_close int process = live_task_open(procfs, pid);
	scoped(buffer_release) struct buffer status = { 0 };
	if (process < 0 || !read_text(process, "status", &status))
		return 0;
	return our_pid_of(procfs, id_at_depth(labelled(&status, "PPid:"), 0));
}

struct symv_error *live_add_descendants(const struct live_procfs *procfs, struct id_list *list)
{
	auto_array struct id_list pids = { 0 };
	TRY(live_list_processes(procfs, &pids));
	auto_array ARRAY(struct lineage) others = { 0 };
	for (size_t i = 0; i < pids.count; i++)
		if (pids.items[i] != (uint32_t)getpid() &&
		    !array_append(&others, (struct lineage){ pids.items[i], parent_of(procfs, pids.items[i]) }))
			return error_no_memory();
	scoped(map_release) struct map listed = { 0 };
	for (size_t i = 0; i < list->count; i++)
		if (!map_put(&listed, list->items[i], 0))
			return error_no_memory();
	/* Once the numbers have wrapped around, a child can come before its parent. */
	for (size_t before = 0; before != list->count;) {
		before = list->count;
		for (size_t i = 0; i < others.count; i++) {
			struct lineage other = others.items[i];
			if (map_get(&listed, other.parent) != MAP_ABSENT && map_get(&listed, other.pid) == MAP_ABSENT &&
			    (!map_put(&listed, other.pid, 0) || !array_append(list, other.pid)))
				return error_no_memory();
		}
	}
	return NULL;
}

static struct symv_error *list_cgroup_tree(int parent, const char *name, size_t depth, struct id_list *ret)
{
	scoped(closedir_scoped) DIR *folder = open_folder(parent, name);
	scoped(buffer_release) struct buffer text = { 0 };
	if (!folder || depth > CGROUP_DEPTH_LIMIT || !read_text(dirfd(folder), "cgroup.procs", &text))
		return NULL;
	for (struct span rest = buffer_span(&text), line; text_next_line(&rest, &line);) {
		uint32_t pid = next_id(&line);
		if (pid && !array_append(ret, pid))
			return error_no_memory();
	}
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			TRY(list_cgroup_tree(dirfd(folder), entry->d_name, depth + 1, ret));
	return NULL;
}

struct symv_error *live_list_cgroup(int cgroup, struct id_list *ret)
{
	return list_cgroup_tree(cgroup, ".", 0, ret);
}

int live_process_find_thread(const struct live_procfs *procfs, int process, uint32_t tid)
{
	scoped(closedir_scoped) DIR *threads = open_folder(process, "task");
	for (uint32_t number; (number = next_numbered_entry(threads));) {
		auto_close int thread = open_numbered(number);
		struct live_status status;
		if (thread >= 0 && live_read_status(procfs, thread, &status) && status.tid == tid)
			return take_fd(&thread);
	}
	return -ESRCH;
}

struct symv_error *live_visit_threads(const struct live_procfs *procfs, int process, live_thread_visitor *visit,
				      void *context)
{
	scoped(closedir_scoped) DIR *threads = open_folder(process, "task");
	scoped(buffer_release) struct buffer comm = { 0 };
	for (uint32_t number; (number = next_numbered_entry(threads));) {
		auto_close int thread = open_numbered(number);
		struct live_status status;
		comm.size = 0;
		if (thread < 0 || !live_read_status(procfs, thread, &status) || status.exited ||
		    !read_text(thread, "comm", &comm) || comm.size == 0)
			continue;
		comm.size--; /* the newline */
		TRY(visit(context, status.tid, buffer_string(&comm)));
	}
	return NULL;
}
