"""Names from symbol tables, PLT stubs and MiniDebugInfo, for this machine and others."""

import gzip
import lzma
import re
import shutil
import struct

from tests.cli.naming.elf_case import ElfCase, by_build_id, chain_of, function_of, section_of, symbols_of
from tests.support import PROGRAMS, Tally, compile_program, needs_tools

LIBRARY = ["-O2", "-fPIC", "-shared"]


class Ends(ElfCase):
    def setUp(self):
        self.library = compile_program("symbols/ends.c", flags=[*LIBRARY, "-fno-toplevel-reorder"], name="libends.so")
        self.symbols = symbols_of(self.library)

    def at(self, name, offset=0):
        return self.symbols[name].address + offset

    def stripped(self, *options):
        self.command("strip", *options, "-o", "stripped.so", self.library)
        return self.tmp / "stripped.so"

    def test_a_static_function_between_exports_has_no_name_once_stripped(self):
        addresses = [self.at("first_export", 1), self.at("between_exports", 1), self.at("second_export", 1)]
        self.assertEqual(self.functions(self.library, addresses), ["first_export", "between_exports", "second_export"])
        answers = self.answers(self.stripped(), addresses)
        self.assertEqual([function_of(answer) for answer in answers], ["first_export", None, "second_export"])
        self.assertEqual(answers[1]["reason"], "no-symbol")

    def test_an_export_without_a_size_does_not_claim_stripped_code(self):
        addresses = [self.at("unsized_export", offset) for offset in (0, 1, 100, 1 << 20)]
        for options in (["--strip-all"], ["--discard-all"], ["--strip-symbol=stripped_code"]):
            with self.subTest(options):
                names = self.functions(self.stripped(*options), addresses)
                self.assertEqual(names, ["unsized_export", None, None, None])

    def test_the_unwind_table_ends_a_symbol_without_a_size(self):
        addresses = [self.at("unsized_with_unwind_info", 23), self.at("local_with_unwind_info")]
        for options in (["--strip-all"], ["--strip-symbol=local_with_unwind_info"]):
            with self.subTest(options):
                self.assertEqual(self.functions(self.stripped(*options), addresses), ["unsized_with_unwind_info", None])

    def test_labels_nesting_and_padding(self):
        addresses = [self.at("short_label", 31), *(self.at("outer", offset) for offset in (0, 20, 36, 52, 64, 70))]
        expected = ["short_label", "outer", "outer", "nested", "outer", None, None]
        self.assertEqual(self.functions(self.library, addresses), expected)

    def test_mapping_symbols_name_nothing_even_with_a_type(self):
        """As mold writes them."""
        (self.tmp / "marked.s").write_text('.type stub, %function; .type "$a", %function; .type "$d", %function\n'
                                           'stub: "$a": .long 0; "$d": .long 0\n')
        self.command("gcc", "-shared", "-nostdlib", "marked.s", "-o", "marked.so")
        library = self.tmp / "marked.so"
        self.assertEqual(set(self.functions(library, section_of(library, ".text"))), {"stub"})

    def test_aliases_come_in_the_fixed_order(self):
        (answer,) = self.answers(self.library, [self.at("outer", 4)])
        self.assertEqual((answer["symbol"], answer["symbol_offset"]), ("outer", 4))
        self.assertEqual(answer["aliases"], ["__outer", "___outer", "weak_outer", "a_local_outer"])

    def test_a_small_batch_answers_as_a_large_one(self):
        addresses = [*range(section_of(self.library, ".init").start - 8, self.at("unsized_export", 16), 3)]
        together = self.answers(self.library, addresses)
        self.assertGreater(len({function_of(answer) for answer in together}), 10)
        for start in range(0, len(addresses), 20):
            self.assertEqual(self.answers(self.library, addresses[start:][:20]), together[start:][:20])

    def test_a_file_without_section_headers_still_has_its_exports(self):
        image = bytearray(self.library.read_bytes())
        struct.pack_into("<Q", image, 0x28, 0)
        struct.pack_into("<HH", image, 0x3C, 0, 0)
        (self.tmp / "bare.so").write_bytes(image)
        addresses = [self.at(name, 1) for name in ("first_export", "between_exports", "second_export", "outer")]
        self.assertEqual(self.functions("bare.so", addresses), ["first_export", None, "second_export", "outer"])

    def test_mini_debug_info(self):
        self.command("objcopy", "--only-keep-debug", self.library, "mini")
        self.command("objcopy", "--strip-all", "--keep-symbol=between_exports", "mini")
        packed = lzma.compress((self.tmp / "mini").read_bytes())
        addresses = [f"{self.at(name, 1):x}" for name in ("first_export", "between_exports")]
        for data, second in ((packed, "between_exports"), (packed[:-40], None)):
            (self.tmp / "mini.xz").write_bytes(data)
            self.command("objcopy", "--add-section", ".gnu_debugdata=mini.xz", self.stripped())
            result = self.resolve("-e", "stripped.so", *addresses)
            self.assertEqual([function_of(answer) for answer in result.json], ["first_export", second])
        self.assert_error(result, ".gnu_debugdata", "damaged")


