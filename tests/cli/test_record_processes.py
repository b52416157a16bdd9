"""Processes that change their code in unusual ways, or at an awkward moment."""

from tests.support import needs_root, spinner
from tests.support.recording import RecordingCase

MS = 60


class Processes(RecordingCase):
    def test_a_child_that_is_forked_while_the_recorder_attaches(self):
        parent = self.start(spinner.program("delta"), "spin", 0, "fork-when", "capture.symv",
                            "load", spinner.library("alpha"), 3 * MS, "load", spinner.library("bravo"), MS, bufsize=0)
        self.next_entry(parent.stdout)
        recorder = self.start_recording("-p", parent.pid)
        log = self.finish(parent).json
        self.finish(recorder)
        # It is either recorded or not, as it happens.
        self.assert_tally(spinner.Names(log, self.samples()), right=0, at_least=0)

    @needs_root
    def test_a_library_that_is_loaded_by_another_process_with_the_same_memory(self):
        log = self.record("--", spinner.program("delta"), "share", spinner.library("alpha"), spinner.library("bravo"),
                          2 * MS).json
        self.assert_names(log, "alpha bravo")

    def test_an_exec_from_a_thread_that_is_not_the_leader(self):
        log = self.record("--", spinner.program("alpha", "-no-pie"), "thread", "spin", MS,
                          "exec-memfd", spinner.program("bravo", "-no-pie"), "spin", MS).json
        self.assert_names(log, "alpha bravo")
