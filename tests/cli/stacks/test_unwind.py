"""Unwinding samples that were taken at chosen instructions, whose true stacks are known without any table."""

import random
import shutil
import struct
import unittest
from pathlib import Path
from platform import machine

from tests.support import TestCase, compile_program, needs_tools
from tests.support.made_profile import MadeProfile, read_stops, symbol_addresses

FRAME_POINTER, STACK_POINTER, PROGRAM_COUNTER = 6, 7, 8
KERNEL_FRAMES = [0xffffffff81000100, 0xffffffff81000200]


def addresses(sample):
    return [int(location["address"], 16) for location in sample["stack"]]


def symbols(sample):
    return [location.get("symbol") for location in sample["stack"]]


@unittest.skipUnless(machine() == "x86_64", "needs x86-64")
class SteppedCase(TestCase):
    def step(self, *flags, cc="gcc", arguments=()):
        self.program = Path(shutil.copy(compile_program("single_step.c", flags=["-O2", *flags], cc=cc), self.tmp))
        self.stops = read_stops(self.command(self.program, *arguments, env={"LD_BIND_NOW": None}).output)

    def made(self):
        made = MadeProfile(copies_stacks=True)
        made.map_process((self.tmp / "maps").read_text())
        return made

    def report(self, made, *options):
        self.result = self.symvault("report", made.write(self.tmp / "perf.data"), "--no-inlines", *options)
        return self.result

    def unwind(self, stops=None, *options):
        made = self.made()
        for registers, stack, _ in stops or self.stops:
            made.copied_sample(registers, stack)
        samples = self.report(made, "--format", "jsonl", *options).json
        self.assertEqual(len(samples), len(stops or self.stops))
        return samples

    def whole_share(self, samples):
        """No frame may be false, even in a stack that is marked."""
        for sample, (registers, _, callers) in zip(samples, self.stops):
            truth, found = [registers[PROGRAM_COUNTER], *callers], addresses(sample)
            self.assertEqual(found[:len(truth)], truth[:len(found)], symbols(sample))
            if not sample.get("truncated"):
                self.assertEqual((len(found), symbols(sample)[-1]), (len(truth) + 3, "_start"), symbols(sample))
        return sum(not sample.get("truncated") for sample in samples) / len(samples)

    def section(self, name):
        fields = next(line.split("]")[1].split() for line in self.command("readelf", "-SW", self.program).lines
                      if f"] {name} " in line)
        return int(fields[3], 16), int(fields[4], 16)


class EveryInstruction(SteppedCase):
    """Through prologues, epilogues, a realigned stack, the PLT, the loader's lazy binding and clone."""

    def check(self, *flags, cc="gcc"):
        self.step("-Wl,-z,lazy", *flags, cc=cc)
        samples = self.unwind()
        self.assertGreater(len(samples), 300)
        self.assertEqual(self.whole_share(samples), 1)
        return samples

    def test_gcc_and_gnu_ld(self):
        samples = self.check()
        self.assertIn("qsort@plt", {symbols(sample)[0] for sample in samples})
        self.assertEqual(self.unwind(None, "-j", "1"), samples)

    @needs_tools("ld.lld")
    def test_clang_and_lld_whose_plt_has_no_table(self):
        self.check("-fuse-ld=lld", cc="clang")

    @needs_tools("ld.lld")
    def test_lld_with_branch_tracking(self):
        self.check("-fuse-ld=lld", "-fcf-protection", "-Wl,-z,force-ibt")

    @needs_tools("ld.mold")
    def test_mold(self):
        self.check("-fuse-ld=mold")

    def test_static_without_a_search_table(self):
        self.check("-static", "-Wl,--no-eh-frame-hdr")

    def test_debug_frame_in_a_separate_file(self):
        self.step("-g", "-fno-asynchronous-unwind-tables")
        self.command("objcopy", "--only-keep-debug", self.program, "step.debug")
        self.command("objcopy", "--strip-debug", "--add-gnu-debuglink=step.debug", self.program)
        self.assertEqual(self.whole_share(self.unwind()), 1)

    def test_debug_frame_entries_of_discarded_functions_are_not_used(self):
        dead = compile_program("forms/dead_tail.c", name="dead.o",
                               flags=["-O2", "-g", "-fno-asynchronous-unwind-tables", "-Dmain=dead_main", "-c"])
        # After code that has no entries, none of them is at zero.
        self.command("gcc", "-r", "-xassembler", "-", "-xnone", dead, "-o", "joined.o", input=".skip 64\n")
        for unused in (dead, self.tmp / "joined.o"):
            self.step("-g", "-fno-asynchronous-unwind-tables", "-fuse-ld=gold", "-Wl,--gc-sections", unused)
            self.assertEqual(self.whole_share(self.unwind()), 1)


