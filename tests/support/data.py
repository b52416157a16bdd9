"""Recordings and kernel tables that are kept beside the checkout, in ../shared/data or $SYMVAULT_TEST_DATA."""

import hashlib
import os
import unittest
from pathlib import Path

from .paths import CACHE, ROOT, cached_folder
from .process import run

DATA = Path(os.environ.get("SYMVAULT_TEST_DATA") or ROOT.parent / "shared" / "data")


def shared_data(name: str) -> Path:
    """The folder that holds archive `name` (such as "kernel/linux-6.1") unpacked, or the plain file of that name.

    Treat it as read-only. Skips the test when the data is absent.
    """
    if (DATA / name).is_file():
        return DATA / name
    archive = DATA / f"{name}.tar.zst"
    if not archive.is_file():
        raise unittest.SkipTest(f"needs the shared data, {archive}")
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()[:12]
    return cached_folder(CACHE / "data" / f"{Path(name).name}-{digest}",
                         lambda folder: run("tar", "-xf", archive, "--no-same-owner", "-C", folder))
