#!/usr/bin/python3
"""Merges many captures into one folded profile on a Dask cluster.

Every worker needs symvault, and the captures at the paths given here. docs/fleet.md has the rest.
"""

import argparse
import contextlib
import importlib
import logging
import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Iterator, Optional

# Dask's interface has no types, and a machine that only checks this file need not have it.
dask = importlib.import_module("distributed")

STATUS_FAILED = 1
STATUS_DAMAGED = 3


@dataclass
class Profile:
    counts: Counter[str] = field(default_factory=Counter)  # by "EVENT;THREAD;FRAME;..."
    remarks: Counter[str] = field(default_factory=Counter)
    captures: int = 0
    damaged: bool = False

    def add(self, other: "Profile") -> None:
        self.counts.update(other.counts)
        self.remarks.update(other.remarks)
        self.captures += other.captures
        self.damaged |= other.damaged

    def folded(self) -> Iterator[str]:
        """As in symvault's own output, stacks begin with their event only if there are several."""
        several = len({stack.partition(";")[0] for stack in self.counts}) > 1
        for stack, count in sorted(self.counts.items()):
            yield f"{stack if several else stack.partition(';')[2]} {count}\n"


@dataclass(frozen=True)
class Reporter:
    """What a worker runs. One `report` takes a whole batch, so that it reads each debug file once."""

    program: str
    options: list[str]
    debuginfod_urls: Optional[str]

    def symvault(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        servers = {"DEBUGINFOD_URLS": self.debuginfod_urls} if self.debuginfod_urls else {}
        return subprocess.run([self.program, *arguments], env={**os.environ, **servers}, stdin=subprocess.DEVNULL,
                              capture_output=True, encoding="utf-8", errors="backslashreplace")

    def events_of(self, capture: str) -> list[str]:
        return re.findall(r"^ +[1-9]\d* of (\S+)$", self.symvault("info", capture).stdout, re.MULTILINE)

    def __call__(self, captures: list[str]) -> Profile:
        report = self.symvault("report", "--format", "folded", *self.options, *captures)
        if report.returncode not in (0, STATUS_DAMAGED):
            return self.halve(captures) if len(captures) > 1 else self.left_out(captures[0], report.stderr)
        profile = Profile(Counter(), Counter(report.stderr.splitlines()), len(captures), report.returncode != 0)
        # A machine with counters samples cycles and one without cpu-clock, and the two must not be added up.
        events = {event for capture in captures for event in self.events_of(capture)}
        prefix = f"{events.pop()};" if len(events) == 1 else ""
        for line in report.stdout.split("\n")[:-1]:
            stack, _, count = line.rpartition(" ")
            profile.counts[prefix + stack] += int(count)
        return profile

    def halve(self, captures: list[str]) -> Profile:
        """One bad file must not cost the rest of its batch."""
        profile = self(captures[::2])
        profile.add(self(captures[1::2]))
        return profile

    @staticmethod
    def left_out(capture: str, message: str) -> Profile:
        return Profile(remarks=Counter([f"left out {capture}: {message.strip()}"]), damaged=True)


def merge(client: Any, reporter: Reporter, captures: list[str], batch_size: int) -> Profile:
    batches = [captures[start:start + batch_size] for start in range(0, len(captures), batch_size)]
    profile = Profile()
    # No future is kept, so the cluster forgets each batch's profile once it has been added.
    for _, part in dask.as_completed(client.map(reporter, batches, pure=False), with_results=True):
        profile.add(part)
    return profile


def local_cluster(workers: int) -> Any:
    """Not LocalCluster, whose workers open an HTTP port on every interface even without a dashboard."""
    private: dict[str, Any] = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    worker = {"cls": dask.Nanny, "options": {**private, "nthreads": 1, "silence_logs": logging.WARNING}}
    scheduler = {"cls": dask.Scheduler, "options": {**private, "port": 0}}
    return dask.SpecCluster(dict.fromkeys(range(workers), worker), scheduler, silence_logs=logging.WARNING)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="example: merge.py captures/*.symv > fleet.folded")
    parser.add_argument("captures", nargs="+", metavar="CAPTURE")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="a running Dask scheduler; default: a local cluster")
    parser.add_argument("--workers", type=int, default=2, metavar="N", help="processes of the local cluster; default 2")
    parser.add_argument("--batch", type=int, default=25, metavar="N", help="captures in one task; default 25")
    parser.add_argument("--symvault", default="symvault", metavar="PATH", help="the program, as the workers find it")
    for option in ("--lines", "--no-inlines", "--no-demangle", "--strict"):
        parser.add_argument(option, dest="options", action="append_const", const=option, help="as for symvault report")
    arguments = parser.parse_args()
    if min(arguments.workers, arguments.batch) < 1:
        parser.error("--workers and --batch take a number from 1")
    return arguments


def run(arguments: argparse.Namespace) -> Profile:
    reporter = Reporter(arguments.symvault, arguments.options or [], os.environ.get("DEBUGINFOD_URLS"))
    captures = [os.path.abspath(path) for path in arguments.captures]
    with contextlib.nullcontext(arguments.scheduler) if arguments.scheduler else local_cluster(arguments.workers) as at:
        with dask.Client(at) as client:
            return merge(client, reporter, captures, arguments.batch)


def main() -> int:
    arguments = parse_arguments()
    try:
        profile = run(arguments)
    except OSError as error:
        print(f"merge.py: {error}; check --symvault and --scheduler", file=sys.stderr)
        return STATUS_FAILED
    sys.stdout.writelines(profile.folded())
    for remark, count in profile.remarks.most_common():
        print(remark if count == 1 else f"{remark} (in {count} batches)", file=sys.stderr)
    print(f"merge.py: merged {profile.captures} of {len(arguments.captures)} captures", file=sys.stderr)
    return STATUS_FAILED if not profile.captures else STATUS_DAMAGED if profile.damaged else 0


if __name__ == "__main__":
    sys.exit(main())
