"""Finds the benchmarks, installs their peers and runs them."""

import argparse
import importlib
import os
import platform
import re
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from types import ModuleType

from tests.support.paths import ROOT

from .measure import Stopwatch
from .session import Bench


def discover() -> dict[str, ModuleType]:
    modules = {path.stem: importlib.import_module(f"bench.{path.stem}") for path in sorted(ROOT.glob("bench/*.py"))}
    return {name: module for name, module in modules.items() if hasattr(module, "PACKAGES")}


def summary(module: ModuleType) -> str:
    return (module.__doc__ or "").strip().split("\n")[0]


def parse_arguments(benchmarks: dict[str, ModuleType]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Runs symvault beside its peers. Exits with 1 if a target is missed.",
        epilog="benchmarks:\n" + "".join(f"  {name:14} {summary(module)}\n" for name, module in benchmarks.items()))
    parser.add_argument("names", nargs="*", metavar="NAME", help="the benchmarks to run (default: all)")
    parser.add_argument("--quick", action="store_true", help="measure once, on shorter workloads")
    parser.add_argument("--no-build", action="store_true", help="use the program as it is built now")
    options = parser.parse_args()
    for name in set(options.names) - set(benchmarks):
        parser.error(f"no benchmark is named {name}; choose from {', '.join(benchmarks)}")
    return options


def describe_machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    cpus = len(os.sched_getaffinity(0))
    return f"{models[0]}, {cpus} CPUs, Linux {platform.release()}, load {os.getloadavg()[0]:.1f}"


def run_benchmark(name: str, module: ModuleType, stopwatch: Stopwatch, quick: bool) -> Bench:
    print(f"\n== {name}: {summary(module)}", flush=True)
    with tempfile.TemporaryDirectory(prefix="symvault-bench-") as folder:
        bench = Bench(Path(folder), stopwatch, quick)
        try:
            module.run(bench)
        except Exception:
            traceback.print_exc()
            bench.check(f"{name} ran to its end", False)
    return bench


def main() -> int:
    benchmarks = discover()
    options = parse_arguments(benchmarks)
    chosen = {name: benchmarks[name] for name in options.names or benchmarks}
    peers = sorted({package for module in chosen.values() for package in module.PACKAGES})
    steps = [["scripts/setup", "--bench", *peers]] + ([] if options.no_build else [["scripts/build"]])
    if any(subprocess.run(step, cwd=ROOT).returncode != 0 for step in steps):
        return 1
    print(describe_machine())
    with tempfile.TemporaryDirectory(prefix="symvault-bench-") as folder:
        stopwatch = Stopwatch(Path(folder))
        results = [run_benchmark(name, module, stopwatch, options.quick) for name, module in chosen.items()]
    missed = [claim for bench in results for claim in bench.missed]
    print(f"\n{sum(len(bench.met) for bench in results)} targets met, {len(missed)} missed")
    for claim in missed:
        print(f"  {claim}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
