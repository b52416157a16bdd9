"""Annotating a function of vmlinux, against `perf annotate --stdio`."""

import re

from bench.harness import SYMVAULT, Bench, Command, vmlinux
from tests.support import build_id
from tests.support.made_profile import KERNEL, MadeProfile

PACKAGES = ["linux-perf", "binutils"]

FUNCTION = "tcp_sendmsg_locked"


def run(bench: Bench) -> None:
    """This machine runs another kernel, so the recording is made up: a sample at every instruction."""
    symbols = bench.run("nm", "-S", vmlinux()).stdout
    text, end = (int(re.findall(rf"(?m)^(\w+) .*\b{name}$", symbols)[0], 16) for name in ("_text", "_etext"))
    start, size = (int(word, 16) for word in re.findall(rf"(\w+) (\w+) T {FUNCTION}\n", symbols)[0])
    listing = bench.run("objdump", "-d", "--no-show-raw-insn", f"--start-address={start}",
                        f"--stop-address={start + size}", vmlinux()).stdout
    addresses = [int(address, 16) for address in re.findall(r"(?m)^(\w+):\t", listing)]
    made = MadeProfile(piped=False)
    made.map_kernel(text, end)
    made.list_build_id("[kernel.kallsyms]", build_id(vmlinux()), KERNEL)
    for address in addresses:
        made.sample(kernel=[address])
    made.write(bench.tmp / "perf.data")

    bench.section(f"{FUNCTION}, with {len(addresses)} instructions and their lines")
    ours = [SYMVAULT, "annotate", "perf.data", FUNCTION, "--asm", "--vmlinux", vmlinux()]
    their_text = bench.tmp / "perf.txt"
    cost, peer = bench.measure(
        Command("symvault annotate --asm", ours, prepare=bench.clear_store),
        Command("perf annotate --stdio -l", ["perf", "annotate", "--stdio", "-l", "-k", vmlinux(), FUNCTION],
                stdout=their_text), runs=3)
    bench.compare("perf", cost, peer, wall=10)
    shown = {int(row["address"], 16) for row in bench.run(*ours, "--format", "jsonl").json if row["samples"]}
    theirs = {int(address, 16) for address in re.findall(r"(?m) : +(ffff\w+):", their_text.read_text())}
    bench.agreement("perf's instructions", len(shown & theirs), len(addresses))
