"""The stand-ins for addr2line and llvm-symbolizer, against the originals and under the tools that run them."""

import itertools
import json
import os
import re
import shutil
import unittest

from tests.cli.naming.elf_case import ElfCase, section_of, symbols_of
from tests.support import PROGRAMS, SYMVAULT, build_id, compile_program, needs_tools
from tests.support.paths import BUILD, cached_folder


class StandInCase(ElfCase):
    def setUp(self):
        self.program = self.subject()
        self.work = symbols_of(self.program)["work"]
        self.addresses = [f"{address:#x}" for address in range(self.work.address, sum(self.work))]

    def link(self, name):
        path = self.tmp / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.symlink_to(SYMVAULT)
        return path

    def converse(self, child, question, lines):
        child.stdin.write(question.encode())
        child.stdin.flush()
        return [child.stdout.readline().decode().rstrip("\n") for _ in range(lines)]


class Gnu(StandInCase):
    def same(self, *arguments, **options):
        expected = self.command("addr2line", *arguments, **options).stdout
        self.assertEqual(self.symvault("addr2line", *arguments, **options).stdout, expected)
        return expected

    def test_every_mix_of_options(self):
        text = "\n".join([*self.addresses, f"{symbols_of(self.program)['_start'].address:x}", "0", ",", "ffffffff", ""])
        for mix in itertools.product(*[("", letter) for letter in "afips"]):
            with self.subTest("".join(mix)):
                self.same(f"-{''.join(mix)}e", self.program, input=text)

    def test_operands_symbols_sections_and_option_files(self):
        self.assertIn("inlined", self.same("--exe", self.program, "--functions", "--addresses", "work+2", "main"))
        offset = self.work.address - section_of(self.program, ".text").start
        self.assertIn("inlined", self.same("-afj", ".text", f"{offset:x}", "fffff", f"--exe={self.program}"))
        shutil.copy(self.program, self.tmp / "a.out")
        (self.tmp / "options").write_text("-f -i\n-p\n")
        self.assertIn("inlined by", self.same("@options", *self.addresses))

    def test_a_32_bit_file_has_short_addresses(self):
        program = self.subject("-m32", "-nostdlib", "-static", "-fno-pic", "-Wl,-e,main")
        self.assertRegex(self.same("-afe", program, f"{symbols_of(program)['work'].address:x}"), r"^0x\w{8}\n")

    def test_without_lines_a_local_symbol_has_its_file(self):
        program = self.subject("-g0")
        symbols = symbols_of(program)
        answer = self.same("-fe", program, *(f"{symbols[name].address:x}" for name in ("work", "main")))
        self.assertEqual(answer.split(), ["work", "subject.c:?", "main", "??:?"])

    def test_a_symbol_that_the_linker_made_local_has_no_other_file(self):
        (self.tmp / "a.c").write_text('__attribute__((visibility("hidden"))) int hidden(void) { return 1; }')
        (self.tmp / "b.c").write_text("__attribute__((used)) static int other(void) { return 2; }")
        for linker in filter(lambda name: shutil.which(f"ld.{name}"), ("bfd", "gold", "lld")):
            self.command("gcc", "-shared", "-nostdlib", f"-fuse-ld={linker}", "a.c", "b.c")
            self.assertIn(self.symvault("addr2line", "hidden").stdout, ("a.c:?\n", "??:?\n"), linker)

    def test_demangling_is_asked_for(self):
        program = compile_program("symbols/overflow.cc")
        address = f"{symbols_of(program)['_ZN4shop5totalEPKii'].address:x}"
        for options, name in (([], "_ZN4shop5totalEPKii"), (["-C"], "shop::total(int const*, int)")):
            self.assertIn(name, self.symvault("addr2line", "-fie", program, *options, address).lines)
        self.assertIn(name, self.symvault("addr2line", "-fie", program, "--demangle=auto", address).lines)

    def test_a_program_that_waits_gets_each_answer(self):
        child = self.start(self.link("x86_64-linux-gnu-addr2line"), "-fise", self.program)
        for _ in range(10):
            answer = self.converse(child, f"{self.work.address:016x}\n,\n", 6)
            self.assertEqual(answer, ["inlined", "subject.c:13", "work", "subject.c:18", "??", "??:0"])
        self.assertEqual(self.finish(child).stderr, "")

    def test_a_bad_line_loses_no_other_answer(self):
        result = self.symvault("addr2line", "-se", self.program, input=f"\ufeffwhat?\r\n {self.addresses[0]} \r\n")
        self.assertEqual(result.lines, ["??:0", "subject.c:13"])
        self.assert_error(result, "what?")

    def test_a_name_cannot_add_lines(self):
        self.command("objcopy", "--strip-debug", "--redefine-sym", "work=a\nb\x1b", self.program)
        self.assertEqual(self.symvault("addr2line", "-fe", self.program, self.addresses[0]).lines[0], r"a\x0ab\x1b")

    def test_failures_have_status_one(self):
        (self.tmp / "empty").touch()
        (self.tmp / "cut").write_bytes(self.program.read_bytes()[:5000])
        (self.tmp / "vmlinuz").write_bytes(b"MZ".ljust(0x202, b"\0") + b"HdrS")
        os.mkfifo(self.tmp / "fifo")
        for arguments, cause in (
            ("-e missing", "No such file"),
            ("-e empty", "empty"),
            ("-e cut", "cut"),
            ("-e fifo", "fifo"),
            ("-e vmlinuz", "vmlinux"),
            ("-e subject -j .nothing", ".nothing"),
            ("-e subject -fz", "-z"),
            ("--nonsense", "--nonsense"),
        ):
            with self.subTest(arguments):
                self.assert_error(self.symvault("addr2line", "0", *arguments.split(), status=1), cause)

    def test_a_file_that_shrinks_is_an_error(self):
        child = self.start(SYMVAULT, "addr2line", "-e", self.program)
        self.converse(child, ",\n", 1)
        os.truncate(self.program, 0)
        child.stdin.write(self.addresses[0].encode() + b"\n")
        self.assert_error(self.finish(child, status=1), "shrank")


