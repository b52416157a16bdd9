"""The threaded paths under ThreadSanitizer. They need a build of their own, in build-tsan."""

import platform
import shutil

from tests.support import ROOT, SOAK, SYMVAULT, TestCase, build_id, compile_program, needs_tools, run
from tests.support.process import Defect
from tests.support.made_profile import symbol_addresses

FOLDER = ROOT / "build-tsan"
BUILD_TIMEOUT = 3600


class Races(TestCase):
    @classmethod
    def setUpClass(cls):
        run("meson", "setup", *["--reconfigure"] * (FOLDER / "build.ninja").exists(), FOLDER, "-Db_sanitize=thread",
            "-Db_lundef=false", f"-Doptimization={1 if SOAK else 0}", cwd=ROOT)
        run("ninja", "-C", FOLDER, "symvault", "tests/unit/test_api", timeout=BUILD_TIMEOUT)
        cls.workload = [compile_program("call_chains.c", flags=["-O2", "-g", "-pthread"], libs=["-ldl"]),
                        compile_program("call_chains_plugin.c", flags=["-O2", "-g", "-shared", "-fPIC"]), "100"]

    def checked(self, *command, **options):
        """The sanitizer's fixed address ranges do not allow for the widest randomization."""
        result = self.command("setarch", platform.machine(), "-R", *command, status=None, timeout=600, **options)
        if "ThreadSanitizer" in result.stderr:
            raise Defect(result.stderr[:12000])
        if result.status == 125 and "perf_event" in result.stderr:
            self.skipTest("needs perf events")
        return result.expect(0)

    def threaded(self, *arguments, **options):
        return self.checked(FOLDER / "symvault", *arguments, **options)

    def assert_as_one_thread(self, word, *arguments, **options):
        answer = self.threaded(*arguments, "-j", "4", **options).output
        self.assertIn(word, answer)
        self.assertTrue(answer == self.symvault(*arguments, "-j", "1", **options).output)

    def test_debug_information_and_its_index(self):
        self.command("objcopy", "--compress-debug-sections=zlib", SYMVAULT, "large")
        addresses = [f"{start + step:x}" for start in symbol_addresses(SYMVAULT).values() for step in range(0, 64, 8)]
        self.assert_as_one_thread(b"parallel.c", "resolve", "-e", "large", input="\n".join(addresses))
        self.threaded("store", "add", "large", "-j", "4")
        identity = build_id(SYMVAULT)
        self.assert_as_one_thread(b"parallel.c", "resolve", input="\n".join(f"{identity}+{at}" for at in addresses))

    def test_recording_and_its_report(self):
        twice = ["sh", "-c", '"$@" & "$@"; wait', "sh", *self.workload]
        self.threaded("record", "-F", "2000", "--", *twice)
        self.assert_as_one_thread(b"plugin_work", "report", "capture.symv", "--format", "folded", "--lines")
        shutil.copy(self.tmp / "capture.symv", self.tmp / "again.symv")
        self.assert_as_one_thread(b"plugin_work", "report", "capture.symv", "again.symv", "--format", "jsonl")

    def test_rotation_while_processes_come_and_go(self):
        self.threaded("record", "--rotate", "1", "--keep", "2", "--", "sh", "-c",
                      "for i in $(seq 30); do sleep 0.1; ls /; done")
        self.assertEqual(len(list(self.tmp.glob("*.symv"))), 2)

    def test_attaching_and_snapshot(self):
        pid = self.start(*self.workload[:2], "100000").pid
        self.threaded("record", "-p", pid, "--duration", "1")
        self.assertIn("main", self.symvault("report", "capture.symv").stdout)
        self.threaded("snapshot", "-p", pid)

    @needs_tools("perf")
    def test_unwinding_perf_data(self):
        if self.command("perf", "record", "-e", "cpu-clock", "--call-graph", "dwarf", "-z", "-o", "perf.data",
                        "--", *self.workload, status=None).status:
            self.skipTest("perf cannot record here")
        self.assert_as_one_thread(b"plugin_work", "report", "perf.data", "--format", "script")

    def test_the_librarys_thread_rules(self):
        self.checked(FOLDER / "tests/unit/test_api")
