"""Thin captures, named from an exported store that nginx serves on loopback, by one report and by the Dask job."""

import contextlib
import re
import shutil
import socket
import time
import unittest
from collections import Counter

from tests.cli.naming.elf_case import ElfCase, free_port
from tests.support import SYMVAULT, build_id, compile_program, soak_only
from tests.support.paths import ROOT
from tests.support.servers import nginx

FLEET = ROOT / "examples" / "fleet"
# Each release of the program, and how it is published.
RELEASES = {"whole": [], "split": [], "exports": ["-rdynamic"]}


def counts_of(result):
    return Counter({stack: int(count) for stack, _, count in (line.rpartition(" ") for line in result.lines)})


class Fleet(ElfCase):
    def record(self, count):
        """The releases take turns at one path, which is then deleted. Only the server has their files."""
        self.ids, self.captures = {}, [f"{number}.symv" for number in range(count)]
        for turn, name in enumerate(RELEASES):
            program = self.tmp / "app"
            flags = ["-O2", "-g", f"-Douter={name}", *RELEASES[name]]
            shutil.copy(compile_program("symbols/busy.c", flags=flags), program)
            self.ids[name] = build_id(program)
            debug_file = self.split(program) if name != "whole" else None
            self.symvault("store", "add", "--store", "published", program, *[debug_file] * (name == "split"))
            for capture in self.captures[turn::len(RELEASES)]:
                self.symvault("record", "--thin", "-o", capture, "--", program)
            program.unlink()
        self.symvault("store", "export", "--store", "published", "--layout", "debuginfod", "symbols")

    def serve(self):
        port = free_port()
        (self.tmp / "nginx.conf").write_text((FLEET / "nginx.conf").read_text().replace(":8002", f":{port}"))
        self.start(nginx(), "-p", self.tmp, "-c", "nginx.conf")
        deadline = time.monotonic() + 60
        while True:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return f"http://127.0.0.1:{port}"
            self.assertLess(time.monotonic(), deadline, "nginx did not start")
            time.sleep(0.05)

    def new_machine(self, url):
        home = self.temp_dir()
        return {"DEBUGINFOD_URLS": url, "no_proxy": "*", "DEBUGINFOD_CACHE_PATH": home / "fetched",
                "SYMVAULT_STORE": home / "store", "TMPDIR": home}

    def merge(self, *arguments, **options):
        if self.command("/usr/bin/python3", "-c", "import importlib.util as u; exit(not u.find_spec('distributed'))",
                        status=None).status:
            raise unittest.SkipTest("needs python3-distributed")
        return self.command("/usr/bin/python3", FLEET / "merge.py", "--symvault", SYMVAULT, *arguments, timeout=900,
                            **options)

    def check_report(self, url):
        self.assertEqual(self.sampled_functions(*self.captures[:3]) & RELEASES.keys(), set())
        counts = counts_of(self.symvault("report", "--format", "folded", "--lines", *self.captures,
                                         env=self.new_machine(url), timeout=900))
        leaves = Counter()
        for stack, count in counts.items():
            found = re.search(r";(whole|split) \(\S*busy\.c:14\);inner \(\S*busy\.c:[89]\)|;(exports)(;|$)", stack)
            leaves[found and (found[1] or found[2])] += count
        for name in RELEASES:
            self.assertGreater(leaves[name], counts.total() / 6, leaves)

        served = Counter(re.findall(r'GET /buildid/(\w+/\w+) \S+" 200', (self.tmp / "access.log").read_text()))
        wanted = [f"{identity}/executable" for identity in self.ids.values()] + [f"{self.ids['split']}/debuginfo"]
        self.assertEqual(served, Counter(wanted))
        return counts

    def check_both_ways(self, count, batch):
        self.record(count)
        url = self.serve()
        counts = self.check_report(url)
        (self.tmp / "empty.symv").touch()
        job = self.merge("--lines", "--batch", batch, "empty.symv", *self.captures, env=self.new_machine(url), status=3)
        self.assertEqual(counts_of(job), counts)
        self.assertRegex(job.stderr, r"left out \S+empty\.symv")
        self.assertIn(f"merged {count} of {count + 1} captures", job.stderr)

    def test_six_captures(self):
        self.check_both_ways(6, batch=3)

    @soak_only
    def test_two_hundred_captures(self):
        self.check_both_ways(200, batch=25)

    def test_the_captures_of_one_build_share_one_reading_of_its_file(self):
        """Each reading of the damaged unit would warn."""
        program = self.tmp / "app"
        shutil.copy(compile_program("symbols/busy.c"), program)
        (self.tmp / "junk").write_bytes(b"\xee" * 64)
        self.command("objcopy", "--update-section", ".debug_info=junk", program)
        for options in (["--thin"], []):
            self.symvault("record", *options, "--", program)
            result = self.symvault("report", "--format", "folded", *["capture.symv"] * 4)
            self.assertIn(";outer", result.stdout)
            self.assertEqual(result.stderr.count("warning"), 1, result.stderr)
