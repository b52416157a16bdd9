"""The tests that may be skipped in CI, and why. With CI=true any other skip fails, so none can hide a missing tool."""

import re
from fnmatch import fnmatch

SOAK = "a soak test"

# A pattern for the test's name, the start of the reason that it gives, and why CI can do without it.
ALLOWED = [
    ("*", r"needs the shared data", "the recordings are too large for the repository"),
    ("guest.test_kcore.*", r"only the debug files of 6\.1", "they run on 6.1, and each kernel's debug files are 6 GB"),
    ("cli.kernel.test_kernel_debug.*.test_debians_debug_files_*", r"Debian's kernel is no longer the recorded one",
     "Debian keeps the debug files of its current kernel only"),
    ("cli.cores.*", r"needs a kernel.core_pattern", "a test may not change a sysctl, and gdb's cores remain"),
    ("cli.naming.test_dwarf_large.*.test_libceph_common", SOAK, "libc, vmlinux and a Rust program are the short form"),
    ("cli.naming.test_newest_tools.*.test_a_large_library_in_cxx20", SOAK, "a small program is the short form"),
    ("cli.naming.test_runtimes.DotNet.*", SOAK, "its SDK has 400 MB, and Java and Node use the same perf maps"),
    ("guest.test_trace_arguments.*", SOAK, "cli/report/test_trace_graph is the short form"),
    ("guest.test_service.*", SOAK, "cli/project/test_packages builds the packages, and runs what they hold"),
    ("guest.test_log_code.*", SOAK, "cli/log/test_kernel_evidence is the short form"),
    ("cli.project.test_packages.*.test_as_a_subproject", SOAK, "three other ways to build always run"),
    ("cli.project.test_fleet.*.test_two_hundred_captures", SOAK, "test_six_captures is the short form"),
    ("cli.report.test_trace_dat.*.test_much_random_damage_*", SOAK, "test_random_damage is the short form"),
]


def is_allowed(test, reason):
    return any(fnmatch(test, pattern) and re.match(start, reason) for pattern, start, _ in ALLOWED)
