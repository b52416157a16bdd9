"""scripts/demo, with perf events and without."""

from tests.support import ROOT, SYMVAULT, TestCase, compile_program


class Demo(TestCase):
    def demo(self, *wrapper):
        return self.command(*wrapper, ROOT / "scripts" / "demo", env={"SYMVAULT": SYMVAULT})

    def assert_lines_and_inlines(self, text):
        self.assertRegex(text, r"path_length.*collatz\.c:\d+")

    def test_profile_of_a_deleted_binary(self):
        output = self.demo().stdout
        if "Recording is not possible" in output and "no   perf events on your own" in self.symvault("doctor").stdout:
            self.skipTest("perf events are denied")
        self.assert_lines_and_inlines(output.partition("$ rm collatz\n\n$ symvault report")[2])

    def test_snapshot_where_perf_events_are_denied(self):
        result = self.demo(compile_program("without_perf.c"))
        self.assertIn("perf", result.stderr)
        self.assert_lines_and_inlines(result.stdout.partition("$ rm collatz\n\n$ symvault resolve")[2])
