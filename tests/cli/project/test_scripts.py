"""The project's own scripts: what setting up leaves on a machine, and how the runner treats a skip."""

import re
import shutil

from tests.support import ROOT, TestCase, needs_tools

SKIPPING_MODULE = """
import unittest

class Listed(unittest.TestCase):
    def test_passes(self):
        pass

    def test_skips(self):
        self.skipTest("needs the shared data x")

class Unlisted(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        raise unittest.SkipTest("needs a tool")

    def test_one(self):
        pass

    def test_two(self):
        pass
"""

SYSTEM_WITHOUT_MESON_OR_LLVM = {
    "id": "echo 0",
    "dpkg-query": 'case "$*" in *meson | *llvm*) exit 1 ;; *) echo install ok installed ;; esac',
    "apt-get": 'case "$*" in --simulate*) [ "$3" = "$KNOWN" ] ;; *install*) echo "$*" >installed ;; esac',
}


class Scripts(TestCase):
    @needs_tools("dpkg-query")
    def test_setup_installs_no_package_that_brings_a_service(self):
        packages = self.command(ROOT / "scripts/setup", "--list", "--test", "--lint", "--bench").stdout.split()
        rows = self.command("dpkg-query", "-W", "-f", "${binary:Package} ${Priority}\n", *packages, status=None).lines
        # Every Debian system has the required ones already.
        added = [row.split()[0] for row in rows if not row.endswith(" required")]
        files = self.command("dpkg-query", "-L", *added, status=None).stdout
        self.assertIn("/usr/bin/meson", files)
        self.assertEqual(re.findall(r"(?m)^(?:/etc/init\.d/.+|.*/systemd/system/.+)$", files), [])

    def test_setup_does_without_llvms_headers_where_apt_has_none(self):
        for known, installed in (("llvm-21-dev", ["meson", "llvm-21-dev"]), ("nothing", ["meson"])):
            for name, script in SYSTEM_WITHOUT_MESON_OR_LLVM.items():
                (self.tmp / name).write_text(f"#!/bin/sh\n{script}\n")
                (self.tmp / name).chmod(0o755)
            result = self.command(ROOT / "scripts/setup", env={"PATH": f"{self.tmp}:/usr/bin:/bin", "KNOWN": known})
            self.assertEqual((self.tmp / "installed").read_text().split("recommends")[1].split(), installed)
            self.assertEqual("will stay mangled" in result.stderr, known == "nothing")

    def test_in_ci_a_skip_fails_unless_it_is_listed(self):
        shutil.copytree(ROOT / "tests/support", self.tmp / "tests/support")
        (self.tmp / "tests/cli/made").mkdir(parents=True)
        (self.tmp / "tests/cli/made/test_skips.py").write_text(SKIPPING_MODULE)
        shutil.copy(ROOT / "tests/allowed_skips.py", self.tmp / "tests")
        for ci, status, counts in ((None, 0, "1 passed, 0 failed, 3 skipped"),
                                   ("true", 1, "1 passed, 2 failed, 1 skipped")):
            result = self.command("/usr/bin/python3", "-m", "tests.support.runner", "test_skips", status=status,
                                  env={"CI": ci, "PYTHONPATH": self.tmp})
            self.assertEqual(result.lines[-1], counts)
            self.assertRegex(result.stdout, r"needs a tool.*allowed_skips")
