"""Reporting a perf.data recorded with --call-graph dwarf, against `perf script --no-inline`."""

from bench.harness import SYMVAULT, Bench, Command
from tests.support import compile_program
from tests.support.perf_script import count_same_stacks, read_script

PACKAGES = ["linux-perf", "libc6-dbg"]


def run(bench: Bench) -> None:
    program = compile_program("call_chains.c", flags=["-O2", "-g", "-pthread"], libs=["-ldl"])
    plugin = compile_program("call_chains_plugin.c", flags=["-O2", "-g", "-shared", "-fPIC"], name="plugin.so")
    phase_ms = 200 if bench.quick else 1200
    bench.run("perf", "record", "-e", "cpu-clock", "-F", "4000", "-m", "8192", "--call-graph", "dwarf,16384",
              "-o", "perf.data", "--", program, plugin, phase_ms)

    bench.section("perf.data with 16 KB stacks, as a script, with nothing cached")
    our_text, their_text = bench.tmp / "ours.txt", bench.tmp / "perf.txt"
    ours, peer = bench.measure(
        Command("symvault --format script", [SYMVAULT, "report", "perf.data", "--format", "script", "--no-inlines"],
                stdout=our_text, prepare=bench.clear_store),
        Command("perf script --no-inline", ["perf", "script", "-i", "perf.data", "--no-inline"],
                stdout=their_text))
    bench.compare("perf", ours, peer, wall=5)
    same, whole = count_same_stacks(read_script(our_text.read_text()), read_script(their_text.read_text()))
    bench.agreement("perf's whole stacks", same, whole, 99)
