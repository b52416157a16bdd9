"""What recording a parallel C build costs, against `perf record`. SYMVAULT_BENCH_BUILD_SECONDS sets its length."""

import contextlib
import math
import os
import re
import shutil
import subprocess
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from bench.harness import SYMVAULT, Bench, Command
from tests.support import ROOT

PACKAGES = ["linux-perf", "make", "bzip2", "zstd"]

SOURCES = sorted(path for name in ("base", "dwarf", "elf", "timeline") for path in (ROOT / "src" / name).rglob("*.c"))
TRIAL_FILES = 8
POLL_SECONDS = 0.05


@dataclass
class Recording:
    cpu: float  # seconds, of the recorder alone
    build_cpu: float
    memory: float  # peak resident MB
    tail: float  # seconds from the build's end to the recorder's
    summary: str
    threads: Counter[str]  # milliseconds of CPU, by the threads' names


def write_makefile(bench: Bench, count: int) -> None:
    flags = f"-O2 -g -std=gnu17 -D_GNU_SOURCE -I{ROOT}/src -I{ROOT}/include"
    rules = [f"{i}.o:\n\t@gcc {flags} -c {SOURCES[i * 7 % len(SOURCES)]} -o $@\n" for i in range(count)]
    targets = " ".join(f"{i}.o" for i in range(count))
    (bench.tmp / "Makefile").write_text(f"all: {targets}\n" + "".join(rules))


def build_command() -> list[str]:
    return ["sh", "-ec", f"make -B -j{os.cpu_count()}; date +%s.%N >ended"]


def files_per_second(bench: Bench) -> float:
    count = TRIAL_FILES * (os.cpu_count() or 1)
    write_makefile(bench, count)
    started = time.monotonic()
    bench.run(*build_command())
    return count / (time.monotonic() - started)


def thread_times(pid: int) -> dict[tuple[str, str], float]:
    times = {}
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            seconds = int((task / "schedstat").read_text().split()[0]) / 1e9
            times[task.name, (task / "comm").read_text().strip()] = seconds
    return times


def record(bench: Bench, label: str, recorder: Sequence[object]) -> Recording:
    """The costs that wait() gives include the build's, so the recorder's own are read from /proc."""
    shutil.rmtree(Path(bench.env["HOME"], ".debug"), ignore_errors=True)
    with open(bench.tmp / "summary", "w") as summary:
        child = subprocess.Popen([*map(str, recorder), "--", *build_command()], cwd=bench.tmp, env=bench.env,
                                 stderr=summary)
    peak = 0
    times: dict[tuple[str, str], float] = {}
    while not os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
        match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text())
        peak = int(match[1]) if match else peak
        times.update(thread_times(child.pid))
        time.sleep(POLL_SECONDS)
    ended = time.time()
    ticks = [int(word) for word in Path(f"/proc/{child.pid}/stat").read_text().rpartition(")")[2].split()[11:15]]
    text = (bench.tmp / "summary").read_text()
    if child.wait():
        raise RuntimeError(f"{label} failed:\n{text}")
    tick = os.sysconf("SC_CLK_TCK")
    result = Recording(sum(ticks[:2]) / tick, sum(ticks[2:]) / tick, peak * 1024 / 1e6,
                       ended - float((bench.tmp / "ended").read_text()), text, Counter())
    for (_, name), seconds in times.items():
        result.threads[name] += round(seconds * 1000)
    print(f"  {label:40} {result.cpu:7.2f} s CPU beside the build's {result.build_cpu:.1f} s, "
          f"{result.memory:5.1f} MB, done {result.tail:.2f} s after it", flush=True)
    return result


def record_ours(bench: Bench, *options: str) -> Recording:
    ours = record(bench, "symvault record " + " ".join(options), [SYMVAULT, "record", *options])
    total = ours.threads.total()
    print("         " + ", ".join(f"{name} {share / total:.0%}" for name, share in ours.threads.most_common(7)))
    bench.figure("CPU time of checking the code, of the recorder's", 100 * ours.threads["symv-check"] / total, "%",
                 at_most=None if "--no-samples" in options else 10)
    bench.figure("peak memory", ours.memory, " MB", at_most=64)
    is_whole = bench.run(SYMVAULT, "check", "capture.symv", status=None).status == 0
    bench.check("no event, sample or file is lost", is_whole and " lost" not in ours.summary)
    return ours


def record_perf(bench: Bench, *options: str) -> Recording:
    return record(bench, "perf record " + " ".join(options),
                  ["perf", "record", "-o", "perf.data", "-F", "999", *options])


def sample_bytes(bench: Bench) -> int:
    """Before compression, so it errs against us."""
    members = [line.split() for line in bench.run("tar", "--zstd", "-tvf", "capture.symv").lines]
    return sum(int(words[2]) for words in members if words[-1].startswith("samples/"))


def run(bench: Bench) -> None:
    seconds = float(os.environ.get("SYMVAULT_BENCH_BUILD_SECONDS", 4 if bench.quick else 60))
    rate = files_per_second(bench)
    write_makefile(bench, math.ceil(rate * seconds))

    bench.section(f"journalling a parallel C build of about {seconds:g} s")
    ours = record_ours(bench, "--no-samples")
    bench.figure("CPU time, of the build's", 100 * ours.cpu / ours.build_cpu, "%", at_most=1)

    bench.section("sampling it at 999 Hz, with frame pointers")
    ours, peer = record_ours(bench, "--call-graph", "fp"), record_perf(bench, "-g")
    bench.figure("CPU time, of the build's", 100 * ours.cpu / ours.build_cpu, "%", at_most=1)
    bench.figure("CPU time, perf / symvault", peer.cpu / ours.cpu, "x")
    [archive] = bench.measure(Command("perf archive", ["perf", "archive", "perf.data"]), runs=1, warm_up=False)
    bench.figure("CPU time, perf record and archive / symvault", (peer.cpu + archive.cpu) / ours.cpu, "x")
    bench.figure("from the build's end to a file to move, perf record and archive / symvault",
                 (peer.tail + archive.wall) / ours.tail, "x", at_least=5)
    thin = record_ours(bench, "--call-graph", "fp", "--thin")
    bench.figure("CPU time when neither packs the files, perf / symvault --thin", peer.cpu / thin.cpu, "x")

    # perf writes 16 MB a second for each CPU.
    write_makefile(bench, math.ceil(rate * seconds / 2))
    bench.section("sampling half of it at 999 Hz, with 16 KB of stack")
    ours = record_ours(bench, "--call-graph", "dwarf,16384")
    peer = record_perf(bench, "--call-graph", "dwarf,16384")
    bench.figure("CPU time, perf / symvault", peer.cpu / ours.cpu, "x", at_least=1)
    bench.figure("bytes of samples, perf / symvault", (bench.tmp / "perf.data").stat().st_size / sample_bytes(bench),
                 "x", at_least=100)
