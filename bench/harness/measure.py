"""Measuring one command."""

import os
import statistics
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Mapping, Optional, Sequence

from tests.support.process import run

TIMEOUT_SECONDS = 1800


@dataclass
class Command:
    label: str
    argv: Sequence[object]
    stdin: Optional[Path] = None
    stdout: Optional[Path] = None  # discarded unless named
    prepare: Optional[Callable[[], object]] = None  # called before each run, untimed
    env: Mapping[str, str] = field(default_factory=dict)
    status: Optional[int] = 0


@dataclass(frozen=True)
class Cost:
    wall: float  # seconds
    cpu: float  # seconds, with the children that it waited for
    memory: float  # peak resident MiB of the largest process

    def __str__(self) -> str:
        return f"{self.wall:9.4f} s wall {self.cpu:9.4f} s CPU {self.memory:8.1f} MiB"


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(statistics.median(cost.wall for cost in costs), statistics.median(cost.cpu for cost in costs),
                statistics.median(cost.memory for cost in costs))


class Stopwatch:
    def __init__(self, folder: Path):
        self._program = folder / "stopwatch"
        self._report = folder / "stopwatch.out"
        run("cc", "-O2", "-static", "-o", self._program, Path(__file__).with_name("stopwatch.c"))

    def time(self, command: Command, cwd: Path, env: Mapping[str, str]) -> Cost:
        if command.prepare:
            command.prepare()
        with open(command.stdin or os.devnull, "rb") as stdin, open(command.stdout or os.devnull, "wb") as stdout:
            run(self._program, self._report, *command.argv, stdin=stdin, stdout=stdout, cwd=cwd,
                env={**env, **command.env}, status=command.status, timeout=TIMEOUT_SECONDS)
        wall, cpu, kibibytes = map(float, self._report.read_text().split())
        return Cost(wall, cpu, kibibytes / 1024)
