"""`record` and `snapshot` as a user meets them: the main job, privileges, signals, destinations and wrong usage."""

import os
import re
import resource
import shutil
import signal
import stat
from pathlib import Path

from tests.support import PROGRAMS, SYMVAULT, Tally, compile_program, json_lines, needs_root, needs_tools, spinner
from tests.support.recording import RecordingCase, wait_until

NOBODY = 65534


def may_sample_the_kernel():
    return os.geteuid() == 0 or int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 1


@needs_tools("llvm-symbolizer-19")
class MovedCapture(RecordingCase):
    """The binary and its library are deleted, and the store is empty."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        library = compile_program("inlined.c", flags=["-O2", "-g", "-DLIBRARY", "-shared", "-fPIC",
                                                      "-Wl,-soname,libinlined.so"], name="libinlined.so")
        program = compile_program("inlined.c", libs=[library, "-Wl,-rpath,$ORIGIN"])
        cls.originals = {path.name: path for path in (program, library)}
        copies = [Path(shutil.copy(path, cls.tmp)) for path in (program, library)]
        cls.recording = cls.symvault("record", "-F", "2000", "--", "./inlined", "600")
        for copy in copies:
            copy.unlink()
        cls.capture = shutil.move(cls.tmp / "capture.symv", cls.temp_dir())
        cls.leaves = [sample["stack"][0] for sample in cls.symvault("report", cls.capture, "--format", "jsonl").json]

    def chains_by_llvm(self, name, addresses):
        answers = self.command("llvm-symbolizer-19", "--output-style=JSON", "-e", self.originals[name],
                               input="".join(f"{address:#x}\n" for address in addresses)).json
        return [tuple((frame["FunctionName"], frame["Line"]) for frame in answer["Symbol"] if frame["Line"])
                for answer in answers]

    def test_functions_lines_and_inline_chains(self):
        source = (PROGRAMS / "inlined.c").read_text().splitlines()
        marked = {match[1]: number for number, line in enumerate(source, 1)
                  if (match := re.search(r"/\* at (\w+) \*/", line))}
        deepest = {"inlined": ["scramble", "repeat", "program_work"],
                   "libinlined.so": ["scramble", "repeat", "wrap", "library_work"]}
        for name, base in map(str.split, self.recording.lines):
            leaves = [leaf for leaf in self.leaves if 0 <= int(leaf["address"], 16) - int(base, 16) < 0x4000]
            truth = self.chains_by_llvm(name, [int(leaf["address"], 16) - int(base, 16) for leaf in leaves])
            chains = [tuple((frame.get("function"), frame.get("line")) for frame in leaf["frames"]) for leaf in leaves]
            tally = Tally()
            for chain, true_chain in zip(chains, truth):
                if true_chain:
                    tally.add(chain or None, true_chain)
            self.assert_tally(tally, at_least=100)
            self.assertIn(tuple((function, marked[function]) for function in deepest.pop(name)), chains)
        self.assertEqual(deepest, {})

    def test_libc_is_named(self):
        self.assertTrue({"random", "random_r", "__random", "__random_r"} &
                        {leaf.get("symbol") for leaf in self.leaves if "libc.so" in leaf.get("object", "")})

    def test_the_kernel_is_named_as_kallsyms_has_it(self):
        table = [line.split()[:3] for line in Path("/proc/kallsyms").read_text().splitlines()]
        if not may_sample_the_kernel() or int(table[-1][0], 16) == 0:
            self.skipTest("needs the kernel's addresses")
        starts = {(int(address, 16), name) for address, _, name in table}
        leaves = [leaf for leaf in self.leaves if int(leaf["address"], 16) >= 2**63]
        tally = Tally()
        for leaf in leaves:
            start = int(leaf["address"], 16) - leaf.get("symbol_offset", 0)
            tally.add((start, leaf["symbol"]) in starts if "symbol" in leaf else None, True)
        self.assert_tally(tally, at_least=10)

    def test_the_capture_is_private_and_whole(self):
        self.assertEqual(stat.S_IMODE(os.stat(self.capture).st_mode), 0o600)
        self.symvault("check", self.capture)
        self.assertIn(f"{len(self.leaves)} c", self.recording.stderr)


class Targets(RecordingCase):
    def start_waiting(self, *steps):
        child = self.start(self.put(spinner.program("alpha"), "app"), "spin", 0, "wait", *steps)
        first = self.next_entry(child.stdout)
        (self.tmp / "app").unlink()
        return child, first

    def test_a_running_process_until_it_exits(self):
        child, _ = self.start_waiting("spin", 100, "load", spinner.library("bravo"), 60)
        recorder = self.start_recording("-p", child.pid)
        self.await_sampling(recorder)
        log = self.finish(child).json
        self.finish(recorder)
        self.assert_names(log, "alpha bravo")

    def test_a_snapshot_names_a_process_that_is_gone(self):
        child, entry = self.start_waiting()
        self.symvault("snapshot", "-p", child.pid)
        self.finish(child)
        [location] = self.symvault("resolve", "--with", "capture.symv", "--pid", child.pid, "--format", "jsonl",
                                   hex(entry["start"])).json
        self.assertEqual(location["symbol"], "work_alpha")

    @needs_root
    @needs_tools("setpriv")
    def test_with_the_capabilities_that_the_manual_names(self):
        self.tmp.chmod(0o777)
        self.put(SYMVAULT, "symvault")
        child = self.start("env", "LD_PRELOAD=" + str(self.put(spinner.library("bravo"), "gone.so")),
                           spinner.program("alpha"), "spin", 0, "wait", bufsize=0)
        entry = self.next_entry(child.stdout)
        (self.tmp / "gone.so").unlink()
        held = "+perfmon,+syslog,+sys_ptrace,+dac_read_search,+checkpoint_restore"
        user = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", f"--inh-caps={held}",
                f"--ambient-caps={held}"]
        if self.command(*user, "true", status=None).status:
            self.skipTest("needs those capabilities")
        summary = self.command(*user, "./symvault", "record", "--duration", 0.05, "-p", child.pid).stderr
        self.assertNotRegex(summary, "only user space|could not be read|gone.so")
        if Path("/proc/sys/kernel/kptr_restrict").read_text().strip() != "2":
            self.assertNotIn("every address as zero", summary)
        [location] = self.symvault("resolve", "--with", "capture.symv", "--pid", child.pid, "--format", "jsonl",
                                   hex(entry["start"])).json
        self.assertEqual(location["symbol"], "work_alpha")

    @needs_root
    def test_without_privilege(self):
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) != 2:
            self.skipTest("needs kernel.perf_event_paranoid at 2")
        self.tmp.chmod(0o777)
        for source in (SYMVAULT, spinner.program("alpha"), spinner.library("bravo")):
            self.put(source, source.name)
        recording = self.command("./symvault", "record", "--", "./alpha", "spin", 60, "load-memfd", "bravo.so", 60,
                                 "sh", "rm alpha", user=NOBODY, group=NOBODY, extra_groups=[])
        self.assertIn("only user space was sampled", recording.stderr)
        self.assertNotIn("BPF", recording.stderr)
        self.symvault("check", "capture.symv")
        self.assert_names(recording.json, "alpha bravo")

    def test_thousands_of_execs(self):
        program = spinner.program("alpha", "-static")
        self.record("--no-samples", "--", "sh", "-c", f"{program} children 1500 & {program} children 1500; wait")
        self.symvault("check", "capture.symv")
        maps = self.symvault("maps", "--with", "capture.symv").lines
        self.assertEqual(len({line.split()[0] for line in maps if str(program) in line}), 3002)


class Endings(RecordingCase):
    def start_spinning(self, *options):
        recorder = self.start_recording(*options, "--", spinner.program("alpha"), "spin", 100, "wait")
        return recorder, [self.next_entry(recorder.stdout)]

    def test_the_status_is_the_commands(self):
        self.record("-g", "--", "sh", "-c", "exit 7", status=7)
        self.assert_error(self.record("--", "./absent", status=127), "./absent")
        self.symvault("check", "capture.symv")

    def test_ctrl_c_leaves_a_whole_capture(self):
        recorder, log = self.start_spinning()
        os.killpg(recorder.pid, signal.SIGINT)
        self.assertIn("wrote capture.symv", self.finish(recorder, status=128 + signal.SIGINT).stderr)
        self.assert_names(log, "alpha")

    def test_a_duration_ends_the_command(self):
        self.record("--duration", "0.2", "--", "sleep", 1000)
        self.symvault("check", "capture.symv")

    def test_kill_9_leaves_what_was_flushed(self):
        recorder, log = self.start_spinning()

        def is_flushed():
            samples = self.symvault("report", "capture.symv", "--format", "jsonl", status=None).json
            names = spinner.Names(log, samples)
            return names.total >= 50 and names.right == names.total

        wait_until(is_flushed, "a flush", interval=0.5)
        os.killpg(recorder.pid, signal.SIGKILL)
        self.finish(recorder, status=-signal.SIGKILL)
        self.assert_names(log, "alpha", status=3)


class Destinations(RecordingCase):
    def test_a_write_that_fails_spares_the_earlier_capture_and_the_command(self):
        (self.tmp / "capture.symv").write_text("earlier")
        result = self.record("--", spinner.program("alpha"), "spin", 100, status=125,
                             preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300000, 300000)))
        self.assert_error(result, "capture.symv", "make room")
        self.assertEqual(len(result.json), 1)
        self.assertEqual((self.tmp / "capture.symv.old").read_text(), "earlier")
        self.symvault("report", "capture.symv", status=3)

    def test_a_failure_to_start_leaves_the_earlier_capture_in_place(self):
        (self.tmp / "capture.symv").write_text("earlier")
        self.assert_error(self.record("-p", 4194305, status=1), 4194305)
        self.assert_error(self.record("--cgroup", "no/such", status=1), "no/such", "no such cgroup")
        self.assertEqual([path.read_text() for path in self.tmp.iterdir()], ["earlier"])

    def test_an_earlier_capture_is_kept(self):
        (self.tmp / "capture.symv").write_text("earlier")
        self.record("--thin", "--", "true")
        self.assert_error(self.record("--thin", "--", "true", status=125), "capture.symv.old", "not a capture")
        self.assertEqual((self.tmp / "capture.symv.old").read_text(), "earlier")
        first = (self.tmp / "capture.symv").read_bytes()
        (self.tmp / "capture.symv.old").write_bytes(first[:100])
        self.record("--thin", "--", "true")
        self.assertEqual((self.tmp / "capture.symv.old").read_bytes(), first)

    def test_a_folder_that_is_missing(self):
        self.assert_error(self.record("-o", "no/capture.symv", "--", "touch", "ran", status=125), "no/capture.symv")
        self.assertEqual(list(self.tmp.iterdir()), [])

    def test_a_fifo_is_written_to_and_stays(self):
        os.mkfifo(self.tmp / "fifo")
        reader = self.start("sh", "-c", "cat fifo >copy")
        self.record("--thin", "-o", "fifo", "--", "true")
        self.finish(reader)
        self.assertTrue((self.tmp / "fifo").is_fifo())
        self.symvault("check", "copy")

    def stream(self, *steps):
        """The command's own output goes to standard error."""
        return self.start_recording("-o", "-", "--", self.put(spinner.program("alpha"), "app"), *steps)

    def test_a_receiver_that_reads_only_after_the_command_has_ended(self):
        recorder = self.stream("spin", 100, "sh", "rm app")
        log = [self.next_entry(recorder.stderr)]
        wait_until(lambda: not (self.tmp / "app").exists(), "the command's end")
        stream = self.finish(recorder).output
        names = spinner.Names(log, self.symvault("report", "-", "--format", "jsonl", input=stream).json)
        self.assert_tally(names, at_least=50)
        self.assertEqual(list(self.tmp.iterdir()), [])

    def test_a_receiver_that_has_gone_leaves_the_command_running(self):
        recorder = self.stream("spin", 0, "wait", "spin", 10)
        self.next_entry(recorder.stderr)
        recorder.stdout.close()
        self.assertIn(b"the receiver has gone", recorder.stderr.readline())
        recorder.stdin.close()
        self.assertEqual([entry["name"] for entry in json_lines(recorder.stderr.read().decode())], ["work_alpha"])
        self.assertEqual(recorder.wait(), 125)

    def test_a_receiver_that_never_reads_is_given_up_on_request(self):
        recorder = self.stream("spin", 10)
        self.next_entry(recorder.stderr)

        def has_ended():
            recorder.send_signal(signal.SIGTERM)
            return recorder.poll() is not None

        wait_until(has_ended, "the recorder's end", interval=0.3)
        self.assertIn("the receiver stopped reading", self.finish(recorder, status=125).stderr)


class Usage(RecordingCase):
    def test_mistakes(self):
        for words, hint in (("", "name a command"), ("-a -p 1", "choose one"), ("--no-samples -F 9 true", "neither"),
                            ("--call-graph lbr true", "'lbr'"), ("--call-graph dwarf,70000 true", "65528"),
                            ("--duration 0 true", "above zero"), ("--keep 2 true", "needs --rotate"),
                            ("--rotate 0 true", "at least"), ("--rotate 1 -o - true", "must name a file")):
            with self.subTest(words):
                self.assertIn(hint, self.record(*words.split(), status=2).stderr)
        self.assertEqual(list(self.tmp.iterdir()), [])