@needs_tools("llvm-symbolizer-19")
class Llvm(StandInCase):
    def both(self, *arguments, **options):
        ours = self.symvault("llvm-symbolizer", *arguments, **options)
        return ours, self.command("llvm-symbolizer-19", *arguments, **options)

    def test_text_styles(self):
        shutil.copy(self.program, self.tmp / "a name")
        lines = [f'CODE "a name" {address}' for address in self.addresses]
        lines += [f"subject {self.work.address}", "subject 0", "DATA subject 0", "missing 0x10", "FRAME subject 0x1"]
        lines.append("")
        for options in ("", "-ap", "-s --no-inlines", "-f=none", "--output-style=GNU -a", "-demangle=false --inlining"):
            with self.subTest(options):
                ours, theirs = self.both(*options.split(), input="\n".join(lines))
                self.assertEqual(ours.stdout, theirs.stdout)

    def test_variables(self):
        for cc, flags in itertools.product(("gcc", "clang-19"), (["-O0"], ["-O2"], ["-O1", "-gdwarf-4"])):
            with self.subTest(cc=cc, flags=flags):
                program = compile_program("symbols/variables.c", flags=["-g", *flags], cc=cc)
                symbols = symbols_of(program)
                # LLVM does not find the declaration of gcc's static variable.
                names = ["table"] if cc == "gcc" else ["table", "counter"]
                questions = [f"DATA {symbols[name].address + 1:#x}" for name in names]
                questions += [f"FRAME {symbols[name].address + 1:#x}" for name in ("fill", "main")]
                for style in ("LLVM", "JSON"):
                    ours, theirs = self.both("--obj", program, f"--output-style={style}", *questions)
                    self.assertEqual(ours.stdout, theirs.stdout)
                    self.assertIn("scratch", ours.stdout)

    def test_markup(self):
        base, sink = 0x7f0000000000, symbols_of(self.program)["sink"].address
        identity = build_id(self.program)
        self.split(self.program, self.tmp / f"debug/.build-id/{identity[:2]}/{identity[2:]}.debug")
        elements = ["reset", f"module:0:subject:elf:{identity}", f"mmap:{base:#x}:0x1000000:load:0:rx:0x0"]
        elements += [f"bt:{i}:{base + int(at, 16):#x}:{kind}" for i, at in enumerate(self.addresses[1:9])
                     for kind in ("ra", "pc")]
        elements += [f"pc:{base + self.work.address:#x}", f"data:{base + sink:#x}", "symbol:_ZN1a1bEv"]
        log = "plain text\n" + "".join("{{{" + element + "}}}\n" for element in elements)
        ours, theirs = self.both("--debug-file-directory=debug", "--no-debuginfod", "--filter-markup", input=log)
        self.assertEqual(ours.stdout, theirs.stdout)
        self.assertIn("inlined", ours.stdout)
        unmapped = self.symvault("llvm-symbolizer", "--filter-markup", input="a {{{bt:0:0x10}}} b\n")
        self.assertEqual(unmapped.stdout, "a [[[bt:0:0x10]]] b\n")
        self.assertIn("no mapping", unmapped.stderr)

    def test_line_zero_is_skipped_on_request(self):
        program = compile_program("symbols/variables.c", flags=["-g", "-O2"], cc="clang-19")
        fill = symbols_of(program)["fill"]
        addresses = [f"{address:#x}" for address in range(fill.address, sum(fill))]
        self.assertIn(":0:", self.symvault("llvm-symbolizer", "--obj", program, *addresses).stdout)
        skipping = self.symvault("llvm-symbolizer", "--obj", program, "--skip-line-zero", *addresses).stdout
        self.assertIn("(approximate)", skipping)
        self.assertNotIn(":0:", skipping)

    def test_files_by_build_id(self):
        identity = build_id(self.program)
        self.split(self.program, self.tmp / f"debug/.build-id/{identity[:2]}/{identity[2:]}.debug")
        options = ["--debug-file-directory=debug", "--no-debuginfod"]
        for words in ([f"--build-id={identity}", self.addresses[0]], [f"BUILDID:{identity} {self.addresses[0]}"]):
            ours, theirs = self.both(*options, *words)
            self.assertEqual((ours.lines[0], ours.stdout), ("inlined", theirs.stdout))
        for bad in ("abcd", "xyz"):
            self.assert_error(self.symvault("llvm-symbolizer", "--build-id", bad, "0", status=1), bad)

    def test_options_that_are_lacking_are_refused(self):
        for option in ("-dwp=file", "--relativenames", "--print-source-context-lines=3"):
            self.assert_error(self.symvault("llvm-symbolizer", option, "0", status=1), option, "not supported")

    def test_json(self):
        ours, theirs = self.both("--output-style=JSON", "-e", "subject", *self.addresses, "0")
        expected = json.loads(re.sub(r'"StartFileName":"[^"]*"', '"StartFileName":""', theirs.stdout))
        for answer in expected:
            for inlined in answer["Symbol"][:-1]:
                inlined["StartAddress"] = ""
        self.assertEqual(json.loads(ours.stdout), expected)
        ours, theirs = self.both("--output-style=JSON", input="DATA subject 0\nmissing 0x1\n")
        self.assertEqual([set(answer) for answer in ours.json], [set(answer) for answer in theirs.json])


