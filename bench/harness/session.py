"""One benchmark's run: its scratch folder, its measurements and its verdicts."""

import os
import shutil
from pathlib import Path
from typing import Any, Optional

from tests.support.process import Result, run

from .measure import TIMEOUT_SECONDS, Command, Cost, Stopwatch, median


class Bench:
    """Commands run in `tmp`, with a private store and home folder and no debuginfod server."""

    def __init__(self, folder: Path, stopwatch: Stopwatch, quick: bool):
        self.tmp = folder / "work"
        self.store = folder / "store"
        self.quick = quick  # a trial run: measure once, and shrink long workloads
        self.met: list[str] = []
        self.missed: list[str] = []
        self._stopwatch = stopwatch
        self._section = ""
        self.tmp.mkdir()
        self.env = {**os.environ, "HOME": str(folder), "XDG_CACHE_HOME": str(folder / "cache"),
                    "SYMVAULT_STORE": str(self.store), "LC_ALL": "C"}
        self.env.pop("DEBUGINFOD_URLS", None)

    def clear_store(self) -> None:
        """Use it as a Command's `prepare` to measure with nothing cached."""
        shutil.rmtree(self.store, ignore_errors=True)

    def run(self, *command: object, **options: Any) -> Result:
        """Runs an untimed command."""
        options = {"cwd": self.tmp, "env": self.env, "timeout": TIMEOUT_SECONDS, **options}
        return run(*command, **options)

    def section(self, title: str) -> None:
        self._section = title
        print(f"\n{title}", flush=True)

    def measure(self, *commands: Command, runs: int = 5, warm_up: bool = True) -> list[Cost]:
        """Prints and returns each command's median cost. They take turns, so that drift affects all alike."""
        if self.quick:
            runs, warm_up = 1, False
        rounds = [[self._stopwatch.time(command, self.tmp, self.env) for command in commands]
                  for _ in range(runs + warm_up)]
        costs = [median(column) for column in zip(*rounds[warm_up:])]
        for command, cost in zip(commands, costs):
            print(f"  {command.label:40} {cost}", flush=True)
        return costs

    def compare(self, peer_name: str, ours: Cost, peer: Cost, *, wall: Optional[float] = None,
                cpu: Optional[float] = None, memory: Optional[float] = None) -> None:
        """Prints the peer's cost over ours. Each target is the least ratio allowed: 6 means six times better."""
        self.figure(f"wall time, {peer_name} / symvault", peer.wall / ours.wall, "x", at_least=wall)
        self.figure(f"CPU time, {peer_name} / symvault", peer.cpu / ours.cpu, "x", at_least=cpu)
        self.figure(f"peak memory, {peer_name} / symvault", peer.memory / ours.memory, "x", at_least=memory)

    def figure(self, label: str, value: float, unit: str = "", *, at_least: Optional[float] = None,
               at_most: Optional[float] = None) -> None:
        text = f"{label}: {value:.{3 if unit == '%' else 2}f}{unit}"
        if at_least is not None:
            self.check(f"{text}, target at least {at_least:.4g}{unit}", value >= at_least)
        elif at_most is not None:
            self.check(f"{text}, target at most {at_most:.4g}{unit}", value <= at_most)
        else:
            print(f"         {text}", flush=True)

    def agreement(self, peer_name: str, agreeing: int, total: int, at_least_percent: float = 100) -> None:
        self.figure(f"answers that agree with {peer_name} ({agreeing} of {total})",
                    100 * agreeing / total if total else 0, "%", at_least=at_least_percent)

    def check(self, claim: str, holds: bool) -> None:
        (self.met if holds else self.missed).append(f"{self._section}: {claim}")
        print(f"  {'met' if holds else 'MISSED':6} {claim}", flush=True)
