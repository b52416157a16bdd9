"""Where the checkout, the build and the download cache are."""

import contextlib
import fcntl
import os
import shutil
from pathlib import Path
from typing import Callable, Iterator, Optional

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests" / "programs"
BUILD = Path(os.environ.get("SYMVAULT_BUILD") or ROOT / "build").resolve()
SYMVAULT = Path(os.environ.get("SYMVAULT") or BUILD / "symvault").resolve()
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "symvault-dev"


def find_tool(name: str) -> Optional[str]:
    """Like shutil.which, but also looks in sbin, which Debian leaves out of a user's PATH."""
    return shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    with open(path, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached_folder(folder: Path, fill: Callable[[Path], object]) -> Path:
    """Returns `folder`, which `fill` makes once, however many processes ask. It appears whole or not at all."""
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with locked(folder.with_name(folder.name + ".lock")):
        if not folder.is_dir():
            partial = folder.with_name(folder.name + ".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            fill(partial)
            partial.rename(folder)
    return folder
