"""`shrink`, against the reports of the recording that it was given."""

from tests.support import PROGRAMS, ROOT, compile_program, needs_tools, python_calls
from tests.support.recording import RecordingCase

VIEWS = [[], ["--lines"], ["--no-inlines", "--lines"], ["--no-demangle"], ["--format", "folded"],
         ["--by", "process,thread,cgroup"], ["--by", "state,waker"], ["--no-idle"], ["--since", "+0.05"],
         ["--interpreter-frames"]]
SECRET = "hunter2-is-the-password"


class Shrink(RecordingCase):
    def assert_same_reports(self, original, shrunk="small.symv"):
        for view in VIEWS:
            with self.subTest(view):
                expected = self.symvault("report", original, *view).stdout
                self.assertGreater(len(expected), 50)
                self.assertEqual(self.symvault("report", shrunk, *view).stdout, expected)
        samples = self.samples(original)
        for sample in samples:
            for location in sample["stack"]:
                location.pop("address", None)
        self.assertEqual(self.samples(shrunk), samples)

    def test_a_compiler_run_keeps_its_reports_and_reveals_nothing(self):
        self.record("--off-cpu", "--", "g++", "-O2", "-c", PROGRAMS / "symbols/overflow.cc", f"-DX={SECRET}")
        self.symvault("shrink", "capture.symv", "-o", "small.symv")
        self.assert_same_reports("capture.symv")
        self.symvault("check", "small.symv")
        self.assertLess(100 * (self.tmp / "small.symv").stat().st_size, (self.tmp / "capture.symv").stat().st_size)
        contents = self.command("zstd", "-dc", "small.symv").output
        self.assertNotIn(SECRET.encode(), contents)
        self.assertNotIn(b"\x7fELF", contents)
        self.assertEqual(["Host:" in self.symvault("info", name).stdout for name in ("capture.symv", "small.symv")],
                         [True, False])
        self.assertNotRegex(self.symvault("report", "small.symv", "--format", "script").stdout
                            + self.symvault("info", "small.symv").stdout, r"\bffff[0-9a-f]{12}\b")

    def test_inlines_and_python_frames(self):
        self.record("--off-cpu", "--", "sh", "-c", f"{compile_program('symbols/busy.c')}; "
                    f"/usr/bin/python3 {python_calls.SCRIPT} {python_calls.library()} 0.1 alternate")
        self.symvault("shrink", "capture.symv", "-o", "first.symv")
        self.symvault("shrink", "first.symv", "-o", "small.symv")
        self.assert_same_reports("capture.symv")
        self.assertRegex(self.symvault("report", "small.symv").stdout, r"(?s)(?=.*inner \(inlined\))(?=.*left_3)")
        for name in ("page.html", "p.pb.gz", "f.json", "g.svg"):
            self.symvault("report", "small.symv", "first.symv", "-o", name)
        self.assertRegex(self.symvault("annotate", "small.symv", "inner").stdout, r"\d+\.\d+% +9\n")

    @needs_tools("perf")
    def test_a_perf_data(self):
        self.command("perf", "record", "-N", "-g", "-e", "cpu-clock", "-o", "perf.data",
                     compile_program("symbols/busy.c"))
        self.symvault("shrink", "perf.data", "-o", "small.symv")
        self.assertEqual(*(self.symvault("report", name, "--lines").stdout for name in ("perf.data", "small.symv")))

    def test_no_recording_is_lost_and_damage_is_passed_on(self):
        self.record("--", compile_program("symbols/busy.c"))
        whole = (self.tmp / "capture.symv").read_bytes()
        (self.tmp / "cut.symv").write_bytes(whole[:-200])
        for output in ("capture.symv", "cut.symv"):
            self.assert_error(self.symvault("shrink", "cut.symv", "-o", output, status=1), "another name")
        self.assertEqual((self.tmp / "capture.symv").read_bytes(), whole)
        self.symvault("shrink", "capture.symv", "-o", "small.symv")
        self.assertEqual((self.tmp / "small.symv").stat().st_mode & 0o777, 0o600)
        (self.tmp / "cut.symv").write_bytes(whole[:whole.rindex(b"\x28\xb5\x2f\xfd")])
        self.symvault("shrink", "cut.symv", "-o", "small.symv", status=3)
        self.assertIn("shrunk from was cut", self.symvault("report", "small.symv", status=3).stderr)

    def test_the_kept_sample_opens(self):
        top = self.symvault("report", ROOT / "tests/data/shrunk.symv", "--lines").stdout
        self.assertRegex(top, r"inner \(inlined\) +\S*busy.c:9\n")
