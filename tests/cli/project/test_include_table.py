"""The check of the include table refuses what the architecture forbids."""

import contextlib
from pathlib import Path

from scripts.linting.includes import violations
from tests.support import TestCase


class IncludeTable(TestCase):
    def violations(self, includer, header):
        for name in ("src/base/a.h", "src/elf/a.h", "src/dwarf/a.h", "cli/a.h", includer):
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
                                 ("src/tools/x.c", "cli/a.h"), ("cli/addr2line_gnu.c", "elf/a.h"),
                                 ("examples/x.c", "base/a.h"), ("src/unlisted/x.c", "base/a.h")):
            self.assertEqual(len(self.violations(includer, header)), 1, includer)
