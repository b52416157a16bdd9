"""The check of the include table refuses what the architecture forbids."""

import contextlib
from pathlib import Path

from scripts.linting.includes import FOLDER_FILE_LIMIT, crowded_folders, violations
from tests.support import TestCase


class IncludeTable(TestCase):
    def violations(self, includer, header):
        for name in ("src/base/a.h", "src/elf/a.h", "src/dwarf/a.h", "src/dwarf/lines/a.h", "src/kernel/format/a.h",
                     "src/kernel/names/a.h", "cli/a.h", includer):
            (self.tmp / name).parent.mkdir(parents=True, exist_ok=True)
            (self.tmp / name).write_text(f'#include "{header}"\n')
        with contextlib.chdir(self.tmp):
            return violations(Path(includer))

    def test_allowed(self):
        for includer, header in (("src/dwarf/x.c", "elf/a.h"), ("src/record/x.c", "base/a.h"),
                                 ("src/elf/x.c", "symvault.h"), ("cli/report.c", "dwarf/a.h")):
            self.assertEqual(self.violations(includer, header), [])

    def test_forbidden(self):
        for includer, header in (("src/record/x.c", "dwarf/a.h"), ("src/elf/x.c", "../dwarf/a.h"),
                                 ("src/tools/x.c", "cli/a.h"), ("cli/addr2line/gnu.c", "elf/a.h"),
                                 ("examples/x.c", "base/a.h"), ("src/unlisted/x.c", "base/a.h")):
            self.assertEqual(len(self.violations(includer, header)), 1, includer)

    def test_a_sub_folder_has_its_own_row_or_its_parents(self):
        self.assertEqual(self.violations("src/symbols/index/x.c", "dwarf/lines/a.h"), [])
        self.assertEqual(self.violations("src/input/perf/x.c", "kernel/format/a.h"), [])
        self.assertEqual(len(self.violations("src/input/perf/x.c", "kernel/names/a.h")), 1)
        self.assertEqual(len(self.violations("src/record/files/x.c", "dwarf/lines/a.h")), 1)

    def test_a_crowded_folder_is_refused(self):
        with contextlib.chdir(self.tmp):
            Path("src/elf").mkdir(parents=True)
            for number in range(FOLDER_FILE_LIMIT + 1):
                self.assertEqual(crowded_folders([Path("src/elf/0.c")]), [])
                Path(f"src/elf/{number}.c").touch()
            self.assertEqual(len(crowded_folders([Path("src/elf/0.c")])), 1)
