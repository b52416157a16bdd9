"""Large libraries with compressed debug files, fetched from Debian into the cache."""

import re
from dataclasses import dataclass
from pathlib import Path

from tests.support.debian import unpacked
from tests.support.process import run


@dataclass(frozen=True)
class DebugPair:
    binary: Path  # stripped
    debug_file: Path
    debug_dir: Path  # holds .build-id


def _pair(package: str, pattern: str) -> DebugPair:
    binary = next(unpacked(package).rglob(pattern))
    build_id = re.findall(r"Build ID: (\w+)", run("readelf", "-n", binary).stdout)[0]
    debug_dir = unpacked(f"{package}-dbg") / "usr" / "lib" / "debug"
    return DebugPair(binary, debug_dir / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug", debug_dir)


def libc() -> DebugPair:
    return _pair("libc6", "libc.so.6")


def libceph_common() -> DebugPair:
    return _pair("librados2", "libceph-common.so.2")
