"""Kinds of trace that the stored recordings lack, made by trace-cmd on a real kernel and compared with its report."""

import re

from tests.support import needs_tools
from tests.support.guest import GuestCase, Scenario, each_kernel

# `trace-cmd record -l` ends by tracing every function for a moment, which locks up an emulated kernel.
SCRIPT = """
    T=/sys/kernel/tracing
    [ -e $T/trace ] || mount -t tracefs none $T
    echo vfs_read vfs_write ksys_read ksys_write >$T/set_ftrace_filter
    echo 8 >$T/buffer_size_kb
    echo function_graph >$T/current_tracer
    dd if=/dev/zero of=/dev/null bs=1 count=500
    echo 0 >$T/tracing_on
    trace-cmd extract -o graph.dat
    echo nop >$T/current_tracer
    echo 256 >$T/buffer_size_kb
    trace-cmd record --file-version 6 -o instances.dat -e sched:sched_process_exec -O userstacktrace \\
        -B other -e timer:hrtimer_start -e kmem:kfree sh -c "echo 'a marker' >$T/trace_marker; sleep 0.01"
"""


@each_kernel
@needs_tools("trace-cmd")
class TraceKinds(GuestCase):
    @classmethod
    def scenario(cls):
        return Scenario(SCRIPT, programs=["trace-cmd"], timeout=900)

    def compare(self, path, *marks, options=("-N",)):
        theirs = self.command("trace-cmd", "report", *options, path).stdout
        for mark in marks:
            self.assertIn(mark, theirs)
        ours = self.symvault("report", path).stdout
        self.assertEqual(ours.splitlines(), theirs.splitlines())
        return ours

    def test_a_function_graph_that_overran_its_buffer(self):
        # -N would also switch off trace-cmd's own drawing of the graph.
        self.compare(self.guest.out / "graph.dat", "ksys_read() {", " us ", "EVENTS DROPPED", options=())

    def test_instances_in_each_version_and_after_embed(self):
        original = self.guest.out / "instances.dat"
        table = re.findall(r"(?m)^\w{16} .*\n", self.command("trace-cmd", "dump", "--kallsyms", original).stdout)
        (self.tmp / "table").write_text("".join(table).replace(" hrtimer_wakeup\n", " a_longer_name_than_before\n"))
        for compression in None, "none", "zstd":
            with self.subTest(compression):
                path = self.tmp / f"{compression}.dat" if compression else original
                if compression:
                    self.command("trace-cmd", "convert", "-i", original, "-o", path, "--file-version", 7,
                                 "--compression", compression)
                before = self.compare(path, "other: ", "a marker", "user_stack", "hrtimer_wakeup")
                self.symvault("embed", path, "-o", "out.dat", "--kallsyms", "table")
                self.assertEqual(self.compare("out.dat"), before.replace("hrtimer_wakeup", "a_longer_name_than_before"))
