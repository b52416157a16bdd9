"""Debian's libc and kernel, and a Rust program, against llvm-symbolizer; and the same answers by every route."""

import os
import unittest
from pathlib import Path

from tests.support import SOAK, TestCase, build_id, compile_program, debian, needs_tools
from tests.support.symbolizers import (LLVM_SYMBOLIZER, address_lines, disagreements, functions, parse_chains,
                                       random_addresses, rust_program)

INDEX_MAGIC = b"SYMVINDX"


def libc_debug_file():
    for library in Path("/lib").glob("*-linux-*/libc.so.6"):
        identity = build_id(library)
        debug_file = Path("/usr/lib/debug/.build-id", identity[:2], f"{identity[2:]}.debug")
        if debug_file.exists():
            return debug_file
    raise unittest.SkipTest("needs libc6-dbg")


@needs_tools(LLVM_SYMBOLIZER)
class Agreement(TestCase):
    def assert_agrees(self, path, count):
        symbols = functions(path)
        addresses = random_addresses(symbols, count)
        result = self.symvault("addr2line", "-afi", "-e", path, input=address_lines(addresses))
        ours = parse_chains(result.stdout)
        self.assertEqual(result.stderr, "")
        self.assertGreater(sum(len(chain) > 1 for chain in ours), count / 20)
        found = disagreements(path, symbols, addresses, ours)
        self.assertEqual([answer for answer in found if answer.kind == "other"][:3], [])
        self.assertLessEqual(len(found), count / 1000, found[:3])

    def test_libc(self):
        self.assert_agrees(libc_debug_file(), 100_000)

    def test_vmlinux(self):
        try:
            vmlinux = debian.vmlinux()
        except debian.Unavailable as reason:
            self.skipTest(str(reason))
        self.assert_agrees(vmlinux, 100_000 if SOAK else 20_000)

    @needs_tools("rustc")
    def test_rust(self):
        self.assert_agrees(rust_program(), 20_000)


class Index(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.libc = libc_debug_file()
        symbols = functions(cls.libc)
        edges = [symbol.start + offset for symbol in symbols[::8] for offset in (-1, 0, symbol.size)]
        cls.addresses = address_lines(random_addresses(symbols, 5000) + edges)
        cls.truth = cls.symvault("resolve", "--format", "jsonl", "-j", 1, "-e", cls.libc, input=cls.addresses).stdout

    def assert_same_answers(self, *options, **settings):
        result = self.symvault("resolve", "--format", "jsonl", "-e", self.libc, *options, input=self.addresses,
                               **settings)
        self.assertEqual(result.stderr, "")
        self.assertTrue(result.stdout == self.truth, "the answers differ")

    def indexes(self):
        return [path for path in self.store.rglob("*") if path.is_file() and path.read_bytes().startswith(INDEX_MAGIC)]

    def test_only_a_repeated_costly_lookup_builds_one(self):
        self.assert_same_answers("-j", 7)
        self.assertEqual(self.indexes(), [])
        self.assert_same_answers("-j", 2)
        [index] = self.indexes()
        built = index.stat().st_ino
        for threads in (1, 7):
            self.assert_same_answers("-j", threads)
        self.assertEqual(index.stat().st_ino, built)

    def test_small_lookups_never_build_one(self):
        program = compile_program("forms/main.c", "forms/ring.c")
        for _ in range(3):
            self.symvault("resolve", "-e", program, f"{functions(program)[0].start:#x}")
        self.assertEqual(self.indexes(), [])

    def test_a_bad_index_is_ignored_and_rebuilt(self):
        self.symvault("store", "add", compile_program("forms/main.c", "forms/ring.c"))
        foreign = self.indexes()[0].read_bytes()
        for _ in range(2):
            self.assert_same_answers()
        [index] = [path for path in self.indexes() if path.read_bytes() != foreign][-1:]
        good = index.read_bytes()
        middle = len(good) // 2
        for fault, contents in (("empty", b""), ("cut", good[:middle]), ("foreign", foreign),
                                ("another version", good[:8] + b"\xff" + good[9:]),
                                ("one bit", good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1:])):
            with self.subTest(fault):
                os.unlink(index)
                index.write_bytes(contents)
                self.assert_same_answers()
                self.assertTrue(index.read_bytes() == good, "it was not rebuilt")

    def test_a_store_that_cannot_be_written_only_costs_speed(self):
        (self.tmp / "file").touch()
        for _ in range(2):
            self.assert_same_answers(env={"SYMVAULT_STORE": self.tmp / "file" / "store"})