@needs_tools("clang", "ld.lld", "llvm-objdump-19")
class Stubs(ElfCase):
    def check(self, library, header=None):
        """Each caller's one call goes to the stub of the function that it imports."""
        listing = self.command("llvm-objdump-19", "-d", "--no-show-raw-insn", library).stdout
        stubs = {}
        for name, body in re.findall(r"<via_(\w+)>:\n(.*?)(?:\n\n|\Z)", listing, re.S):
            stubs[name] = int(re.findall(r"\t(?:call\w?|blx?|brasl|jal)\t.*?0x([0-9a-f]+)", body)[-1], 16)
        self.assertEqual(len(stubs), 4)
        addresses = [address + offset for address in stubs.values() for offset in (0, 5)]
        self.assertEqual(self.functions(library, addresses), [f"{name}@plt" for name in stubs for _ in range(2)])
        everywhere = set(self.functions(library, section_of(library, ".plt")))
        self.assertLessEqual(everywhere, {header, "__cxa_finalize@plt", *(f"{name}@plt" for name in stubs)})

    def test_x86_linkers(self):
        ibt = ["-fcf-protection=full", "-nostdlib"]
        for flags in (
            [],
            ["-Wl,-z,now"],
            ["-fuse-ld=gold"],
            ["-fuse-ld=lld"],
            [*ibt, "-Wl,-z,ibtplt"],
            [*ibt, "-fuse-ld=lld", "-Wl,-z,force-ibt"],
            ["-m32", "-nostdlib"],
            ["-m32", *ibt, "-Wl,-z,ibtplt"],
        ):
            with self.subTest(flags):
                self.check(compile_program("symbols/imports.c", flags=[*LIBRARY, *flags]))

    @needs_tools("ld.mold")
    def test_mold(self):
        for flags in ([], ["-Wl,-z,now"], ["-fcf-protection=full", "-nostdlib"], ["-m32", "-nostdlib"]):
            with self.subTest(flags):
                library = compile_program("symbols/imports.c", flags=[*LIBRARY, "-fuse-ld=mold", *flags])
                self.check(library, header="_PROCEDURE_LINKAGE_TABLE_")

    def test_other_machines(self):
        for flags in (
            ["--target=aarch64-linux-gnu"],
            ["--target=aarch64-linux-gnu", "-mbranch-protection=standard", "-Wl,-z,pac-plt"],
            ["--target=armv7-linux-gnueabihf"],
        ):
            with self.subTest(flags):
                flags = [*LIBRARY, "-nostdlib", "-fuse-ld=lld", *flags]
                self.check(compile_program("symbols/imports.c", flags=flags, cc="clang"))

    @needs_tools("s390x-linux-gnu-ld")
    def test_s390x(self):
        flags = [*LIBRARY, "-nostdlib", "--target=s390x-linux-gnu"]
        self.check(compile_program("symbols/imports.c", flags=flags, cc="clang"))

    def test_the_lazy_half_of_an_ibt_stub_has_the_same_name(self):
        flags = [*LIBRARY, "-fcf-protection=full", "-nostdlib", "-Wl,-z,ibtplt"]
        library = compile_program("symbols/imports.c", flags=flags)
        lazy = self.functions(library, section_of(library, ".plt")[16::16])
        self.assertEqual(lazy, self.functions(library, section_of(library, ".plt.sec")[::16]))
        self.assertEqual(sorted(lazy), ["alpha@plt", "beta@plt", "gamma_@plt"])

    def test_stubs_are_named_beside_a_separate_debug_file(self):
        library = self.tmp / "library.so"
        shutil.copy(compile_program("symbols/imports.c", flags=[*LIBRARY, "-g"]), library)
        self.split(library, link=True)
        self.check(library)

    def test_indirect_functions_of_a_static_program(self):
        program = self.subject("-static")
        self.assertIn("strlen@plt", self.functions(program, section_of(program, ".plt")[::8]))


