"""The include table: which folders of src/ each part of the tree may use."""

import os
import re
from fnmatch import fnmatch
from pathlib import Path
from typing import Optional

# Besides its own folder, base and the public headers. A folder that is absent from the table is an error.
MAY_INCLUDE = {
    "base": "",
    "model": "",
    "elf": "",
    "archive": "",
    "perf": "model",
    "kernel": "model elf",
    "timeline": "model",
    "unwind": "model elf",
    "live": "model elf kernel",
    "record": "model archive perf live timeline unwind",
    "dwarf": "elf",
    "symbols": "model elf dwarf kernel",
    "store": "model elf symbols",
    "input": "model archive perf kernel",
    "resolve": "model elf archive perf kernel timeline unwind live dwarf symbols store input",
    "output": "model",
}
MAY_INCLUDE["tools"] = " ".join(MAY_INCLUDE)

# These keep the public API honest by doing real work through it alone.
PUBLIC_API_USERS = {"cli/resolve*": "base output", "cli/addr2line*": "base output", "examples/*": "", "include/*": ""}

_INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def _allowed(path: Path) -> Optional[set[str]]:
    """None for a file that may include anything."""
    if path.parts[0] == "src" and len(path.parts) > 2:
        return {"base", path.parts[1], *MAY_INCLUDE[path.parts[1]].split()}
    return next((set(folders.split()) for glob, folders in PUBLIC_API_USERS.items() if fnmatch(str(path), glob)), None)


def _folder_of(header: str, includer: Path) -> Optional[str]:
    for start in (includer.parent, Path("src"), Path()):
        found = Path(os.path.normpath(start / header))
        if found.is_file() and found.parts[0] == "src":
            return found.parts[1]
        if found.is_file() and found.parts[0] == "cli" and includer.parts[0] != "cli":
            return "cli"
    return None


def violations(path: Path) -> list[str]:
    """`path` is relative to the working directory, which is the top of the tree."""
    try:
        allowed = _allowed(path)
    except KeyError:
        return [f"{path}: its folder is not in the include table, in scripts/linting/includes.py"]
    if allowed is None:
        return []
    found = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        match = _INCLUDE.match(line)
        folder = _folder_of(match[1], path) if match else None
        if folder and folder not in allowed:
            found.append(f"{path}:{number}: may not include {folder}, only: {' '.join(sorted(allowed)) or 'include/'}")
    return found
