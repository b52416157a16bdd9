"""The base class of tests that record their own processes on this machine."""

import functools
import json
import shutil
import time
import unittest

from . import spinner
from .case import TestCase
from .paths import SYMVAULT
from .process import run


def wait_until(condition, what, seconds=120, interval=0.05):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(interval)


@functools.cache
def _refusal():
    trial = run(SYMVAULT, "record", "--thin", "-o", "/dev/null", "--", "true", status=None)
    return trial.stderr.strip() if trial.status == 125 and "perf_event" in trial.stderr else None


class RecordingCase(TestCase):
    @classmethod
    def setUpClass(cls):
        refusal = _refusal()
        if refusal:
            raise unittest.SkipTest(refusal)

    def put(self, source, name):
        return shutil.copy(source, self.tmp / name)

    def record(self, *arguments, **options):
        return self.symvault("record", *arguments, **options)

    def start_recording(self, *arguments, **options):
        """Its streams have no buffer, so that reading a line takes nothing from `finish`."""
        return self.start(SYMVAULT, "record", *arguments, bufsize=0, **options)

    def await_sampling(self, recorder):
        def has_begun():
            self.assertIsNone(recorder.poll(), "the recorder has ended")
            return "symv-sample" in run("sh", "-c", f"cat /proc/{recorder.pid}/task/*/comm", status=None).lines

        wait_until(has_begun, "the sampler")

    def send_line(self, child):
        child.stdin.write(b"\n")

    def next_entry(self, stream):
        """Waits for the next line of a spinner's log."""
        return json.loads(stream.readline())

    def samples(self, *captures, status=0):
        """Without the lines of unsampled time, which a busy machine can add to any recording."""
        lines = self.symvault("report", *(captures or ["capture.symv"]), "--format", "jsonl", status=status).json
        return [line for line in lines if not line.get("unsampled")]

    def assert_names(self, log, expected, *captures, right=0.99, status=0):
        """No name is wrong, enough are right, and each of the expected functions was sampled."""
        names = spinner.Names(log, self.samples(*captures, status=status))
        self.assert_tally(names, right)
        self.assertEqual(names.sampled(), set(expected.split()), str(names))
