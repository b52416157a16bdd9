"""What the tests of annotate share: programs with a sample in each instruction, and objdump's view of them."""

import os
import re
import shutil
from collections import namedtuple

from tests.support import TestCase, run
from tests.support.made_profile import LOAD_ADDRESS, MadeProfile
from tests.support.paths import PROGRAMS

Instruction = namedtuple("Instruction", "address bytes text")
Line = namedtuple("Line", "own total text")


def objdump(path, *selection, tool="objdump"):
    listing = run(tool, "-d", "-z", "--wide", *selection, path).stdout
    rows = re.findall(r"^ *([0-9a-f]+):\t([0-9a-f ]+?) *\t(.*)$", listing, re.MULTILINE)
    return [Instruction(int(address, 16), code.replace(" ", ""), text) for address, code, text in rows]


def lines_of(text):
    """The rows of annotate's source view, by line number."""
    rows = re.findall(r"^(?: *([\d.]+)% +([\d.]+)%| {15}) +(\d+)(?:  (.*))?$", text, re.MULTILINE)
    return {int(number): Line(own, total, source) for own, total, number, source in rows}


class AnnotationCase(TestCase):
    def build(self, compiler="gcc", *flags, folder="work"):
        """Compiles a copy of annotated.c, so that the test may change both."""
        (self.tmp / folder).mkdir(parents=True)
        self.source = self.tmp / folder / "annotated.c"
        self.program = self.tmp / folder / "annotated"
        shutil.copyfile(PROGRAMS / "annotated.c", self.source)
        self.command(compiler, "-O2", "-g", "-fno-ipa-cp" if compiler == "gcc" else "-gdwarf-5", *flags, self.source,
                     "-o", self.program)

    def edit_source(self):
        self.source.write_text(self.source.read_text().replace("sum", "EDITED"))
        later = self.program.stat().st_mtime + 2 if self.program.exists() else self.source.stat().st_mtime
        os.utime(self.source, (later, later))

    def sample_each_instruction(self, function="crunch", machine="x86_64", tool="objdump"):
        """The nth instruction gets n samples."""
        made = MadeProfile(machine)
        made.map_file(self.program)
        instructions = objdump(self.program, f"--disassemble={function}", tool=tool)
        for count, instruction in enumerate(instructions, 1):
            made.sample([LOAD_ADDRESS + instruction.address], count=count)
        made.write(self.tmp / "perf.data")
        return instructions

    def annotate(self, *arguments, **options):
        return self.symvault("annotate", *arguments, **options)
