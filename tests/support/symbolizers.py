"""Comparing symvault's functions, lines and inline chains with llvm-symbolizer's, for tests and benchmarks."""

import bisect
import random
import re
import shutil
import tempfile
import unittest
import zlib
from pathlib import Path
from typing import Iterable, NamedTuple, Optional, Sequence

from .paths import BUILD, PROGRAMS, cached_folder
from .process import run

LLVM_SYMBOLIZER = "llvm-symbolizer-19"
_VARIANT = re.compile(r"(\.(cold|constprop|isra|llvm|lto_priv|part|\d+))+$")
_LINELESS_START = 64
_PLACE = re.compile(r"(.*):(\d+|\?)(?: \(discriminator \d+\))?")


class Function(NamedTuple):
    start: int
    size: int
    name: str


class Frame(NamedTuple):
    function: Optional[str]
    file: Optional[str]
    line: int


Chain = tuple[Frame, ...]


class Disagreement(NamedTuple):
    address: int
    ours: Chain
    theirs: Chain
    offset: int  # in its function

    @property
    def kind(self) -> str:
        if self.ours[0].file is None and self.theirs[0].line == 0:
            return "no line is known, and LLVM shows the symbol table's file"
        if self.ours[0].line == 0 and self.offset < _LINELESS_START and len(self.ours) == len(self.theirs):
            return "a function starts without a line, and LLVM repeats the one before"
        if self.ours[:-1] == self.theirs[:-1] and self.ours[-1][1:] == self.theirs[-1][1:]:
            return "the outermost name is neither a symbol's nor DWARF's"
        return "other"


def rust_program() -> Path:
    """An optimized program that is linked with the standard library and its debug information."""
    source = PROGRAMS / "forms" / "words.rs"
    folder = BUILD / "test-programs" / f"rust-{zlib.crc32(source.read_bytes()):08x}"
    return cached_folder(folder, lambda partial: run("rustc", "-O", "-g", source, cwd=partial)) / source.stem


def libc_debug_file() -> Path:
    for library in Path("/lib").glob("*-linux-*/libc.so.6"):
        identity = re.findall(r"Build ID: (\w+)", run("readelf", "-n", library).stdout)[0]
        debug_file = Path("/usr/lib/debug/.build-id", identity[:2], f"{identity[2:]}.debug")
        if debug_file.exists():
            return debug_file
    raise unittest.SkipTest("needs libc6-dbg")


def functions(path: Path) -> list[Function]:
    """The defined function symbols that have a size, by address, according to readelf."""
    listing = run("readelf", "-hsW", path, status=None)
    mask = ~1 if re.search(r"Machine: +ARM$", listing.stdout, re.MULTILINE) else ~0  # the low bit selects Thumb
    rows = (line.split() for line in listing.lines)
    return sorted({Function(int(row[1], 16) & mask, int(row[2], 0), row[7].split("@")[0]) for row in rows
                   if len(row) > 7 and row[3] in ("FUNC", "IFUNC") and row[2] != "0" and row[6] != "UND"})


def random_addresses(symbols: Sequence[Function], count: int) -> list[int]:
    """Always the same ones. Every byte of every function is as likely as any other."""
    generator = random.Random(count)
    extents = sorted({(symbol.start, symbol.size) for symbol in symbols})
    chosen = generator.choices(extents, [size for _, size in extents], k=count)
    return [start + generator.randrange(size) for start, size in chosen]


def address_lines(addresses: Iterable[int]) -> str:
    return "".join(f"{address:#x}\n" for address in addresses)


def parse_chains(text: str) -> list[Chain]:
    """Reads the output of addr2line -afi."""
    chains: list[list[Frame]] = []
    lines = iter(text.splitlines())
    for line in lines:
        if line.startswith("0x"):
            chains.append([])
            continue
        place = _PLACE.fullmatch(next(lines))
        assert place, f"no place follows {line}"
        chains[-1].append(Frame(None if line == "??" else line, None if place[1] == "??" else place[1],
                                0 if place[2] == "?" else int(place[2])))
    return [tuple(chain) for chain in chains]


def llvm_chains(path: Path, addresses: Sequence[int], symbolizer: Sequence[object] = (LLVM_SYMBOLIZER,)) -> list[Chain]:
    return parse_chains(run(*symbolizer, "--output-style=GNU", "--no-demangle", "--no-debuginfod", "-a",
                            "-e", path, input=address_lines(addresses), timeout=600).stdout)


def _covering_names(symbols: Sequence[Function], address: int) -> set[str]:
    """With the name of the function from which the compiler made a symbol such as f.cold or f.isra.0."""
    end = bisect.bisect_right(symbols, address, key=lambda symbol: symbol.start)
    names = {symbol.name for symbol in symbols[max(end - 64, 0):end] if address < symbol.start + symbol.size}
    return names | {_VARIANT.sub("", name) for name in names}


def _without_symbols(path: Path, folder: Path) -> Path:
    """LLVM takes the outermost name from a symbol table. In a copy whose tables have no type, it takes DWARF's."""
    copy = Path(shutil.copyfile(path, folder / "copy"))
    listing = run("readelf", "-hSW", path, status=None).stdout
    start, size = (int(re.findall(rf"{field} of section headers: +(\d+)", listing)[0]) for field in ("Start", "Size"))
    with copy.open("r+b") as file:
        for number in re.findall(r"\[ *(\d+)\] \S+ +(?:SYMTAB|DYNSYM) ", listing):
            file.seek(start + int(number) * size + 4)  # sh_type
            file.write(bytes(4))
    return copy


def disagreements(path: Path, symbols: Sequence[Function], addresses: Sequence[int],
                  ours: Sequence[Chain], symbolizer: Sequence[object] = (LLVM_SYMBOLIZER,)) -> list[Disagreement]:
    """The outermost name may be DWARF's or that of any symbol that covers the address. All else must be equal."""
    theirs = llvm_chains(path, addresses, symbolizer)
    assert len(ours) == len(theirs) == len(addresses), "an answer is missing"
    found, renamed = [], []
    for address, our_chain, their_chain in zip(addresses, ours, theirs):
        if our_chain == their_chain:
            continue
        symbol = symbols[bisect.bisect_right(symbols, address, key=lambda symbol: symbol.start) - 1]
        answer = Disagreement(address, our_chain, their_chain, address - symbol.start)
        if answer.ours[:-1] != answer.theirs[:-1] or answer.ours[-1][1:] != answer.theirs[-1][1:]:
            found.append(answer)
        elif answer.ours[-1].function not in _covering_names(symbols, answer.address):
            renamed.append(answer)
    if not renamed:
        return found
    with tempfile.TemporaryDirectory() as folder:
        described = llvm_chains(_without_symbols(path, Path(folder)), [answer.address for answer in renamed],
                                symbolizer)
    return found + [answer for answer, chain in zip(renamed, described)
                    if not chain[-1].function or answer.ours[-1].function != chain[-1].function]
