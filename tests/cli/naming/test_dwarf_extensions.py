"""LLVM's extensions are read, and what is unknown gives no line at all."""

import itertools
import re
import struct

from tests.cli.naming.test_dwarf_forms import LINKERS, FormsCase
from tests.support import needs_tools
from tests.support.symbolizers import parse_chains

CLANG = "clang-19"
ADDRX_OFFSET = ("-mllvm", "-minimize-addr-in-v5=Form")
CREL = "-Wa,--crel,--allow-experimental-crel"
TARGETS = ("x86_64", "i386", "aarch64", "arm", "riscv64", "powerpc64", "s390x", "loongarch64")
SOURCE = """
volatile int sink;
__thread int local;
static inline void store(int value) { sink = value * 3; }
static inline void twice(int value) {
    store(value);
    store(value + sink);
}
void first(int count) {
    twice(count);
    twice(sink);
}
"""


@needs_tools(CLANG)
class Extensions(FormsCase):
    def unlinked(self, *flags):
        folder = self.temp_dir()
        self.command(CLANG, "-O2", "-g", "-fdebug-compilation-dir=/src", *flags, "-xc", "-c", "-", "-o", "unit.o",
                     input=SOURCE, cwd=folder)
        return folder / "unit.o"

    def section(self, path, name):
        """Its offset and size, and the offset of its header."""
        table = self.command("readelf", "-hSW", path).stdout
        number, offset, size = re.search(rf"(\d+)\] {name} .*? 0{{16}} (\w+) (\w+)", table).groups()
        headers = int(re.search(r"Start of section headers: +(\d+)", table)[1])
        return int(offset, 16), int(size, 16), headers + 64 * int(number)

    def patch(self, path, offset, data):
        with open(path, "r+b") as file:
            file.seek(offset)
            file.write(data)

    def assert_no_lines(self, path, *words):
        result = self.run_addr2line(path, self.every_address(path).values())
        self.assert_error(result, path, *words)
        self.assertEqual({frame.line for chain in parse_chains(result.stdout) for frame in chain[:1]}, {0})

    def test_addresses_with_an_offset(self):
        for flags in (["-fno-function-sections"], ["-gsplit-dwarf"]):
            with self.subTest(flags):
                program = self.build(CLANG, *ADDRX_OFFSET, *flags, sources=["main.c", "ring.c"])
                self.assert_same(program, self.assert_agrees_with_llvm(self.build(CLANG, sources=["main.c", "ring.c"])))

    def test_offsets_from_a_discarded_base_never_match(self):
        flags = ("-ffunction-sections", "-DWITH_UNUSED")
        for linker in LINKERS:
            with self.subTest(linker):
                options = {"link": [f"-fuse-ld={linker}", "-Wl,--gc-sections"], "sources": ["main.c", "ring.c"]}
                self.assert_same(self.build(CLANG, *flags, *ADDRX_OFFSET, **options),
                                 self.answers(self.build(CLANG, *flags, **options)))

    def test_compact_relocations(self):
        for target, version in itertools.product(TARGETS, (4, 5)):
            with self.subTest(target=target, version=version):
                flags = (f"--target={target}-linux-gnu", f"-gdwarf-{version}")
                # On the other machines, clang's driver does not pass the option on.
                compact = self.unlinked(*flags, "-Xclang", "--crel")
                self.assert_has_section(compact, ".crel.debug_info")
                self.assert_same(compact, self.assert_agrees_with_llvm(self.unlinked(*flags)))

    def test_an_unknown_form_gives_no_line(self):
        unit = self.unlinked(*ADDRX_OFFSET)
        offset, size, _ = self.section(unit, ".debug_abbrev")
        low_pc = b"\x11\x81\x40"  # DW_AT_low_pc, DW_FORM_LLVM_addrx_offset
        abbreviations = unit.read_bytes()[offset:offset + size]
        self.assertIn(low_pc, abbreviations)
        self.patch(unit, offset, abbreviations.replace(low_pc, b"\x11\xff\x40"))
        self.assert_no_lines(unit, "unknown form")

    def test_an_unknown_type_of_relocation_gives_no_line(self):
        for name in ("info", "line", "addr", "str_offsets"):
            with self.subTest(name):
                unit = self.unlinked()
                self.patch(unit, self.section(unit, f".rela.debug_{name}")[0] + 8, struct.pack("<I", 200))
                self.assert_no_lines(unit, f".debug_{name}", "relocation type 200")

    def test_an_unknown_kind_of_relocation_section_gives_no_line(self):
        unit = self.unlinked()
        self.patch(unit, self.section(unit, ".rela.debug_line")[2] + 4, struct.pack("<I", 0x60000002))
        self.assert_no_lines(unit, ".debug_line", "0x60000002")

    def test_cut_compact_relocations_give_no_line(self):
        unit = self.unlinked(CREL)
        _, size, header = self.section(unit, ".crel.debug_line")
        self.patch(unit, header + 32, struct.pack("<Q", size - 1))
        self.assert_no_lines(unit, ".debug_line", "cut")
