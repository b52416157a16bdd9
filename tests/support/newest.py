"""The newest compilers, LLVM, perf and trace-cmd that Debian has, unpacked into the cache and run from there."""

import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from . import debian
from .paths import CACHE
from .process import Result, run

UNSTABLE = debian.Archive("sid")
# New releases of these three reach the backports first.
BACKPORTS = debian.Archive("trixie-backports", base_suite="trixie")


@dataclass(frozen=True)
class Root:
    """The files of a later Debian, whose programs need its C library."""

    folder: Path

    @property
    def libraries(self) -> Path:
        return self.folder / "usr/lib/x86_64-linux-gnu"

    @property
    def loader(self) -> Path:
        return self.libraries / "ld-linux-x86-64.so.2"

    @property
    def link_option(self) -> str:
        """Makes a program that is built inside the root run outside it."""
        return f"-Wl,--dynamic-linker={self.loader},--disable-new-dtags,-rpath={self.libraries}"

    def command(self, program: str) -> list[object]:
        """Starts a program that sees this machine's files."""
        return [self.loader, "--library-path", self.libraries, self.folder / "usr/bin" / program]

    def run_inside(self, *command: object, cwd: Path) -> Result:
        """For compilers, which start other programs and read headers: they alone see the root's /usr as /usr."""
        script = 'mount --bind "$0/usr" /usr && PATH=/usr/bin exec "$@"'
        go_settings = {"GOCACHE": str(CACHE / "go-build"), "CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
        return run("unshare", "--map-root-user", "--mount", "sh", "-c", script, self.folder, *command, cwd=cwd,
                   env={"PATH": os.environ["PATH"], "HOME": str(cwd), **go_settings}, timeout=600)


@functools.cache
def versioned(name: str) -> str:
    """With the highest version that Debian has: `clang-23` for `clang`."""
    versions = [package.removeprefix(f"{name}-") for package in debian.packages_starting(f"{name}-", UNSTABLE)]
    return f"{name}-{max(int(version) for version in versions if version.isdigit())}"


def llvm_program(name: str) -> str:
    return versioned("clang").replace("clang", name)


def unstable() -> Root:
    """g++, clang, LLVM's tools and trace-cmd."""
    return Root(debian.root_with([versioned("g++"), versioned("clang"), llvm_program("llvm"), "trace-cmd"], UNSTABLE))


def backports() -> Root:
    """perf, rustc and Go."""
    return Root(debian.root_with(["linux-perf", "rustc", "golang-go"], BACKPORTS))


def trace_events(report: str) -> list[list[str]]:
    """The words of each event in a trace's report, without the newer trace-cmd's column of flags."""
    return [re.sub(r"(\[\d+\]) +\S+ +(?=[\d.]+:)", r"\1 ", line).split() for line in report.splitlines()]
