"""How many samples perf and symvault name wrongly, in a program that changes its code and logs what ran when."""

import json
import shutil
from pathlib import Path
from typing import Any

from bench.harness import SYMVAULT, Bench
from tests.support import compile_program
from tests.support.spinner import Names

PACKAGES = ["linux-perf"]

# The steps of tests/programs/changing.c. In each, two functions run for the same time, one after the other.
CHANGES = {
    "a function is patched in memory": "old mprotect new",
    "other code is moved over it": "old mremap new",
    "its library is written over in place": "old",
    "a JIT uses an address again": "emit0 old list0 first run0 first emit0 new list0 second run0 second",
}


def record(bench: Bench, recorder: list[object], steps: str) -> list[dict[str, Any]]:
    for name, step in ("old", 1), ("new", 2):
        flags = ["-O2", "-shared", "-fPIC", "-Wl,--build-id", f"-DNAME={name}", f"-DSTEP={step}"]
        shutil.copy(compile_program("changing_code.c", flags=flags, name=f"{name}.so"), bench.tmp / f"{name}.so")
    program = compile_program("changing.c", flags=["-O1", "-fno-omit-frame-pointer"])
    script = f"{program} ms 1000 {steps}"
    if steps == "old":
        script += f" && cat new.so >old.so && {program} ms 1000 old | sed s/old/new/"
    return [entry for entry in map(json.loads, bench.run(*recorder, "--", "sh", "-c", script).lines) if entry]


def perfs_names(bench: Bench, steps: str) -> tuple[Names, int]:
    log = record(bench, ["perf", "record", "-k", "mono", "-e", "cpu-clock:u", "-F", 999, "-o", "perf.data"], steps)
    samples = []
    for line in bench.run("perf", "script", "-i", "perf.data", "--ns", "-F", "pid,time,ip,sym").lines:
        pid, time, address, name = line.split(maxsplit=3)
        frame = {"address": address, "symbol": None if name == "[unknown]" else name}
        samples.append({"pid": int(pid), "time": time.rstrip(":"), "stack": [frame]})
    return Names(log, samples), log[0]["pid"]


def our_names(bench: Bench, steps: str) -> tuple[Names, int]:
    log = record(bench, [SYMVAULT, "record"], steps)
    return Names(log, bench.run(SYMVAULT, "report", "--format", "jsonl").json), log[0]["pid"]


def run(bench: Bench) -> None:
    for change, steps in CHANGES.items():
        bench.section(change)
        for tool, measure in ("perf", perfs_names), ("symvault", our_names):
            names, pid = measure(bench, steps)
            Path(f"/tmp/perf-{pid}.map").unlink(missing_ok=True)
            bench.figure(f"{tool}, wrong of {names.total}", 100 * names.wrong / names.total, "%",
                         at_most=0 if tool == "symvault" else None)
            bench.figure(f"{tool}, right", 100 * names.right / names.total, "%",
                         at_least=40 if tool == "symvault" else None)
