"""Runs the unit, command-line and guest tests, a module to a process, and counts the results."""

import argparse
import json
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path

from .. import allowed_skips
from . import process
from .paths import BUILD, CACHE, ROOT

IN_CI = os.environ.get("CI") == "true"
DURATIONS = CACHE / "test-durations.json"
MODULE_TIMEOUT = 1500
SOAK_TIMEOUT = 4 * 3600
SLOWEST_LISTED = 8
MOST_REPEATED = 6
_TAP_LINE = re.compile(r"^(ok|not ok) \d+ (?:- )?(# SKIP )?(.*)$", re.MULTILINE)


@dataclass
class Module:
    name: str  # such as cli/naming/test_resolve
    only: list = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)
    skips: dict = field(default_factory=dict)  # each skipped test's reason
    doubtful: list = field(default_factory=list)  # failed tests, unless one had a wrong answer or a crash
    report: str = ""
    seconds: float = 0.0

    @property
    def kind(self):
        return self.name.split("/")[0]


def find_modules(patterns):
    modules = []
    for glob in ("guest/test_*.py", "cli/*/test_*.py", "unit/test_*.c"):
        for path in sorted((ROOT / "tests").glob(glob)):
            parts = [pattern.partition(":") for pattern in patterns or [""]]
            tests = [test for where, _, test in parts if where in str(path.relative_to(ROOT))]
            if tests:
                name = str(path.relative_to(ROOT / "tests").with_suffix(""))
                modules.append(Module(name, tests if all(tests) else []))
    return modules


def read_durations():
    try:
        return json.loads(DURATIONS.read_text())
    except (OSError, ValueError):
        return {}


def longest_first(modules):
    """So that the workers end together. One that has never run here may be long, and guests come first among those."""
    durations = read_durations()
    return sorted(modules, key=lambda module: -durations.get(module.name, math.inf))


def save_durations(modules):
    whole = {module.name: round(module.seconds, 1) for module in modules if not module.only}
    DURATIONS.parent.mkdir(parents=True, exist_ok=True)
    DURATIONS.write_text(json.dumps({**read_durations(), **whole}))


def run_cmocka(module, build, env, timeout):
    program = build / "tests" / module.name
    if not program.exists():
        raise AssertionError(f"{program} is not built: run scripts/build")
    with tempfile.TemporaryDirectory(prefix="symvault-test-") as home:
        private = {"CMOCKA_MESSAGE_OUTPUT": "TAP", "SYMVAULT_STORE": f"{home}/store", "DEBUGINFOD_URLS": ""}
        result = process.run(program, status=None, timeout=timeout, cwd=ROOT, env={**env, **private},
                             start_new_session=False)
    for verdict, skipped, name in _TAP_LINE.findall(result.stdout):
        if skipped:
            module.skips[f"{module.name.replace('/', '.')}.{name}"] = "skipped by cmocka"
        else:
            module.counts["passed" if verdict == "ok" else "failed"] += 1
    return result


def run_unittest(module, env, timeout):
    with tempfile.NamedTemporaryFile("r") as summary:
        result = process.run(sys.executable, "-m", "tests.support.worker", summary.name,
                             "tests." + module.name.replace("/", "."), *module.only,
                             status=None, timeout=timeout, cwd=ROOT, env=env, stderr=subprocess.STDOUT,
                             start_new_session=False)
        outcome = json.loads(summary.read() or "{}")
    module.skips = outcome.pop("skips", {})
    module.doubtful = outcome.pop("doubtful", [])
    module.counts.update(outcome)
    return result


def run_module(module, options):
    build = options.guest_build if module.kind == "guest" and options.guest_build else options.build
    env = {"UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1", **os.environ, "SYMVAULT_BUILD": str(build)}
    if options.soak:
        env["SYMVAULT_SOAK"] = "1"
    timeout = SOAK_TIMEOUT if options.soak else MODULE_TIMEOUT
    started = time.monotonic()
    try:
        if module.kind == "unit":
            result = run_cmocka(module, build, env, timeout)
        else:
            result = run_unittest(module, env, timeout)
        module.report = result.stdout + result.stderr
        for test, reason in module.skips.items():
            module.counts["failed" if IN_CI and not allowed_skips.is_allowed(test, reason) else "skipped"] += 1
        if not module.counts["failed"] and (result.status != 0 or not (module.counts.total() or module.only)):
            raise AssertionError(f"exit status {result.status} after {module.counts.total()} tests")
    except AssertionError as error:
        module.counts["failed"] += 1
        module.report += f"{error}\n"
    module.seconds = time.monotonic() - started
    return module


