"""The stacks of a core dump with 200 threads, against eu-stack and gdb; and the memory for a core of 10 GB."""

import re
from pathlib import Path

from bench.harness import SYMVAULT, Bench, Command
from tests.support import compile_program
from tests.support.cores import dump_by_kernel
from tests.support.symbolizers import libc_debug_file

PACKAGES = ["elfutils", "gdb", "libc6-dbg", "zstd"]
THREADS = 200


def dump(bench: Bench, name: str, program: Path, *arguments: object) -> Path:
    return dump_by_kernel(bench.tmp, program, "store", *arguments).rename(bench.tmp / name)


def run(bench: Bench) -> None:
    program = compile_program("crashes/crash.c", flags=["-O2", "-g", "-pthread"])
    core = dump(bench, "threads.core", program, THREADS)
    their_text = bench.tmp / "theirs.txt"
    ours = [SYMVAULT, "report", core]

    bench.section(f"{THREADS + 1} threads, with libc's debug file")
    indexed = {"SYMVAULT_STORE": str(bench.tmp / "indexed")}
    bench.run(SYMVAULT, "store", "add", libc_debug_file(), env={**bench.env, **indexed})
    first, later, elfutils, gdb = bench.measure(
        Command("symvault report, with nothing cached", ours, prepare=bench.clear_store),
        Command("symvault report, with libc's index", ours, env=indexed),
        Command("eu-stack -i -s", ["eu-stack", "-i", "-s", f"--core={core}", "-e", program], stdout=their_text),
        Command("gdb", ["gdb", "-nx", "-batch", "-ex", "thread apply all bt", program, core]))
    bench.compare("eu-stack", first, elfutils, wall=10)
    bench.compare("gdb", first, gdb, wall=10)
    bench.figure("wall time, eu-stack / symvault with the index", elfutils.wall / later.wall, "x")
    frames = [frame for line in bench.run(*ours, "--format", "jsonl").json
              for location in line["stack"] for frame in location["frames"]]
    bench.check("eu-stack shows as many frames", len(re.findall(r"(?m)^#", their_text.read_text())) == len(frames))

    gigabytes = 1 if bench.quick else 10
    bench.section(f"a sparse core of {gigabytes} GB")
    small, large = dump(bench, "small.core", program, 4), dump(bench, "large.core", program, 4, gigabytes)
    bench.check("it has that size", large.stat().st_size > gigabytes << 30)
    bench.run("zstd", "-1", large)
    of_small, of_large, of_packed = bench.measure(
        Command("a core of 1 MB", [SYMVAULT, "report", small]),
        Command("the large core", [SYMVAULT, "report", large]),
        Command("the same, compressed with zstd", [SYMVAULT, "report", f"{large}.zst"]), runs=3)
    bench.figure("memory, large / small", of_large.memory / of_small.memory, "x", at_most=1.05)
    bench.figure("memory, compressed / small", of_packed.memory / of_small.memory, "x", at_most=1.1)
