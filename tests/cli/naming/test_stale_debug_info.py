"""Debug information that describes code which has moved, or was discarded, loses to the symbol table."""

import itertools
import re

from tests.cli.naming.elf_case import SHARED_ID, ElfCase, chain_of, function_of, symbols_of
from tests.support import Tally, needs_tools

# Each function is on a line of its own, whatever their order.
LINES = {"steady": 10, "work": 20, "hot_work": 30, "longer": 40}


def source(order, linkage=""):
    bodies = {name: f"return n * {line + 1};" for name, line in LINES.items()}
    bodies["longer"] = "for (volatile int i = 0; i < n; i++) n += i * n; return n;"
    functions = "".join(f'#line {LINES[name]} "a.c"\n{linkage} int {name}(int n) {{ {bodies[name]} }}\n'
                        for name in order)
    return functions + "#line 50\nint main(int n, char **) { return steady(n) + work(n) + hot_work(n) + longer(n); }\n"


@needs_tools("g++", "objcopy")
class Moved(ElfCase):
    LINKED = ("steady", "work", "hot_work", "longer")
    ORDERS = [("steady", "hot_work", "work", "longer"), ("steady", "longer", "work", "hot_work")]

    def build(self, name, order, linkage):
        (self.tmp / "a.cc").write_text(source(order, linkage))
        self.command("g++", "-g", "-rdynamic", SHARED_ID, "a.cc", "-o", name)
        return self.tmp / name

    def check(self, program, truth):
        names, lines = Tally(), Tally()
        for name, line in LINES.items():
            [(start, size)] = [place for symbol, place in truth.items()
                               if symbol == name or re.match(rf"_ZL?\d+{name}i$", symbol)]
            for answer in self.answers(program, range(start, start + size)):
                names.add((function_of(answer) or "").split("(")[0] or None, name)
                lines.add(answer["frames"][0].get("line"), line)
        self.assert_tally(names, right=1, at_least=100)
        self.assert_tally(lines, right=0.1)

    def test_the_debug_sections_of_an_earlier_layout(self):
        for linkage, order in itertools.product(('extern "C"', "", "static"), self.ORDERS):
            with self.subTest(linkage=linkage, order=order):
                linked, moved = self.build("linked", self.LINKED, linkage), self.build("moved", order, linkage)
                for section in set(re.findall(r"\.debug_\w+", self.command("readelf", "-SW", linked).stdout)):
                    self.command("objcopy", "--dump-section", f"{section}=bytes", linked)
                    self.command("objcopy", "--update-section", f"{section}=bytes", moved)
                self.check(moved, symbols_of(moved))
                self.symvault("store", "add", moved)
                self.check(moved, symbols_of(moved))
                self.symvault("store", "gc", "--max-size", "0")

    def test_the_debug_file_of_an_earlier_layout(self):
        for strip, order in itertools.product(("--strip-debug", "--strip-all"), self.ORDERS):
            with self.subTest(strip=strip, order=order):
                debug_file = self.split(self.build("linked", self.LINKED, 'extern "C"'))
                moved = self.build("moved", order, 'extern "C"')
                truth = symbols_of(moved)
                self.command("objcopy", strip, f"--add-gnu-debuglink={debug_file}", moved)
                self.check(moved, truth)

    def test_a_renamed_function_keeps_its_lines(self):
        program = self.build("renamed", self.LINKED, 'extern "C" __attribute__((visibility("hidden")))')
        self.command("objcopy", "--redefine-sym", "work=labour", program)
        [answer] = self.answers(program, [symbols_of(program)["labour"].address])
        self.assertEqual(chain_of(answer), [("labour", LINES["work"])])


@needs_tools("gcc", "ld.gold")
class Discarded(ElfCase):
    def test_a_range_that_gold_left_in_live_code(self):
        (self.tmp / "filler.s").write_text(".text\n.skip 0x1000\n")
        (self.tmp / "unused.c").write_text("int never_called(int n) { return n * n; }\n")
        (self.tmp / "main.c").write_text("void routine(void);\nint main(void) { routine(); }\n")
        self.command("gcc", "-g", "-r", "-Wa,--noexecstack", "filler.s", "unused.c", "-o", "joined.o")
        for label, strip in (("routine:", False), ("routine: ret\n.size routine, 1\n", False), ("routine:", True)):
            with self.subTest(label=label, strip=strip):
                (self.tmp / "routine.s").write_text(f".globl routine\n.type routine, @function\n{label} .skip 0x2000\n")
                self.command("gcc", "-g", "-Wa,--noexecstack", "-fuse-ld=gold", "-Wl,--gc-sections", "-o", "app",
                             "main.c", "-Wa,-gdwarf-5", "routine.s", "joined.o")
                symbols = symbols_of(self.tmp / "app")
                start = symbols["routine"].address
                self.assertIn(0x1000, range(start, start + 0x2000))
                if strip:
                    self.command("objcopy", "--strip-all", "--keep-section=.debug_*", "app")
                self.assertNotIn("never_called", self.functions("app", range(start, start + 0x2000)))
                self.assertEqual(self.functions("app", [symbols["main"].address]), ["main"])
