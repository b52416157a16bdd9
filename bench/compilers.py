"""Captures of one clang run and one rustc run: the memory that a report takes, and what shrinking saves."""

from bench.harness import SYMVAULT, Bench, Command
from bench.stacks import clang, rustc

PACKAGES = ["clang", "rustc", "libc6-dbg", "zstd"]

MIB_IN_MB = 1.048576


def run(bench: Bench) -> None:
    for name, workload, megabytes in ("clang", clang, 100), ("rustc", rustc, 250):
        bench.section(f"one {name} run")
        bench.run(SYMVAULT, "record", "--", *workload(bench))
        report, _ = bench.measure(
            Command("symvault report --lines", [SYMVAULT, "report", "--lines"], prepare=bench.clear_store),
            Command("inflating the capture", ["zstd", "-qt", "capture.symv"]), runs=3)
        bench.figure("peak memory of the report", report.memory * MIB_IN_MB, " MB", at_most=megabytes)
        bench.run(SYMVAULT, "shrink", "capture.symv", "-o", "small.symv")
        large, small = ((bench.tmp / file).stat().st_size for file in ("capture.symv", "small.symv"))
        bench.figure(f"size, {large / 1e6:.1f} MB / shrunk", large / small, "x", at_least=100)
        tables = {bench.run(SYMVAULT, "report", file, "--lines").stdout for file in ("capture.symv", "small.symv")}
        bench.check("the shrunk capture gives the same table", len(tables) == 1)
