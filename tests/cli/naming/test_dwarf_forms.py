"""One program across compilers, linkers and forms of debug information. The plain build and LLVM are the truth."""

import itertools
import re
import shutil

from tests.support import PROGRAMS, TestCase, needs_tools
from tests.support.symbolizers import LLVM_SYMBOLIZER, address_lines, disagreements, functions, parse_chains

SOURCES = PROGRAMS / "forms"
C = ("main.c", "ring.c")
CXX = ("local.cc", "other.cc")
PROGRAMS_BY_COMPILER = {"gcc": C, "clang": C, "g++": CXX, "clang++": CXX}
LINKERS = ("bfd", "gold", "lld", "mold")
START_UP = {"_start", "_dl_relocate_static_pie"}


@needs_tools(LLVM_SYMBOLIZER, "gcc", "g++", "clang", "ld.lld")
class FormsCase(TestCase):
    def compile(self, compiler, source, flags, folder):
        self.command(compiler, "-O2", "-g", f"-ffile-prefix-map={SOURCES}=/src", *flags, "-c", SOURCES / source,
                     cwd=folder)
        return source.rsplit(".", 1)[0] + ".o"

    def build(self, compiler, *flags, link=(), sources=None):
        folder = self.temp_dir()
        objects = [self.compile(compiler, source, flags, folder)
                   for source in sources or PROGRAMS_BY_COMPILER[compiler]]
        self.command(compiler, "-O2", "-g", *flags, *link, *objects, "-o", "program", cwd=folder)
        return folder / "program"

    @staticmethod
    def every_address(program):
        """Each byte of each function, by a name that stays the same from one build to another."""
        return {(symbol.name, offset): symbol.start + offset for symbol in functions(program)
                if symbol.name not in START_UP for offset in range(symbol.size)}

    def run_addr2line(self, program, addresses):
        return self.symvault("addr2line", "-afi", "-e", program, input=address_lines(addresses))

    def answers(self, program):
        addresses = self.every_address(program)
        result = self.run_addr2line(program, addresses.values())
        self.assertEqual(result.stderr, "")
        answers = dict(zip(addresses, parse_chains(result.stdout), strict=True))
        self.assertGreater(sum(chain[0].line > 0 for chain in answers.values()), 0.7 * len(answers))
        return answers

    def assert_agrees_with_llvm(self, program, depth=3):
        answers = self.answers(program)
        self.assertGreaterEqual(max(map(len, answers.values())), depth)
        addresses = list(self.every_address(program).values())
        self.assertEqual(disagreements(program, functions(program), addresses, list(answers.values()))[:3], [])
        return answers

    def assert_same(self, program, plain):
        answers = self.answers(program)
        self.assertEqual(answers.keys(), plain.keys())
        self.assertEqual([(key, answers[key], plain[key]) for key in plain if answers[key] != plain[key]][:3], [])

    def assert_has_section(self, path, name):
        self.assertIn(f" {name} ", self.command("readelf", "-SW", path).stdout)

    def assert_only_symbols_and_lines(self, program, plain, *words):
        """After a file has gone missing: one warning, and no name that the plain build does not have."""
        addresses = self.every_address(program)
        result = self.run_addr2line(program, addresses.values())
        self.assert_error(result, program, *words)
        for (symbol, offset), chain in zip(addresses, parse_chains(result.stdout), strict=True):
            truth = plain[symbol, offset]
            self.assertEqual(chain[0].line, truth[0].line)
            self.assertLessEqual({frame.function for frame in chain},
                                 {None, symbol, *(frame.function for frame in truth)})


