"""Waits in other tools' files: perf's off-CPU samples, and sched_switch in a perf.data or a trace.dat."""

import re

from tests.cli.report.test_report import ReportCase
from tests.support import needs_tools, shared_data
from tests.support.made_profile import LOAD_ADDRESS, PID
from tests.support.waits import functions, program, seconds_by_function

SECOND = 10**9
SWITCH = re.compile(r" (\d+\.\d+): sched_switch: +prev_comm=.* prev_pid=(\d+) .* "
                    r"prev_state=(\S+) ==> .* next_pid=(\d+)")


class PerfOffCpu(ReportCase):
    def with_waits(self, raw):
        made = self.profile()
        made.add_off_cpu_event(raw)
        return made

    def waits(self, made):
        return self.report(made.write(self.tmp / "perf.data"), "--event", "off-cpu", "--format", "jsonl").json

    def test_totals_have_no_time_and_add_up_to_wall_time(self):
        for raw in False, True:
            made = self.with_waits(raw)
            made.sample(self.stack("beta", "main"), period=SECOND)
            made.off_cpu(self.stack("delta", "main"), 3 * SECOND, total=True)
            [wait] = self.waits(made)
            self.assertEqual((wait.get("time"), wait["pid"], wait["period"], functions(wait)),
                             (None, PID, 3 * SECOND, ["delta", "main"]))
            self.assertIn("4.000 s of wall time (1.000 s running, 3.000 s waiting)", self.report().lines[0])
            timed = self.report("--until", "+9")
            self.assertIn("(1.000 s running, 0.000 s waiting)", timed.lines[0])
            self.assertIn("no time", timed.stderr)

    def test_a_total_gets_no_name_from_code_that_came_later(self):
        made = self.with_waits(raw=False)
        made.sample(self.stack("beta"))
        made.map_file(self.renamed("later", {"delta": b"other"}), LOAD_ADDRESS)
        made.off_cpu(self.stack("delta"), SECOND, total=True)
        self.assertEqual([wait["stack"][0].get("reason") for wait in self.waits(made)], ["ambiguous"])

    def test_a_single_wait_starts_its_length_before_its_sample(self):
        made = self.with_waits(raw=True)
        made.time = 5 * SECOND - 1000
        made.off_cpu(self.stack("delta", "main"), 3 * SECOND)
        [wait] = self.waits(made)
        self.assertEqual((wait["time"], wait["tid"], wait["period"], functions(wait)),
                         ("2.000000000", PID, 3 * SECOND, ["delta", "main"]))

    def test_a_pid_and_tid_that_perf_swapped(self):
        made = self.with_waits(raw=True)
        made.start_thread(PID + 1)
        made.off_cpu(self.stack("delta"), 100, pid=PID + 1, tid=PID)
        made.off_cpu(self.stack("delta"), 100, pid=PID, tid=PID + 1)
        self.assertEqual([(wait["pid"], wait["tid"], functions(wait)) for wait in self.waits(made)],
                         [(PID, PID + 1, ["delta"])] * 2)


@needs_tools("perf")
class PerfSwitches(ReportCase):
    def record(self, *options):
        done = self.command("perf", "record", "-N", "-o", "perf.data", "-e", "sched:sched_switch", "--call-graph",
                            "dwarf", *options,
                            "--", program(), "poll", 400, "pipe", 300, status=None)
        if done.status:
            self.skipTest("perf may not read the scheduler's tracepoints here")
        return done.json[0]

    def test_each_function_has_the_time_that_it_logged(self):
        truth = self.record("--switch-events")
        waited = seconds_by_function(self.report("--event", "off-cpu", "--format", "jsonl").json)
        for name in "wait_in_poll", "wait_for_pipe":
            self.assertAlmostEqual(waited[name] / truth[name], 1, delta=0.02, msg=name)
        self.assertRegex(self.report("--by", "state").stdout, r"^# off-cpu: .*\n(.*\n)+.* sleeping\n")
        self.assertNotIn("off-cpu", self.report("--format", "script").stdout)

    def test_without_their_ends_there_are_no_waits(self):
        self.record()
        self.assert_error(self.report("--event", "off-cpu", status=1), "perf.data", "--switch-events")


@needs_tools("trace-cmd")
class TraceSwitches(ReportCase):
    def test_waits_are_those_between_the_switches_that_trace_cmd_prints(self):
        path = shared_data("public/files") / "trace" / "lisa.sched_load.dat"
        stopped, truth = {}, {}
        for time, previous, state, following in SWITCH.findall(self.command("trace-cmd", "report", "-t", "-N",
                                                                            path).stdout):
            if int(following) in stopped:
                start, kind = stopped.pop(int(following))
                truth[start, int(following)] = (int(time.replace(".", "")) - int(start.replace(".", "")), kind)
            if previous != "0":
                stopped[int(previous)] = time, {"R": "runnable", "D": "io"}.get(state.rstrip("+"), "sleeping")
        waits = self.report(path, "--event", "off-cpu", "--format", "jsonl").json
        # The others last until the trace ends.
        waits = [wait for wait in waits if stopped.get(wait["tid"], [None])[0] != wait["time"]]
        self.assertEqual([wait for wait in waits
                          if truth.get((wait["time"], wait["tid"])) != (wait["period"], wait["state"])], [])
        self.assertGreater(len(waits), 0.95 * len(truth))

    def test_the_stack_that_follows_a_switch_is_its_waits(self):
        waits = self.report(shared_data("kernel/linux-6.1") / "trace" / "v7-stack.dat", "--event", "off-cpu",
                            "--format", "jsonl").json
        self.assertGreater(len(waits), 0)
        self.assertEqual([wait for wait in waits if "__schedule" not in functions(wait)], [])