class Clients(StandInCase):
    def path_with(self, name):
        return {"PATH": f"{self.link(name).parent}:{os.environ['PATH']}"}

    @needs_tools("clang++")
    def test_address_sanitizer(self):
        try:
            program = compile_program("symbols/overflow.cc", flags=["-O1", "-g", "-fsanitize=address"], cc="clang++")
        except AssertionError:
            self.skipTest("needs clang's sanitizer runtime")
        env = {"ASAN_SYMBOLIZER_PATH": self.link("llvm-symbolizer"), "ASAN_OPTIONS": "log_path=stdout"}
        report = self.command("setarch", "-R", program, env=env, status=1).stdout
        source = (PROGRAMS / "symbols/overflow.cc").read_text().splitlines()
        frames = re.findall(r"#\d 0x\w+ in (shop::.*) \S+overflow\.cc:(\d+):\d+", report)
        self.assertEqual(
            [(function, source[int(line) - 1].split("// ")[1]) for function, line in frames],
            [("shop::peek(int const*, int)", "the bad read"), ("shop::total(int const*, int)", "the inlined call")],
        )

    def hidden_debug_file(self, *flags):
        """A busy program whose debug information is only in the store, so that no other addr2line could answer."""
        program = self.tmp / "busy"
        shutil.copy(compile_program("symbols/busy.c", flags=["-O2", "-g", *flags]), program)
        self.symvault("store", "add", program)
        self.command("strip", "--strip-debug", program)
        return program

    @needs_tools("perf")
    def test_perf(self):
        command = ["perf", "record", "-g", "-e", "cpu-clock:u", "--no-bpf-event", "-o", "perf.data"]
        if self.command(*command, self.hidden_debug_file(), status=None).status:
            raise unittest.SkipTest("perf events are denied")
        script = ["perf", "script", "-i", "perf.data", "-F", "ip,sym,srcline"]
        lines = self.command(*script, env=self.path_with("addr2line")).stdout
        self.assertGreater(len(re.findall(r"outer\n +busy\.c:[89]\b", lines)), 20, lines[:999])

    def build_pprof(self, folder):
        """`go tool pprof` reads files by itself. The library inside it, built alone, runs the tools on the PATH."""
        (folder / "src").symlink_to(self.command("go", "env", "GOROOT").lines[0] + "/src/cmd/vendor")
        env = {"GO111MODULE": "off", "GOPATH": folder, "GOFLAGS": "", "GOPROXY": "off"}
        source = PROGRAMS / "symbols/pprof.go"
        quickly = ["-gcflags=-N -l", "-ldflags=-s"]
        self.command("go", "build", *quickly, "-o", folder / "pprof", source, env=env, timeout=600)
        (folder / "src").unlink()

    @needs_tools("go")
    def test_pprof(self):
        program = self.hidden_debug_file("-no-pie")
        outer = symbols_of(program)["outer"]
        samples = "".join(f"1 1 @ {address:#x}\n" for address in range(outer.address + 1, sum(outer)))
        mapping = f"00400000-00500000 r-xp 00000000 00:00 1 {program}\n"
        profile = f"--- contention:\ncycles/second = 1\n{samples}--- Memory map: ---\n{mapping}"
        (self.tmp / "profile").write_text(profile)
        pprof = cached_folder(BUILD / "test-programs" / "pprof", self.build_pprof) / "pprof"
        for name in ("addr2line", "llvm-symbolizer"):
            with self.subTest(name):
                link = self.link(name)
                top = self.command(pprof, "-top", "-lines", program, "profile", env={"PATH": link.parent}).stdout
                self.assertRegex(top, r"inner \S+busy\.c:9 \(inline\)")
                link.unlink()
