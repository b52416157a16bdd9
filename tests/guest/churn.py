"""The program that changes a guest's kernel (tests/programs/churn/main.c lists its modes), and its log."""

import functools
import lzma
import re
import tempfile

from tests.support import debian, run
from tests.support.machines import X86

HASH_MODULES = ["md4", "rmd160", "wp512"]
# After `modprobe algif_hash`, `kernel_churn modules --run` can run the code of HASH_MODULES.
MODULES = ["algif_hash", *HASH_MODULES]


def churn_program(machine=X86()):
    return machine.compile("churn/main.c", "churn/programs.c", "churn/modules.c", libs=["-lbpf"], name="kernel_churn")


@functools.cache
def _module_functions(kernel, module):
    """(section, offset, size, name) of each function, according to objdump."""
    image = next(debian.kernel_modules(kernel).rglob(f"{module}.ko*"))
    with tempfile.NamedTemporaryFile() as file:
        file.write(lzma.decompress(image.read_bytes()) if image.suffix == ".xz" else image.read_bytes())
        file.flush()
        table = run("objdump", "-t", file.name).stdout
    rows = re.findall(r"(?m)^([0-9a-f]+) .{6}F (\S+)\t([0-9a-f]+) (?:\.hidden )?(\S+)$", table)
    return [(section, int(offset, 16), int(size, 16), name) for offset, section, size, name in rows]


def nanoseconds(seconds):
    whole, _, fraction = seconds.partition(".")
    return int(whole) * 10**9 + int(fraction.ljust(9, "0"))


class Truth:
    """What the churn program logged: which function was at an address, at a time on CLOCK_MONOTONIC."""

    def __init__(self, kernel, entries):
        self.entries = sorted(entries, key=lambda entry: entry["from"])
        self.job_starts = {entry["pid"]: entry["from"] for entry in entries if entry["kind"] == "job"}
        self.functions = []
        for entry in self.entries:
            if entry["kind"] == "bpf":
                self.functions.append({**entry, "object": "[bpf]", "symbols": [entry["symbol"]]})
            elif entry["kind"] == "module":
                self._add_module(entry, _module_functions(kernel, entry["name"]))

    def _add_module(self, entry, functions):
        for section, offset, size, _ in functions:
            if entry["sections"].get(section):
                self.functions.append({
                    "from": entry["from"], "start": entry["sections"][section] + offset, "size": size,
                    "object": f"[{entry['name']}]", "section": section,
                    "symbols": [other[3] for other in functions if other[:2] == (section, offset)]})

    def at(self, address, time_ns):
        """The last function to have been put over the address. Code runs only between its own load and the next."""
        return next((function for function in reversed(self.functions)
                     if 0 <= address - function["start"] < function["size"] and function["from"] <= time_ns), None)

    def frames(self, samples, by_job=False):
        """(frame, address of its instruction, function) for each frame in logged code, from `report`'s JSON lines.

        Samples on another clock are placed `by_job`: each of the worker's processes runs within one life.
        """
        lowest = min(function["start"] for function in self.functions)
        for sample in samples:
            time_ns = self.job_starts.get(sample["pid"], 0) if by_job else nanoseconds(sample["time"])
            for depth, frame in enumerate(sample["stack"]):
                address = int(frame["address"], 16)
                # After a call the address can be just past the function's end.
                function = address >= lowest and (self.at(address, time_ns) or self.at(address - (depth > 0), time_ns))
                if function:
                    yield frame, address, function
