"""Python's frames, against a program whose source says which stacks can exist."""

import os
import re
import signal
import time
from pathlib import Path

from tests.support import SOAK, SYMVAULT, conda, cores, needs_root, needs_tools, python_calls
from tests.support.python_calls import MODES, python_frames
from tests.support.recording import RecordingCase, wait_until
from tests.support.servers import NOBODY

DEBIAN = Path("/usr/bin/python3")
VERSIONS = ["3.10", "3.12", "3.13", "3.14"]
SECONDS = 1 if SOAK else 0.15


def python_of(version):
    return conda.program("python", f"python={version}")


def every_python():
    return [DEBIAN, *map(python_of, VERSIONS), conda.program("python", "python-freethreading=3.14")]


class PythonCase(RecordingCase):
    def workload(self, python, *modes, seconds=SECONDS):
        return [python, self.put(python_calls.SCRIPT, "calls.py"), self.put(python_calls.library(), "libspin.so"),
                seconds, *modes]

    def assert_stacks(self, log, right, at_least=100):
        samples = self.samples()
        self.assert_tally(python_calls.judge(samples, log), right, at_least)
        return samples


@needs_root
class WithBpf(PythonCase):
    def test_no_false_stack_on_any_version(self):
        for python in every_python():
            with self.subTest(python):
                [log] = self.record("--", *self.workload(python, *MODES)).json
                samples = self.assert_stacks(log, 0.99)
                names = {frame["function"].rpartition(".")[2] for sample in samples for frame in python_frames(sample)}
                self.assertLessEqual({"left_task", "right_task", "numbers", "bottom", "größe", "right_1"}, names)
                self.assertGreater(len({name for name in names if name.startswith("made_")}), 10)
                self.assertEqual(len({sample["pid"] for sample in samples}), 2)

    @needs_tools("unshare")
    def test_a_running_program_in_a_pid_namespace(self):
        child = self.start("unshare", "--pid", "--fork", *self.workload(DEBIAN, "threads", seconds=1.5))
        self.record("-p", child.pid, "--duration", 1)
        self.assert_stacks(self.finish(child).json[0], 0.9, at_least=50)

    def test_reports_fold_the_interpreters_own_frames(self):
        self.record("--", *self.workload(DEBIAN, "alternate"))
        folded = self.symvault("report", "--format", "folded").stdout
        self.assertRegex(folded, r";alternate;Right.right_1;right_2;right_3;(\[_ctypes|PyCFuncPtr).*;spin_right \d+")
        self.assertNotRegex(folded, "_PyEval_EvalFrameDefault.*;alternate")
        whole = self.symvault("report", "--format", "folded", "--interpreter-frames").stdout
        self.assertRegex(whole, r"Py_BytesMain;.*;alternate;left_1;left_2;left_3;_PyEval_EvalFrameDefault;")

    def test_annotate_has_the_shares_of_the_table(self):
        (self.tmp / "sums.py").write_text("def add():\n    return sum(range(10**7))\n\n\nadd()\nadd()\n")
        self.record("--", DEBIAN, "sums.py")
        [row] = [line.split() for line in self.symvault("report").lines if line.endswith(" add")]
        self.assertGreater(float(row[0].rstrip("%")), 50)
        self.assertRegex(self.symvault("annotate", "capture.symv", "add", "--source-dir", ".").stdout,
                         rf"{row[0]} +{row[1]} +2 +return sum")
        self.assertIn("% total", self.symvault("annotate", "capture.symv", "_PyEval_EvalFrameDefault").stdout)

    def test_a_long_wait(self):
        self.record("--off-cpu", "--", *self.workload(DEBIAN, "wait"))
        wait = max(self.samples(), key=lambda sample: sample["period"])
        self.assertEqual([frame["function"] for frame in python_frames(wait)], ["nap", "wait", "main", "<module>"])


