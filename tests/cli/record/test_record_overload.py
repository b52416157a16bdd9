"""A recorder that cannot keep up, which these tests arrange by stopping it."""

import contextlib
import ctypes
import os
import re
import signal

from tests.support import compile_program, spinner
from tests.support.recording import RecordingCase

FLOOD = 400
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207


class Overload(RecordingCase):
    @contextlib.contextmanager
    def first_thread_stopped(self, pid):
        """That is the one that unwinds."""
        ptrace = ctypes.CDLL(None).ptrace
        ptrace.argtypes = [ctypes.c_long] * 4
        if ptrace(PTRACE_SEIZE, pid, 0, 0) or ptrace(PTRACE_INTERRUPT, pid, 0, 0):
            self.skipTest("needs ptrace")
        os.waitpid(pid, 0)
        try:
            yield
        finally:
            ptrace(PTRACE_DETACH, pid, 0, 0)

    def test_unwinding_that_falls_behind_marks_samples_and_loses_no_mapping(self):
        deep = compile_program("call_chains.c", flags=["-O2", "-pthread"], libs=["-ldl"])
        recorder = self.start_recording("-F", 5000, "--", spinner.program("alpha"), "spin", 0, "wait",
                                        "sh", f"{deep} --recurse 100 500",
                                        "load", self.put(spinner.library("bravo"), "lib.so"), 20, "sh", "rm lib.so")
        self.next_entry(recorder.stdout)
        with self.first_thread_stopped(recorder.pid):
            self.send_line(recorder)
            log = [self.next_entry(recorder.stdout)]
        summary = self.finish(recorder).stderr
        counted = re.search(r"(\d+) stacks truncated because unwinding fell behind", summary)
        self.assertTrue(counted, summary)
        self.assertNotIn("events were lost", summary)
        samples = self.samples()
        stubs = [sample for sample in samples if len(sample["stack"]) == 1 and
                 sample["stack"][0].get("symbol", "").startswith("burn")]
        self.assertGreater(len(stubs), int(counted[1]) / 2)
        self.assertTrue(all(sample.get("truncated") for sample in stubs))
        self.assert_tally(spinner.Names(log, samples), at_least=20)

    def test_lost_mappings_give_no_name_until_the_process_is_read_again(self):
        # A long path makes each record large.
        folder = self.tmp.joinpath(*["x" * 200] * 17)
        folder.mkdir(parents=True)
        for name in ("alpha", "bravo"):
            self.put(spinner.library(name), folder / name)
        flood = ["load", "./alpha", 0] * FLOOD
        recorder = self.start_recording("--call-graph", "fp", "-o", self.tmp / "capture.symv", "--",
                                        "taskset", "-c", min(os.sched_getaffinity(0)), spinner.program("delta"),
                                        "spin", 0, "wait", *flood, "load", "./bravo", 60, "wait", "spin", 300,
                                        cwd=folder)
        self.next_entry(recorder.stdout)
        os.kill(recorder.pid, signal.SIGSTOP)
        os.waitpid(recorder.pid, os.WUNTRACED)
        self.send_line(recorder)
        *_, during = [self.next_entry(recorder.stdout) for _ in range(FLOOD + 1)]
        os.kill(recorder.pid, signal.SIGCONT)
        recording = self.finish(recorder)
        self.assertIn("events were lost", recording.stderr)
        self.symvault("check", "capture.symv", status=3)
        samples = self.samples()
        self.assertEqual(set(spinner.Names([during], samples).reasons), {"events-lost"})
        self.assert_tally(spinner.Names(recording.json, samples), right=0.5, at_least=100)
