"""Compiling the programs in tests/programs."""

import functools
import hashlib
import re
import unittest
from pathlib import Path
from typing import Optional, Sequence, Union

from .paths import BUILD, PROGRAMS, ROOT, cached_folder, find_tool
from .process import run


@functools.cache
def _headers_digest() -> bytes:
    headers = sorted([*PROGRAMS.rglob("*.h"), *(ROOT / "include").glob("*.h")])
    return hashlib.sha256(b"".join(header.read_bytes() for header in headers)).digest()


def compile_program(*sources: Union[str, Path], flags: Sequence[object] = ("-O2", "-g"), libs: Sequence[object] = (),
                    cc: Optional[str] = None, name: Optional[str] = None) -> Path:
    """Compiles and links sources (relative to tests/programs), once for each set of arguments.

    The result is shared between tests: copy it before changing or deleting it. `libs` follow the sources on the
    command line. A missing compiler skips the test.
    """
    paths = [PROGRAMS / source for source in sources]
    cc = cc or ("g++" if paths[0].suffix in (".cc", ".cpp") else "gcc")
    name = name or paths[0].stem
    if not find_tool(cc):
        raise unittest.SkipTest(f"needs {cc}")
    command = [cc, *map(str, [*flags, *paths, *libs]), "-o", name]
    key = hashlib.sha256(repr(command).encode() + _headers_digest())
    for path in [*paths, *(lib for lib in libs if isinstance(lib, Path))]:
        key.update(path.read_bytes())
    folder = BUILD / "test-programs" / key.hexdigest()[:20]

    def build(partial: Path) -> None:
        run(*command, f"-fdebug-prefix-map={partial}={folder}", cwd=partial)

    return cached_folder(folder, build) / name


def build_id(path: Union[str, Path]) -> Optional[str]:
    """The GNU build ID in hex according to readelf, or None."""
    match = re.search(r"Build ID: ([0-9a-f]+)", run("readelf", "-n", path, status=None).stdout)
    return match[1] if match else None
