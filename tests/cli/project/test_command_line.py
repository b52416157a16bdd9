"""What all commands share: options, help, standard streams and output files."""

import os
import signal

from tests.support import SYMVAULT, TestCase
from tests.support.capture_format import MadeCapture


class Options(TestCase):
    def test_a_slip_gets_a_suggestion_and_a_stranger_none(self):
        self.assert_error(self.symvault("reprot", status=2), "did you mean 'report'")
        self.assert_error(self.symvault("report", "--fromat=top", status=2), "did you mean --format")
        self.assert_error(self.symvault("report", "--strict=1", status=2), "--strict takes no value")
        for arguments in ["frobnicate"], ["report", "--frobnicate"], ["report", "-Z"]:
            self.assertNotIn("did you mean", self.symvault(*arguments, status=2).stderr)

    def test_a_second_source_or_filter_is_refused_not_dropped(self):
        for option in "-e", "--with", "--kallsyms", "--comm", "--pid":
            self.assert_error(self.symvault("report", "x", option, "1", option, "2", status=2), option, "'1' and '2'")

    def test_settings_and_equal_values_may_be_repeated(self):
        self.symvault("resolve", "-e", SYMVAULT, "--exe", SYMVAULT, "-j", 1, "-j", 2, "0")

    def test_kernel_sources_that_do_not_go_together_are_wrong_usage(self):
        self.assert_error(self.symvault("log", "--kallsyms", "a", "--kcore-dir", "b", status=2), "only one")
        self.assert_error(self.symvault("log", "--modules", "a", status=2), "needs --kallsyms")

    def test_a_time_needs_a_capture(self):
        for arguments in (["resolve", "--kernel", "0"], ["lookup", "--kernel", "f"], ["maps", "--kernel"], ["kallsyms"],
                          ["kcore", "-o", "out"]):
            for time in "0", "1":
                self.assert_error(self.symvault(*arguments, "--time", time, status=2), "--time needs --with")

    def test_help_is_filled_to_the_page(self):
        for command in "record", "kallsyms", "resolve", "store":
            text = self.symvault(command, "--help").stdout.partition("\nExample:")[0]
            self.assertLessEqual(max(map(len, text.splitlines())), 100, command)

    def test_help_that_cannot_be_written_fails(self):
        with open("/dev/full", "wb") as full:
            for arguments in ["--version"], ["--help"], ["report", "--help"]:
                self.assert_error(self.symvault(*arguments, stdout=full, status=1), "No space left")


class Outputs(TestCase):
    def setUp(self):
        made = MadeCapture(1)
        for number in range(100):
            made.sample(2 + number, 7, [(0x1000 + number, 0)])
        made.flush(1000)
        made.write(self.tmp / "capture.symv")
        (self.tmp / "out").write_text("earlier\n")

    def shell(self, script, status=0):
        return self.command("bash", "-c", script, SYMVAULT, status=status)

    def test_a_killed_command_leaves_no_file(self):
        try:
            os.close(os.open(self.tmp, os.O_WRONLY | os.O_TMPFILE))
        except OSError:
            self.skipTest("the file system has no nameless files")
        self.shell('ulimit -c 0 -f 1; exec "$0" report capture.symv --format html -o out', -signal.SIGXFSZ)
        self.assertEqual(sorted(path.name for path in self.tmp.iterdir()), ["capture.symv", "out"])
        self.assertEqual((self.tmp / "out").read_text(), "earlier\n")

    def test_a_kernel_table_does_not_replace_a_capture(self):
        for source in [], ["--with", "capture.symv"]:
            self.assert_error(self.symvault("kallsyms", *source, "-o", "capture.symv", status=1), "holds a recording")
        self.symvault("info", "capture.symv")

    def test_a_descriptor_that_appends_is_not_replaced(self):
        for path, fd in ("/dev/stdout", 1), ("/dev/stderr", 2), ("/dev/fd/1", 1), ("/proc/self/fd/5", 5):
            (self.tmp / "out").write_text("earlier\n")
            self.shell(f'"$0" report capture.symv --format folded -o {path} {fd}>>out')
            self.assertRegex((self.tmp / "out").read_text(), r"\Aearlier\n.* 100\n", path)

    def test_no_file_takes_the_place_of_a_closed_stream(self):
        self.shell('"$0" report capture.symv --format folded -o out <&- >&- 2>&-')
        self.assertEqual((self.tmp / "out").read_text(),
                         self.symvault("report", "capture.symv", "--format", "folded").stdout)
        self.assert_error(self.shell('"$0" report capture.symv >&-', 1), "standard output", "Bad file descriptor")
        self.assert_error(self.shell('"$0" resolve -e "$0" <&- 1<>out', 1), "standard input")
