"""A large captured file is read from a scratch file, and from memory where there is no room for one."""

from tests.support import ROOT, SYMVAULT
from tests.support.recording import RecordingCase


class LargeFiles(RecordingCase):
    def test_the_report_needs_no_scratch_file(self):
        (self.tmp / "ballast.c").write_text("const char ballast[20 << 20] = {1};\n")
        self.command("cc", "-O2", "-g", ROOT / "scripts/demo_workload.c", "ballast.c", "-o", "large")
        self.record("--", "./large")
        (self.tmp / "large").unlink()
        report = ["report", "--lines"]
        expected = self.symvault(*report).stdout
        self.assertRegex(expected, r"demo_workload\.c:\d+")
        self.assertEqual(self.symvault(*report, env={"TMPDIR": self.tmp / "missing"}).stdout, expected)
        self.assertEqual(self.command("prlimit", "--fsize=1000000", SYMVAULT, *report).stdout, expected)
