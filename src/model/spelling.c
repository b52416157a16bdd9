/* The public spellings of the model's values. */
#include "base/scope.h"
#include "model/sample.h"
#include "symvault.h"

const char *symv_version(void)
{
	return SYMVAULT_VERSION;
}

const char *symv_evidence_name(enum symv_evidence evidence)
{
	static const char *const names[] = {
		[SYMV_EVIDENCE_BUILD_ID] = "build-id", [SYMV_EVIDENCE_CAPTURED] = "captured",
		[SYMV_EVIDENCE_INODE] = "inode",       [SYMV_EVIDENCE_SNAPSHOT] = "snapshot",
		[SYMV_EVIDENCE_GIVEN] = "given",       [SYMV_EVIDENCE_FORCED] = "forced",
	};
	return (size_t)evidence < ARRAY_SIZE(names) ? names[evidence] : NULL;
}

const char *symv_reason_name(enum symv_reason reason)
{
	static const char *const names[] = {
		[SYMV_REASON_UNMAPPED] = "unmapped",
		[SYMV_REASON_NO_PROCESS] = "no-process",
		[SYMV_REASON_OUTSIDE_CAPTURE] = "outside-capture",
		[SYMV_REASON_EVENTS_LOST] = "events-lost",
		[SYMV_REASON_AMBIGUOUS] = "ambiguous",
		[SYMV_REASON_NO_OBJECT] = "no-object",
		[SYMV_REASON_ID_MISMATCH] = "id-mismatch",
		[SYMV_REASON_UNVERIFIED] = "unverified",
		[SYMV_REASON_NO_SYMBOL] = "no-symbol",
		[SYMV_REASON_RESTRICTED] = "restricted",
		[SYMV_REASON_CLOCK_MISMATCH] = "clock-mismatch",
		[SYMV_REASON_CORRUPT] = "corrupt",
		[SYMV_REASON_UNSUPPORTED] = "unsupported",
		[SYMV_REASON_CODE_CHANGED] = "code-changed",
	};
	return (size_t)reason < ARRAY_SIZE(names) ? names[reason] : NULL;
}

const char *signal_name(uint16_t number)
{
	static const char *const names[] = {
		NULL,        "SIGHUP",  "SIGINT",    "SIGQUIT", "SIGILL",   "SIGTRAP", "SIGABRT", "SIGBUS",
		"SIGFPE",    "SIGKILL", "SIGUSR1",   "SIGSEGV", "SIGUSR2",  "SIGPIPE", "SIGALRM", "SIGTERM",
		"SIGSTKFLT", "SIGCHLD", "SIGCONT",   "SIGSTOP", "SIGTSTP",  "SIGTTIN", "SIGTTOU", "SIGURG",
		"SIGXCPU",   "SIGXFSZ", "SIGVTALRM", "SIGPROF", "SIGWINCH", "SIGIO",   "SIGPWR",  "SIGSYS",
	};
	return number < ARRAY_SIZE(names) ? names[number] : "SIGRT";
}
