"""The include table: which folders of src/ each part of the tree may use."""

import os
import re
from fnmatch import fnmatch
from pathlib import Path
from typing import Optional

# Besides its own folder, base and the public headers. A sub-folder without a row is part of the folder above it.
MAY_INCLUDE = {
    "base": "",
    "model": "",
    "elf": "",
    "disasm": "",
    "capture": "model input",
    "identity": "model elf",
    "proc": "model identity elf kernel/live",
    "perf": "model proc kernel/live",
    "kernel": "model elf",
    "kernel/live": "model proc kernel",
    "kernel/watch": "model proc perf kernel kernel/live",
    "bpf": "proc",
    "timeline": "model",
    "stack": "model elf",
    "record": "model elf identity capture proc perf kernel kernel/live kernel/watch stack",
    "dwarf": "elf",
    "symbols": "model elf dwarf",
    "store": "model identity elf symbols",
    "input": "model identity elf capture perf kernel kernel/live",
    "kernel/names": "model identity elf kernel kernel/live store resolve profile",
    "resolve": "model identity proc bpf timeline symbols store input kernel/names",
    "profile": "model capture timeline profile/query stack resolve kernel/names",
    "profile/query": "model",
    "annotate": "model elf disasm kernel kernel/names timeline store symbols resolve profile/query",
    "output": "model profile/query",
    "kernel/export": "timeline input kernel kernel/live kernel/watch kernel/names resolve tools",
    "log": "elf symbols identity disasm perf kernel kernel/names store resolve output tools",
}
MAY_INCLUDE["tools"] = " ".join(MAY_INCLUDE)

# These keep the public API honest by doing real work through it alone.
PUBLIC_API_USERS = {"cli/commands/resolve*": "base output", "cli/*addr2line*": "base output", "examples/*": "",
                    "include/*": ""}

FOLDER_FILE_LIMIT = 28

_INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def _row_of(path: Path) -> str:
    """The innermost folder around a file of src/ that has a row."""
    for folder in path.relative_to("src").parents:
        if str(folder) in MAY_INCLUDE:
            return str(folder)
    raise KeyError(path)


def _allowed(path: Path) -> Optional[set[str]]:
    """None for a file that may include anything."""
    if path.parts[0] == "src" and len(path.parts) > 2:
        row = _row_of(path)
        return {"base", row, *MAY_INCLUDE[row].split()}
    return next((set(folders.split()) for glob, folders in PUBLIC_API_USERS.items() if fnmatch(str(path), glob)), None)


def _folder_of(header: str, includer: Path) -> Optional[str]:
    for start in (includer.parent, Path("src"), Path("cli"), Path()):
        found = Path(os.path.normpath(start / header))
        if found.is_file() and found.parts[0] == "src":
            return _row_of(found)
        if found.is_file() and found.parts[0] == "cli" and includer.parts[0] != "cli":
            return "cli"
    return None


def violations(path: Path) -> list[str]:
    """`path` is relative to the working directory, which is the top of the tree."""
    try:
        return _forbidden_includes(path)
    except KeyError as error:
        return [f"{error.args[0]}: its folder is not in the include table, in scripts/linting/includes.py"]


def _forbidden_includes(path: Path) -> list[str]:
    allowed = _allowed(path)
    if allowed is None:
        return []
    found = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        match = _INCLUDE.match(line)
        folder = _folder_of(match[1], path) if match else None
        if folder and folder not in allowed:
            found.append(f"{path}:{number}: may not include {folder}, only: {' '.join(sorted(allowed)) or 'include/'}")
    return found


def crowded_folders(files: list[Path]) -> list[str]:
    """A folder with many files of its own probably holds two jobs."""
    folders = sorted({path.parent for path in files if path.parts[0] in ("src", "cli")})
    counts = {folder: len(list(folder.glob("*.[ch]"))) for folder in folders}
    return [f"{folder}: has {count} source files; move a job of it into a sub-folder"
            for folder, count in counts.items() if count > FOLDER_FILE_LIMIT]
