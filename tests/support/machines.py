"""The kinds of machine that a guest can be: how QEMU starts each, and where its programs come from."""

import functools
import re
import unittest
from pathlib import Path
from typing import Any, Sequence

from . import debian
from .paths import BUILD, ROOT, SYMVAULT, find_tool
from .process import run
from .programs import compile_program


def host_tool(name: str) -> Path:
    path = find_tool(name)
    if not path:
        raise unittest.SkipTest(f"needs {name}: run scripts/setup --test")
    return Path(path)


class X86:
    """Runs this machine's own programs."""

    qemu = "qemu-system-x86_64"
    # One CPU model for both accelerators, so that no guest has hardware counters.
    qemu_options = ["-cpu", "qemu64"]
    console = "ttyS0"
    library_folder = Path("/lib/x86_64-linux-gnu")
    root = Path("/")
    build = BUILD
    symvault = SYMVAULT

    def tool(self, name: str) -> Path:
        return host_tool(name)

    def compile(self, *sources: str, **options: Any) -> Path:
        return compile_program(*sources, **options)

    def libraries(self, program: Path) -> dict[Path, Path]:
        """The libraries that a program needs: for each path in the guest, the file here."""
        found = map(Path, re.findall(r"(/\S+) \(0x", run("ldd", program, status=None).stdout))
        # Ours is found relative to the program, which has moved.
        return {self.library_folder / path.name if "libsymvault" in path.name else path: path for path in found}


class Arm64:
    """Runs a cross build and Debian's arm64 packages. The kernel and the tests' programs sign return addresses."""

    qemu = "qemu-system-aarch64"
    # Emulating the architecture's own cipher, or the vector extensions, is several times slower.
    qemu_options = ["-machine", "virt,gic-version=3", "-cpu", "max,pauth-impdef=on,sve=off,sme=off,pmu=off"]
    console = "ttyAMA0"
    library_folder = Path("/lib/aarch64-linux-gnu")

    @functools.cached_property
    def root(self) -> Path:
        return debian.root_with(["busybox-static", "linux-perf", "trace-cmd", "bpftool", "libbpf1", "libdeflate0"],
                                debian.ARM64)

    @functools.cached_property
    def build(self) -> Path:
        run(ROOT / "scripts" / "cross-arm64", timeout=1800)
        return ROOT / "build-arm64"

    @property
    def symvault(self) -> Path:
        return self.build / "symvault"

    def tool(self, name: str) -> Path:
        return next(path for folder in ("bin", "usr/bin", "usr/sbin") if (path := self.root / folder / name).exists())

    def compile(self, *sources: str, flags: Sequence[object] = ("-O2", "-g"), **options: Any) -> Path:
        return compile_program(*sources, cc="aarch64-linux-gnu-gcc", **options,
                               flags=[*flags, "-mbranch-protection=standard", f"--sysroot={self.build / 'sysroot'}"])

    def libraries(self, program: Path) -> dict[Path, Path]:
        folders = [self.root / "lib/aarch64-linux-gnu", self.root / "usr/lib/aarch64-linux-gnu", self.build]
        listing = run("qemu-aarch64", "-L", self.root, self.root / "lib/ld-linux-aarch64.so.1", "--library-path",
                      ":".join(map(str, folders)), "--list", program, status=None).stdout
        found = {self.library_folder / name: Path(path) for name, path in re.findall(r"\t([^/ ]+) => (/\S+)", listing)}
        loader = Path("lib/ld-linux-aarch64.so.1")
        return found and {**found, "/" / loader: self.root / loader}


@functools.cache
def machine_of(kernel: str) -> "X86 | Arm64":
    return Arm64() if kernel.endswith("-arm64") else X86()
