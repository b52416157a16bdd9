"""Generated code, named from the perf map or jitdump of a program that logs when each function ran."""

import os
from decimal import Decimal
from pathlib import Path

from tests.cli.naming.elf_case import ElfCase, chain_of, function_of
from tests.support import Tally, compile_program, needs_tools


class GeneratedCode(ElfCase):
    def leaves(self, form, *wrapper):
        """Each sample in generated code, with what was running. The log is deleted before the capture is read."""
        result = self.symvault("record", "-F", "2000", "--", *wrapper, compile_program("symbols/jit.c"), form)
        path, *spells = result.lines
        if not wrapper:
            (self.tmp / path).unlink()
        samples = self.symvault("report", "capture.symv", "--format", "jsonl").json
        for name, start, end in map(str.split, spells):
            for sample in samples:
                leaf = sample["stack"][0]
                generated = leaf.get("object", path).endswith(path) and int(leaf["address"], 16) < 1 << 63
                if int(start) < Decimal(sample["time"]) * 10**9 < int(end) and generated:
                    yield name, leaf

    def test_a_jitdump_names_reused_and_moved_code_by_time(self):
        expected = {"first": ("first", 10), "second": ("second", 20), "moved": ("second", 20)}
        tallies = {name: Tally() for name in expected}
        for name, leaf in self.leaves("jitdump"):
            tallies[name].add(chain_of(leaf)[0] if leaf["frames"] else None, expected[name])
        for tally in tallies.values():
            self.assert_tally(tally, right=1, at_least=10)

    def test_without_a_time_only_an_address_that_had_one_function_is_named(self):
        addresses = {name: leaf["address"] for name, leaf in self.leaves("jitdump")}
        reused, moved = self.resolve("--with", "capture.symv", addresses["first"], addresses["moved"]).json
        self.assertEqual((reused["frames"], reused["reason"]), ([], "ambiguous"))
        self.assertEqual(chain_of(moved), [("second", 20)])

    def test_the_logs_are_taken_from_inside_a_container(self):
        """The program is process 1 there, and its /tmp goes with it."""
        container = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "sh", "-c"]
        container += ['exec 3<"$0" && mount -t tmpfs none /tmp && cd /tmp && '
                      'cat <&3 >jit && chmod +x jit && exec ./jit $1']
        if self.command(*container, "/bin/true", status=None).status:
            self.skipTest("needs namespaces")
        for form, function in (("map", "moved"), ("jitdump", "second")):
            with self.subTest(form):
                names = {function_of(leaf) for name, leaf in self.leaves(form, *container) if name == "moved"}
                self.assertEqual(names, {function})

    def test_overlapping_entries_that_are_written_together_cannot_be_told_apart(self):
        outcomes = {
            (name, function_of(leaf), leaf.get("reason") or leaf["evidence"]) for name, leaf in self.leaves("map")
        }
        expected = {("first", None, "ambiguous"), ("second", None, "ambiguous"), ("moved", "moved", "captured")}
        self.assertEqual(outcomes, expected)

    @needs_tools("perf")
    def test_perf_data_takes_only_a_perf_map_of_its_own_time(self):
        for options in [], ["--per-thread"]:
            perf = ["perf", "record", "-e", "cpu-clock:u", "-F", 2000, "--no-bpf-event", "--no-buildid-cache", *options]
            path = Path(self.command(*perf, "-o", "perf.data", compile_program("symbols/jit.c"), "map").lines[0])
            self.addCleanup(path.unlink)
            written = path.stat().st_mtime
            for shift, is_named in (0, True), (-60, False), (60, False):
                os.utime(path, (written + shift, written + shift))
                folded = self.symvault("report", "perf.data", "--format", "folded").stdout
                self.assertEqual(";moved " in folded, is_named, (options, shift))
