"""Programs from the npm registry, installed into the cache and run by conda-forge's Node."""

import os
import re
import subprocess
import sys
from pathlib import Path

from . import conda
from .paths import CACHE, cached_folder

NODE = "nodejs=26"


def command(name: str, package: str) -> list[str]:
    """How to run a program of the package, as in `command("tsc", "typescript@5.9.3")`."""
    node = conda.program("node", NODE)

    def install(partial: Path) -> None:
        subprocess.run([node.with_name("npm"), "install", "--silent", "--no-audit", "--no-fund", "--ignore-scripts",
                        "--prefix", partial, package], stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True,
                       env={**os.environ, "PATH": f"{node.parent}:{os.environ['PATH']}"})

    folder = cached_folder(CACHE / "npm" / re.sub(r"[^\w.-]", "_", package), install)
    return [str(node), str((folder / "node_modules" / ".bin" / name).resolve())]
