"""The kallsyms and thaw commands: this machine's table, and real raced reads played back."""

import os
import re
from collections import Counter
from pathlib import Path

from tests.support import SYMVAULT, TestCase, compile_program, shared_data
from tests.support.capture_format import KERNEL_MAP, MadeCapture

CORE = ["ffffffff81000000 T _text", "ffffffff81000000 T _stext",
        *(f"{0xffffffff81000000 + 16 * i:x} t function_{i}" for i in range(1, 400)), "ffffffff81100000 T _etext"]


def owner(line):
    return line.partition("\t")[2].strip("[]")


def as_text(lines):
    return "".join(line + "\n" for line in lines)


def module_list(lines):
    bases = {}
    for line in lines:
        if owner(line) not in ("", "bpf"):
            bases[owner(line)] = min(bases.get(owner(line), "g"), line[:16])
    return as_text(f"{name} 16384 0 - Live 0x{base}" for name, base in bases.items())


class RacedReads(TestCase):
    def data(self, name):
        return (shared_data("kernel/kallsyms-race") / name).read_text().splitlines()

    def replay(self, raced, quiet, race_line, *arguments, core=CORE, status=0, **env):
        """The result of `kallsyms` when the kernel changes just before line `race_line` of the first read's tail."""
        for name, text in {"kallsyms.raced": as_text(core + raced), "kallsyms.quiet": as_text(core + quiet),
                           "modules.before": module_list(raced), "modules.after": module_list(quiet)}.items():
            (self.tmp / name).write_text(text)
        library = compile_program("replay_kallsyms.c", flags=["-shared", "-fPIC"], name="replay_kallsyms.so")
        options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
        return self.symvault("kallsyms", *arguments, status=status,
                             env={"LD_PRELOAD": library, "ASAN_OPTIONS": options,
                                  "RACE_OFFSET": len(as_text(core + raced[:race_line])), **env})

    def assert_once_each(self, result, stable, existed):
        # This machine's own BPF programs are added from the kernel's list.
        counts = Counter(line for line in result.lines if line in existed or owner(line) != "bpf")
        self.assertEqual([line for line in stable if counts[line] != 1], [])
        self.assertEqual([line for line in counts if line not in existed], [])

    def test_lines_that_a_module_drops_or_repeats_come_once(self):
        quiet = self.data("mod.quiet")
        for name in ("mod.bad1", "mod.bad2", "mod.bad3"):
            with self.subTest(name):
                raced = self.data(name)
                faulty = [line.split(" ", 1)[1] for line in self.data(name + ".truth")]
                self.assertTrue(all(raced.count(line) != 1 for line in faulty))
                newer = next(i for i, line in enumerate(raced) if line in quiet)
                race_line = newer + next(i for i, line in enumerate(raced[newer:]) if line != quiet[i])
                result = self.replay(raced, quiet, race_line)
                self.assert_once_each(result, CORE + quiet, {*CORE, *quiet, *raced})
                self.assertEqual(result.stderr, "")

    def test_a_program_that_an_unload_hides_is_found(self):
        for name in ("bpffifo-10hz.bad1", *(f"bpffifo-100hz.bad{i}" for i in range(1, 5))):
            with self.subTest(name):
                raced = self.data(name)
                dropped, held = self.data(name + ".truth")
                first_held = int(re.search(r"fifo(\d+)\.\.", held)[1])
                missing = f"ffffffffc0270000 t bpf_prog_0123456789abcdef_{dropped.split()[1]}\t[bpf]"
                later = [line for line in raced if all(int(n) >= first_held for n in re.findall(r"fifo(\d+)", line))]
                self.assertLess(len(later), len(raced))
                result = self.replay(raced, later + [missing], len(raced))
                self.assert_once_each(result, CORE + later + [missing], {*CORE, *raced, missing})

    def test_endless_changes_end_with_the_owners_in_doubt(self):
        quiet = self.data("mod.quiet")
        result = self.replay(quiet, quiet, 0, RACE_FOREVER=1)
        self.assert_error(result, "may be missing", "[af_alg]", "[wp512]")
        self.assertNotIn("[bpf]", result.stderr)
        self.assert_once_each(result, CORE + quiet, {*CORE, *quiet})

    def test_hidden_addresses_keep_lines_that_look_alike(self):
        hidden = ["0" * 16 + line[16:] for line in self.data("mod.quiet")]
        hidden += ["0000000000000000 t ftrace_trampoline\t[__builtin__ftrace]"] * 3
        counts = Counter(self.replay(hidden, hidden, len(hidden)).lines)
        self.assertEqual({line: counts[line] for line in hidden}, Counter(hidden))

    def test_a_table_of_zeros_fails_and_replaces_no_file(self):
        zeros = ["0" * 16 + line[16:] for line in CORE]
        made = MadeCapture(1)
        made.object(1, 3, None, {15: 0x1000, 17: 0x1000}, symbols=as_text(zeros).encode())
        made.map(KERNEL_MAP, 0, 0, 0x1000, 0x1000, 1, flags=1)
        made.flush(1000)
        made.write(self.tmp / "capture.symv")
        (self.tmp / "table").write_text("earlier\n")
        for source in [], ["--with", "capture.symv"]:
            for output in [], ["-o", "table"]:
                result = self.replay([], [], 0, *source, *output, core=zeros, status=1)
                self.assert_error(result, "kptr_restrict", "root")
                self.assertEqual((result.stdout, (self.tmp / "table").read_text()), ("", "earlier\n"))


class ThisMachine(TestCase):
    def core_lines(self, text):
        return [line for line in text.splitlines() if "\t" not in line]

    def live_core_lines(self):
        lines = self.core_lines(Path("/proc/kallsyms").read_text()) if os.path.exists("/proc/kallsyms") else []
        if not any(int(line.split()[0], 16) for line in lines):
            self.skipTest("needs the addresses in /proc/kallsyms")
        return lines

    def test_the_core_is_the_kernels_own_table(self):
        expected = self.live_core_lines()
        self.assertTrue(self.core_lines(self.symvault("kallsyms").stdout) == expected)

    def test_a_snapshot_gives_the_table_back(self):
        expected = self.live_core_lines()
        self.symvault("snapshot", "-o", "kernel.symv")
        self.symvault("kallsyms", "--with", "kernel.symv", "-o", "table")
        self.assertTrue(self.core_lines((self.tmp / "table").read_text()) == expected)
        self.assertEqual((self.tmp / "table").stat().st_mode & 0o077, 0)
        self.assertIn("only where it lacks them",
                      self.symvault("resolve", "--with", "kernel.symv", "--kallsyms", "table", "0").stderr)

    def test_mistakes(self):
        self.assertIn("--with", self.symvault("kallsyms", "capture.symv", status=2).stderr)
        self.assert_error(self.symvault("kallsyms", "--with", "missing.symv", status=1), "missing.symv")


class Thaw(TestCase):
    def test_outside_a_freeze_it_only_runs_the_command(self):
        result = self.symvault("thaw", "sh", "-c", "readlink /proc/self/ns/mnt; exit 7", status=7)
        self.assertEqual(result.stdout.strip(), os.readlink("/proc/self/ns/mnt"))

    def test_options_after_the_command_are_its_own(self):
        self.assertIn("Commands:", self.symvault("thaw", SYMVAULT, "--help").stdout)

    def test_mistakes(self):
        self.symvault("thaw", status=2)
        self.assert_error(self.symvault("thaw", "./missing", status=127), "./missing")
