"""Stacks of real recordings, by `symvault record` and by perf, of programs whose call chains are known."""

import contextlib
import ctypes
import os
import shutil
from collections import Counter
from pathlib import Path

from tests.support import BUILD, PROGRAMS, SYMVAULT, TestCase, compile_program, needs_tools
from tests.support.perf_script import count_same_stacks, read_script

# The program's own frames, from the root. Any start of one of these is a true chain too.
TRUE_CHAINS = {
    "qsort": ("main", "sort_phase", "compare"),
    "malloc": ("main", "malloc_phase"),
    "signal": ("main", "signal_phase", "await_signal", "handler", "burn"),
    "clock": ("main", "clock_phase"),
    "thread": ("thread_main", "burn"),
    "join": ("main", "thread_phase"),
    "plugin": ("main", "plugin_phase", "plugin_entry", "plugin_work"),
}
OWN = {name for chain in TRUE_CHAINS.values() for name in chain}
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207


def user_frames(sample):
    return [location for location in sample["stack"] if int(location["address"], 16) < 2**63]


def symbols(sample):
    """From the root, without the compiler's suffixes."""
    return [location.get("symbol", "").split(".")[0] for location in reversed(user_frames(sample))]


class RecordingCase(TestCase):
    def build(self, cc="gcc", linker="bfd"):
        flags = ["-O2", f"-fuse-ld={linker}"]
        program = compile_program("call_chains.c", flags=[*flags, "-pthread"], libs=["-ldl"], cc=cc)
        plugin = compile_program("call_chains_plugin.c", flags=[*flags, "-shared", "-fPIC"], cc=cc, name="plugin.so")
        return [Path(shutil.copy(path, self.tmp)) for path in (program, plugin)]

    def record(self, *arguments):
        result = self.symvault("record", "-F", "4000", *arguments, status=None)
        if result.status == 125 and "perf_event" in result.stderr:
            self.skipTest("needs perf events")
        return result.expect(0)

    def samples(self, path="capture.symv"):
        self.result = self.symvault("report", path, "--format", "jsonl", "--no-inlines")
        return [sample for sample in self.result.json if user_frames(sample)]

    def is_true(self, sample):
        names = symbols(sample)
        own = tuple(name for name in names if name in OWN)
        root = user_frames(sample)[-1]
        started = names[0] == "_start" or "/ld-" in root["object"] or ("libc." in root["object"] and "main" not in own)
        return started and any(own == chain[:len(own)] for chain in TRUE_CHAINS.values())

    def assert_whole_and_right(self, samples):
        unmarked = [sample for sample in samples if not sample.get("truncated")]
        self.assertEqual([symbols(sample) for sample in unmarked if not self.is_true(sample)], [])
        self.assertGreaterEqual(len(unmarked), 0.99 * len(samples), self.result.stderr)
        reached = Counter(tuple(name for name in symbols(sample) if name in OWN) for sample in unmarked)
        for phase in ("qsort", "malloc", "signal", "clock", "thread", "plugin"):
            self.assertGreater(reached[TRUE_CHAINS[phase]], 10, phase)


class KnownChains(RecordingCase):
    def check(self, cc, linker, *options):
        program, plugin = self.build(cc, linker)
        self.record(*options, "--", program, plugin, "80")
        if "--thin" not in options:
            program.unlink()
            plugin.unlink()
        self.assert_whole_and_right(self.samples())

    def test_gcc_and_gnu_ld(self):
        self.check("gcc", "bfd")

    def test_clang_and_gnu_ld_in_a_thin_capture(self):
        self.check("clang", "bfd", "--thin")

    @needs_tools("ld.lld")
    def test_gcc_and_lld(self):
        self.check("gcc", "lld")

    @needs_tools("ld.lld")
    def test_clang_and_lld(self):
        self.check("clang", "lld")

    def test_frame_pointer_stacks_are_marked_rather_than_false(self):
        self.record("--call-graph", "fp", "--", *self.build(), "20")
        samples = self.samples()
        self.assertEqual([symbols(s) for s in samples if not s.get("truncated") and not self.is_true(s)], [])
        self.assertIn("in code without frame pointers; record with --call-graph dwarf", self.result.stderr)


class Recursion(RecordingCase):
    def at_the_bottom(self, copied_bytes):
        self.record("--call-graph", f"dwarf,{copied_bytes}", "--", self.build()[0], "--recurse", "100", "40")
        samples = [sample for sample in self.samples() if symbols(sample)[-1] == "burn"]
        self.assertGreater(len(samples), 20)
        return {(sample.get("truncated", False), symbols(sample).count("recurse") == 100) for sample in samples}

    def test_deeper_than_the_copy_is_marked(self):
        self.assertEqual(self.at_the_bottom(8192), {(True, False)})
        self.assertIn("where the copy of the stack ends", self.result.stderr)

    def test_a_larger_copy_makes_it_whole(self):
        self.assertEqual(self.at_the_bottom(32768), {(False, True)})


