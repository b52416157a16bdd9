"""Builds of tests/programs/spinner.c and its libraries, and names held against what it logs."""

import re
import zlib
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, Iterable, Optional

from .case import Tally
from .process import run
from .programs import compile_program

Json = dict[str, Any]
NO_BUILD_ID = "-Wl,--build-id=none"


def _flags(name: str) -> list[str]:
    return ["-O2", "-g", f"-DNAME={name}", f"-DSEED={zlib.crc32(name.encode()) % 0x10000 + 0x10000}"]


def program(name: str, *flags: str) -> Path:
    """Its own function is work_NAME."""
    driver = compile_program("spinner.c", flags=["-O1", "-fPIE", "-c"], name="spinner.o")
    return compile_program("spin_code.c", flags=[*_flags(name), *flags], libs=[driver], name=name)


def library(name: str, *flags: str) -> Path:
    return compile_program("spin_code.c", flags=[*_flags(name), "-shared", "-fPIC", *flags], name=f"{name}.so")


def piece(name: str, origin: int = 0) -> list[str]:
    """The FUNCTION, OFFSET and SIZE of a "piece" step, for `library(name)` at that place in a file."""
    row = re.search(r" spin +PROGBITS +\w+ (\w+) (\w+)", run("readelf", "-SW", library(name)).stdout)
    assert row
    return [f"work_{name}", str(origin + int(row[1], 16)), str(int(row[2], 16))]


def nanoseconds(sample: Json) -> int:
    whole, _, fraction = sample["time"].partition(".")
    return int(whole) * 10**9 + int(fraction.ljust(9, "0"))


class Names(Tally):
    """The names of the samples in logged code. Samples on another clock are placed by pid and address alone."""

    def __init__(self, log: Iterable[Json], samples: Iterable[Json], by_time: bool = True):
        super().__init__()
        self.samples_of: Counter[str] = Counter()
        self.reasons: Counter[Optional[str]] = Counter()
        runs = defaultdict(list)
        for entry in log:
            runs[entry["pid"]].append(entry)
            self.samples_of[entry["name"]] = 0
        for sample in samples:
            for entry in runs.get(sample.get("inner_pid", sample.get("pid")), ()):
                if not by_time or entry["from"] <= nanoseconds(sample) <= entry["to"]:
                    self._add_sample(sample, entry)

    def _add_sample(self, sample: Json, entry: Json) -> None:
        frame = next((frame for frame in sample["stack"] if int(frame["address"], 16) < 2**63), None)
        if frame and entry["start"] <= int(frame["address"], 16) < entry["end"]:
            self.add(frame.get("symbol"), entry["name"])
            self.samples_of[entry["name"]] += 1
            self.reasons[frame.get("reason")] += 1

    def sampled(self, at_least: int = 10) -> set[str]:
        """The functions that have enough samples, without their common prefix."""
        return {name.removeprefix("work_") for name, count in self.samples_of.items() if count >= at_least}

    def __str__(self) -> str:
        return f"{super().__str__()}\n  samples: {dict(self.samples_of)}\n  reasons: {dict(self.reasons)}"