class Forms(FormsCase):
    plain_answers = {}

    def plain(self, compiler):
        if compiler not in self.plain_answers:
            self.plain_answers[compiler] = self.assert_agrees_with_llvm(self.build(compiler))
        return self.plain_answers[compiler]

    def test_versions_and_sizes(self):
        for compiler, flags in (
                ("gcc", "-gdwarf-2"), ("gcc", "-gdwarf-3"), ("gcc", "-gdwarf-4"), ("gcc", "-gdwarf64"),
                ("gcc", "-gdwarf-4 -gdwarf64"), ("gcc", "-gno-as-loc-support"), ("clang", "-gdwarf-4"),
                ("clang", "-gdwarf64"), ("clang", "-gdwarf-aranges"), ("g++", "-gdwarf-4 -fdebug-types-section"),
                ("g++", "-fdebug-types-section"), ("clang++", "-fdebug-types-section")):
            with self.subTest(compiler=compiler, flags=flags):
                self.assert_same(self.build(compiler, *flags.split()), self.plain(compiler))

    def test_forms_in_which_the_compiler_says_something_else(self):
        for compiler, flags in (("gcc", "-g1"), ("clang", "-gdwarf-2"), ("clang", "-gline-tables-only")):
            with self.subTest(compiler=compiler, flags=flags):
                self.assert_agrees_with_llvm(self.build(compiler, flags))

    def test_compressed_sections(self):
        program = self.build("gcc")
        for kind in ("zlib", "zlib-gnu", "zstd"):
            with self.subTest(kind):
                self.command("objcopy", f"--compress-debug-sections={kind}", program, self.tmp / kind)
                self.assert_same(self.tmp / kind, self.plain("gcc"))

    def test_split_units_and_packages(self):
        for compiler, version, packer, *flags in (
                ("gcc", 4, "dwp"), ("gcc", 5, None), ("g++", 4, "dwp"), ("g++", 5, None, "-fdebug-types-section"),
                ("clang", 4, "llvm-dwp-19"), ("clang", 5, "llvm-dwp-19"), ("clang++", 5, "llvm-dwp-19"),
                ("clang", 5, None, "-gsplit-dwarf=single"), ("clang", 5, "llvm-dwp-19", "-fsplit-dwarf-inlining")):
            with self.subTest(compiler=compiler, version=version, flags=flags):
                program = self.build(compiler, f"-gdwarf-{version}", "-gsplit-dwarf", *flags)
                self.assert_has_section(program, ".debug_addr")
                self.assert_same(program, self.plain(compiler))
                if packer:
                    parts = list(program.parent.glob("*.dwo"))
                    self.command(packer, "-o", f"{program}.dwp", *parts)
                    for part in parts:
                        part.unlink()
                    self.assert_same(program, self.plain(compiler))

    def test_split_units_moved_with_their_program(self):
        program = self.build("gcc", "-gsplit-dwarf")
        moved = shutil.copytree(program.parent, self.tmp / "moved")
        shutil.rmtree(program.parent)
        self.assert_same(moved / "program", self.plain("gcc"))

    def test_split_unit_of_another_build_is_not_used(self):
        program = self.build("gcc", "-gsplit-dwarf")
        other = self.build("gcc", "-gsplit-dwarf", "-Dmix=impostor")
        for part in other.parent.glob("*.dwo"):
            shutil.copy(part, program.parent)
        self.assert_only_symbols_and_lines(program, self.plain("gcc"), ".dwo", "another build")

    def shrink_with_dwz(self, program, *options):
        twin = shutil.copy(program, program.with_name("twin"))
        self.command("dwz", *options, "-m", "common.debug", program, twin, cwd=program.parent)
        return program.with_name("common.debug")

    @needs_tools("dwz")
    def test_dwz(self):
        for compiler, version, options, link in (
                ("gcc", 4, (), ".gnu_debugaltlink"), ("g++", 5, (), ".gnu_debugaltlink"),
                ("gcc", 5, ("--dwarf-5",), ".debug_sup"), ("g++", 5, ("--dwarf-5",), ".debug_sup")):
            with self.subTest(compiler=compiler, version=version, link=link):
                program = self.build(compiler, f"-gdwarf-{version}")
                alone = self.tmp / "alone"
                self.command("dwz", "-o", alone, program)
                self.assert_same(alone, self.plain(compiler))
                self.shrink_with_dwz(program, *options)
                self.assert_has_section(program, link)
                self.assert_same(program, self.plain(compiler))

    @needs_tools("dwz")
    def test_shared_file_of_another_build_is_not_used(self):
        for options in ((), ("--dwarf-5",)):
            with self.subTest(options):
                program = self.build("gcc")
                shared = self.shrink_with_dwz(program, *options)
                shutil.copy(self.shrink_with_dwz(self.build("gcc", "-Dmix=impostor"), *options), shared)
                self.assert_only_symbols_and_lines(program, self.plain("gcc"), "common.debug", "another build")

    @needs_tools("dwz")
    def test_an_answer_is_the_same_alone_and_from_the_index(self):
        shared = self.build("g++")
        self.shrink_with_dwz(shared)
        for program in (shared, self.build("g++", "-O0"), self.build("clang++", "-gsplit-dwarf")):
            addresses = self.every_address(program)
            truth = self.answers(program)
            for key in list(addresses)[::len(addresses) // 12]:
                self.assertEqual(parse_chains(self.run_addr2line(program, [addresses[key]]).stdout), [truth[key]])
            self.assertIn("1 with an index", self.symvault("store", "add", program).stderr)
            # Only the index can now know the inlined calls.
            for part in [*program.parent.glob("*.dwo"), *program.parent.glob("common.debug")]:
                part.unlink()
            self.assert_same(program, truth)


@needs_tools("ld.mold")
class Linkers(FormsCase):
    def test_discarded_functions_never_match(self):
        for compiler in ("gcc", "clang"):
            for version in (4, 5):
                folder = self.temp_dir()
                flags = ("-ffunction-sections", "-DWITH_UNUSED", f"-gdwarf-{version}")
                objects = [self.compile(compiler, source, flags, folder) for source in C]
                self.command(compiler, *objects, "-o", "whole", cwd=folder)
                whole = self.assert_agrees_with_llvm(folder / "whole")
                self.assertIn(("unused", 0x2000), whole)
                live = {key: chain for key, chain in whole.items() if key[0] != "unused"}
                for linker in LINKERS:
                    with self.subTest(compiler=compiler, version=version, linker=linker):
                        self.command(compiler, f"-fuse-ld={linker}", "-Wl,--gc-sections", *objects, "-o", linker,
                                     cwd=folder)
                        self.assert_same(folder / linker, live)
                        below_code = parse_chains(self.run_addr2line(folder / linker, range(64)).stdout)
                        self.assertEqual(set(below_code), {((None, None, 0),)})

    def test_discarded_functions_never_match_code_at_address_zero(self):
        """As in firmware. What starts at zero keeps its symbol's name, and every other function its lines too."""
        for compiler, version, linker in itertools.product(("gcc", "clang"), (4, 5), ("bfd", "lld", "mold")):
            with self.subTest(compiler=compiler, version=version, linker=linker):
                flags = ("-ffunction-sections", "-DWITH_UNUSED", f"-gdwarf-{version}")
                link = [f"-fuse-ld={linker}", "-static", "-nostdlib", "-Wl,-e,main,--gc-sections"]
                truth = self.answers(self.build(compiler, *flags, link=link))
                program = self.build(compiler, *flags, link=[*link, "-Wl,-Ttext=0"])
                addresses = self.every_address(program)
                [first] = [name for (name, _), address in addresses.items() if address == 0]
                chains = parse_chains(self.run_addr2line(program, addresses.values()).stdout)
                for key, chain in zip(addresses, chains, strict=True):
                    if key[0] == first:
                        self.assertEqual([(frame.function, frame.line) for frame in chain], [(first, 0)], key)
                    else:
                        self.assertEqual(chain, truth[key], key)

    def as_from_old_lld(self, program):
        """Before version 11, lld relocated what it discarded as gold does."""
        (self.tmp / "comment").write_bytes(b"GCC: (GNU) 9.3.0\0Linker: LLD 10.0.1\0")
        self.command("objcopy", "-R", ".note.gnu.gold-version", "--update-section", ".comment=comment", program)
        return program

    def test_functions_far_into_a_discarded_section_do_not_hide_live_code(self):
        whole = self.answers(self.build("gcc", sources=["dead_tail.c"]))
        live = {key: chain for key, chain in whole.items() if key[0] == "main"}
        self.assertIn(["step", "main"], [[frame.function for frame in chain] for chain in live.values()])
        for flag, linker in itertools.product(("-gdwarf-4", "-gdwarf-5", "-gsplit-dwarf"), LINKERS):
            with self.subTest(flag=flag, linker=linker):
                link = [f"-fuse-ld={linker}", "-Wl,--gc-sections"]
                program = self.build("gcc", flag, link=link, sources=["dead_tail.c"])
                self.assert_same(program, live)
                if linker == "gold":
                    self.assert_same(self.as_from_old_lld(program), live)

    def test_units_far_into_a_discarded_section_do_not_hide_live_code(self):
        """ld -r joins the sections of several units, so only the first seems to be at zero."""
        link = ["-fuse-ld=gold", "-Wl,--gc-sections"]
        for compiler in ("gcc", "clang"):
            with self.subTest(compiler):
                plain = self.build(compiler, link=link)
                (self.tmp / "first.s").write_text(f".skip {self.every_address(plain)['drain', 1]}\n")
                self.command(compiler, "-g", "-r", "-Dmain=dead_main", "-Dinput=dead_input", "first.s",
                             SOURCES / "twins.c", "-o", "dead.o")
                self.assert_same(self.build(compiler, link=[*link, self.tmp / "dead.o"]), self.answers(plain))

    def test_a_function_without_lines_gets_none_from_the_one_before(self):
        (self.tmp / "bare.c").write_text("""int before(void) { return 1; }
            __asm__(".type bare, %function; bare: nop; nop; .size bare, . - bare");
            int main(void) { return before(); }""")
        self.command("gcc", "-g", "-Wl,--build-id", "bare.c", "-o", "bare")
        addresses = self.every_address(self.tmp / "bare")
        for indexed in (False, True):
            if indexed:
                self.symvault("store", "add", "bare")
            chains = parse_chains(self.run_addr2line(self.tmp / "bare", addresses.values()).stdout)
            self.assertEqual({(chain[0].function, chain[0].line) for chain in chains},
                             {("before", 1), ("bare", 0), ("main", 3)})

    def test_a_function_has_no_line_until_its_own_first(self):
        """As some cold parts from gcc, and what clang outlines."""
        (self.tmp / "late.c").write_text("int before(void) { return 1; }\nint main(void)\n{ return before(); }\n")
        listing = self.command("gcc", "-g", "-S", "late.c", "-o", "-").stdout
        (self.tmp / "late.s").write_text(re.sub(r"\.loc 1 3 .*", "nop", listing, count=1))
        self.command("gcc", "-Wl,--build-id", "late.s", "-o", "late")
        addresses = self.every_address(self.tmp / "late")
        for indexed in (False, True):
            if indexed:
                self.symvault("store", "add", "late")
            chains = parse_chains(self.run_addr2line(self.tmp / "late", addresses.values()).stdout)
            places = [place for place, _ in itertools.groupby((frame.function, frame.line) for [frame] in chains)]
            self.assertEqual(places, [("before", 1), ("main", 0), ("main", 3)])

    def test_link_time_optimization(self):
        for compiler, flags in (("gcc", "-flto"), ("g++", "-flto"), ("clang", "-flto"), ("clang++", "-flto=thin")):
            with self.subTest(compiler):
                link = ["-fuse-ld=lld"] if "clang" in compiler else []
                answers = self.assert_agrees_with_llvm(self.build(compiler, flags, link=link))
                self.assertTrue(all(frame.function for chain in answers.values() for frame in chain))

    def test_gcc_and_clang_in_one_file(self):
        for compilers in (("gcc", "clang"), ("clang", "gcc")):
            with self.subTest(compilers):
                objects = [self.compile(compiler, source, (), self.tmp) for compiler, source in zip(compilers, C)]
                self.command("gcc", *objects, "-o", "mixed")
                listed = self.command("readelf", "--debug-dump=aranges", "mixed").stdout.count("Offset into")
                self.assertEqual(listed, 1)
                answers = self.assert_agrees_with_llvm(self.tmp / "mixed")
                self.assertEqual(answers["main", 0][-1].file, "/src/main.c")
                self.assertEqual(answers["drain", 0][-1].file, "/src/ring.c")

    def test_unoptimized_local_functions(self):
        answers = self.assert_agrees_with_llvm(self.build("g++", "-O0"), depth=1)
        self.assertTrue(all(chain[0].line for chain in answers.values()))

    def test_folded_functions_get_one_name_with_its_own_lines(self):
        lines = {"first_twin": range(4, 8), "second_twin": range(9, 13)}
        for compiler, linker in (("gcc", "gold"), ("gcc", "lld"), ("clang", "gold"), ("clang", "lld")):
            with self.subTest(compiler=compiler, linker=linker):
                program = self.build(compiler, "-ffunction-sections", *["-fno-ipa-icf"] * (compiler == "gcc"),
                                     link=[f"-fuse-ld={linker}", "-Wl,--icf=all"], sources=["twins.c"])
                twins = [symbol for symbol in functions(program) if symbol.name in lines]
                self.assertEqual(len({symbol.start for symbol in twins}), 1)
                addresses = range(twins[0].start, twins[0].start + twins[0].size)
                answers = self.symvault("resolve", "--format", "jsonl", "-e", program,
                                        input=address_lines(addresses)).json
                chosen = answers[0]["frames"][0]["function"]
                for answer in answers:
                    self.assertEqual([frame["function"] for frame in answer["frames"]], [chosen])
                    self.assertIn(answer["frames"][0]["line"], lines[chosen])
                    self.assertEqual({chosen, *answer["aliases"]}, set(lines))

    def test_a_folded_function_does_not_take_the_lines_of_a_neighbour(self):
        """Not those that start nearer to its declaration, in its file or another; nor a static function's."""
        (self.tmp / "folded.cc").write_text("""#define KEPT __attribute__((noinline))
            #line 10 "one.cc"
            KEPT int before(int x) { return x * 7; }
            KEPT int late(
                int x
                )
                { return x * 7; }
            KEPT int elsewhere(int x) { return x * 9; }
            #line 15 "two.cc"
            KEPT static int hidden(int x) { return x * 9; }
            int main(int count, char **) { return before(count) + late(count) + elsewhere(count) + hidden(count); }""")
        places = {"before": ("one.cc", 10), "late": ("one.cc", 14), "elsewhere": ("one.cc", 15),
                  "hidden": ("two.cc", 15), "main": ("two.cc", 16)}
        for compiler, linker in itertools.product(("g++", "clang++"), ("gold", "lld", "mold")):
            with self.subTest(compiler=compiler, linker=linker):
                self.command(compiler, "-g", "-ffunction-sections", f"-fuse-ld={linker}", "-Wl,--icf=all", "folded.cc")
                addresses = self.every_address(self.tmp / "a.out").values()
                for [frame] in parse_chains(self.run_addr2line(self.tmp / "a.out", addresses).stdout):
                    [place] = [place for name, place in places.items() if name in frame.function]
                    self.assertEqual((frame.file.rsplit("/")[-1], frame.line), place, frame)


class Machines(FormsCase):
    def assert_reads(self, target, *flags, linker="lld"):
        link = ["-nostdlib", "-static", f"-fuse-ld={linker}", "-Wl,-e,main,--gc-sections"]
        self.assert_agrees_with_llvm(self.build("clang", f"--target={target}", *flags, link=link))

    def test_sizes_and_byte_orders(self):
        for target, *flags in (
                ("aarch64-linux-gnu",), ("aarch64_be-linux-gnu", "-gdwarf-4"), ("armv7-linux-gnueabi",),
                ("thumbv7-linux-gnueabi", "-mthumb"), ("powerpc64-linux-gnu", "-mabi=elfv2"),
                ("powerpc64le-linux-gnu",), ("powerpc-linux-gnu", "-gdwarf-4"), ("i386-linux-gnu",)):
            with self.subTest(target):
                self.assert_reads(target, *flags)

    @needs_tools("s390x-linux-gnu-ld")
    def test_s390x(self):
        self.assert_reads("s390x-linux-gnu", linker="bfd")
