"""Programs from conda-forge, for versions that Debian 12 lacks. micromamba installs them into the cache."""

import re
import subprocess
import sys
import unittest
from pathlib import Path

from .paths import CACHE, cached_folder, find_tool, locked

HOME = CACHE / "conda"


class Unavailable(unittest.SkipTest):
    """micromamba is missing. A test that does not catch this is skipped."""


def environment(*packages: str) -> Path:
    """The prefix that holds the packages, each written as `name` or `name=version`, and all that they need."""
    prefix = HOME / re.sub(r"[^\w.+-]", "_", "+".join(packages))

    def install(partial: Path) -> None:
        micromamba = find_tool("micromamba")
        if not micromamba:
            raise Unavailable(f"needs micromamba, to install {' '.join(packages)} from conda-forge")
        print(f"fetching {' '.join(packages)} into {HOME}", file=sys.stderr)
        # All prefixes share one folder of downloads.
        with locked(HOME / "downloads.lock"):
            subprocess.run([micromamba, "create", "--yes", "--quiet", "--root-prefix", HOME / "downloads",
                            "--prefix", partial, "--relocate-prefix", prefix,
                            "--override-channels", "--channel", "conda-forge", *packages],
                           stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)

    return cached_folder(prefix, install)


def program(name: str, *packages: str) -> Path:
    """A program of the packages, as in `program("node", "nodejs=24")`."""
    return environment(*packages) / "bin" / name
