"""The recipes of docs/runtimes.md, on programs that log which of their functions ran when."""

import re
from decimal import Decimal
from pathlib import Path

from tests.support import PROGRAMS, ROOT, Tally, conda, needs_tools, soak_only
from tests.support.recording import RecordingCase
from tests.support.true_stacks import user_frames

SOURCES = PROGRAMS / "runtimes"


def recipe(runtime):
    """What the manual says to add."""
    row = re.search(rf"^\| {re.escape(runtime)} \| `([^`]+)`", (ROOT / "docs/runtimes.md").read_text(), re.M)
    return row[1].split()


class RuntimeCase(RecordingCase):
    def run_and_sample(self, *command):
        log = self.record("--", *command).lines
        samples = [sample for sample in self.samples() if user_frames(sample)]
        for pid in {sample["pid"] for sample in samples}:
            for name in f"perf-{pid}.map", f"perfinfo-{pid}.map":
                Path("/tmp", name).unlink(missing_ok=True)
        return log, samples

    def assert_turns(self, log, samples, right):
        """A function's name may appear only during its turn, on the thread that takes the turns."""
        turns = [(name, int(start), int(end)) for name, start, end in map(str.split, log)]
        tally = Tally()
        for sample in samples:
            leaf = user_frames(sample)[0]
            time = int(Decimal(sample["time"]) * 10**9)
            running = [name for name, start, end in turns if start <= time <= end]
            if named := re.search(r"Turn\d{3}", leaf.get("symbol", "")):
                tally.add(named[0], *running)
            elif running and not leaf["frames"] and "build_id" not in leaf:
                tally.add(None)
        self.assert_tally(tally, right, at_least=100)

    def assert_leaves_named(self, samples):
        leaves = [user_frames(sample)[0] for sample in samples]
        # A library without symbols is no matter of the recipe's.
        unnamed = [leaf for leaf in leaves if not leaf["frames"] and "build_id" not in leaf]
        self.assertGreater(len(leaves), 200)
        self.assertLessEqual(len(unnamed), 0.02 * len(leaves), unnamed[:5])


@needs_tools("java", "javac")
class Java(RuntimeCase):
    def setUp(self):
        self.command("javac", "-d", ".", SOURCES / "Turns.java")

    def test_the_recipe(self):
        log, samples = self.run_and_sample("java", *recipe("Java"), "-XX:-UsePerfData", "Turns", 20)
        self.assert_turns(log, samples, 0.97)
        self.assert_leaves_named(samples)

    def test_a_code_cache_that_is_used_again(self):
        flags = [flag for flag in recipe("Java") if "Flushing" not in flag]
        log, samples = self.run_and_sample("java", *flags, "-XX:-UsePerfData", "-XX:ReservedCodeCacheSize=3m", "Turns",
                                           36, "unload")
        self.assert_turns(log, samples, 0.15)

    def test_the_summary_gives_the_recipe(self):
        self.record("--", "java", "-XX:-UsePerfData", "Turns", 3)
        self.assertIn(" ".join(recipe("Java")), self.symvault("report").stderr)


@needs_tools("node")
class Node(RuntimeCase):
    def test_the_recipe(self):
        self.assert_leaves_named(self.run_and_sample("node", *recipe("Node"), SOURCES / "mixed.js", 150)[1])

    def test_functions_that_are_freed(self):
        """Each lives for less than the time between two looks at its code, so many samples rightly have no name."""
        self.assert_turns(*self.run_and_sample("node", *recipe("Node"), "--expose-gc", SOURCES / "turns.js", 20), 0.2)

    def test_the_summary_gives_the_recipe(self):
        self.record("--", "node", SOURCES / "turns.js", 3)
        self.assertIn(" ".join(recipe("Node")), self.symvault("report").stderr)


class DotNet(RuntimeCase):
    @soak_only
    def test_the_recipe(self):
        home = conda.environment("dotnet-sdk=10") / "lib/dotnet"
        [compiler] = home.glob("sdk/*/Roslyn/bincore/csc.dll")
        [library] = home.glob("shared/Microsoft.NETCore.App/*")
        dotnet = ["env", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "DOTNET_EnableDiagnostics_IPC=0", home / "dotnet"]
        references = [f"-r:{library}/System.{name}.dll" for name in ("Private.CoreLib", "Runtime", "Console")]
        self.command(*dotnet, compiler, "-optimize", "-out:Turns.dll", *references, SOURCES / "Turns.cs")
        (self.tmp / "Turns.runtimeconfig.json").write_text(
            '{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "10.0.0"}}}')
        log, samples = self.run_and_sample("env", *recipe(".NET"), *dotnet, "Turns.dll")
        self.assert_turns(log, samples, 0.97)
        self.assert_leaves_named(samples)
