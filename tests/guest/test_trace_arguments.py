"""A function graph with arguments, from the newest kernel and trace-cmd, compared with that trace-cmd's report."""

import re
from pathlib import Path

from tests.support import newest, soak_only
from tests.support.guest import GuestCase, Scenario, on_kernels

LIBRARIES = re.compile(r"=> (/\S+)")
SCRIPT = """
    T=/sys/kernel/tracing
    [ -e $T/trace ] || mount -t tracefs none $T
    echo vfs_read vfs_write ksys_read ksys_write do_sys_openat2 hrtimer_nanosleep >$T/set_ftrace_filter
    echo function_graph >$T/current_tracer
    echo 1 >$T/options/funcgraph-args
    dd if=/dev/zero of=/dev/null bs=7 count=50
    usleep 1000
    echo 0 >$T/tracing_on
    /new/loader --library-path /new /new/trace-cmd extract -o graph.dat
"""


@on_kernels("newest")
@soak_only
class TraceArguments(GuestCase):
    @classmethod
    def scenario(cls):
        root = newest.unstable()
        *loader, program = root.command("trace-cmd")
        libraries = LIBRARIES.findall(cls.command(*loader, "--list", program).stdout)
        files = {f"/new/{path.name}": path.resolve() for path in map(Path, [program, *libraries])}
        return Scenario(SCRIPT, files={**files, "/new/loader": root.loader}, cpus=1, timeout=900)

    def test_the_report_is_trace_cmds(self):
        path = self.guest.out / "graph.dat"
        theirs = self.command(*newest.unstable().command("trace-cmd"), "report", path).stdout
        self.assertRegex(theirs, r"vfs_read\(file=0xffff\w+, buf=0x\w+, count=0x7, ")
        # AT_FDCWD, whose sign trace-cmd loses.
        expected = theirs.replace("dfd=4294967196", "dfd=-100")
        self.assertEqual(newest.trace_events(self.symvault("report", path).stdout), newest.trace_events(expected))
