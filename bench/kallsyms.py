"""Naming one kernel address, against reading the table once with md5sum or cat."""

import json
from pathlib import Path

from bench.harness import SYMVAULT, Bench, Command
from tests.support import debian
from tests.support.kernel_files import addresses_by_name, guest_kallsyms

PACKAGES = ["qemu-system-x86", "busybox-static"]
FUNCTION = "vfs_read"
LIVE_TABLE = Path("/proc/kallsyms")


def compare(bench: Bench, table: Path, source: list[object], peer: str, at_most: float) -> None:
    address = addresses_by_name(table)[FUNCTION]
    if address == 0:
        bench.check(f"{table} shows addresses (run as root)", False)
        return
    answer = bench.tmp / "answer.jsonl"
    ours, theirs = bench.measure(
        Command("symvault resolve", [SYMVAULT, "resolve", *source, "--format", "jsonl", f"{address + 8:x}"],
                stdout=answer),
        Command(peer, [peer, table]), runs=31)
    bench.figure(f"wall time, symvault / {peer}", ours.wall / theirs.wall, "x", at_most=at_most)
    bench.figure(f"CPU time, symvault / {peer}", ours.cpu / theirs.cpu, "x")
    bench.check(f"the answer is {FUNCTION}", json.loads(answer.read_text()).get("symbol") == FUNCTION)


def run(bench: Bench) -> None:
    table = guest_kallsyms("6.12", bench.tmp / "guest")
    bench.section(f"the saved kallsyms of {debian.kernel_release('6.12')}, {table.stat().st_size / 1e6:.1f} MB")
    compare(bench, table, ["--kallsyms", table], "md5sum", 1.2)

    bench.section("the running kernel")
    compare(bench, LIVE_TABLE, ["--kernel"], "cat", 1.15)
