"""`record --off-cpu`, against a workload that logs how long each of its functions took."""

import itertools
import os
import signal
import time
from collections import Counter
from pathlib import Path

from tests.support import ROOT, SYMVAULT, capture_format, compile_program, needs_root, needs_tools, waits
from tests.support.recording import RecordingCase, wait_until
from tests.support.servers import NOBODY, Postgres
from tests.support.waits import functions, seconds_by_function

LONG_WAITS = ["mutex", 500, "pipe", 400, "poll", 300]
LONG_WAITERS = ["wait_for_mutex", "wait_for_pipe", "wait_in_poll"]


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


class WaitsCase(RecordingCase):
    def record_workload(self, *arguments, user=()):
        """Gives the workload's log and the samples. The program is deleted before they are named."""
        self.tmp.chmod(0o777)
        self.put(SYMVAULT, "symvault")
        program = Path(self.put(waits.program(), "waits"))
        self.recorded = self.command(*user, "./symvault", "record", "--off-cpu", "--", "./waits", *arguments)
        program.unlink()
        return self.recorded.json[-1], self.samples()

    def assert_times(self, truth, samples, names, within):
        seconds = seconds_by_function(samples)
        for name in names:
            self.assertAlmostEqual(seconds[name] / truth[name], 1, delta=within, msg=f"{name}: {self.recorded.stderr}")

    def waits_in(self, samples, name):
        """The longest first."""
        found = [sample for sample in samples if sample["event"] == "off-cpu" and name in functions(sample)]
        return sorted(found, key=lambda wait: -wait["period"])

    def start_blocked(self, *arguments):
        """The workload, once it waits for its input."""
        child = self.start(waits.program(), "input", *arguments, bufsize=0)
        child.stdout.readline()
        wait_until(lambda: state_of(child.pid) == "S", "the workload to block")
        return child


@needs_root
class WithPrivilege(WaitsCase):
    def test_long_waits_have_their_length_stack_state_and_waker(self):
        truth, samples = self.record_workload(*LONG_WAITS)
        self.assert_times(truth, samples, LONG_WAITERS, 0.02)
        for name, waker in zip(LONG_WAITERS, ("holder", "holder", None)):
            wait = self.waits_in(samples, name)[0]
            self.assertEqual((wait["state"], wait.get("waker", {}).get("comm")), ("sleeping", waker), name)
            self.assertEqual(functions(wait)[-1], "_start")
            self.assertIn("schedule", functions(wait))
        self.assertRegex(self.symvault("report", "--by", "state,waker").stdout, r"(?m) sleeping +holder \d+$")
        top = self.symvault("report").lines
        self.assertRegex(top[0], r"^# wall: .* running, .* waiting")
        self.assertNotIn("[kernel]", top[2], "a wait's own time belongs to the program's call")

    def test_short_waits_and_waits_for_a_cpu(self):
        truth, samples = self.record_workload("fsync", 100, "sleeps", 2000, "compete", 200)
        self.assert_times(truth, samples, ["wait_for_disk", "sleep_briefly", "sleep_longer", "compete"], 0.1)
        self.assertEqual({wait["state"] for wait in self.waits_in(samples, "compete")} - {"io"}, {"runnable"})

    def test_an_uninterruptible_wait_is_io(self):
        _, samples = self.record_workload("vfork", 200)
        self.assertEqual(self.waits_in(samples, "wait_for_child")[0]["state"], "io")

    def test_a_flood_of_switches_keeps_the_totals_and_the_long_waits(self):
        truth, samples = self.record_workload("beside", 10**9, "poll", 1000, "poll", 1000, "pipe", 2000)
        # Each end of a wait is then known to within a reading, and on a busy machine those are rare.
        self.assert_times(truth, samples, ["wait_in_poll", "wait_for_pipe"], 0.05)
        self.assertLess(len(samples), 40000, "short waits are sampled")
        truth, samples = self.record_workload("rally", 300000)
        self.assert_times(truth, samples, ["serve"], 0.1)

    def test_a_thread_that_was_blocked_before_is_unwound_through_frame_pointers(self):
        for level, frame in itertools.product(("-O0", "-O2"), ("fixed", "growing")):
            with self.subTest(level=level, frame=frame):
                program = compile_program("blocked_frames.c", flags=[level, "-g", "-fno-omit-frame-pointer"])
                child = self.start(program, frame, bufsize=0)
                child.stdout.readline()
                wait_until(lambda: state_of(child.pid) == "S", "the workload to block")
                self.record("--off-cpu", "--duration", 0.3, "-p", child.pid)
                [wait] = self.samples()
                ours = [name for name in functions(wait)
                        if name in ("main", "many_arguments", "fixed", "growing", "decoy")]
                expected = (["many_arguments", "fixed", "main"], None) if frame == "fixed" else (["growing"], True)
                self.assertEqual((ours, wait.get("truncated")), expected)

    def test_a_wait_that_spans_the_recording_and_is_idle(self):
        idle, busy = self.start_blocked(), self.start_blocked("sleeps", 10**9)
        self.send_line(busy)
        self.record("--off-cpu", "--duration", 1, "-p", f"{idle.pid},{busy.pid}")
        [wait] = [sample for sample in self.samples() if sample["pid"] == idle.pid]
        self.assertEqual((wait["state"], functions(wait)[-1]), ("sleeping", "_start"))
        self.assertLessEqual({"wait_for_input", "vfs_read"}, set(functions(wait)))
        self.assertGreater(wait["period"], 0.5e9)
        self.assertIn(f"waits {idle.pid}", self.symvault("report", "--by", "thread").stdout)
        rows = self.symvault("report", "--by", "thread", "--no-idle").lines
        self.assertEqual([row.split()[-1] for row in rows if not row.startswith("#")], [str(busy.pid)])

    def test_lost_switches_make_a_gap_and_no_long_wait(self):
        child = self.start_blocked("rally", 40000, "input")
        recorder = self.start_recording("--off-cpu", "-p", child.pid)
        self.await_sampling(recorder)
        recorder.send_signal(signal.SIGSTOP)
        wait_until(lambda: state_of(recorder.pid) == "T", "the recorder to stop")
        self.send_line(child)
        child.stdout.readline()
        time.sleep(1.5)
        recorder.send_signal(signal.SIGCONT)
        time.sleep(0.3)
        recorder.send_signal(signal.SIGINT)
        self.assertIn("lost", self.finish(recorder).stderr)
        samples = self.samples()
        self.assertLess(max(wait["period"] for wait in self.waits_in(samples, "rally")), 1.5e9)
        self.assertIn("lost", self.symvault("report").stderr)

    def test_each_capture_of_a_series_has_its_part_of_a_wait(self):
        done = self.recorded = self.record("--off-cpu", "--thin", "--rotate", 1, "-o", "part.symv", "--",
                                           waits.program(), "poll", 2500)
        parts = sorted(self.tmp.glob("part.*.symv"))
        self.assertGreater(len(parts), 1)
        self.assertTrue(self.waits_in(self.samples(parts[0]), "wait_in_poll"))
        self.assert_times(done.json[0], self.samples(*parts), ["wait_in_poll"], 0.02)

    @needs_tools("setpriv")
    def test_postgresql_blocked_on_a_row_lock(self):
        server = Postgres(self.tmp, self.defer)
        holder, waiter = (self.start(*server.client("psql"), "-qAt", bufsize=0) for _ in range(2))
        holder.stdin.write(b"create table t as select 1 n; begin; update t set n = 2; select 1;\n")
        holder.stdout.readline()
        waiter.stdin.write(b"select pg_backend_pid();\n")
        backend = int(waiter.stdout.readline())
        waiter.stdin.write(b"update t set n = 3;\n")
        wait_until(lambda: self.command(*server.client("psql"), "-Atc", "select pid from pg_locks where not granted")
                   .lines == [str(backend)], "the lock")
        self.record("--off-cpu", "--duration", 1, "-p", server.pid)
        stacks = Counter()
        for sample in self.samples():
            stacks[tuple(functions(sample))] += sample["period"] * (sample["pid"] == backend)
        [(top, nanoseconds)] = stacks.most_common(1)
        self.assertLessEqual({"epoll_wait", "XactLockTableWait", "heap_update", "PostmasterMain", "_start"}, set(top))
        self.assertGreater(nanoseconds, 0.5e9)


