"""Reporting a perf.data of a million samples with call chains, against `perf script` and `perf report`."""

import itertools
import re
import subprocess
import time
from pathlib import Path
from typing import Iterator

from bench.harness import SYMVAULT, Bench, Command
from tests.support import compile_program
from tests.support.perf_file import SAMPLE, PerfFile, kind_of

PACKAGES = ["linux-perf", "libc6-dbg"]

PERIOD_NS = 20_000
SCRIPT = ["--format", "script", "--no-inlines"]
PERF_SCRIPT = ["perf", "script", "--no-inline", "-i"]


def record(bench: Bench, wanted: int) -> PerfFile:
    """The kernel may lower the rate, so a recording that falls short is made again for longer."""
    program = compile_program("call_tree.c", flags=["-O2", "-g", "-fno-omit-frame-pointer", "-pthread"])
    milliseconds = wanted * PERIOD_NS // 10**6
    while True:
        bench.run("perf", "record", "-g", "-e", "cpu-clock", "-c", PERIOD_NS, "-m", "4096", "-o", "perf.data", "--",
                  program, milliseconds * 11 // 10)
        recording = PerfFile(bench.tmp / "perf.data")
        if len(recording.samples) >= wanted:
            return recording
        milliseconds = milliseconds * wanted // len(recording.samples)


def report(bench: Bench, label: str, *arguments: str, stdout: Path | None = None) -> Command:
    return Command(f"symvault {label}", [SYMVAULT, "report", *arguments], stdout=stdout, prepare=bench.clear_store)


def stacks(script: Path) -> Iterator[list[list[str]]]:
    """The address and function of each frame of each sample."""
    with open(script) as lines:
        for is_frame, group in itertools.groupby(lines, lambda line: line.startswith("\t")):
            if is_frame:
                yield [line.split()[:2] for line in group]


def count_same_frames(ours: Path, theirs: Path) -> tuple[int, int, int]:
    """Of the frames that perf names: the same, those that we have, and all. Aliases have the same offset."""
    same = kept = total = 0
    for our_stack, their_stack in zip(stacks(ours), stacks(theirs), strict=True):
        for (our_address, our_name), (address, name) in itertools.zip_longest(our_stack, their_stack,
                                                                              fillvalue=["", ""]):
            if "+" in name:
                total += 1
                kept += bool(our_address)
                same += our_address == address and our_name.partition("+")[2] == name.partition("+")[2]
    return same, kept, total


def peak_anonymous_mib(bench: Bench, *arguments: str) -> float:
    """The kernel keeps no peak of anonymous memory alone, so it is polled."""
    bench.clear_store()
    peak = 0
    with subprocess.Popen([SYMVAULT, "report", *arguments], cwd=bench.tmp, env=bench.env, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as child:
        while child.poll() is None:
            match = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())
            peak = max(peak, int(match[1]) if match else 0)
            time.sleep(0.001)
    return peak / 1024


def check_agreement(bench: Bench, path: str) -> None:
    ours, theirs = bench.tmp / "ours.txt", bench.tmp / "perf.txt"
    bench.run(SYMVAULT, "report", path, *SCRIPT, "-o", ours)
    with open(theirs, "wb") as output:
        bench.run(*PERF_SCRIPT, path, stdout=output)
    same, kept, total = count_same_frames(ours, theirs)
    bench.agreement("perf's frames", same, kept, 99.9)
    bench.figure("of perf's frames, left out because they may be stack data", 100 * (1 - kept / total), "%", at_most=1)


def measure_growth(bench: Bench, recording: PerfFile) -> None:
    bench.section("Every tenth sample, and each of those ten times")
    numbers = itertools.count()
    recording.records = [data for data in recording.records if kind_of(data) != SAMPLE or next(numbers) % 10 == 0]
    recording.write(bench.tmp / "once.data")
    check_agreement(bench, "once.data")
    recording.records = [data * (10 if kind_of(data) == SAMPLE else 1) for data in recording.records]
    recording.write(bench.tmp / "tenfold.data")
    for name, options in ("script", SCRIPT), ("top", ["--format", "top"]):
        once, tenfold = bench.measure(report(bench, f"{name}, once", "once.data", *options),
                                      report(bench, f"{name}, tenfold", "tenfold.data", *options))
        bench.figure(f"wall time of {name}, tenfold / once", tenfold.wall / once.wall, "x", at_most=11)
        small, large = (peak_anonymous_mib(bench, file, *options) for file in ("once.data", "tenfold.data"))
        bench.figure(f"anonymous memory of {name}, {large:.1f} MiB / {small:.1f} MiB", large / small, "x", at_most=1.5)


def run(bench: Bench) -> None:
    recording = record(bench, 100_000 if bench.quick else 1_000_000)
    count = len(recording.samples)

    bench.section(f"perf.data of {count} samples with call chains, as a script, with nothing cached")
    plain, with_lines, peer = bench.measure(
        report(bench, "--format script --no-inlines", "perf.data", *SCRIPT),
        report(bench, "--format script --lines", "perf.data", "--format", "script", "--lines"),
        Command("perf script --no-inline", [*PERF_SCRIPT, "perf.data"]), runs=3)
    bench.compare("perf", plain, peer, wall=10)
    bench.figure("wall time, perf / symvault with lines and inlines", peer.wall / with_lines.wall, "x", at_least=10)

    bench.section(f"perf.data of {count} samples with call chains, as a table, with nothing cached")
    ours, peer, least = bench.measure(report(bench, "--format top", "perf.data", "--format", "top"),
                                      Command("perf report --stdio", ["perf", "report", "-i", "perf.data", "--stdio"]),
                                      Command("reading the bytes", ["cat", "perf.data"]), runs=3)
    bench.figure("wall time, symvault / reading the bytes", ours.wall / least.wall, "x")
    bench.compare("perf", ours, peer, wall=20)
    measure_growth(bench, recording)
