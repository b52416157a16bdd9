"""Makes core dumps of the tests' own programs, and asks gdb for their stacks."""

import json
import struct
import unittest
from pathlib import Path

from .process import run

PT_LOAD, PT_NOTE, PAGE = 1, 4, 4096

_GDB_SCRIPT = """
import json
stacks = {}
for thread in gdb.selected_inferior().threads():
    thread.switch()
    frames = stacks[thread.ptid[1]] = []
    frame = gdb.newest_frame()
    while frame:
        # gdb works out callers that left by a jump, which are not on the stack.
        if frame.type() != gdb.TAILCALL_FRAME:
            place = frame.find_sal()
            frames.append([frame.pc(), frame.name(), place.symtab and place.symtab.filename, place.line])
        frame = frame.older()
print("STACKS", json.dumps(stacks))
"""


def dump_by_kernel(folder: Path, *command: object, limit: str = "unlimited", contents: str = "0x33",
                   **options: object) -> Path:
    """Runs a command that dies, and gives its core. `limit` is in bytes, and `contents` is a coredump_filter."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
    if not pattern.startswith("core") or "/" in pattern:
        raise unittest.SkipTest("needs a kernel.core_pattern that writes to the working folder")
    place = folder / "dumping"
    place.mkdir()
    run("sh", "-c", f'echo {contents} > /proc/self/coredump_filter && exec prlimit --core={limit} "$@"', "sh",
        *command, cwd=place, status=None, **options)
    [core] = place.glob("core*")
    core = core.replace(folder / "core")
    place.rmdir()
    return core


def dump_by_gdb(folder: Path, *command: object) -> Path:
    """Runs a command up to its first signal, and gives the core that gdb then writes."""
    run("gdb", "-nx", "-batch", "-readnever", "-ex", "run", "-ex", "generate-core-file core", "--args", *command,
        cwd=folder)
    return folder / "core"


def stacks_by_gdb(program: Path, core: Path) -> dict[int, list[tuple[int, str, str, int]]]:
    """Each thread's frames, inlined ones too, as address, function, file and line."""
    script = core.with_name("stacks.py")
    script.write_text(_GDB_SCRIPT)
    output = run("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex", "set auto-load off",
                 "-ex", "set backtrace past-main", "-ex", "set backtrace past-entry", "-x", script, program,
                 core).stdout
    stacks = json.loads(output.split("STACKS")[1])
    return {int(tid): [tuple(frame) for frame in frames] for tid, frames in stacks.items()}


def segments(elf: bytes) -> list[tuple[int, ...]]:
    """The type, flags, offset, address, physical address, file size, memory size and alignment of each."""
    [start], [count] = struct.unpack_from("<Q", elf, 32), struct.unpack_from("<H", elf, 56)
    return [struct.unpack_from("<IIQQQQQQ", elf, start + 56 * i) for i in range(count)]


def note(kind: int, data: bytes, owner: bytes = b"CORE") -> bytes:
    name = owner + bytes(4 - len(owner) % 4)
    return struct.pack("<III", len(owner) + 1, len(data), kind) + name + data + bytes(-len(data) % 4)


def made_core(machine: int, notes: bytes, regions: list[tuple[int, int, int, bytes]]) -> bytes:
    """Each region is its address, size, flags and dumped bytes."""
    count = len(regions) + 1
    header = b"\x7fELF\2\1\1" + bytes(9) + struct.pack("<HHIQQQIHHHHHH", 4, machine, 1, 0, 64, 0, 0, 64, 56, count, 0,
                                                       0, 0)
    start, body = 64 + 56 * count, notes
    header += struct.pack("<IIQQQQQQ", PT_NOTE, 0, start, 0, 0, len(notes), 0, 4)
    for address, size, flags, data in regions:
        header += struct.pack("<IIQQQQQQ", PT_LOAD, flags, start + len(body), address, 0, len(data), size, 1)
        body += data
    return header + body