class Layouts(ElfCase):
    @needs_tools("ld.lld")
    def test_file_offsets_become_addresses_by_their_own_segment(self):
        for flags in (
            ["-fuse-ld=lld", "-Wl,--build-id"],
            ["-no-pie"],
            ["-static-pie"],
            ["-Wl,-z,noseparate-code"],
            ["-Wl,-z,separate-code,-z,max-page-size=0x200000"],
            ["-shared", "-fPIC", "-Wl,-Ttext-segment=0x3000000000"],
            ["-no-pie", "-Wl,--section-start=.init=0x900000,--section-start=.text=0x700000"],
        ):
            with self.subTest(flags):
                program = self.subject(*flags)
                symbols = symbols_of(program)
                queries = [by_build_id(program, symbols[name].address) for name in ("work", "main", "_init")]
                answers = self.resolve("-e", program, *queries).json
                self.assertEqual([function_of(answer) for answer in answers], ["work", "main", "_init"])

    def test_a_return_address_steps_back_and_a_sampled_one_does_not(self):
        flags = ["-Os", "-g", "-fcf-protection=none", "-fno-toplevel-reorder"]
        program = compile_program("symbols/last_call.c", flags=flags)
        symbols = symbols_of(program)
        self.assertEqual(sum(symbols["caller"]), symbols["next"].address)
        self.symvault("record", "--call-graph", "dwarf", "--", program)
        source = (PROGRAMS / "symbols/last_call.c").read_text().splitlines()
        tally = Tally()
        for sample in self.symvault("report", "--format", "jsonl", "capture.symv").json:
            if sample["stack"][0].get("object") == str(program) and function_of(sample["stack"][0]) in ("spin", None):
                places = [chain_of(location)[0] for location in sample["stack"][:2]]
                tally.add(tuple((name, source[line - 1].partition("// ")[2]) for name, line in places),
                          (("spin", "the first instruction"), ("caller", "the last call")))
        self.assert_tally(tally, right=1, at_least=10)

    @needs_tools("ld.lld")
    def test_an_arm64_address_loses_its_signature(self):
        program = self.cross("--target=aarch64-linux-gnu", "-fuse-ld=lld")
        self.assertEqual(self.functions(program, [0x5B << 48 | symbols_of(program)["work"].address]), ["work"])

    def check_machine(self, path, start, size):
        tally = Tally()
        answers = self.answers(path, range(start, start + size, 2))
        for answer in answers:
            tally.add(answer.get("symbol"), "work")
        self.assert_tally(tally, right=1, at_least=8)
        self.assertEqual(answers[0]["symbol_offset"], 0)
        self.assertIn(self.CHAIN, [chain_of(answer) for answer in answers])

    def cross(self, *flags):
        flags = ["-O2", "-g", "-nostdlib", "-static", "-Wl,-e,main", *flags]
        return compile_program("symbols/subject.c", flags=flags, cc="clang")

    @needs_tools("ld.lld")
    def test_arm64_thumb_and_ppc64le(self):
        for target in ("aarch64-linux-gnu", "thumbv7-linux-gnueabihf", "powerpc64le-linux-gnu"):
            with self.subTest(target):
                program = self.cross(f"--target={target}", "-fuse-ld=lld", *["-mthumb"] * target.startswith("thumb"))
                work = symbols_of(program)["work"]
                self.assertEqual(work.address & 1, target.startswith("thumb"))
                self.check_machine(program, work.address & ~1, work.size)

    @needs_tools("s390x-linux-gnu-ld")
    def test_s390x(self):
        program = self.cross("--target=s390x-linux-gnu")
        self.check_machine(program, *symbols_of(program)["work"])

    @needs_tools("powerpc64-linux-gnu-ld")
    def test_ppc64_function_descriptors(self):
        program = self.tmp / "ppc64"
        shutil.copy(self.cross("--target=powerpc64-linux-gnu", "-mabi=elfv1"), program)
        self.assertIn(symbols_of(program)["work"].address, section_of(program, ".opd"))
        entries = self.command("powerpc64-linux-gnu-nm", "--synthetic", program).stdout
        work = int(re.search(r"(\w+) t \.work", entries)[1], 16), symbols_of(program)["work"].size
        self.check_machine(program, *work)
        self.command("powerpc64-linux-gnu-objcopy", "--only-keep-debug", program, "ppc64.debug")
        self.command("powerpc64-linux-gnu-objcopy", "--strip-all", "--add-gnu-debuglink=ppc64.debug", program)
        self.check_machine(program, *work)

    def test_object_files_are_relocated(self):
        for target in ("x86_64", "i386", "aarch64", "armv7", "powerpc64le", "s390x", "riscv64", "mips64el"):
            with self.subTest(target):
                flags = ["-O2", "-g", "-c", "-ffunction-sections", f"--target={target}-linux-gnu"]
                module = compile_program("symbols/subject.c", flags=flags, cc="clang")
                offsets = [f"{offset:x}" for offset in range(0, symbols_of(module)["work"].size, 2)]
                lines = self.symvault("addr2line", "-fips", "-e", module, "-j", ".text.work", *offsets).stdout
                self.assertIn("inlined at subject.c:13\n (inlined by) work at subject.c:18\n", lines)
                self.assertNotIn("main", lines)

    @needs_tools("zstd")
    def test_packed_modules(self):
        module = self.subject("-c", "-fno-toplevel-reorder", "-fno-reorder-functions", name="a-b.ko")
        plain = self.answers(module, range(8))
        self.assertEqual(function_of(plain[0]), "work")
        self.command("zstd", "-q", module)
        (self.tmp / "a-b.ko.xz").write_bytes(lzma.compress(module.read_bytes()))
        (self.tmp / "a-b.ko.gz").write_bytes(gzip.compress(module.read_bytes()))
        for packed in (self.tmp / f"a-b.ko.{suffix}" for suffix in ("xz", "zst", "gz")):
            self.assertEqual([*map(chain_of, self.answers(packed, range(8)))], [*map(chain_of, plain)])
            packed.write_bytes(packed.read_bytes()[:-20])
            self.assert_error(self.resolve("-e", packed, "0", status=1), packed)

    def test_more_sections_than_the_header_can_count(self):
        source = "".join(f'.section .text.{n},"ax"\nf{n}: ret\n.size f{n}, 1\n' for n in range(66000))
        self.command("as", "-o", "many.o", input=source)
        self.assertEqual(self.symvault("addr2line", "-fe", "many.o", "-j", ".text.65999", "0").lines[0], "f65999")

    def test_a_decompression_bomb_is_refused(self):
        (self.tmp / "bomb.ko.gz").write_bytes(gzip.compress(bytes(70 << 20), compresslevel=1))
        self.assert_error(self.resolve("-e", "bomb.ko.gz", "0", status=1), "bomb.ko.gz", "limit")


