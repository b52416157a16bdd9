"""Instructions as objdump has them, with the shares of report --lines."""

import random
import re
import struct
from collections import Counter
from pathlib import Path

from tests.cli.annotate.annotation_case import AnnotationCase, lines_of, objdump
from tests.support import build_id, compile_program, debian, needs_tools, run, small_kernel
from tests.support.case import SOAK
from tests.support.kernel_files import PAGE, Segment, core_headers
from tests.support.made_profile import LOAD_ADDRESS, MadeProfile, symbol_addresses
from tests.support.recording import RecordingCase
from tests.support.small_kernel import line_of, x86_64_only

LIBC = Path("/usr/lib/x86_64-linux-gnu/libc.so.6")


def listed(rows):
    return [(int(row["address"], 16), row["bytes"]) for row in rows]


def sized_functions(path):
    """The start and size of each function that has a name of its own."""
    rows = [row for row in map(str.split, run("nm", "-S", "--defined-only", path).lines)
            if len(row) == 4 and row[2] in "tTW"]
    uses = Counter(row[3] for row in rows)
    return {name: (int(start, 16), int(size, 16)) for start, size, _, name in rows if uses[name] == 1}


@x86_64_only
@needs_tools("objdump")
class Programs(AnnotationCase, RecordingCase):
    def test_shares_equal_those_of_report_after_the_program_is_deleted(self):
        self.build()
        self.record("--", self.program)
        self.program.unlink()
        report = self.symvault("report", "--lines").stdout
        for function, least in ("crunch", 2), ("mix", 1):
            rows = re.findall(rf"^ *([\d.]+)% +([\d.]+)% .* {function}(?: \(inlined\))?  \S+:(\d+)$", report, re.M)
            expected = {int(line): (own, total) for own, total, line in rows}
            self.assertGreaterEqual(len(expected), least)
            for view in [], ["--asm"]:
                text = self.annotate(function, *view).stdout
                shown = re.findall(r"^ {0,2}([\d.]+)% +([\d.]+)% +(\d+)", text, re.M)
                self.assertEqual(sorted((int(line), (own, total)) for own, total, line in shown),
                                 sorted(expected.items()))

    def test_each_instruction_has_its_samples_line_and_target(self):
        self.build()
        instructions = self.sample_each_instruction()
        rows = self.annotate("perf.data", "crunch", "--format", "jsonl").json
        self.assertEqual(listed(rows), [instruction[:2] for instruction in instructions])
        self.assertEqual([(row["samples"], row["period"]) for row in rows],
                         [(count, 1000 * count) for count in range(1, len(rows) + 1)])
        places = run("addr2line", "-e", self.program, *(row["address"] for row in rows)).lines
        self.assertEqual([f"{row['file']}:{row['line']}" for row in rows], [place.split()[0] for place in places])
        targets = [re.search(r"<(.*)>|$", instruction.text)[1] for instruction in instructions]
        self.assertEqual([row.get("target") for row in rows], targets)
        self.assertIn("rand@plt", targets)

        text = self.annotate("crunch", "--asm").stdout
        jumped_to = {hex(instructions[0].address + int(target.partition("+")[2], 16))[2:]
                     for target in targets if target and target.startswith("crunch+")}
        self.assertEqual(set(re.findall(r"> (\w+):", text)), jumped_to)
        self.assertIn(f"inlined mix at annotated.c:{line_of('annotated.c', 'mixes')}", text)

    def test_a_call_through_the_table_of_addresses_is_named(self):
        self.build("gcc", "-fno-plt")
        self.sample_each_instruction()
        self.assertRegex(self.annotate("crunch", "--asm").stdout, r"call .*rip.* <rand>")

    def test_a_stripped_function_has_instructions_and_no_lines(self):
        self.build()
        instructions = self.sample_each_instruction()
        self.command("strip", self.program)
        label = f"[annotated+{instructions[0].address:#x}: no-symbol]"
        rows = self.annotate(label, "--format", "jsonl").json
        self.assertEqual(listed(rows), [instruction[:2] for instruction in instructions])
        self.assertIn("# No lines: they need debug information", self.annotate(label).stdout)

    def test_a_rebuilt_program_gives_no_bytes(self):
        self.build()
        self.sample_each_instruction()
        self.command("gcc", "-O1", "-g", self.source, "-o", self.program)
        self.assertIn("no sample has a function named crunch", self.annotate("crunch", "--asm", status=1).stderr)

    def test_bytes_that_do_not_decode_are_shown_as_bytes(self):
        self.program = self.tmp / "odd"
        self.command("gcc", "-xassembler", "-", "-shared", "-nostdlib", "-Wl,--build-id", "-o", self.program,
                     input=".type odd, @function\nodd: nop\n.byte 0x06\nret\n.byte 0xe8, 1\n.size odd, .-odd\n")
        made = MadeProfile()
        made.map_file(self.program)
        made.sample([LOAD_ADDRESS + symbol_addresses(self.program)["odd"]])
        rows = self.annotate(made.write(self.tmp / "perf.data"), "odd", "--format", "jsonl").json
        self.assertEqual([row["instruction"] for row in rows], ["nop", ".byte 0x06", "ret", ".byte 0xe8", ".byte 0x01"])

    def test_a_name_that_fits_several_functions_lists_them(self):
        self.build()
        other = self.tmp / "other"
        self.command("gcc", "-O1", "-g", self.source, "-o", other)
        made = MadeProfile()
        for base, program in (LOAD_ADDRESS, self.program), (2 * LOAD_ADDRESS, other):
            made.map_file(program, base)
            made.sample([base + symbol_addresses(program)["crunch"]], count=base // LOAD_ADDRESS)
        made.write(self.tmp / "perf.data")
        self.assert_error(self.annotate("crunch", status=1), f"'crunch@{self.program}'", f"'crunch@{other}'")
        self.assertIn(f"crunch in {other}: 66.67% self", self.annotate("crunch@other").stdout)
        self.assert_error(self.annotate("crun", status=1), "near names are crunch")
        self.assert_error(self.annotate(status=2), "name a function")
        self.assert_error(self.annotate("crunch", "--source-dir", "nowhere", status=2), "nowhere")

    def test_a_function_without_samples_is_shown_as_that(self):
        self.build()
        self.sample_each_instruction()
        text = self.annotate("main").stdout
        self.assertIn(f"main in {self.program}: no samples", text)
        self.assertIn("return crunch(", "".join(line.text for line in lines_of(text).values()))

    def test_generated_code_comes_from_its_jitdump(self):
        log = self.record("-F", "2000", "--", compile_program("symbols/jit.c"), "jitdump").lines[0]
        dump = (self.tmp / log).read_bytes()
        (self.tmp / log).unlink()
        rows = self.annotate("first", "--format", "jsonl").json
        code = bytes.fromhex("".join(row["bytes"] for row in rows))
        self.assertIn(struct.pack("<Q", len(code)), dump)
        self.assertIn(b"first\0" + code, dump)
        self.assertGreater(sum(row["samples"] for row in rows if row["line"] == 10), 10)

    @needs_tools("clang", "ld.lld", "llvm-objdump-19")
    def test_arm64(self):
        (self.tmp / "stdlib.h").write_text("int rand(void);\n")
        self.build("clang", "--target=aarch64-linux-gnu", "-I.", "-shared", "-nostdlib", "-fuse-ld=lld", "-fPIC",
                   "-Wl,--build-id")
        listing = run("llvm-objdump-19", "--disassemble-symbols=crunch", "--no-show-raw-insn", self.program).stdout
        expected = re.findall(r"^ +(\w+): +\t(\S+)", listing, re.MULTILINE)
        made = MadeProfile("aarch64")
        made.map_file(self.program)
        made.sample([LOAD_ADDRESS + int(expected[3][0], 16)])
        rows = self.annotate(made.write(self.tmp / "perf.data"), "crunch", "--format", "jsonl").json
        self.assertEqual([row["address"][2:] for row in rows], [address for address, _ in expected])
        self.assertEqual([row["samples"] for row in rows[:5]], [0, 0, 0, 1, 0])
        calls = [row.get("target") for row, (_, mnemonic) in zip(rows, expected) if mnemonic == "bl"]
        self.assertEqual(set(calls), {"rand@plt"})


@x86_64_only
@needs_tools("objdump")
class LargeFiles(AnnotationCase):
    def assert_like_objdump(self, path, functions, count, *arguments):
        compared = 0
        for name in random.Random(1).sample(sorted(functions), min(count, len(functions))):
            start, size = functions[name]
            expected = objdump(path, f"--start-address={start}", f"--stop-address={start + size}")
            rows = self.annotate("perf.data", name, "--format", "jsonl", *arguments).json
            self.assertEqual([address for address, _ in listed(rows)], [row.address for row in expected], name)
            compared += len(rows)
        self.assertGreater(compared, 20 * min(count, len(functions)))

    def test_libc(self):
        identity = build_id(LIBC)
        functions = sized_functions(f"/usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug")
        one_name_each = {place: name for name, place in functions.items() if "@" not in name}
        functions = {name: place for place, name in one_name_each.items()}
        made = MadeProfile()
        made.map_file(LIBC)
        made.sample([LOAD_ADDRESS + min(functions.values())[0]])
        made.write(self.tmp / "perf.data")
        self.symvault("store", "add", LIBC)
        self.assert_like_objdump(LIBC, functions, len(functions) if SOAK else 30)

    def test_vmlinux(self):
        vmlinux = debian.vmlinux()
        marks, functions = symbol_addresses(vmlinux), sized_functions(vmlinux)
        functions = {name: place for name, place in functions.items() if marks["_text"] <= place[0] < marks["_etext"]}
        made = MadeProfile()
        made.map_kernel(marks["_text"], marks["_etext"])
        made.sample(kernel=[marks["schedule"]])
        made.write(self.tmp / "perf.data")
        self.assert_like_objdump(vmlinux, functions, 500 if SOAK else 12, "--vmlinux", vmlinux)


@x86_64_only
@needs_tools("objdump")
class Kernel(AnnotationCase):
    def test_the_running_code_wins_over_vmlinux_and_each_says_which_it_is(self):
        """The samples are in an entry trampoline, which shows a page of the text at another address."""
        vmlinux, alias, slide = self.tmp / "vmlinux", 0xfffffe0000006000, small_kernel.SLIDE
        source = (".globl _text, _stext, _etext, _entry_trampoline\n_text:\n_stext:\nret\n.org 0x1000\n"
                  "_entry_trampoline:\n.globl entry_SYSCALL_64_trampoline\n"
                  ".type entry_SYSCALL_64_trampoline, @function\n"
                  "entry_SYSCALL_64_trampoline: swapgs\nxchg %ax, %ax\njmp *%rdi\n"
                  ".size entry_SYSCALL_64_trampoline, 7\n.org 0x2000\n_etext:\n")
        self.command("gcc", "-xassembler", "-", "-nostdlib", "-static", "-Wl,-Ttext=0xffffffff81000000,-e,_text",
                     "-o", vmlinux, input=source)
        text = 0xffffffff81000000 + slide
        patched = bytearray(2 * PAGE)
        patched[PAGE:PAGE + 7] = bytes.fromhex("0f01f8" "eb00" "ffe7")
        folder = self.tmp / "copy"
        folder.mkdir()
        headers = core_headers([Segment(text, 2 * PAGE, PAGE), Segment(alias, PAGE, 2 * PAGE)])
        (folder / "kcore").write_bytes(headers.ljust(PAGE, b"\0") + patched)
        (folder / "kallsyms").write_text("".join(f"{address + slide:016x} {kind} {name}\n"
                                                 for address, kind, name in small_kernel.symbols(vmlinux)
                                                 if kind in "tT"))
        made = MadeProfile()
        made.map_kernel(text, text + 2 * PAGE)
        made.sample(kernel=[alias + 3], count=2)
        made.write(self.tmp / "perf.data")

        function = "entry_SYSCALL_64_trampoline"
        for sources, code, remark in ((["--kcore-dir", folder, "--vmlinux", vmlinux], "eb00", "from the kcore"),
                                      (["--kallsyms", folder / "kallsyms", "--vmlinux", vmlinux, "--cpus", 1], "6690",
                                       f"from {vmlinux}; the kernel patches its code")):
            with self.subTest(remark):
                rows = self.annotate(function, "--format", "jsonl", *sources).json
                self.assertEqual([(row["bytes"], row["samples"]) for row in rows],
                                 [("0f01f8", 0), (code, 2), ("ffe7", 0)])
                self.assertIn(remark, self.annotate(function, "--asm", *sources).stdout)
        without_code = self.annotate(function, "--asm", "--kallsyms", folder / "kallsyms", "--cpus", 1).stdout
        self.assertRegex(without_code, r"(?s)# No instructions: .*--kcore.*100\.00% .*trampoline\+0x3")
