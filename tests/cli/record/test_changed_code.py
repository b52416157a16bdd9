"""Code that changes under its mapping, and perf maps that are followed, against a workload that logs what ran."""

import json
import os
import platform
import signal
import subprocess
import sys
import unittest
from pathlib import Path

from tests.support import SYMVAULT, compile_program, conda, needs_tools, spinner
from tests.support.recording import RecordingCase, wait_until

PERF = ["perf", "record", "-q", "-k", "mono", "-e", "cpu-clock:u", "-F", 999, "--no-bpf-event", "--no-buildid-cache",
        "-o", "perf.data"]
# Runs a command as a user who may not read other processes' memory, as under Yama.
WITHOUT_READING = """
import ctypes, os, struct, sys
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, 310), (6, 0, 0, 0x50001), (6, 0, 0, 0x7fff0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0 and prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


@unittest.skipUnless(platform.machine() == "x86_64", "the workload's patches are x86-64's")
class ChangingCase(RecordingCase):
    def setUp(self):
        super().setUp()
        self.app = compile_program("changing.c", flags=["-O1", "-fno-omit-frame-pointer"])
        self.put_libraries()

    def put_libraries(self):
        for name, step in ("old", 1), ("new", 2):
            flags = ["-O2", "-shared", "-fPIC", f"-DNAME={name}", f"-DSTEP={step}"]
            self.put(compile_program("changing_code.c", flags=flags, name=f"{name}.so"), f"{name}.so")

    def log_of(self, text):
        log = [entry for entry in map(json.loads, text.splitlines()) if entry]
        for entry in log:
            self.addCleanup(Path(f"/tmp/perf-{entry['pid']}.map").unlink, missing_ok=True)
        return log

    def recorded(self, steps, *options):
        self.put_libraries()
        return self.log_of(self.record(*options, "--", self.app, *steps.split()).stdout)

    def assert_runs(self, log, samples, *shares):
        """No name is wrong, and each run has its share of right ones. With a share of None, it has changed."""
        self.assertEqual(len(log), len(shares))
        for entry, share in zip(log, shares):
            names = spinner.Names([entry], samples)
            if share:
                self.assert_tally(names, share, at_least=20)
            else:
                self.assert_nothing_wrong(names)
                self.assertGreater(names.total, 20)
            if share is None:
                self.assertEqual(set(names.reasons), {"code-changed"}, str(names))


class Files(ChangingCase):
    def test_each_route_takes_the_name_and_ends_the_stack(self):
        for route, options in ("mprotect", []), ("mremap", ["--thin"]), ("shared", ["--call-graph", "fp"]):
            with self.subTest(route):
                log = self.recorded(f"old old old {route} new", *options)
                samples = self.samples()
                self.assert_runs(log, samples, 0.9, 0, 0, None)
                for sample in samples:
                    reasons = [frame.get("reason") for frame in sample["stack"]]
                    if "code-changed" in reasons:
                        self.assertEqual((reasons[-1], sample.get("truncated")), ("code-changed", True))

    def test_a_rewrite_costs_one_function_until_it_is_undone_and_a_breakpoint_nothing(self):
        log = self.recorded("poke neighbour new restore old breakpoint old")
        self.assert_runs(log, self.samples(), 1, None, 0.4, 1)
        self.symvault("check", "capture.symv")

    def test_resolve_knows_when_the_code_changed(self):
        before, after = self.recorded("old poke new")
        answers = [self.symvault("resolve", "--with", "capture.symv", "--format", "jsonl", "-p", before["pid"],
                                 "--time",
                                 f"{time / 1e9:.9f}", hex(before["start"])).json[0]
                   for time in (before["from"], after["to"])]
        self.assertEqual([answer.get("symbol") or answer["reason"] for answer in answers], ["old", "code-changed"])

    def test_a_forked_child_and_each_capture_of_a_series_know_too(self):
        log = self.recorded("poke new fork new neighbour", "--rotate", "0.2")
        self.assert_runs(log, self.samples(*sorted(self.tmp.glob("capture.0*.symv"))), None, None, 0.99)

    def test_a_copy_in_anonymous_memory_is_named_and_unwound(self):
        log = self.recorded("huge old poke new")
        samples = self.samples()
        self.assert_runs(log, samples, 0.5, None)
        self.assertTrue(any([frame.get("symbol") for frame in sample["stack"][:2]] == ["old", "run"]
                            for sample in samples))

    def test_memory_that_may_not_be_read_is_judged_by_its_pages(self):
        for route in "poke", "mremap", "shared":
            with self.subTest(route):
                self.put_libraries()
                result = self.command(sys.executable, "-c", WITHOUT_READING, SYMVAULT, "record", "--", self.app, "old",
                                      route, "new")
                self.assert_runs(self.log_of(result.stdout), self.samples(), 0.2, None)

    def start_paused(self, steps):
        recorder = self.start_recording("--", self.app, *steps.split(), stdin=subprocess.PIPE)
        log = []
        while entry := self.next_entry(recorder.stdout):
            log.append(entry)
        return recorder, log

    def test_a_write_while_the_recorder_is_stopped_counts_from_before_the_stop(self):
        recorder, log = self.start_paused("old pause new pause")
        recorder.send_signal(signal.SIGSTOP)
        os.waitpid(recorder.pid, os.WUNTRACED)
        with open(self.tmp / "old.so", "r+b") as file:
            file.write((self.tmp / "new.so").read_bytes())
        self.send_line(recorder)
        log.append(self.next_entry(recorder.stdout))
        self.send_line(recorder)
        recorder.send_signal(signal.SIGCONT)
        self.finish(recorder)
        self.assert_runs(log, self.samples(), 0.2, None)

    def test_a_capture_that_is_cut_has_no_sample_that_awaits_its_check(self):
        recorder, log = self.start_paused("ms 600 old poke new pause")
        wait_until(lambda: spinner.Names(log[1:], self.samples(status=3)).total > 20, "a flush")
        recorder.kill()
        self.send_line(recorder)
        self.assert_runs(log, self.samples(status=3), 0.2, None)

    @needs_tools("perf")
    def test_a_capture_without_samples_corrects_a_perf_data(self):
        for steps in "ms 500 old poke new", "ms 500 emit0 old list0 first run0 first emit0 new run0 second":
            with self.subTest(steps):
                log = self.log_of(self.record("--no-samples", "--", *PERF, self.app, *steps.split()).stdout)
                self.assert_runs(log, self.samples("perf.data", "--with", "capture.symv"), 0.1, None)


class PerfMaps(ChangingCase):
    def test_a_reused_address_has_each_name_in_its_time(self):
        log = self.recorded("emit0 old list0 a run0 a emit0 new list0 b run0 b emit0 old run0 unlisted")
        self.assert_runs(log, self.samples(), 0.5, 0.5, None)

    def test_a_map_from_the_exit_reaches_back_only_to_the_last_change(self):
        log = self.recorded("emit0 old emit1 old run0 gone run1 kept emit0 new run0 last dump0 last list1 kept")
        self.assert_runs(log, self.samples(), None, 1, 0.5)

    def test_a_map_from_the_exit_needs_the_bytes_as_a_witness(self):
        steps = "emit0 old run0 gone emit0 new ms 1 run0 last dump0 last".split()
        result = self.command(sys.executable, "-c", WITHOUT_READING, SYMVAULT, "record", "--", self.app, *steps)
        self.assert_runs(self.log_of(result.stdout)[:1], self.samples(), 0)

    def test_lines_of_an_earlier_program_never_apply_in_any_capture_of_a_series(self):
        log = self.recorded("emit0 old list0 before run0 before exec emit0 old run0 unlisted "
                            "emit1 old list1 own run1 own "
                            "run0 unlisted emit1 new run1 unlisted run1 unlisted", "--rotate", "0.25")
        self.assert_runs(log, self.samples(*sorted(self.tmp.glob("capture.0*.symv"))), 0, 0, 0.2, 0, 0, 0)

    @needs_tools("perf")
    def test_a_map_that_was_made_later_does_not_vouch_for_a_perf_data(self):
        steps = "emit0 old run0 gone emit0 new dump0 last run0 last".split()
        log = self.log_of(self.command(*PERF, self.app, *steps).stdout)
        log[0]["to"] -= 60_000_000  # the slack between perf's clock and a file's date
        self.assert_runs(log, self.samples("perf.data"), 0, 1)
        self.assertIn("the map was written after them", self.symvault("report", "perf.data").stderr)
        forced = [sample["stack"][0] for sample in self.samples("perf.data", "--force")]
        self.assertEqual({leaf["evidence"] for leaf in forced if leaf.get("symbol") == "last"}, {"forced", "snapshot"})

    def test_a_change_between_two_captures_of_a_series_is_seen(self):
        steps = ("emit0 old list0 own emit1 old list1 kept run0 own pause "
                 "emit0 new pause run0 unlisted run1 kept").split()
        recorder = self.start_recording("--rotate", "0.2", "--", self.app, *steps, stdin=subprocess.PIPE)
        log = [self.next_entry(recorder.stdout)]
        for _ in range(2):
            self.next_entry(recorder.stdout)
            count = len(list(self.tmp.glob("capture.0*.symv")))
            wait_until(lambda: len(list(self.tmp.glob("capture.0*.symv"))) > count + 3, "more captures")
            self.send_line(recorder)
        log += [self.next_entry(recorder.stdout) for _ in range(2)]
        self.addCleanup(Path(f"/tmp/perf-{log[0]['pid']}.map").unlink)
        self.finish(recorder)
        self.assert_runs(log, self.samples(*sorted(self.tmp.glob("capture.0*.symv"))), 0.9, 0, 0.9)

    def test_lines_of_an_earlier_process_never_apply(self):
        script = 'echo 20000000 40 stale >/tmp/perf-$$.map; sleep 0.1; exec "$0" "$@"'
        steps = "emit0 old run0 unlisted emit1 old list1 own run1 own".split()
        self.assert_runs(self.log_of(self.record("--", "sh", "-c", script, self.app, *steps).stdout), self.samples(), 0,
                         1)

    def test_a_child_has_its_parents_lines_until_it_changes_the_code(self):
        log = self.recorded("emit0 old list0 a emit1 old list1 b run0 a fork run0 a emit1 new run1 unlisted")
        self.assert_runs(log, self.samples(), 1, 1, 0)

    def test_forked_python_workers_name_their_own_and_inherited_functions(self):
        script = """if True:
            import os
            def work(): sum(i * i for i in range(2_000_000))
            def start():
                if not (pid := os.fork()):
                    work()
                    os._exit(0)
                os.wait()
                print(os.getpid(), pid)
            start()"""
        pids = self.record("--", conda.program("python", "python=3.14"), "-X", "perf", "-c", script).stdout.split()
        for pid in pids:
            self.addCleanup(Path(f"/tmp/perf-{pid}.map").unlink, missing_ok=True)
        stacks = [[frame["symbol"].split(":")[2] for frame in sample["stack"]
                   if frame.get("symbol", "").startswith("py::")]
                  for sample in self.samples() if sample["pid"] == int(pids[1])]
        working = [stack for stack in stacks if "work" in stack]
        self.assertGreater(len(working), 20)
        self.assertEqual({tuple(stack[stack.index("work"):]) for stack in working}, {("work", "start", "<module>")})
