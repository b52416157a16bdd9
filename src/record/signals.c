#include "record/signals.h"

#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>

#define GRACE_MS 5000

static bool is_ignored(int signal_number)
{
	struct sigaction action;
	return sigaction(signal_number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

struct symv_error *signals_take_over(struct signals *ret)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	if (!is_ignored(SIGHUP)) /* as under nohup */
		sigaddset(&set, SIGHUP);
	ret->requests = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	sigaddset(&set, SIGCHLD);
	ret->any = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	if (ret->requests < 0 || ret->any < 0)
		return error_os(errno, "signalfd");
	sigaddset(&set, SIGPIPE);
	sigaddset(&set, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &set, &ret->before.signal_mask);
	/* While it is ignored, the kernel discards a child's status. */
	signal(SIGCHLD, SIG_DFL);

	getrlimit(RLIMIT_NOFILE, &ret->before.open_files);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ ret->before.open_files.rlim_max, ret->before.open_files.rlim_max });
	return NULL;
}

void signals_give_back_requests(const struct signals *signals)
{
	sigset_t set = signals->before.signal_mask;
	sigaddset(&set, SIGPIPE);
	sigaddset(&set, SIGXFSZ);
	sigprocmask(SIG_SETMASK, &set, NULL);
}

void signals_release(struct signals *signals)
{
	close_scoped(&signals->requests);
	close_scoped(&signals->any);
}

bool signals_poll(const struct signals *signals, const struct workload *workload)
{
	bool asked = false;
	for (struct signalfd_siginfo info; read(signals->any, &info, sizeof(info)) == sizeof(info);) {
		int number = (int)info.ssi_signo;
		if (number == SIGCHLD)
			continue;
		asked = true;
		/* A shell's background job ignores SIGINT, and a terminal sends its own to the workload as well. */
		if (is_ignored(number))
			workload_signal(workload, SIGTERM);
		else if (info.ssi_code != SI_KERNEL || number != SIGINT)
			workload_signal(workload, number);
	}
	return asked;
}

void signals_await(const struct signals *signals, struct workload *workload, bool was_asked)
{
	while (!workload_reap(workload)) {
		if (poll(&(struct pollfd){ signals->any, POLLIN }, 1, was_asked ? GRACE_MS : -1) == 0)
			workload_signal(workload, SIGTERM);
		was_asked |= signals_poll(signals, workload);
	}
}