@needs_tools("go", "llvm-symbolizer-19")
class Go(ElfCase):
    def build(self, name, *options, link="", env=None):
        env = {"GOCACHE": self.tmp / "cache", "GOFLAGS": "-buildvcs=false", "GOPROXY": "off", **(env or {})}
        source = PROGRAMS / "symbols/inlines.go"
        self.command("go", "build", *options, f"-ldflags={link}", "-o", name, source, env=env)
        return self.tmp / name

    def check(self, full, stripped):
        """Lines as Go's own tool gives them, and inline chains as LLVM reads them from the DWARF."""
        symbols = symbols_of(full)
        text = range(symbols["runtime.text"].address, symbols["runtime.etext"].address)
        functions = [symbol for symbol in symbols.values() if symbol.address in text]
        addresses = [address for start, size in functions for address in range(start, start + size, 61)]
        addresses += range(symbols["main.outer"].address, sum(symbols["main.outer"]))
        listing = "".join(f"{address:#x}\n" for address in addresses)
        by_llvm = self.command("llvm-symbolizer-19", "--output-style=JSON", "-e", full, input=listing).json
        by_go = self.command("go", "tool", "addr2line", full, input=listing).lines
        lines, chains = Tally(), Tally()
        answers = self.answers(stripped, addresses)
        for answer, llvm, function, place in zip(answers, by_llvm, by_go[::2], by_go[1::2]):
            frames = answer["frames"]
            ours = frames and (frames[-1]["function"], f"{frames[0].get('file')}:{frames[0].get('line')}")
            if not place.endswith((":0", ":-1")):
                lines.add(ours or None, (function, place))
            inlined = tuple((frame["FunctionName"], frame["Line"]) for frame in llvm["Symbol"])
            # Go's DWARF leaves out what was inlined into the wrappers that the compiler makes; its own table does not.
            if len(inlined) > 1 or (len(frames) > 1 and frames[-1]["file"] != "<autogenerated>"):
                chains.add(tuple(chain_of(answer)), inlined)
        self.assert_tally(lines, right=1, at_least=3000)
        self.assert_tally(chains, right=1, at_least=500)
        self.assertIn([("main.leaf", 6), ("main.middle", 11), ("main.outer", 16)], [*map(chain_of, answers)])

    def test_linked_by_go(self):
        self.check(self.build("full"), self.build("stripped", link="-s -w"))

    def with_later_function_data(self, full, stripped, words):
        """Moves `gofunc` in runtime.moduledata, and leaves another pointer in its place."""
        data = bytearray(stripped.read_bytes())
        start = int(by_build_id(full, symbols_of(full)["runtime.firstmoduledata"].address).split("+")[1], 16) + 38 * 8
        data[start:start + 8 * (words + 1)] = data[start - 8:start] * words + data[start:start + 8]
        (self.tmp / "later").write_bytes(data)
        return self.tmp / "later"

    def test_other_layouts_of_the_runtime(self):
        full = self.build("full")
        self.command("strip", "-o", "stripped", full)
        self.check(full, self.with_later_function_data(full, self.tmp / "stripped", 5))  # as in Go 1.27
        start, size = symbols_of(full)["main.outer"]
        truth = map(chain_of, self.answers("stripped", range(start, start + size)))
        unknown = self.with_later_function_data(full, self.tmp / "stripped", 7)
        for chain, answer in zip(truth, self.answers(unknown, range(start, start + size))):
            self.assertEqual(chain_of(answer), chain if len(chain) == 1 else [("main.outer", None)])

    def test_linked_externally(self):
        full = self.build("full", link="-linkmode=external")
        self.assertNotEqual(symbols_of(full)["runtime.text"].address, section_of(full, ".text").start)
        self.command("strip", "-o", "stripped", full)
        self.check(full, "stripped")
