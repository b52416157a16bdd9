"""Python's stacks beside py-spy's: how many never existed, and how much the program slows."""

import re
import statistics
from pathlib import Path
from typing import Sequence

from bench.harness import SYMVAULT, Bench
from tests.support import conda, python_calls
from tests.support.true_stacks import WITHOUT_PRIVILEGE

PACKAGES = ["util-linux"]

PYTHON = "/usr/bin/python3"
RATE = 999
# Prints the percentage of its time in which it did not run, at a depth of 30 calls. That is steadier than its speed.
PAUSES = """
import time
def measure(depth):
    if depth:
        return measure(depth - 1)
    time.sleep(0.5)
    running = paused = 0
    last = time.perf_counter()
    while running < SECONDS:
        now = time.perf_counter()
        if now - last < 2e-6:
            running += now - last
        elif now - last < 1e-3:
            paused += now - last
        last = now
    print("paused", 100 * paused / running)
measure(30)
"""


def count_ours(bench: Bench, wrapper: Sequence[object], workload: Sequence[object]) -> tuple[int, int, int]:
    """The stacks, the false ones, and those that lack their Python frames."""
    [log] = bench.run(*wrapper, *workload).json
    samples = [sample for sample in bench.run(SYMVAULT, "report", "--format", "jsonl").json if sample["stack"]]
    tally = python_calls.judge(samples, log)
    return tally.total, tally.wrong, tally.unnamed


def count_py_spys(bench: Bench, wrapper: Sequence[object], workload: Sequence[object]) -> tuple[int, int, int]:
    # It can fail to reap a program that has ended, after it has written its file.
    printed = bench.run(*wrapper, *workload, status=None).stdout
    total = false = 0
    for line in (bench.tmp / "spy.txt").read_text().splitlines():
        stack, count = line.rsplit(" ", 1)
        frames = [(name, file, int(number)) for name, file, number in re.findall(r"([^;]+) \(([^;]+):(\d+)\)", stack)]
        total += int(count)
        false += int(count) * bool(python_calls.fault_in(frames[::-1]))
    errors = int(re.findall(r"Errors: (\d+)", printed)[0])
    return total + errors, false, errors


def paused_percent(bench: Bench, *wrapper: object) -> float:
    script = PAUSES.replace("SECONDS", "1")
    return statistics.median(
        float(re.findall(r"paused (\S+)", bench.run(*wrapper, PYTHON, "-c", script, status=None).stdout)[0])
        for _ in range(1 if bench.quick else 3))


def run(bench: Bench) -> None:
    spy: list[object] = [conda.program("py-spy", "py-spy"), "record", "-r", RATE, "-f", "raw", "-o", "spy.txt"]
    recorders: dict[str, list[object]] = {
        "symvault": [SYMVAULT, "record", "--"],
        "symvault without root": [*WITHOUT_PRIVILEGE, SYMVAULT, "record", "--"],
        "py-spy": [*spy, "--"],
        "py-spy --nonblocking": [*spy, "--nonblocking", "--"],
    }
    library: Path = python_calls.library()
    workload = [PYTHON, python_calls.SCRIPT, library, 0.3 if bench.quick else 1, "alternate", "recurse", "generate",
                "coroutines"]
    alone = paused_percent(bench)
    for name, wrapper in recorders.items():
        bench.section(f"{name}, at {RATE} Hz")
        is_ours = name.startswith("symvault")
        total, false, lacking = (count_ours if is_ours else count_py_spys)(bench, wrapper, workload)
        bench.figure(f"false stacks, of {total}", 100 * false / total, "%", at_most=0 if is_ours else None)
        bench.figure("samples without Python's frames", 100 * lacking / total, "%", at_most=1 if is_ours else None)
        bench.figure("slowdown", paused_percent(bench, *wrapper) - alone, "%", at_most=3 if is_ours else None)
