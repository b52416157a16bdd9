"""Naming addresses in large debug files, against llvm-symbolizer and llvm-gsymutil."""

import statistics
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from bench.harness import SYMVAULT, Bench, Command, libc, libceph_common, vmlinux
from tests.support.symbolizers import (LLVM_SYMBOLIZER, address_lines, disagreements, functions, parse_chains,
                                       random_addresses, rust_program)

PACKAGES = ["llvm-19", "rustc"]

MANY = 100_000
AGREEMENT_PERCENT = 99.9
INDEX_MAGIC = b"SYMVINDX"


@dataclass(frozen=True)
class Row:
    """The least speed-ups over LLVM with an empty store and with an index, and the least saving of memory."""

    count: int
    empty: Optional[float] = None
    indexed: Optional[float] = None
    memory: Optional[float] = None
    mebibytes: Optional[float] = None  # the most memory


def check_agreement(bench: Bench, path: Path, addresses: list[int], answers: Path) -> None:
    found = disagreements(path, functions(path), addresses, parse_chains(answers.read_text()))
    bench.agreement(LLVM_SYMBOLIZER, len(addresses) - len(found), len(addresses), AGREEMENT_PERCENT)
    for kind, count in Counter(answer.kind for answer in found).most_common():
        example = next(answer.address for answer in found if answer.kind == kind)
        print(f"         {count} such as {example:#x}: {kind}")


def measure_file(bench: Bench, title: str, path: Path, *rows: Row) -> None:
    symbols = functions(path)
    with_index = {"SYMVAULT_STORE": str(bench.tmp / "indexed")}
    bench.run(SYMVAULT, "store", "add", path, env={**bench.env, **with_index})
    ours = [SYMVAULT, "addr2line", "-afi", "-e", path]
    for row in rows:
        bench.section(f"{title}, {row.count:,} address{'es' * (row.count > 1)}")
        addresses = random_addresses(symbols, row.count)
        queries = bench.tmp / "addresses"
        queries.write_text(address_lines(addresses))
        floor = (Command("reading or inflating the sections", [bench.tmp / "read_sections", path]) if row.count == MANY
                 else Command("starting symvault", [SYMVAULT, "--version"]))
        empty, indexed, peer, least = bench.measure(
            Command("symvault, empty store", ours, stdin=queries, prepare=bench.clear_store),
            Command("symvault, indexed", ours, stdin=queries, env=with_index),
            Command(LLVM_SYMBOLIZER, [LLVM_SYMBOLIZER, "--no-demangle", "-a", "-e", path], stdin=queries),
            floor, runs=5 if row.count == MANY else 15)
        bench.compare("LLVM with our store empty", empty, peer, wall=row.empty, memory=row.memory)
        bench.figure("peak memory with our store empty", empty.memory, " MiB", at_most=row.mebibytes)
        bench.compare("LLVM with our index", indexed, peer, wall=row.indexed)
        bench.figure(f"CPU time, empty store / {floor.label}", empty.cpu / least.cpu, "x")

        bench.clear_store()
        answers = bench.tmp / "answers"
        answers.write_bytes(bench.run(*ours, input=queries.read_bytes()).output)
        from_index = bench.run(*ours, input=queries.read_bytes(), env={**bench.env, **with_index}).output
        bench.check("the index gives the same answers", from_index == answers.read_bytes())
        if row.count == MANY:
            check_agreement(bench, path, addresses, answers)


def measure_few_and_again(bench: Bench, path: Path) -> None:
    ours = [SYMVAULT, "addr2line", "-afi", "-e", path]
    queries = bench.tmp / "addresses"
    addresses = random_addresses(functions(path), MANY)
    queries.write_text(address_lines(addresses))
    bench.section("libceph-common, single addresses with an empty store")
    many, *singles = bench.measure(
        Command(f"{MANY:,} addresses", ours, stdin=queries, prepare=bench.clear_store),
        *(Command(hex(address), [*ours, hex(address)], prepare=bench.clear_store) for address in addresses[:12]),
        runs=3)
    bench.figure(f"mean wall time, one / {MANY:,}", statistics.mean(cost.wall for cost in singles) / many.wall, "x",
                 at_most=1 / 3)

    bench.section("libceph-common, one lookup after another in one store")
    costs = bench.measure(*(Command(f"lookup {number}", ours, stdin=queries,
                                    prepare=None if number > 1 else bench.clear_store) for number in range(1, 5)),
                          runs=3)
    bench.figure("wall time, the slowest / the first", max(cost.wall for cost in costs) / costs[0].wall, "x",
                 at_most=1.5)


def stored_indexes(store: Path) -> list[Path]:
    def is_index(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(len(INDEX_MAGIC)) == INDEX_MAGIC

    return [path for path in store.rglob("*") if path.is_file() and is_index(path)]


def measure_building(bench: Bench, path: Path) -> None:
    bench.section("vmlinux, adding it to an empty store")
    converted, copy = bench.tmp / "vmlinux.gsym", bench.tmp / "copy"
    ours, copying, syncing, peer = bench.measure(
        Command("symvault store add", [SYMVAULT, "store", "add", path], prepare=bench.clear_store),
        Command("cp", ["cp", path, copy], prepare=lambda: copy.unlink(missing_ok=True)),
        Command("cp and sync", ["sh", "-c", 'cp "$0" "$1" && sync "$1"', path, copy],
                prepare=lambda: copy.unlink(missing_ok=True)),
        Command("llvm-gsymutil-19 --convert", ["llvm-gsymutil-19", "--quiet", "--convert", path, "-o", converted]))
    bench.figure("wall time, llvm-gsymutil-19 / symvault less cp", peer.wall / (ours.wall - copying.wall), "x",
                 at_least=4)
    bench.figure("wall time, symvault / cp and sync", ours.wall / syncing.wall, "x")
    size = max(index.stat().st_size for index in stored_indexes(bench.store))
    bench.figure("size of the index", size / 2**20, " MiB")
    bench.figure("size, symvault / llvm-gsymutil-19", size / converted.stat().st_size, "x", at_most=2)


def run(bench: Bench) -> None:
    bench.run("cc", "-O2", "-o", "read_sections", Path(__file__).with_name("read_sections.c"), "-ldeflate")
    measure_file(bench, "vmlinux", vmlinux(), Row(1, 35, 30), Row(1000, 26, 100), Row(MANY, 30, 90, memory=6))
    measure_file(bench, "libc, compressed", libc().debug_file, Row(MANY, 17, 10))
    measure_file(bench, "libceph-common, compressed C++", libceph_common().debug_file, Row(MANY, 15, 15, mebibytes=200))
    measure_few_and_again(bench, libceph_common().debug_file)
    measure_file(bench, "a Rust program", rust_program(), Row(MANY))
    measure_building(bench, vmlinux())
