#include "record/workload.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/time.h"
#include "kernel/watch/freeze.h"

#define STATUS_NEVER_RAN 125
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127
#define STATUS_SIGNAL_BASE 128
#define DEFAULT_PATH "/bin:/usr/bin"

/* Zero or an errno. */
static int check_runnable(const char *path)
{
	struct stat status;
	if (stat(path, &status))
		return errno;
	return S_ISDIR(status.st_mode) ? EISDIR : access(path, X_OK) ? errno : 0;
}

static struct symv_error *error_cannot_run(const char *name, int errnum, int *ret_status)
{
	*ret_status = errnum == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
	if (errnum == ENOENT && !strchr(name, '/'))
		return error_new(SYMV_ERROR_INVALID, "%s: command not found", name);
	return error_os(errnum, "cannot run %s", name);
}

struct symv_error *workload_find(const char *name, int *ret_status)
{
	int errnum = strchr(name, '/') ? check_runnable(name) : ENOENT;
	scoped(buffer_release) struct buffer path = { 0 };
	const char *folder = strchr(name, '/') || !*name ? NULL : getenv("PATH") ?: DEFAULT_PATH;
	while (folder && errnum) {
		const char *end = strchrnul(folder, ':');
		path.size = 0;
		buffer_printf(&path, "%.*s%s%s", (int)(end - folder), folder, end == folder ? "" : "/", name);
		int found = check_runnable(buffer_string(&path));
		if (found == 0 || found == EACCES)
			errnum = found;
		folder = *end ? end + 1 : NULL;
	}
	return errnum ? error_cannot_run(name, errnum, ret_status) : NULL;
}

static void tell(int channel, int value)
{
	send(channel, &value, sizeof(value), MSG_NOSIGNAL);
}

/* False if the other side has closed the channel. */
static bool receive_number(int channel, int *ret)
{
	return TEMP_FAILURE_RETRY(recv(channel, ret, sizeof(*ret), MSG_WAITALL)) == sizeof(*ret);
}

static _Noreturn void be_child(const struct workload_options *options, int channel)
{
	int go;
	tell(channel, options->frozen_kallsyms ? freeze_enter(options->frozen_kallsyms) : 0);
	if (!receive_number(channel, &go))
		_exit(STATUS_NEVER_RAN);
	setrlimit(RLIMIT_NOFILE, &options->inheritance->open_files);
	sigprocmask(SIG_SETMASK, &options->inheritance->signal_mask, NULL);
	execvp(options->argv[0], options->argv);
	tell(channel, errno);
	_exit(STATUS_NOT_FOUND);
}

struct symv_error *workload_fork(const struct workload_options *options, struct workload *ret)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return error_os(errno, "cannot start %s", options->argv[0]);
	*ret = (struct workload){ .pid = fork(), .channel = ends[0], .name = options->argv[0] };
	if (ret->pid == 0) {
		close(ends[0]);
		be_child(options, ends[1]);
	}
	int errnum = ret->pid < 0 ? errno : 0;
	close(ends[1]);
	if (errnum) {
		ret->pid = 0;
		return error_os(errnum, "cannot start %s", ret->name);
	}
	return receive_number(ret->channel, &errnum) && errnum ? freeze_error(errnum) : NULL;
}

static uint64_t nanoseconds_of(struct timeval time)
{
	return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_usec * (NS_PER_MS / 1000);
}

static bool wait_for(struct workload *workload, int flags)
{
	int status = 0;
	struct rusage usage = { 0 };
	if (!workload->pid)
		return true;
	if (TEMP_FAILURE_RETRY(wait4(workload->pid, &status, flags, &usage)) == 0)
		return false;
	workload->status = WIFSIGNALED(status) ? STATUS_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
	workload->cpu_ns = nanoseconds_of(usage.ru_utime) + nanoseconds_of(usage.ru_stime);
	workload->pid = 0;
	return true;
}

struct symv_error *workload_run(struct workload *workload)
{
	auto_close int channel = take_fd(&workload->channel);
	int errnum;
	tell(channel, 0);
	if (!receive_number(channel, &errnum))
		return NULL;
	wait_for(workload, 0);
	return error_cannot_run(workload->name, errnum, &workload->status);
}

bool workload_reap(struct workload *workload)
{
	return wait_for(workload, WNOHANG);
}

void workload_signal(const struct workload *workload, int signal_number)
{
	if (workload->pid)
		kill(workload->pid, signal_number);
}

void workload_release(struct workload *workload)
{
	if (workload->channel < 0)
		return;
	close(take_fd(&workload->channel));
	wait_for(workload, 0);
}
