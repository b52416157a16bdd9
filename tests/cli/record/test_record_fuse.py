"""FUSE mounts that only the recorded process sees. A server that stalls lives until the recorder has exited."""

import os
import signal
import unittest

from tests.support import PROGRAMS, compile_program, needs_root, needs_tools, spinner
from tests.support.process import run
from tests.support.recording import RecordingCase

MS = 60
PLENTY = 100
ANONYMOUS_CODE = "map /dev/zero"

needs_executable_zeros = unittest.skipIf(os.statvfs("/dev/zero").f_flag & os.ST_NOEXEC, "/dev is mounted noexec")


@needs_root
@needs_tools("unshare", "objcopy")
class Containers(RecordingCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        if not os.access("/dev/fuse", os.W_OK) or run("unshare", "-m", "true", status=None).status:
            raise unittest.SkipTest("needs /dev/fuse and mount namespaces")

    def setUp(self):
        super().setUp()
        self.put(compile_program("stalling_fuse.c"), "serve")
        self.put(spinner.program("alpha"), "app")
        (self.tmp / ".debug").mkdir()
        (self.tmp / "map").write_text("1000 10 nothing\n")

    def split_debug_file(self):
        self.command("objcopy", "--only-keep-debug", "app", "app.debug")
        self.command("objcopy", "--strip-debug", "--add-gnu-debuglink=app.debug", "app")
        (self.tmp / "app.debug").rename(self.tmp / "symbols")

    def record_with_mount(self, mount, steps=""):
        script = f"./serve {mount} >server 2>&1; exec ./app {steps} spin {MS}"
        recording = self.record("--", "unshare", "-m", "sh", "-ec", script, status=None)
        os.kill(int((self.tmp / "server").read_text()), signal.SIGKILL)
        recording.expect(0)
        self.assert_names(recording.json, "alpha")
        return recording

    def test_a_debug_file_is_fetched(self):
        self.split_debug_file()
        self.record_with_mount(f".debug symbols {PLENTY}")
        (self.tmp / "symbols").unlink()
        leaves = [sample["stack"][0] for sample in self.samples() if sample["stack"]]
        files = {leaf["frames"][0].get("file") for leaf in leaves if leaf.get("symbol") == "work_alpha"}
        self.assertEqual(files, {str(PROGRAMS / "spin_code.c")})

    def test_a_debug_file_that_never_opens(self):
        self.split_debug_file()
        self.record_with_mount(".debug symbols 0")

    def test_a_debug_file_that_is_never_looked_up(self):
        self.split_debug_file()
        self.record_with_mount(".debug symbols 0 0")

    def test_a_jitdump_that_never_opens(self):
        recording = self.record_with_mount(".debug map 1", "map .debug/jit-1.dump")
        self.assertRegex(recording.stderr, "jit-1.dump.*FUSE server did not answer")

    @needs_executable_zeros
    def test_a_perf_map_that_never_opens(self):
        await_recorder = "until readlink /proc/$PPID/fd/* | grep -qx /tmp; do sleep 0.02; done"
        recording = self.record_with_mount("/tmp map 0", f'{ANONYMOUS_CODE} sh "{await_recorder}; touch map"')
        self.assertRegex(recording.stderr, r"perf-\d+.map.*FUSE server did not answer")

    @needs_executable_zeros
    def test_a_perf_map_that_is_never_looked_up(self):
        self.record_with_mount("/tmp map 0 0", ANONYMOUS_CODE)