@needs_tools("setpriv")
class WithoutRoot(PythonCase):
    def recorder(self):
        self.tmp.chmod(0o777)
        return [*NOBODY * (os.geteuid() == 0), self.put(SYMVAULT, "symvault"), "record"]

    def test_no_false_stack(self):
        """A busy machine runs another task in the moment that the recorder needs."""
        [log] = self.command(*self.recorder(), "--", *self.workload(DEBIAN, *MODES)).json
        self.assert_stacks(log, 0.7)

    def test_no_false_stack_on_any_version(self):
        # A copy of fixed size is made without BPF, and the other user may not read the cache.
        for python in every_python()[1:]:
            with self.subTest(python):
                [log] = self.record("--call-graph", "dwarf,32768", "--",
                                    *self.workload(python, *MODES, seconds=0.06)).json
                self.assert_stacks(log, 0.7)

    def test_a_long_wait(self):
        self.command(*self.recorder(), "--off-cpu", "--", *self.workload(DEBIAN, "wait"))
        wait = max(self.samples(), key=lambda sample: sample["period"])
        self.assertEqual([frame["function"] for frame in python_frames(wait)], ["nap", "wait", "main", "<module>"])

    def test_the_program_is_never_traced_and_outlives_a_killed_recorder(self):
        child = self.start(*NOBODY * (os.geteuid() == 0), *self.workload(DEBIAN, "alternate", seconds=2))
        self.tmp.chmod(0o777)
        wait_until(lambda: "libspin" in Path(f"/proc/{child.pid}/maps").read_text(), "the workload")
        recorder = self.start(*self.recorder(), "-p", child.pid)
        wait_until(lambda: "symv-hold\n" in [path.read_text()
                                             for path in Path(f"/proc/{recorder.pid}/task").glob("*/comm")],
                   "the holder")
        for _ in range(100):
            self.assertRegex(Path(f"/proc/{child.pid}/status").read_text(), r"(?s)State:\t[RSDZ].*TracerPid:\t0\n")
            time.sleep(0.002)
        recorder.send_signal(signal.SIGKILL)
        self.assertIn("end", self.finish(child).json[0])


class Refusals(PythonCase):
    def test_native_frames_and_the_reason(self):
        for python, options, reason in ((python_of("3.9"), [], "Python 3.9 has only native frames"),
                                        (DEBIAN, ["--call-graph", "fp"], "leave out --call-graph fp"),
                                        (DEBIAN, ["--no-python"], "wrote")):
            with self.subTest(reason):
                self.assertIn(reason, self.record(*options, "--", *self.workload(python, "alternate")).stderr)
                samples = self.samples()
                self.assertGreater(len(samples), 20)
                self.assertNotIn("[python]", {entry.get("object") for sample in samples for entry in sample["stack"]})


@needs_tools("gdb")
class Cores(PythonCase):
    def test_each_thread_has_its_frames(self):
        for python in every_python():
            with self.subTest(python):
                core = cores.dump_by_gdb(self.tmp, *self.workload(python, "crash"))
                # conda-forge's programs have no build ID that could tie them to the core.
                stacks = [[(frame["function"].rpartition(".")[2], frame["file"], frame["line"])
                           for frame in python_frames(thread)] for thread in self.samples(core, "-e", python)]
                self.assertEqual([[name for name, _, _ in stack[:3]] for stack in stacks],
                                 [["die", "<lambda>", "crash"], ["nap", "wait", "run"]])
                self.assertEqual(list(map(python_calls.fault_in, stacks)), [None, None])

    def test_a_frame_that_is_its_own_caller_ends_the_stack(self):
        damage = """
import ctypes, os, sys
def inner():
    frame = ctypes.c_void_p.from_address(id(sys._getframe()) + 24).value
    ctypes.c_void_p.from_address(frame + 48).value = frame
    os.abort()
def outer():
    inner()
outer()"""
        [thread] = self.samples(cores.dump_by_gdb(self.tmp, DEBIAN, "-c", damage))
        self.assertEqual(python_frames(thread), [])
        self.assertTrue(thread.get("truncated") or re.search("python.*unverified", str(thread)))