class WithoutPrivilege(WaitsCase):
    @needs_tools("setpriv")
    def test_long_waits_have_their_length_and_stack(self):
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
            self.skipTest("needs kernel.perf_event_paranoid at 2")
        truth, samples = self.record_workload(*LONG_WAITS, "sleeps", 500, user=NOBODY * (os.geteuid() == 0))
        self.assert_times(truth, samples, LONG_WAITERS, 0.02)
        self.assertIn("run as root", self.recorded.stderr)
        # The short ones keep their length, and get their own stack or none.
        seconds = seconds_by_function(samples)
        for name in "sleep_briefly", "sleep_longer":
            self.assertLess(seconds[name], 1.1 * truth[name])
        main = sum(sample["period"] for sample in samples if sample["tid"] == sample["pid"]) / 1e9
        self.assertGreater(main, 0.97 * sum(truth.values()))


class Format(RecordingCase):
    def test_the_capture_with_waits_stays_readable(self):
        tiny = ["add", "work", "_start"]
        samples = self.symvault("report", ROOT / "tests" / "data" / "waits.symv", "--format", "jsonl").json
        self.assertEqual([(sample["event"], sample["period"], sample.get("state"), sample.get("waker", {}).get("comm"),
                           functions(sample)) for sample in samples], [
            ("cpu-clock", 10**6, None, None, tiny), ("off-cpu", 5 * 10**8, "sleeping", "holder", tiny),
            ("off-cpu", 5 * 10**7, "io", None, tiny), ("off-cpu", 10**7, "runnable", None, tiny),
            ("cpu-clock", 2 * 10**6, None, None, [])])

    def test_a_capture_with_waits_requires_their_feature(self):
        """A reader that does not know it would take each wait for one sample."""
        for options, is_required in (["--off-cpu"], True), ([], False):
            self.record("--thin", *options, "--", "true")
            name, manifest, _ = capture_format.read_archive(self.tmp / "capture.symv")[0]
            self.assertEqual((name, capture_format.fields({2: b"waits"}) in manifest), ("manifest", is_required))
