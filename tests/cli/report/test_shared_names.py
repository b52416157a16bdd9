"""One address with several functions, one name for several functions, and functions without a name."""

import gzip
import itertools
import re
import struct

from tests.cli.naming.elf_case import ElfCase, symbols_of
from tests.support import needs_tools
from tests.support.made_profile import LOAD_ADDRESS, MadeProfile

STACK = 0x7ffc00000000
BODY = "{ for (volatile int i = 0; i < n; i++); return n; }"


class SharedNamesCase(ElfCase):
    def build(self, sources, *flags, compiler="gcc", name="app"):
        for path, text in sources.items():
            (self.tmp / path).parent.mkdir(exist_ok=True)
            (self.tmp / path).write_text(text + "\n")
        self.command(compiler, "-Wl,--build-id", *flags, *sources, "-o", name)
        return self.tmp / name

    def recording(self, program, stacks, name="perf.data"):
        """The first stack has one sample, the second two, and so on. One with a caller is at its function's entry."""
        made = MadeProfile(copies_stacks=True)
        made.map_file(program)
        for count, (leaf, *callers) in enumerate(stacks, 1):
            registers = [0] * 7 + [STACK, LOAD_ADDRESS + leaf] + [0] * 8
            for _ in range(count):
                made.copied_sample(registers, b"".join(struct.pack("<Q", LOAD_ADDRESS + back) for back in callers))
        return made.write(self.tmp / name)

    def leaves(self, recording, *options):
        lines = self.symvault("report", recording, "--format", "folded", *options).lines
        return {int(count): stack.split(";")[-1] for stack, count in (line.rsplit(" ", 1) for line in lines)}

    def starts(self, program, name):
        rows = map(str.split, self.command("nm", "-n", program).lines)
        return [int(row[0], 16) for row in rows if row[-1] == name]


@needs_tools("gcc", "g++", "clang", "ld.lld", "ld.gold", "objdump")
class Folded(SharedNamesCase):
    def program(self, compiler, linker, *flags, linkage=""):
        source = "".join(f"{linkage} __attribute__((noinline)) int {name}(int n) {BODY}\n" for name in ("rows", "cols"))
        source += "int main(int n, char **v) { n = rows(n); n = cols(n + 1); return n + 1; }\n"
        flags = ["-O2", "-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all", *flags]
        program = self.build({"a.c": source}, *flags, *["-fno-ipa-icf"] * (compiler != "clang"), compiler=compiler)
        listing = self.command("objdump", "--disassemble=main", program).stdout
        calls = re.findall(r"call +(\w+) .*\n +(\w+):", listing)
        self.assertEqual((len(calls), len({callee for callee, _ in calls})), (2, 1))
        code = int(calls[0][0], 16)
        return self.recording(program, [*([code, int(back, 16)] for _, back in calls), [code]])

    def test_the_call_site_picks_the_function(self):
        builds = [*itertools.product(("gcc",), ("lld", "gold"), ("-gdwarf-5",), ("", "static")),
                  ("clang", "lld", "-g", ""), ("gcc", "lld", "-gsplit-dwarf", ""),
                  ("gcc", "lld", "-gdwarf-4", ""), ("g++", "lld", "-g", ""), ("g++", "lld", "-g", "static")]
        for compiler, linker, flag, linkage in builds:
            with self.subTest(compiler=compiler, linker=linker, flag=flag, linkage=linkage):
                recording = self.program(compiler, linker, "-g", flag, linkage=linkage)
                for _ in ("from the file", "from the index"):
                    leaves = {count: label.replace("(int)", "") for count, label in self.leaves(recording).items()}
                    self.assertEqual((leaves[1], leaves[2]), ("rows", "cols"))
                    self.assertIn(leaves[3], ("rows [or cols]", "cols [or rows]"))
                    self.symvault("store", "add", "app")

    def test_every_format_says_that_there_are_several(self):
        recording = self.program("gcc", "lld")
        for layout in ("top", "folded", "script", "html", "pprof"):
            self.symvault("report", recording, "--format", layout, "-o", "out")
            text = (self.tmp / "out").read_bytes()
            self.assertIn(b"cols [or rows]", gzip.decompress(text) if layout == "pprof" else text, layout)
        leaf = self.symvault("report", recording, "--format", "jsonl").json[0]["stack"][0]
        self.assertEqual((leaf["frames"][0]["function"], leaf["folded_with"]), ("cols", ["rows"]))

    def test_more_names_for_one_function_are_not_several(self):
        source = f"""int work(int n) {BODY} int __lib_work(int) __attribute__((alias("work")));
                     struct Box {{ Box(); }}; Box::Box() {{ work(1); }} int main() {{ Box box; }}"""
        for linker in ("bfd", "lld"):
            program = self.build({"a.cc": f'extern "C" {{ {source} }}'}, f"-fuse-ld={linker}", compiler="g++")
            symbols = symbols_of(program)
            recording = self.recording(program, [[symbols["work"].address], [symbols["_ZN3BoxC1Ev"].address]])
            self.assertEqual(self.leaves(recording), {1: "work", 2: "Box::Box()"})


