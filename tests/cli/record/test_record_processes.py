"""Processes that change their code in unusual ways, or at an awkward moment."""

import os
import signal

from tests.support import compile_program, needs_root, spinner
from tests.support.recording import RecordingCase

MS = 60


class Processes(RecordingCase):
    def attach(self, child, awkwardness):
        library = compile_program("awkward_perf.c", flags=["-shared", "-fPIC"], name="awkward_perf.so")
        options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        self.next_entry(child.stdout)
        return self.start_recording("-p", child.pid,
                                    env={"LD_PRELOAD": library, "ASAN_OPTIONS": options, "AWKWARD_PERF": awkwardness})

    def test_a_child_that_is_forked_while_the_recorder_attaches(self):
        parent = self.start(spinner.program("delta"), "spin", 0, "wait", "fork", "spin", 0, "wait",
                            "load", spinner.library("alpha"), 3 * MS, "load", spinner.library("bravo"), MS, bufsize=0)
        recorder = self.attach(parent, "stop")
        self.assertEqual(os.waitid(os.P_PID, recorder.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code,
                         os.CLD_STOPPED)
        self.send_line(parent)
        self.next_entry(parent.stdout)
        recorder.send_signal(signal.SIGCONT)
        self.await_sampling(recorder)
        log = self.finish(parent).json
        self.finish(recorder)
        self.assert_names(log, "alpha bravo")

    def test_a_running_process_on_cpus_without_counters(self):
        child = self.start(spinner.program("alpha"), "spin", 0, "wait", "spin", MS, bufsize=0)
        recorder = self.attach(child, "cycles")
        self.await_sampling(recorder)
        log = self.finish(child).json
        self.assertIn("cpu-clock", self.finish(recorder).stderr)
        self.assert_names(log, "alpha")

    @needs_root
    def test_a_library_that_is_loaded_by_another_process_with_the_same_memory(self):
        recording = self.record("--", spinner.program("delta"), "share", spinner.library("alpha"),
                                spinner.library("bravo"), 2 * MS, status=None)
        if "kcmp: " in recording.stderr:
            self.skipTest("needs kcmp()")
        self.assert_names(recording.expect(0).json, "alpha bravo")

    def test_what_a_vfork_child_execs_stays_out_of_its_parent(self):
        log = self.record("--", spinner.program("alpha", "-no-pie"), "spawn", spinner.program("bravo", "-no-pie"), MS,
                          "spin", MS).json
        self.assert_names(log, "alpha bravo")

    def test_an_exec_from_a_thread_that_is_not_the_leader(self):
        log = self.record("--", spinner.program("alpha", "-no-pie"), "thread", "spin", MS,
                          "exec-memfd", spinner.program("bravo", "-no-pie"), "spin", MS).json
        self.assert_names(log, "alpha bravo")