class WithoutTables(SteppedCase):
    def test_generated_code_is_passed_only_by_its_own_frame_pointer(self):
        self.step(arguments=["generated"])
        samples = self.unwind()
        self.whole_share(samples)
        leaves = [sample for sample in samples if symbols(sample)[0] == "called_by_generated_code"]
        half = len(leaves) // 2
        self.assertEqual([sample.get("truncated", False) for sample in leaves], [False] * half + [True] * half)
        self.assertGreater(half, 0)

    def test_a_file_without_tables_gives_no_false_frame(self):
        for frame_pointers in ("-fomit-frame-pointer", "-fno-omit-frame-pointer"):
            self.step("-fno-asynchronous-unwind-tables", frame_pointers)
            self.assertLess(self.whole_share(self.unwind()), 1)
            self.assertIn("neither unwind tables nor frame pointers", self.result.stderr)


class BadInput(SteppedCase):
    def setUp(self):
        self.step()
        in_compare = symbol_addresses(self.program)["compare"] % 4096
        self.stops = [stop for i, stop in enumerate(self.stops)
                      if i % 8 == 0 or stop[0][PROGRAM_COUNTER] % 4096 == in_compare]

    def test_another_file_at_the_path_is_not_used(self):
        made = self.made()
        for registers, stack, _ in self.stops:
            made.copied_sample(registers, stack)
        shutil.copy(compile_program("single_step.c", flags=["-O1"]), self.program)
        self.assertEqual(self.whole_share(self.report(made, "--format", "jsonl").json), 0)
        self.assertIn("truncated in a file that is missing", self.result.stderr)

    def test_a_short_copy_is_marked_with_its_remedy(self):
        self.assertEqual(self.whole_share(self.unwind([(r, stack[:64], None) for r, stack, _ in self.stops])), 0)
        self.assertRegex(self.result.stderr, r"\((100|9\d)\.\d%\) truncated where the copy .*--call-graph dwarf,")
        folded = self.symvault("report", "perf.data", "--format", "folded").lines
        self.assertEqual({line.split(";")[0] for line in folded}, {"[truncated]"})

    def test_corrupt_stacks_are_marked(self):
        noise = random.Random(1)
        for fill in (bytes, noise.randbytes):
            samples = self.unwind([(registers, fill(len(stack)), None) for registers, stack, _ in self.stops])
            self.assertEqual(self.whole_share(samples), 0)

    def test_a_loop_ends(self):
        stops = [([*registers[:FRAME_POINTER], registers[STACK_POINTER], *registers[STACK_POINTER:]],
                  struct.pack("<QQ", registers[STACK_POINTER], registers[PROGRAM_COUNTER]) * 64, None)
                 for registers, _, _ in self.stops]
        self.assertTrue(all(sample.get("truncated") for sample in self.unwind(stops)))

    def test_endless_depth_ends(self):
        registers = next(stop[0] for stop, sample in zip(self.stops, self.unwind()) if symbols(sample)[0] == "compare")
        sample, = self.unwind([(registers, struct.pack("<Q", registers[PROGRAM_COUNTER] + 1) * 8000, None)])
        self.assertEqual(len(sample["stack"]), 4096)
        self.assertIn("truncated at the depth limit", self.result.stderr)

    def test_damaged_tables_end_only_those_stacks(self):
        intact, noise = self.program.read_bytes(), random.Random(2)
        for name in (".eh_frame", ".eh_frame_hdr"):
            start, size = self.section(name)
            for damage in (bytes(size), b"\xff" * size, noise.randbytes(size)):
                self.program.write_bytes(intact[:start] + damage + intact[start + size:])
                self.assertEqual(self.whole_share(self.unwind()), 1 if name == ".eh_frame_hdr" else 0, name)

    def test_kernel_and_user_frames_join(self):
        registers, stack, callers = self.stops[-3]
        made = self.made()
        made.copied_sample(registers, stack, kernel=KERNEL_FRAMES)
        sample, = self.report(made, "--format", "jsonl").json
        self.assertEqual(addresses(sample)[:-3], [*KERNEL_FRAMES, registers[PROGRAM_COUNTER], *callers])


