"""Comparing symvault's functions, lines and inline chains with llvm-symbolizer's, for tests and benchmarks."""

import bisect
import random
import re
import zlib
from pathlib import Path
from typing import Iterable, NamedTuple, Optional, Sequence

from .paths import BUILD, PROGRAMS, cached_folder
from .process import run

LLVM_SYMBOLIZER = "llvm-symbolizer-19"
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

    @property
    def kind(self) -> str:
        if self.ours[0].file is None and self.theirs[0].line == 0:
            return "no line is known, and LLVM shows the symbol table's file"
        if self.ours[:-1] == self.theirs[:-1] and self.ours[-1][1:] == self.theirs[-1][1:]:
            return "the outermost name is neither a symbol's nor DWARF's short one"
        return "other"


def rust_program() -> Path:
    """An optimized program that is linked with the standard library and its debug information."""
    source = PROGRAMS / "forms" / "words.rs"
    folder = BUILD / "test-programs" / f"rust-{zlib.crc32(source.read_bytes()):08x}"
    return cached_folder(folder, lambda partial: run("rustc", "-O", "-g", source, cwd=partial)) / source.stem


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


def llvm_chains(path: Path, addresses: Sequence[int], names: str = "linkage") -> list[Chain]:
    return parse_chains(run(LLVM_SYMBOLIZER, "--output-style=GNU", "--no-demangle", "--no-debuginfod", "-a",
                            f"--functions={names}", "-e", path, input=address_lines(addresses), timeout=600).stdout)


def _covering_names(symbols: Sequence[Function], address: int) -> set[str]:
    """With the name of the function from which the compiler made a symbol such as f.cold or f.isra.0."""
    end = bisect.bisect_right(symbols, address, key=lambda symbol: symbol.start)
    names = {symbol.name for symbol in symbols[max(end - 64, 0):end] if address < symbol.start + symbol.size}
    return names | {name.split(".")[0] for name in names}


def disagreements(path: Path, symbols: Sequence[Function], addresses: Sequence[int],
                  ours: Sequence[Chain]) -> list[Disagreement]:
    """The outermost name may be DWARF's or that of any symbol that covers the address. All else must be equal."""
    theirs = llvm_chains(path, addresses)
    assert len(ours) == len(theirs) == len(addresses), "an answer is missing"
    found, renamed = [], []
    for answer in map(Disagreement, addresses, ours, theirs):
        if answer.ours == answer.theirs:
            continue
        if answer.ours[:-1] != answer.theirs[:-1] or answer.ours[-1][1:] != answer.theirs[-1][1:]:
            found.append(answer)
        elif answer.ours[-1].function not in _covering_names(symbols, answer.address):
            renamed.append(answer)
    # Asked for linkage names, LLVM takes the outermost one from the symbol table. Short names are DWARF's own.
    short = llvm_chains(path, [answer.address for answer in renamed], "short") if renamed else []
    return found + [answer for answer, chain in zip(renamed, short)
                    if not chain[-1].function or answer.ours[-1].function != chain[-1].function]
