"""symvault lookup."""

import shutil

from tests.cli.kernel.test_kallsyms_files import BPF, CLEAN, MODULE, TEXT
from tests.support import TestCase, compile_program, small_kernel
from tests.support.small_kernel import NAMESAKES, line_of, x86_64_only


class Lookup(TestCase):
    def lookup(self, table, *names):
        (self.tmp / "kallsyms").write_text(table)
        return self.symvault("lookup", "--kallsyms", "kallsyms", "--format", "jsonl", *names).json

    def found(self, table, *names):
        return [(match.get("symbol"), int(match.get("address", "0"), 16)) for match in self.lookup(table, *names)]

    def test_name_is_not_taken_for_a_longer_one(self):
        self.assertEqual(self.lookup(CLEAN, "foo"), [{"name": "foo", "address": hex(TEXT + 0x200), "symbol": "foo",
                                                      "size": 0x100, "object": "[kernel]", "evidence": "given"}])
        self.assertEqual(self.lookup(CLEAN, "fo"), [{"name": "fo", "reason": "no-symbol"}])

    def test_renamed_function_is_found_unless_the_name_itself_exists(self):
        self.assertEqual(self.found(CLEAN, "helper"), [("helper.isra.49", TEXT + 0x300)])
        self.assertEqual(self.found(CLEAN.replace("isra.49", "llvm.123"), "helper"),
                         [("helper.llvm.123", TEXT + 0x300)])
        table = CLEAN + f"{TEXT + 0x380:x} t foo.cold\n"
        self.assertEqual(self.found(table, "foo"), [("foo", TEXT + 0x200)])
        self.assertEqual(self.found(table, "--variants", "foo"), [("foo", TEXT + 0x200), ("foo.cold", TEXT + 0x380)])

    def test_every_match_is_shown_and_a_size_picks_among_them(self):
        table = CLEAN + f"{TEXT + 0x3c0:x} t foo\n{MODULE + 0x60:x} t foo\t[drv]\n"
        self.assertEqual(self.found(table, "foo+16"),
                         [("foo", TEXT + 0x210), ("foo", TEXT + 0x3d0), ("foo", MODULE + 0x70)])
        self.assertEqual(self.found(table, "foo+0x10/0x40"), [("foo", TEXT + 0x3d0)])
        self.assertEqual(self.found(table, "foo+0x100"), [(None, 0)])
        self.assertEqual(self.found(table, "foo+0x10/0x20 [drv]", "foo [drv]", "foo [other]"),
                         [("foo", MODULE + 0x70), ("foo", MODULE + 0x60), (None, 0)])

    def test_bpf_programs_and_variables(self):
        self.assertEqual(self.found(CLEAN, "filter", "some_table", "__this_module"), [
            ("bpf_prog_0123456789abcdef_filter", BPF), ("some_table", TEXT + 0x1000),
            ("__this_module", MODULE + 0x1000)])

    def test_restricted_table_still_tells_what_exists(self):
        zeroed = "".join("0" * 16 + line[16:] for line in CLEAN.splitlines(keepends=True))
        self.assertEqual([(match.get("object"), match["reason"])
                          for match in self.lookup(zeroed, "foo", "drv_poll", "no")],
                         [("[kernel]", "restricted"), ("[drv]", "restricted"), (None, "no-symbol")])

    def test_text_keeps_a_hostile_name_as_text(self):
        (self.tmp / "kallsyms").write_text(CLEAN)
        self.assertEqual(self.symvault("lookup", "--kallsyms", "kallsyms", "foo+4", "\x1b[2J").lines,
                         [f"{TEXT + 0x204:#x} foo+0x4 size 0x100 in [kernel] (given)", r"?? \x1b[2J (no-symbol)"])

    def test_wrong_usage(self):
        for arguments in (["foo"], ["--kernel"], ["--kernel", "foo+0xzz"]):
            self.symvault("lookup", *arguments, status=2)

    @x86_64_only
    def test_namesakes_in_a_vmlinux_have_their_places(self):
        vmlinux = small_kernel.vmlinux()
        matches = self.symvault("lookup", "--vmlinux", vmlinux, "--format", "jsonl", "name_show").json
        self.assertEqual([(int(match["address"], 16), match["line"]) for match in matches],
                         list(zip((start for start, _ in small_kernel.functions(vmlinux, "name_show")), NAMESAKES)))

    @x86_64_only
    def test_file_and_capture_of_a_program_that_is_gone(self):
        program = shutil.copy(compile_program("backtraces.c"), self.tmp / "app")
        name = f"run+{small_kernel.return_offset(program, 'run') - 1}"
        in_file, = self.symvault("lookup", "-e", program, "--format", "jsonl", name).json
        self.assertEqual(in_file["line"], line_of("backtraces.c", "outer-call"))
        printed = self.symvault("record", "--no-samples", "--", program).lines
        program.unlink()
        recorded, = self.symvault("lookup", "--with", "capture.symv", "--format", "jsonl", name).json
        self.assertEqual(recorded["line"], in_file["line"])
        self.assertIn(f"[{int(recorded['address'], 16) + 1:#x}]", printed[1])