class FramePointerChains(SteppedCase):
    def test_only_a_chain_through_code_without_frame_pointers_is_marked(self):
        self.step("-fno-omit-frame-pointer")
        whole = next(sample for sample in self.unwind() if symbols(sample)[0] == "compare")
        frames = dict(zip(symbols(whole), addresses(whole)))
        made = MadeProfile()
        made.map_process((self.tmp / "maps").read_text())
        made.sample([frames["workload"], frames["main"], frames["_start"]])
        made.sample([frames["workload"], frames["main"]])
        made.sample([*addresses(whole)[:2], frames["main"], 0x1234])
        function_pointer = addresses(whole)[0] - whole["stack"][0]["symbol_offset"]
        made.sample([*addresses(whole)[:2], function_pointer, frames["main"]])
        samples = self.report(made, "--format", "jsonl").json
        self.assertEqual([(len(sample["stack"]), sample.get("truncated")) for sample in samples],
                         [(3, None), (2, True), (2, True), (2, True)])
        self.assertIn("2 of 4 stacks (50.0%) truncated in code without frame pointers", self.result.stderr)

    def test_a_chain_that_ends_where_no_table_reaches_is_marked(self):
        self.step(arguments=["generated"])
        stack = next(addresses(sample) for sample in self.unwind() if symbols(sample)[0] == "called_by_generated_code")
        in_file = symbol_addresses(self.program)
        start_up = stack[0] - in_file["called_by_generated_code"] + in_file["_init"]
        made = MadeProfile()
        made.map_process((self.tmp / "maps").read_text())
        made.sample([start_up])
        made.sample([start_up, 0x1234])
        made.sample([stack[1]])
        samples = self.report(made, "--format", "jsonl").json
        self.assertEqual([(symbols(sample), sample.get("truncated")) for sample in samples],
                         [(["_init"], True), (["_init"], True), ([None], True)])


@needs_tools("qemu-aarch64", "ld.lld")
class Arm64(TestCase):
    def check(self, *flags):
        program = compile_program("arm64_stops.c", cc="clang", flags=[
            "--target=aarch64-linux-gnu", "-O2", "-nostdlib", "-static", "-fuse-ld=lld", "-ffreestanding",
            "-fasynchronous-unwind-tables", "-Wl,--build-id=sha1", *flags])
        stops = read_stops(self.command("qemu-aarch64", "-cpu", "max", program).output, "aarch64")
        made = MadeProfile("aarch64", copies_stacks=True)
        made.map_file(program, base=0)
        for registers, stack, _ in stops:
            made.copied_sample(registers, stack)
        samples = self.symvault("report", made.write(self.tmp / "perf.data"), "--format", "jsonl").json
        self.assertEqual([(*symbols(sample), sample.get("truncated")) for sample in samples], [
            ("leaf", "middle", "run", "_start", None),
            ("middle", "run", "_start", None),
            ("leaf", "handler", "signal_return", "interrupted", "run", "_start", None),
            ("leaf", "no_table", "run", "_start", None),
        ])
        return stops

    def test_plain(self):
        self.check()

    def test_signed_return_addresses(self):
        stops = self.check("-mbranch-protection=pac-ret+leaf", "-march=armv8.3-a")
        self.assertTrue(any(registers[30] >> 48 for registers, _, _ in stops))
