"""A large compressed .debug_info is read as a stream. The answers are those of the same file, uncompressed."""

import re

from tests.support import TestCase, needs_tools
from tests.support.symbolizers import address_lines, functions, libc_debug_file, random_addresses

UNIT = """
{types}
static inline __attribute__((always_inline)) int i{n}(int x) {{ return x * {n} + (x >> 3); }}
int shared(int);
int f{n}(int x) {{ return i{n}(x) ^ shared(x); }}
"""
UNITS = 6


@needs_tools("objcopy")
class CompressedUnits(TestCase):
    def ask(self, file, addresses):
        return self.symvault("addr2line", "-afi", "-e", file, input=address_lines(addresses),
                             env={"SYMVAULT_STORE": "/dev/null/none"})

    def assert_as_uncompressed(self, file, count):
        self.command("objcopy", "--decompress-debug-sections", file, "plain")
        addresses = random_addresses(functions(self.tmp / "plain"), count)
        for method in ("zlib", "zstd"):
            self.command("objcopy", f"--compress-debug-sections={method}", "plain", method)
        for asked in (addresses, addresses[:1], addresses[1:2], [min(addresses)], [max(addresses)]):
            truth = self.ask("plain", asked).stdout
            for method in ("zlib", "zstd"):
                result = self.ask(method, asked)
                self.assertTrue((result.stdout, result.stderr) == (truth, ""), f"{method}, {len(asked)} addresses")
        return self.ask("plain", addresses).stdout

    def library(self, *last_unit):
        """Its short names stand in the units themselves, which the stream overwrites."""
        types = "".join(f"struct s{i} {{ int a, b, c, d; }};" for i in range(5000))
        for n in range(UNITS):
            (self.tmp / f"{n}.c").write_text(UNIT.format(types=types, n=n))
            command = last_unit if n == UNITS - 1 and last_unit else ["gcc"]
            self.command(*command, "-O2", "-g", "-fPIC", "-fno-eliminate-unused-debug-types", "-c", f"{n}.c")
        self.command("gcc", "-shared", "-nostdlib", *(f"{n}.o" for n in range(UNITS)), "-o", "library")
        return self.tmp / "library"

    def assert_every_unit_answers(self, library):
        answers = self.assert_as_uncompressed(library, 500)
        self.assertEqual(set(re.findall(r"(?m)^i(\d)\n.*/\1\.c:3", answers)), set(map(str, range(UNITS))))

    def test_libc(self):
        self.assertGreater(self.assert_as_uncompressed(libc_debug_file(), 3000).count(".c:"), 2000)

    def test_names_outlive_their_units(self):
        self.assert_every_unit_answers(self.library())

    def test_a_unit_that_debug_aranges_leaves_out(self):
        self.assert_every_unit_answers(self.library("clang"))

    def test_a_late_unit_that_refers_to_another(self):
        self.assert_every_unit_answers(self.library("gcc", "-flto"))

    def test_a_wrong_checksum_takes_back_every_line(self):
        self.command("objcopy", "--compress-debug-sections=zlib", self.library(), "packed")
        header = re.search(r"\.debug_info +\w+ +\w+ (\w+) (\w+)", self.command("readelf", "-SW", "packed").stdout)
        data = bytearray((self.tmp / "packed").read_bytes())
        data[int(header[1], 16) + int(header[2], 16) - 1] ^= 1
        (self.tmp / "damaged").write_bytes(data)
        result = self.ask("damaged", [symbol.start for symbol in functions(self.tmp / "library")])
        self.assertIn("section .debug_info: its compressed data is cut or damaged", result.stderr)
        self.assertEqual(re.findall(r"(?m)^f\d$", result.stdout), [f"f{n}" for n in range(UNITS)])
        self.assertNotRegex(result.stdout, r"\.c:\d")
