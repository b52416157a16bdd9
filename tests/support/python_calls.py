"""Judges the stacks of tests/programs/python/calls.py by its source and its log."""

import ast
import re
from pathlib import Path
from typing import Any, Optional, Sequence

from .case import Tally
from .paths import PROGRAMS
from .programs import compile_program

SCRIPT = PROGRAMS / "python/calls.py"
MODES = ["alternate", "recurse", "generate", "coroutines", "threads", "forks", "make", "größe"]
DEPTH = 150
_TEXT = SCRIPT.read_text(encoding="utf-8")
_LINES = ["", *_TEXT.splitlines()]
_EXTENTS = {node.name: range(node.lineno, node.end_lineno + 1) for node in ast.walk(ast.parse(_TEXT))
            if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef))}


def library() -> Path:
    return compile_program("python/spin.c", flags=["-O2", "-g", "-shared", "-fPIC"], name="libspin.so")


def python_frames(sample):
    """Innermost first."""
    return [entry["frames"][0] for entry in sample["stack"] if entry.get("language") == "python"]


def fault_in(frames: Sequence[tuple[str, str, int]]) -> Optional[str]:
    """Frames are a name, a file and a line, and innermost first. None if the source allows that stack."""
    for index, (name, file, line) in enumerate(frames):
        if not file.endswith("calls.py"):
            continue
        if line and name in _EXTENTS and line not in _EXTENTS[name]:
            return f"{name} has no line {line}"
        callee, callee_file, _ = frames[index - 1] if index else ("", "", 0)
        is_ours = callee_file.endswith("calls.py") or callee.startswith(("made_", "spin_"))
        if is_ours and not _LINES[line].endswith("# any") and re.sub(r"\d{6}$", "", callee) not in _LINES[line]:
            return f"{name}:{line} does not call {callee}"
    names = [name for name, _, _ in frames]
    if "bottom" in names and "recurse" in names and names.count("descend") != DEPTH:
        return f"{names.count('descend')} levels"
    return None


def _fault_in_sample(sample, log):
    frames = [(frame["function"].rpartition(".")[2], frame["file"], frame.get("line", 0))
              for frame in python_frames(sample)]
    for name, _, _ in frames:
        if name.startswith("made_"):
            start, end = log["made"][int(name[len("made_"):])]
            if not start <= float(sample["time"]) <= end:
                return "a made function at another time"
    native = [entry["symbol"] for entry in sample["stack"] if entry.get("symbol", "").startswith("spin_")]
    return fault_in([*[(name, "", 0) for name in native], *frames])


def judge(samples: Sequence[dict[str, Any]], log: dict[str, Any]) -> Tally:
    """A stack is right if it has all its Python frames, and can exist. Only the time in main() counts."""
    tally = Tally()
    for sample in samples:
        if not log["start"] <= float(sample["time"]) <= log["end"]:
            continue
        frames = python_frames(sample)
        is_whole = frames and frames[-1]["function"].endswith(("<module>", "_bootstrap")) and all(
            entry["frames"] for entry in sample["stack"] if entry.get("object") == "[python]")
        tally.add(frames and _fault_in_sample(sample, log) or ("right" if is_whole else None), "right")
    return tally
