"""Kernel files, read and written without the code under test."""

import re
import struct
from dataclasses import dataclass
from pathlib import Path

from .guest import Scenario, run_scenario
from .process import run

PAGE = 4096
PT_LOAD, PT_NOTE = 1, 4
PN_XNUM = 0xffff


@dataclass(frozen=True)
class Symbol:
    address: int
    type: str
    name: str
    owner: str


def read_kallsyms(path):
    lines = (line.split() for line in Path(path).read_text().splitlines())
    return [Symbol(int(words[0], 16), words[1], words[2], words[3][1:-1] if words[3:] else "") for words in lines]


def guest_kallsyms(kernel: str, out: Path) -> Path:
    """Boots the kernel, loads a module, and saves its table."""
    scenario = Scenario("modprobe overlay; cat /proc/kallsyms >kallsyms", modules=["overlay"])
    return run_scenario(scenario, kernel, out).out / "kallsyms"


def addresses_by_name(path: Path) -> dict[str, int]:
    return {symbol.name: symbol.address for symbol in read_kallsyms(path)}


def read_modules(path):
    """Each module's base."""
    return {words[0]: int(words[5], 16) for words in map(str.split, Path(path).read_text().splitlines())}


@dataclass(frozen=True)
class Segment:
    address: int
    size: int
    offset: int


class Core:
    """An ELF core, as readelf lists it."""

    def __init__(self, path):
        self.path = Path(path)
        rows = re.findall(r"^ +LOAD +(0x\w+) (0x\w+) 0x\w+ (0x\w+)", run("readelf", "-lW", path).stdout, re.MULTILINE)
        self.segments = [Segment(int(address, 16), int(size, 16), int(offset, 16)) for offset, address, size in rows]

    def read(self, address, size):
        """None unless one segment holds the whole range."""
        for segment in self.segments:
            if segment.address <= address and address + size <= segment.address + segment.size:
                with open(self.path, "rb") as file:
                    file.seek(segment.offset + address - segment.address)
                    return file.read(size)
        return None


def core_headers(segments, bits=64, order="<", machine=62):
    """The ELF header and program headers of a core with these segments."""
    extended = len(segments) >= PN_XNUM
    word, header_size, entry_size, section_size = ("Q", 64, 56, 64) if bits == 64 else ("I", 52, 32, 40)
    ident = b"\x7fELF" + bytes([bits // 32, 1 if order == "<" else 2, 1]) + bytes(9)
    parts = [ident, struct.pack(f"{order}HHI3{word}I6H", 4, machine, 1, 0, header_size + extended * section_size,
                                extended * header_size, 0, header_size, entry_size, min(len(segments), PN_XNUM),
                                section_size, extended, 0)]
    if extended:
        parts.append(struct.pack(f"{order}II4{word}II2{word}", 0, 0, 0, 0, 0, 0, 0, len(segments), 0, 0))
    for s in segments:
        parts.append(struct.pack(order + "II6Q", PT_LOAD, 7, s.offset, s.address, 0, s.size, s.size, PAGE) if bits == 64
                     else struct.pack(order + "8I", PT_LOAD, s.offset, s.address, 0, s.size, s.size, 7, PAGE))
    return b"".join(parts)


def pattern(offset, size):
    """Bytes that tell where in a file they were: each eight hold their own offset."""
    first = offset // 8 * 8
    words = range(first, offset + size + 8, 8)
    return struct.pack(f"<{len(words)}Q", *words)[offset - first:][:size]


def write_sparse(path, headers, filled):
    """Writes the headers, and the pattern over each (offset, size)."""
    with open(path, "wb") as file:
        file.write(headers)
        for offset, size in filled:
            file.seek(offset)
            file.write(pattern(offset, size))


def section_bytes(path, name):
    """Where a section is in its file, and its bytes."""
    listing = run("readelf", "-SW", path).stdout
    offset, size = (int(field, 16)
                    for field in re.search(rf"\] {re.escape(name)} +\w+ +\w+ (\w+) (\w+)", listing).groups())
    return offset, Path(path).read_bytes()[offset:offset + size]
