"""Runs every linter, in parallel, on the files that it applies to."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterator

from . import includes

ROOT = Path(__file__).resolve().parents[2]
C_SUFFIXES = (".c", ".h", ".cc", ".cpp")
STRICT_WARNINGS = ["-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
FILES_PER_FORMAT_JOB = 50
PAGE_SCRIPT = Path("src/output/page/script")

Job = tuple[list[str], Path]  # a command and its working directory


def tracked_files(under: list[str]) -> list[Path]:
    listing = subprocess.run(["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *under],
                             check=True, capture_output=True, text=True).stdout
    return [Path(name) for name in listing.split("\0") if os.path.isfile(name) and not name.startswith("tests/data/")]


def is_shell(path: Path) -> bool:
    with open(path, "rb") as file:
        first_line = file.readline(80).rstrip()
    return path.suffix == ".sh" or first_line.startswith(b"#!") and first_line.endswith(b"sh")


def compile_flags(build: Path) -> dict[Path, list[str]]:
    """For each file that the build compiles, the flags that affect how it is parsed."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        flags[(build / entry["file"]).resolve()] = [
            word for word in words if word.startswith(("-I", "-D", "-isystem", "-std", "-W", "-pthread"))]
    return flags


def default_flags(path: Path) -> list[str]:
    flags = [f"-I{ROOT}/include", f"-I{ROOT}/src"]
    if path.name.endswith(".bpf.c"):
        return [*flags, "-target", "bpf", "-O2", f"-I/usr/include/{sysconfig.get_config_var('MULTIARCH')}"]
    if path.name == "demangle_llvm.cc":
        headers = subprocess.run(["llvm-config-22", "--includedir"], check=True, capture_output=True, text=True).stdout
        return [*flags, "-std=c++17", "-isystem", headers.strip()]
    if path.name.startswith("arm64_"):
        return ["-target", "aarch64-linux-gnu"]
    return [*flags, "-D_GNU_SOURCE"] if path.parts[:2] == ("tests", "fuzz") else flags


def clang_tidy_can_parse(path: Path) -> bool:
    """A module needs its kernel's own build, and C++20's ranges a newer clang than Debian's."""
    return path.suffix != ".h" and not any(name in path.read_bytes() for name in (b"<linux/module.h>", b"<ranges>"))


def c_jobs(files: list[Path], build: Path) -> Iterator[Job]:
    for start in range(0, len(files), FILES_PER_FORMAT_JOB):
        yield ["clang-format", "--dry-run", "-Werror", *map(str, files[start:start + FILES_PER_FORMAT_JOB])], ROOT
    built = compile_flags(build)
    for path in (path for path in files if clang_tidy_can_parse(path)):
        source = os.path.relpath(path, build)
        flags = built.get(ROOT / path) or default_flags(path)
        is_strict = path.parts[0] != "tests"
        # One parse gives clang's warnings too. gcc has already passed what was built with -Werror.
        yield ["clang-tidy", "--quiet", source, "--", *(STRICT_WARNINGS if is_strict else ["-w"]), *flags], build
        if is_strict and "-Werror" not in flags and not path.name.endswith(".bpf.c"):
            yield ["gcc", "-fsyntax-only", *STRICT_WARNINGS, *flags, source], build


def script_jobs(files: list[Path]) -> Iterator[Job]:
    python = [str(path) for path in files if path.suffix == ".py"]
    if any(path.is_relative_to(PAGE_SCRIPT) for path in files):
        yield ["tsc", "--project", str(PAGE_SCRIPT)], ROOT
    typed = [name for name in python if not name.startswith("tests/")]
    for command, chosen in ((["mypy", "--no-error-summary"], typed),
                            (["flake8"], python),
                            (["shellcheck"], [str(path) for path in files if is_shell(path)])):
        if chosen:
            yield [*command, *chosen], ROOT


def complaint(job: Job) -> str:
    command, folder = job
    try:
        result = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    except FileNotFoundError:
        return f"{command[0]} is not installed: run scripts/setup --lint"
    return f"--- {command[0]}\n{result.stdout.rstrip()}" if result.returncode else ""


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/lint", epilog="example: scripts/lint src/dwarf cli/main.c",
                                     description="Checks layout, warnings, types and the include table.")
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files or folders (default: all)")
    parser.add_argument("--build", type=Path, default=ROOT / "build", metavar="DIR", help="a finished build")
    options = parser.parse_args()
    paths, build = [os.path.abspath(path) for path in options.paths], options.build.resolve()
    os.chdir(ROOT)
    files = tracked_files(paths)
    c_files = [path for path in files if path.suffix in C_SUFFIXES]
    if not files:
        parser.error("no file of the project matches")
    if c_files and not (build / "compile_commands.json").exists():
        parser.error(f"{build} holds no build: run scripts/build first")

    jobs = [*script_jobs(files), *(c_jobs(c_files, build) if c_files else [])]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        complaints = [text for text in dict.fromkeys(pool.map(complaint, jobs)) if text]
    complaints += [violation for path in c_files for violation in includes.violations(path)]
    complaints += includes.crowded_folders(c_files)
    print(*complaints, f"lint: {len(files)} files, {len(complaints)} complaints", sep="\n")
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main())
