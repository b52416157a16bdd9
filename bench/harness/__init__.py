"""What a benchmark uses. Each bench/NAME.py has a docstring, PACKAGES (its Debian peers) and run(bench)."""

from tests.support.debian import vmlinux
from tests.support.paths import ROOT, SYMVAULT

from .inputs import DebugPair, libc, libceph_common
from .measure import Command, Cost
from .session import Bench

__all__ = ["ROOT", "SYMVAULT", "Bench", "Command", "Cost", "DebugPair", "libc", "libceph_common", "vmlinux"]