class Privacy(RecordingCase):
    @needs_tools("zstd")
    def test_stack_bytes_never_reach_the_capture(self):
        secret = os.urandom(16).hex()
        self.record("--call-graph", "dwarf,65528", "--", "env", "-i", f"SECRET={secret}", *self.build(), "10")
        self.assertGreater(sum(symbols(sample)[0] == "_start" for sample in self.samples()), 20)
        members = self.command("tar", "--zstd", "-xOf", "capture.symv", "--exclude=manifest").output
        self.assertIn(b"plugin_work", members)
        self.assertFalse(secret.encode() in members)


class FallingBehind(RecordingCase):
    @contextlib.contextmanager
    def thread_held(self, tid):
        def ptrace(request):
            return ctypes.CDLL(None).ptrace(request, tid, None, None)

        if ptrace(PTRACE_SEIZE):
            self.skipTest("needs ptrace")
        ptrace(PTRACE_INTERRUPT)
        os.waitpid(tid, 0)
        yield
        ptrace(PTRACE_DETACH)

    def test_samples_are_marked_and_no_mapping_is_lost(self):
        """The recorder's first thread unwinds. It is held while a program starts, runs, and loads a library."""
        self.record("--", "true")
        # The pointers fill it. The strings would not: a copy can end at the random gap below them.
        fills_stack = {f"V{number}": "" for number in range(8192)}
        recorder = self.start(SYMVAULT, "record", "-F", "2000", "--call-graph", "dwarf,65528", "--", "sh", "-c",
                              'echo; read go; "$@"; echo', "sh", *self.build(), "100", env=fills_stack)
        recorder.stdout.readline()
        with self.thread_held(recorder.pid):
            os.write(recorder.stdin.fileno(), b"\n")
            recorder.stdout.readline()
        self.assertIn("unwinding fell behind", self.finish(recorder).stderr)
        samples = [sample for sample in self.samples() if sample["comm"] == "call_chains"]
        self.assertRegex(self.result.stderr, r"\d+ of \d+ stacks .* truncated because unwinding fell behind")
        self.assertEqual([symbols(s) for s in samples if not s.get("truncated") and not self.is_true(s)], [])
        self.assertGreater(sum(symbols(s) == ["plugin_work"] and s["truncated"] for s in samples), 10)


class Go(RecordingCase):
    @needs_tools("go")
    def test_a_leaf_without_a_frame_keeps_its_caller(self):
        self.command("go", "build", "-o", "chain", "-ldflags=-w", PROGRAMS / "call_chain.go",
                     env={"GOCACHE": BUILD / "go-cache", "CGO_ENABLED": "0", "GOPROXY": "off"})
        self.record("--", "./chain")
        stacks = [(sample.get("truncated"), *(location.get("symbol") for location in user_frames(sample)))
                  for sample in self.samples()]
        in_leaf = [stack for stack in stacks if stack[1] == "main.leaf"]
        self.assertGreater(len(in_leaf), 20)
        self.assertEqual(set(in_leaf),
                         {(None, "main.leaf", "main.middle", "main.main", "runtime.main", "runtime.goexit.abi0")})


@needs_tools("perf")
class PerfData(RecordingCase):
    def test_agrees_with_perf(self):
        recorded = self.command("perf", "record", "-e", "cpu-clock", "-F", "4000", "--call-graph", "dwarf",
                                "-m", "4096", "-o", "perf.data", "--", *self.build(), "50", status=None)
        if recorded.status:
            self.skipTest("perf cannot record here")
        self.assert_whole_and_right(self.samples("perf.data"))
        theirs = read_script(self.command("perf", "script", "-i", "perf.data", "--no-inline").stdout)
        ours = read_script(self.symvault("report", "perf.data", "--format", "script", "--no-inlines").stdout)
        same, whole = count_same_stacks(ours, theirs)
        self.assertGreater(whole, 300)
        self.assertGreaterEqual(same, 0.99 * whole)


class TwoBuilds(RecordingCase):
    def test_the_slower_function_comes_first(self):
        for name, flags in (("old", []), ("new", ["-DSLOWER"])):
            program = compile_program("two_builds.c", flags=["-O2", "-g", *flags], name=name)
            self.record("-o", f"{name}.symv", "--", program, "6000")
        for options in ([], ["--no-inlines"]):
            first = self.symvault("report", "new.symv", "--base", "old.symv", *options).lines[2]
            self.assertEqual(first.split()[-1], "parse", first)