def count_line(counts):
    return f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped"


def print_module(module, verbose):
    failed = module.counts["failed"]
    print(f"{'FAIL' if failed else 'ok':4} {module.name:36} {module.seconds:6.1f} s  "
          f"{module.counts['passed']}/{module.counts.total()}")
    listed = {reason for test, reason in module.skips.items() if allowed_skips.is_allowed(test, reason)}
    for reason in sorted(listed):
        print(f"       skipped: {reason}")
    for test, reason in module.skips.items():
        if not allowed_skips.is_allowed(test, reason):
            print(f"       skipped {test}: {reason} (a failure in CI: not in tests/allowed_skips.py)")
    if failed or verbose:
        print(module.report.rstrip())
    sys.stdout.flush()


def repeat_alone(modules, options):
    """A test that samples can get too few samples beside a compiler or an emulator."""
    failed = [module for module in modules if module.counts["failed"]]
    if len(failed) > MOST_REPEATED or any(module.counts["failed"] != len(module.doubtful) for module in failed):
        return
    for module in failed:
        print("again, with the machine to itself: " + " ".join(module.doubtful), flush=True)
        again = run_module(Module(module.name, module.doubtful), options)
        print_module(again, options.verbose)
        if again.counts["passed"] and not again.counts["failed"]:
            module.counts.update(passed=again.counts["passed"], failed=-module.counts["failed"])


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="scripts/test", description="With no argument: install what the tests need, build, and run them all.",
        epilog="example: scripts/test cli/naming/test_resolve:stdin unit/")
    parser.add_argument("patterns", nargs="*", metavar="PATTERN",
                        help="part of a test file's path, then optionally a colon and part of a Python test's name")
    parser.add_argument("--soak", action="store_true", help="also run the long tests")
    parser.add_argument("--build", type=Path, default=BUILD, metavar="DIR", help="the build to test")
    parser.add_argument("--guest-build", type=Path, metavar="DIR", help="another build for the guest tests")
    parser.add_argument("-j", "--jobs", type=int, default=2, metavar="N", help="modules at a time (default 2)")
    parser.add_argument("-v", "--verbose", action="store_true", help="print the output of passing modules too")
    options = parser.parse_args()
    options.build = options.build.resolve()
    options.guest_build = options.guest_build and options.guest_build.resolve()
    return options


def stop_ignoring_signals():
    """A background job or nohup ignores these, and the programs that tests interrupt would inherit that."""
    for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def main():
    options = parse_arguments()
    stop_ignoring_signals()
    if not options.patterns and options.build == ROOT / "build":
        for step in (["scripts/setup", "--test"], ["scripts/build"]):
            if subprocess.run(step, cwd=ROOT).returncode != 0:
                return 1
    modules = longest_first(find_modules(options.patterns))
    pool = ThreadPoolExecutor(options.jobs)
    try:
        for done in as_completed([pool.submit(run_module, module, options) for module in modules]):
            print_module(done.result(), options.verbose)
    finally:
        pool.shutdown(cancel_futures=True)
    if not options.patterns:
        repeat_alone(modules, options)
    if not options.patterns and not options.soak:
        save_durations(modules)
    if len(modules) > SLOWEST_LISTED:
        slowest = sorted(modules, key=lambda module: -module.seconds)[:SLOWEST_LISTED]
        print("slowest: " + ", ".join(f"{module.name} {module.seconds:.0f} s" for module in slowest))
    failed = [module.name for module in modules if module.counts["failed"]]
    if failed:
        print("failures in: " + " ".join(failed))
    total = sum((module.counts for module in modules), Counter())
    if not total:
        print("no test matches " + " ".join(options.patterns))
    print(count_line(total))
    return 0 if total and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
