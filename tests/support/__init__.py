"""What the command-line and guest tests share. docs/testing.md is the guide."""

from .case import SOAK, Tally, TestCase, needs_root, needs_tools, soak_only
from .data import shared_data
from .paths import BUILD, PROGRAMS, ROOT, SYMVAULT
from .process import Result, json_lines, run
from .programs import build_id, compile_program

__all__ = [
    "BUILD", "PROGRAMS", "ROOT", "SOAK", "SYMVAULT", "Result", "Tally", "TestCase", "build_id", "compile_program",
    "json_lines", "needs_root", "needs_tools", "run", "shared_data", "soak_only",
]
