"""Damaged debug information costs only the units that it touches, with one warning."""

import re
import shutil

from tests.support import TestCase, compile_program
from tests.support.symbolizers import address_lines, functions, parse_chains


class Damage(TestCase):
    def ask(self, program, *names):
        starts = {symbol.name: symbol.start for symbol in functions(program)}
        result = self.symvault("addr2line", "-afi", "-e", program, timeout=300,
                               input=address_lines(starts[name] for name in names))
        return result, parse_chains(result.stdout)

    def ask_hostile(self, fault):
        result, chains = self.ask(compile_program("forms/hostile.S", flags=[f"-DFAULT={fault}"]), "main", "victim")
        return result, [[frame.function for frame in chain] for chain in chains]

    def test_sound_units_are_read(self):
        for fault in ("NONE", "DEEP_BLOCKS"):
            with self.subTest(fault):
                result, names = self.ask_hostile(fault)
                self.assertEqual((names, result.stderr), ([["helper", "main"], ["callee", "victim"]], ""))

    def test_faults_meet_limits_and_cost_one_unit(self):
        for fault, words in (("CYCLE", "more than 16 references"), ("DEEP_INLINES", "more than 1024 deep"),
                             ("BACKWARD_SIBLING", "backwards"), ("SHARED_RANGES", "more address ranges"),
                             ("UNKNOWN_ABBREVIATION", "abbreviation"), ("WILD_REFERENCE", "reference"),
                             ("WILD_STRING", "string"), ("SHARED_NAME", "shared entries")):
            with self.subTest(fault):
                result, names = self.ask_hostile(fault)
                self.assertEqual(names, [["helper", "main"], ["victim"]])
                self.assert_error(result, "hostile", "damaged", words)

    def test_units_that_share_a_long_table_meet_a_limit(self):
        result, names = self.ask_hostile("SHARED_ABBREVIATIONS")
        self.assertEqual([chain[-1] for chain in names], ["main", "victim"])
        self.assert_error(result, "hostile", "shared tables")

    def extent(self, program, section):
        table = self.command("readelf", "-SW", program).stdout
        return [int(field, 16) for field in re.search(rf"{section} +\w+ +\w+ (\w+) (\w+)", table).groups()]

    def overwrite(self, program, section, start, end):
        """Gives a copy in which that share of the section is garbage."""
        offset, size = self.extent(program, section)
        copy = shutil.copy(program, self.tmp / f"damaged{section}")
        with open(copy, "r+b") as file:
            file.seek(offset + int(size * start))
            file.write(b"\xf5" * int(size * (end - start)))
        return copy

    def test_the_symbol_table_answers_for_a_ruined_section(self):
        plain = compile_program("forms/main.c", "forms/ring.c")
        packed = compile_program("forms/main.c", "forms/ring.c", flags=["-O2", "-g", "-gz"])
        for program, section in ((plain, ".debug_info"), (plain, ".debug_abbrev"), (plain, ".debug_line"),
                                 (plain, ".debug_str"), (plain, ".debug_rnglists"), (packed, ".debug_info")):
            with self.subTest(section=section, packed=program is packed):
                damaged = self.overwrite(program, section, 0, 1)
                result, chains = self.ask(damaged, "main", "drain", "checked_sum")
                self.assertEqual([chain[-1].function for chain in chains], ["main", "drain", "checked_sum"])
                self.assert_error(result, damaged)

    def test_a_section_that_would_inflate_without_bound_is_refused(self):
        bomb = shutil.copy(compile_program("forms/main.c", "forms/ring.c", flags=["-O2", "-g", "-gz"]), self.tmp)
        with open(bomb, "r+b") as file:
            file.seek(self.extent(bomb, ".debug_info")[0] + 8)  # Elf64_Chdr.ch_size
            file.write((1 << 40).to_bytes(8, "little"))
        result, chains = self.ask(bomb, "main", "drain")
        self.assertEqual([chain[-1].function for chain in chains], ["main", "drain"])
        self.assert_error(result, ".debug_info", "limit")

    def test_damage_in_one_unit_leaves_the_other_whole(self):
        program = compile_program("forms/main.c", "forms/ring.c")
        _, truth = self.ask(program, "main", "checked_sum")
        result, chains = self.ask(self.overwrite(program, ".debug_info", 0.6, 1), "main", "checked_sum")
        self.assertEqual(chains[0], truth[0])
        self.assertEqual([frame.function for frame in chains[1]], ["checked_sum"])
        self.assert_error(result, "damaged")

    def test_units_are_found_without_their_address_table(self):
        program = compile_program("forms/main.c", "forms/ring.c")
        result, chains = self.ask(self.overwrite(program, ".debug_aranges", 0, 1), "main", "drain")
        self.assertEqual((chains, result.stderr), (self.ask(program, "main", "drain")[1], ""))
