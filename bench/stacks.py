"""The share of whole stacks in real programs, beside perf's, and what copying a deep stack costs the program."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Sequence

from bench.harness import SYMVAULT, Bench
from tests.support import PROGRAMS, compile_program
from tests.support.debian import unpacked
from tests.support.perf_script import read_script
from tests.support.true_stacks import JAVA_FLAGS, WITHOUT_PRIVILEGE, is_false, user_frames

# The libraries are PostgreSQL's, whose own package would start a service.
PACKAGES = ["linux-perf", "libc6-dbg", "clang", "rustc", "golang-go", "nodejs", "default-jdk-headless", "util-linux",
            "libpq5", "libicu72", "libxml2", "libldap-2.5-0", "libgssapi-krb5-2"]

# perf marks no stack, and its frame pointers end a little early. A stack of its counts if it has one of these.
NEAR_ROOT = re.compile(r"_start|_dl_start.*|__libc_start.*|start_thread|(__GI_)?_*clone3?|"
                       r"runtime\.(goexit|mstart|mcall|rt0_go)\b.*")
Workload = Sequence[object]


@dataclass
class Stacks:
    total: int
    whole: int
    false: int = 0

    @property
    def percent(self) -> float:
        return 100 * self.whole / max(self.total, 1)


def milliseconds(bench: Bench) -> int:
    return 500 if bench.quick else 1500


def clang(bench: Bench) -> Workload:
    source = unpacked("googletest") / "usr/src/googletest/googletest"
    return ["clang++", "-O0" if bench.quick else "-O2", "-c", f"-I{source}", f"-I{source}/include",
            source / "src/gtest-filepath.cc"]


def rustc(bench: Bench) -> Workload:
    source = next(unpacked("librust-regex-syntax-dev").rglob("src/lib.rs"))
    return ["/usr/bin/rustc", "--crate-type=lib", "--edition=2018", "--cap-lints=allow",
            "--emit=metadata" if bench.quick else "--emit=link", source]


def go(bench: Bench) -> Workload:
    bench.run("go", "build", "-o", "levels", PROGRAMS / "levels/levels.go", env={**bench.env, "GOPROXY": "off"})
    return ["./levels", milliseconds(bench)]


def postgresql(bench: Bench) -> Workload:
    programs = unpacked("postgresql-15") / "usr/lib/postgresql/15/bin"
    # It refuses to run as root.
    as_user = ["unshare", "--map-user=1000", "--map-group=1000"] * (os.geteuid() == 0)
    bench.run(*as_user, programs / "initdb", "--no-sync", "data")
    control = f"{programs}/pg_ctl -D data -l log"
    client = f"{programs}/pgbench -h {bench.tmp}"
    start = f"{control} -o '-F -h \"\" -k {bench.tmp}' start; trap '{control} stop' EXIT"
    bench.run(*as_user, "sh", "-ec", f"{start}; {client} -i postgres")
    return [*as_user, "sh", "-ec", f"{start}; {client} -c 2 -t {milliseconds(bench)} postgres"]


def node(bench: Bench) -> Workload:
    return ["node", "--perf-basic-prof", "--interpreted-frames-native-stack", PROGRAMS / "levels/levels.js",
            milliseconds(bench)]


def java(bench: Bench) -> Workload:
    """Given a source file, it first runs javac. A level that was inlined would pass for one that is missing."""
    return ["java", *JAVA_FLAGS, "-XX:CompileCommand=quiet", "-XX:CompileCommand=dontinline,Levels::level*",
            PROGRAMS / "levels/Levels.java", milliseconds(bench)]


WORKLOADS: dict[str, Callable[[Bench], Workload]] = {
    "clang": clang, "rustc": rustc, "Go with cgo": go, "PostgreSQL": postgresql, "Node": node, "Java": java}


def remove_perf_map(printed: str) -> None:
    if pid := re.fullmatch(r"(\d+) \d+\n", printed):
        Path(f"/tmp/perf-{pid[1]}.map").unlink(missing_ok=True)


def count_ours(bench: Bench, workload: Workload, wrapper: Sequence[str] = ()) -> Stacks:
    remove_perf_map(bench.run(*wrapper, SYMVAULT, "record", "--", *workload).stdout)
    lines = bench.run(SYMVAULT, "report", "capture.symv", "--format", "jsonl", "--no-inlines").lines
    samples = [sample for sample in map(json.loads, lines) if user_frames(sample)]
    whole = [sample for sample in samples if not sample.get("truncated")]
    return Stacks(len(samples), len(whole), sum(map(is_false, whole)))


def count_perfs(bench: Bench, workload: Workload, call_graph: str) -> Stacks:
    """At a fifth of the rate, since perf takes long to unwind."""
    printed = bench.run("perf", "record", "-N", "-e", "cpu-clock", "-F", 199, "--call-graph", call_graph, "-o",
                        "perf.data", "--", *workload).stdout
    stacks = [frames for frames in read_script(bench.run("perf", "script", "-i", "perf.data", "--no-inline").stdout)
              .values() if frames]
    remove_perf_map(printed)
    return Stacks(len(stacks), sum(any(NEAR_ROOT.fullmatch(name) for _, name, _ in frames) for frames in stacks))


def interrupted_percent(bench: Bench, kilobytes: int, *recorder: object) -> float:
    program = compile_program("deep_stacks.c", flags=["-O2", "-pthread"])
    return min(float(bench.run(*recorder, program, "measure", kilobytes, 300).stdout)
               for _ in range(1 if bench.quick else 3))


def run(bench: Bench) -> None:
    bench.section("whole stacks, of those that have user frames")
    print(f"  {'':12} {'stacks':>7} {'symvault':>9} {'no root':>8} {'false':>6} {'perf dwarf':>11} {'perf -g':>8}")
    rows = {}
    for name, prepare in WORKLOADS.items():
        workload = prepare(bench)
        ours, as_user = rows[name] = count_ours(bench, workload), count_ours(bench, workload, WITHOUT_PRIVILEGE)
        dwarf, chains = (count_perfs(bench, workload, call_graph) for call_graph in ("dwarf,16384", "fp"))
        print(f"  {name:12} {ours.total:7} {ours.percent:8.1f}% {as_user.percent:7.1f}% {ours.false + as_user.false:6} "
              f"{dwarf.percent:10.1f}% {chains.percent:7.1f}%", flush=True)
    for name, (ours, _) in rows.items():
        bench.figure(name, ours.percent, "%", at_least=99)
    bench.check("no unmarked stack is false", not any(stacks.false for row in rows.values() for stacks in row))

    bench.section("the program's time that sampling takes")
    alone = interrupted_percent(bench, 8)
    perf = ["perf", "record", "-N", "-e", "cpu-clock", "-F", 999, "--call-graph", "dwarf,16384", "-o", "perf.data"]
    bench.figure("perf, copying 16 KB", interrupted_percent(bench, 40, *perf) - alone, "%")
    for kilobytes in (8, 40, 128, 500):
        bench.figure(f"symvault, at a depth of {kilobytes} KB",
                     interrupted_percent(bench, kilobytes, SYMVAULT, "record", "--") - alone, "%", at_most=3)
