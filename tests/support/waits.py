"""The workload that logs its own waits, and the sums to hold against that log."""

from collections import Counter
from pathlib import Path

from .programs import compile_program


def program() -> Path:
    return compile_program("waits.c", libs=["-pthread"])


def functions(sample):
    """Leaf first. One without a name is None."""
    return [frame.get("function") for location in sample["stack"] for frame in location["frames"] or [{}]]


def seconds_by_function(samples):
    """Each with all that it calls."""
    seconds = Counter()
    for sample in samples:
        seconds.update(dict.fromkeys(functions(sample), sample["period"] / 1e9))
    return seconds
