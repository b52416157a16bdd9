"""Stacks that are deeper than a sample's copy, or that pass through generated code and other stacks."""

import re
from pathlib import Path

from tests.support import BUILD, PROGRAMS, SYMVAULT, compile_program, needs_root, needs_tools
from tests.support.process import Defect
from tests.support.recording import RecordingCase
from tests.support.true_stacks import JAVA_FLAGS, WITHOUT_PRIVILEGE, is_false, user_frames


def symbols(sample):
    """From the root."""
    return [frame.get("symbol", "") for frame in reversed(user_frames(sample))]


class StacksCase(RecordingCase):
    def stacks(self):
        """The samples that have user frames, and those of them that claim to be whole."""
        self.report = self.symvault("report", "--format", "jsonl", "--no-inlines")
        samples = [sample for sample in self.report.json if user_frames(sample)]
        return samples, [sample for sample in samples if not sample.get("truncated")]


class Deep(StacksCase):
    def check(self, place, levels, share=0.99, wrapper=(), cc="gcc"):
        program = compile_program("deep_stacks.c", flags=["-O2", "-pthread"], cc=cc)
        self.command(*wrapper, SYMVAULT, "record", "--", program, place, levels, 400)
        in_leaf = [sample for sample in self.stacks()[0] if symbols(sample)[-1] in ("first_leaf", "second_leaf")]
        self.assertGreater(len(in_leaf), 100)
        right = 0
        for sample in in_leaf:
            names = symbols(sample)
            route = names[-1].removesuffix("_leaf")
            truth = ["take_turns", *[route] * (levels // 4), *["inner"] * (levels - levels // 4), names[-1]]
            shared = min(len(names), len(truth))
            self.assertEqual(names[-shared:], truth[-shared:])
            if not sample.get("truncated"):
                self.assertGreater(len(names), len(truth))
                right += 1
        self.assertGreaterEqual(right, share * len(in_leaf), self.report.stderr)
        return in_leaf

    @needs_root
    def test_a_main_thread_of_500_kb(self):
        whole = [sample for sample in self.check("main", 500) if not sample.get("truncated")]
        self.assertEqual({symbols(sample)[0] for sample in whole}, {"_start"})

    @needs_root
    def test_another_thread_a_signal_handler_and_a_coroutine(self):
        # Where a coroutine's stack ends is learnt from its first samples.
        for place, share in ("thread", 0.99), ("handler", 0.99), ("coroutine", 0.8):
            with self.subTest(place):
                self.check(place, 100, share)

    @needs_tools("setpriv")
    def test_without_bpf_the_copies_grow(self):
        self.check("main", 40, share=0.6, wrapper=WITHOUT_PRIVILEGE)

    @needs_tools("setpriv")
    def test_without_bpf_a_deeper_stack_is_marked_and_the_summary_has_a_remedy(self):
        self.check("main", 200, share=0, wrapper=WITHOUT_PRIVILEGE)
        self.assertRegex(self.report.stderr, r"truncated where the kernel would copy no more.*as root")

    @needs_tools("musl-gcc")
    def test_musls_signal_frame(self):
        """Its code before main has no tables."""
        in_leaf = self.check("handler", 8, share=0, cc="musl-gcc")
        self.assertGreaterEqual(sum("main" in symbols(sample) for sample in in_leaf), 0.99 * len(in_leaf))

    def test_no_word_of_data_and_no_stale_address_is_a_frame(self):
        program = compile_program("deep_stacks.c", flags=["-O2", "-pthread"])
        self.record("--call-graph", "fp", "--", program, "misleading", 1, 300)
        samples = [sample for sample in self.stacks()[0] if symbols(sample)[-1] == "misleading"]
        self.assertGreater(len(samples), 100)
        self.assertEqual({name for sample in samples for name in symbols(sample)} & {"", "finished"}, set())
        self.assertTrue(all(sample.get("truncated") for sample in samples))

    @needs_tools("strace", "gdb")
    def test_a_recorded_program_can_still_be_traced(self):
        command = [compile_program("deep_stacks.c", flags=["-O2", "-pthread"]), "main", 100, 50]
        self.assertIn("exit_group(0)", self.record("--", "strace", "-e", "exit_group", *command).stderr)
        shown = self.record("--thin", "--", "gdb", "-nx", "-batch", "-ex", "break second_leaf", "-ex", "run", "-ex",
                            "up", "--args", *command).stdout
        self.assertRegex(shown, r"#1 .* inner ")


class Runtimes(StacksCase):
    def check(self, *command, share=0.99):
        printed = self.record("--", *command).stdout
        if pid := re.fullmatch(r"(\d+) -?\d+\n", printed):
            Path(f"/tmp/perf-{pid[1]}.map").unlink(missing_ok=True)
        samples, whole = self.stacks()
        if false := [symbols(sample) for sample in whole if is_false(sample)]:
            raise Defect(f"false stacks: {false[:3]}")
        self.assertGreaterEqual(len(whole), share * len(samples), self.report.stderr)
        for route in "level2a", "level2b":
            self.assertGreater(sum(any(route in name for name in symbols(sample)) for sample in whole), 20, route)

    @needs_tools("go")
    def test_go_with_cgo(self):
        self.command("go", "build", "-o", "levels", PROGRAMS / "levels/levels.go",
                     env={"GOCACHE": BUILD / "go-cache", "GOPROXY": "off"})
        self.check("./levels", 800, share=0.98)

    @needs_tools("node")
    def test_node(self):
        self.check("node", "--perf-basic-prof", "--interpreted-frames-native-stack", "--no-turbo-inlining",
                   PROGRAMS / "levels/levels.js", 800, share=0.9)

    @needs_tools("java", "javac")
    def test_java(self):
        self.command("javac", "-d", ".", PROGRAMS / "levels/Levels.java")
        self.check("java", *JAVA_FLAGS, "-XX:-Inline", "-XX:-MethodFlushing", "Levels", 1500, share=0.98)
