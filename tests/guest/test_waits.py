"""Waits on a whole machine: as symvault records them, and in the sched_switch events of perf and trace-cmd."""

from tests.support import needs_tools, waits
from tests.support.guest import GuestCase, Scenario, each_kernel
from tests.support.waits import functions, seconds_by_function

SCRIPT = """
    WORK="waits pipe 1500"
    sleep 1000 &
    symvault record -a -F 49 --off-cpu --call-graph dwarf,4096 -o machine.symv -- $WORK >machine.json
    perf record -q -o perf.data -N -B -a -g --no-bpf-event -e sched:sched_switch,sched:sched_waking -- $WORK >perf.json
    trace-cmd record -e sched_switch -e sched_waking -T $WORK >trace.json
    echo 1 >/proc/sys/kernel/perf_event_paranoid
    chmod 777 .
    su nobody -c "symvault record -F 49 --off-cpu -o user.symv -- waits sleeps 50" >user.json
"""


@each_kernel
@needs_tools("perf", "trace-cmd")
class Waits(GuestCase):
    @classmethod
    def scenario(cls):
        return Scenario(SCRIPT, programs=["perf", "trace-cmd", waits.program()], timeout=900)

    def waits(self, name):
        return self.symvault("report", self.guest.out / name, "--event", "off-cpu", "--format", "jsonl").json

    def check_pipe(self, recording, log):
        """Gives the workload's long wait."""
        [truth] = [line for line in self.guest.text(log).splitlines() if line.startswith("{")]
        wait = max((wait for wait in self.waits(recording) if wait["comm"] == "waits"), key=lambda wait: wait["period"])
        self.assertAlmostEqual(wait["period"] / 1e9 / float(truth.split()[1].rstrip("}")), 1, delta=0.05)
        self.assertEqual((wait["state"], wait["waker"]["comm"]), ("sleeping", "holder"))
        return wait

    def test_the_whole_machine(self):
        self.assertLessEqual({"pipe_read", "wait_for_pipe"},
                             set(functions(self.check_pipe("machine.symv", "machine.json"))))
        everything = self.waits("machine.symv")
        self.assertEqual([wait for wait in everything if wait["tid"] == 0 or wait["comm"].startswith("symv-")], [])
        self.assertTrue(any(wait["comm"] == "sleep" and "hrtimer_nanosleep" in functions(wait) for wait in everything))
        busy = self.symvault("report", self.guest.out / "machine.symv", "--by", "thread", "--no-idle").stdout
        self.assertIn(" waits ", busy)
        self.assertNotIn(" sleep ", busy)

    def test_perf_record_of_every_cpu(self):
        self.check_pipe("perf.data", "perf.json")

    def test_trace_cmd_with_stacks(self):
        self.assertIn("pipe_read", functions(self.check_pipe("trace.dat", "trace.json")))

    def test_a_user_who_may_sample_the_kernel_has_the_stacks_of_short_waits(self):
        named = [wait for wait in self.waits("user.symv") if {"sleep_briefly", "sleep_longer"} & set(functions(wait))]
        self.assertGreater(len(named), 50)
        self.assertLessEqual(seconds_by_function(named)["sleep_longer"],
                             self.guest.json("user.json")[0]["sleep_longer"])