class Namesakes(SharedNamesCase):
    def labels(self, paths, *flags, text=f"static int work(int n) {BODY}\n"):
        sources = {path: f"{text}int (*use_{number})(int) = work;\n" for number, path in enumerate(paths)}
        program = self.build({**sources, "main.c": "int main(void) {}"}, *flags)
        return self.leaves(self.recording(program, [[start] for start in self.starts(program, "work")]))

    def test_static_functions_are_told_apart_by_the_least_that_does(self):
        for flags in (["-g"], []):
            self.assertEqual(self.labels(["a.c", "b.c"], *flags), {1: "work [a.c]", 2: "work [b.c]"})
        self.assertEqual(self.labels(["x/a.c", "y/a.c"], "-g"),
                         {1: f"work [{self.tmp}/x/a.c:1]", 2: f"work [{self.tmp}/y/a.c:1]"})
        self.assertEqual(len(set(self.labels(["x/a.c", "y/a.c"]).values())), 2)
        self.assertEqual(self.labels(["a.c"], "-g"), {1: "work"})

    def test_the_copies_of_a_function_from_a_header_are_one(self):
        (self.tmp / "work.h").write_text(f"static inline int work(int n) {BODY}\n")
        self.assertEqual(self.labels(["a.c", "x/b.c"], "-g", "-I.", text='#include "work.h"\n'), {3: "work"})

    def test_inlined_ones_are_told_apart_too(self):
        sources = {f"{name}.c": f"{above}static int work(int n) {BODY} int {name}(int n) {{ return work(n); }}"
                   for name, above in (("one", ""), ("main", "\n"))}
        program = self.build(sources, "-O2", "-g")
        symbols = symbols_of(program)
        recording = self.recording(program, [[symbols[name].address + 10] for name in ("one", "main")])
        self.assertEqual(self.leaves(recording), {1: "work [one.c]", 2: "work [main.c]"})

    def test_pprof_has_the_mangled_name_beside_the_readable_one(self):
        program = self.build({"a.cc": f"int work(int n) {BODY} int main() {{}}"}, compiler="g++")
        self.symvault("report", self.recording(program, [self.starts(program, "_Z4worki")]), "-o", "out.pb.gz")
        strings = gzip.decompress((self.tmp / "out.pb.gz").read_bytes())
        self.assertTrue(b"_Z4worki" in strings and b"work(int)" in strings)


class Stripped(SharedNamesCase):
    def stripped(self, name, *flags):
        source = f"static int one(int n) {BODY} static int two(int n) {BODY} int main(void) {{ one(two(1)); }}"
        (self.tmp / name).mkdir()
        program = self.build({"a.c": source}, *flags, name=f"{name}/app")
        symbols = symbols_of(program)
        self.command("strip", program)
        one, two = symbols["one"].address, symbols["two"].address
        return self.recording(program, [[one + 1], [one + 5], [two + 1], [two + 9]], f"{name}.data"), one, two

    def test_each_function_has_a_row(self):
        recording, one, two = self.stripped("new")
        self.assertEqual(self.leaves(recording), {3: f"[app+{one:#x}: no-symbol]", 7: f"[app+{two:#x}: no-symbol]"})
        self.assertEqual(self.leaves(recording, "--lines")[2], f"[app+{one + 5:#x}: no-symbol]")

    def test_rows_are_merged_only_between_different_builds(self):
        recording, one, two = self.stripped("new")
        other = self.stripped("old", "-falign-functions=64")[0]
        for base, rows in ((recording, {f"+{one:#x}", f"+{two:#x}"}), (other, {""})):
            table = self.symvault("report", recording, "--base", base, "--format", "top").stdout
            self.assertEqual(set(re.findall(r"\[app(\S*): no-symbol\]", table)), rows)
