"""Finding the file that a recording or a stripped program refers to, and refusing any other."""

import os
import shutil
import unittest

from tests.cli.naming.elf_case import SHARED_ID, ElfCase, by_build_id, chain_of, function_of, symbols_of
from tests.support import build_id, compile_program, needs_tools


class SeparateDebugFiles(ElfCase):
    def prepare(self, *flags):
        self.program = self.subject(*flags, name="bin/app")
        self.address = f"{symbols_of(self.program)['work'].address:x}"
        self.id = build_id(self.program)

    def ask(self, *options):
        result = self.resolve("-e", self.program, self.address, *options)
        return result.json[0], result

    def assert_named(self, *options):
        answer, result = self.ask(*options)
        self.assertEqual((chain_of(answer), result.stderr), (self.CHAIN, ""))

    def by_id(self, folder, suffix=".debug"):
        return folder / ".build-id" / self.id[:2] / (self.id[2:] + suffix)

    def test_every_place_is_searched(self):
        self.prepare()
        debug_file = self.split(self.program, self.tmp / "away/app.debug", link=True)
        self.assertEqual(self.ask()[0]["reason"], "no-symbol")
        debug_dir, sysroot = self.tmp / "debug", self.tmp / "root"
        self.assert_error(self.ask("--debug-dir", debug_dir)[1], debug_dir, "No such file")
        self.assert_error(self.ask("--sysroot", self.program)[1], "sysroot", "Not a directory")
        debug_dir.mkdir()
        sysroot.mkdir()
        os.mkfifo(debug_dir / "fifo")
        (debug_dir / "notes").write_text("no ELF file")
        self.subject("-O1", name="debug/another-program")
        for place in (
            self.tmp / "bin/app.debug",
            self.tmp / "bin/.debug/app.debug",
            debug_dir / self.program.parent.relative_to("/") / "app.debug",
            debug_dir / "app.debug",
            debug_dir / "under-any-name",
            self.by_id(debug_dir),
            debug_dir / "buildid" / self.id / "debuginfo",
            self.by_id(sysroot / "usr/lib/debug"),
            self.by_id(self.store.parent / ".debug", "/debug"),
        ):
            with self.subTest(place):
                place.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(debug_file, place)
                self.assert_named("--debug-dir", debug_dir, "--sysroot", sysroot)
                place.unlink()

    def test_a_debuglink_is_followed_from_behind_a_link(self):
        self.prepare()
        self.split(self.program, link=True)
        self.program = self.tmp / "link"
        self.program.symlink_to("bin/app")
        self.assert_named()

    def test_a_file_of_another_build_is_used_only_by_force(self):
        (self.tmp / "debug").mkdir()
        self.prepare()
        other = self.subject("-DNAME=other", name="other")
        for place in (self.split(self.program, link=True), self.by_id(self.tmp / "debug")):
            with self.subTest(place):
                place.parent.mkdir(parents=True, exist_ok=True)
                self.command("objcopy", "--only-keep-debug", other, place)
                answer, result = self.ask("--debug-dir", "debug")
                self.assertEqual((answer["frames"], answer["reason"]), ([], "id-mismatch"))
                self.assert_error(result, place.name, self.id, build_id(other), "--force")
                answer, _ = self.ask("--debug-dir", "debug", "--force")
                self.assertEqual((function_of(answer), answer["evidence"]), ("other", "forced"))
                place.unlink()

    def test_the_right_file_wins_over_a_wrong_one_without_a_word(self):
        self.prepare()
        self.split(self.program, link=True)
        self.split(self.subject("-DNAME=other", name="other"), self.by_id(self.tmp / "debug"))
        self.assert_named("--debug-dir", "debug", "--force")

    def test_without_a_build_id_the_checksum_decides(self):
        self.prepare("-Wl,--build-id=none")
        debug_file = self.split(self.program, link=True)
        self.assert_named()
        self.split(self.subject("-Wl,--build-id=none", "-DNAME=other", name="other"), debug_file)
        answer, result = self.ask()
        self.assertEqual(answer["reason"], "id-mismatch")
        self.assert_error(result, debug_file.name, "checksum")

    def test_the_checksum_decides_between_programs_with_one_build_id(self):
        self.prepare(SHARED_ID)
        debug_file = self.split(self.program, link=True)
        self.split(self.subject(SHARED_ID, "-DNAME=other", name="other"), self.by_id(self.tmp / "debug"))
        self.assert_named("--debug-dir", "debug")
        self.assertTrue(debug_file.exists())

    def test_a_bad_candidate_is_passed_over(self):
        self.prepare()
        place = self.split(self.program, link=True)
        debug_file = self.by_id(self.tmp / "debug")
        debug_file.parent.mkdir(parents=True)
        place.rename(debug_file)
        os.mkfifo(place)
        self.assert_named("--debug-dir", "debug")
        place.unlink()
        place.write_bytes(debug_file.read_bytes()[:500])
        answer, result = self.ask("--debug-dir", "debug")
        self.assertEqual(chain_of(answer), self.CHAIN)
        self.assert_error(result, place.name, "cut")

    def test_a_debug_file_alone_cannot_place_a_file_offset(self):
        self.prepare()
        query = by_build_id(self.program, int(self.address, 16))
        self.symvault("store", "add", self.split(self.program))
        self.assertEqual(self.resolve(query).json[0]["reason"], "no-object")
        self.symvault("store", "add", self.program)
        [answer] = self.resolve(query).json
        self.assertEqual((chain_of(answer), answer.get("address")), (self.CHAIN, None))
        self.assertEqual(self.symvault("resolve", query).stdout.split()[:2], [query, "work+0x0"])


@needs_tools("perf")
class RecordedFiles(ElfCase):
    """A perf.data holds no file, so each has to be found again."""

    def record(self, *flags, options=()):
        self.program = self.tmp / "busy"
        shutil.copy(compile_program("symbols/busy.c", flags=["-O2", "-g", *flags]), self.program)
        command = ["perf", "record", "-e", "cpu-clock:u", "--no-bpf-event", "-N", "-o", "perf.data", *options]
        if self.command(*command, self.program, status=None).status:
            raise unittest.SkipTest("perf events are denied")

    def outcomes(self, *options):
        """What the samples in the program come to, and the warnings."""
        result = self.symvault("report", "perf.data", "--format", "jsonl", *options)
        leaves = [sample["stack"][0] for sample in result.json]
        leaves = [leaf for leaf in leaves if leaf.get("object") == str(self.program)]
        self.assertGreater(len(leaves), 20)
        commonest = max(leaves, key=lambda leaf: sum(function_of(other) == function_of(leaf) for other in leaves))
        return function_of(commonest), commonest.get("evidence") or commonest["reason"]

    def overwrite(self, *flags):
        other = compile_program("symbols/busy.c", flags=["-O2", "-g", "-Douter=other", *flags])
        self.program.write_bytes(other.read_bytes())

    def test_with_a_build_id(self):
        self.record()
        self.assertEqual(self.outcomes(), ("outer", "build-id"))
        kept = self.tmp / "root" / self.program.relative_to("/")
        kept.parent.mkdir(parents=True)
        shutil.copy(self.program, kept)
        self.overwrite()
        self.assertEqual(self.outcomes(), (None, "id-mismatch"))
        self.assertEqual(self.outcomes("--force"), ("other", "forced"))
        self.assertEqual(self.outcomes("-e", self.program, "--force"), ("other", "forced"))
        self.assertEqual(self.outcomes("--sysroot", "root", "--force"), ("outer", "build-id"))
        self.assertEqual(self.outcomes("-e", kept), ("outer", "build-id"))
        self.symvault("store", "add", kept)
        self.assertEqual(self.outcomes("-e", self.program), ("outer", "build-id"))
        self.assertEqual(self.outcomes("-e", self.program, "--force"), ("outer", "build-id"))
        self.program.unlink()
        self.assertEqual(self.outcomes(), ("outer", "build-id"))

    def test_a_given_debug_file_of_another_build(self):
        self.record("-s")
        other = compile_program("symbols/busy.c", flags=["-O2", "-g", "-Douter=other"])
        self.command("objcopy", "--only-keep-debug", other, "busy.debug")
        self.assertEqual(self.outcomes("-e", "busy.debug"), (None, "id-mismatch"))
        self.assertEqual(self.outcomes("-e", "busy.debug", "--force"), ("other", "forced"))

    def test_without_a_build_id(self):
        self.record("-Wl,--build-id=none", options=["-B"])
        self.assertEqual(self.outcomes(), ("outer", "inode"))
        (self.tmp / "kept").mkdir()
        shutil.copy(self.program, self.tmp / "kept")
        self.overwrite("-Wl,--build-id=none")
        self.assertEqual(self.outcomes(), (None, "unverified"))
        self.assertEqual(self.outcomes("--force"), ("other", "forced"))
        self.assertEqual(self.outcomes("-e", "kept/busy"), ("outer", "given"))
        # A fresh copy of the recording is newer than the change, and must not vouch for the file.
        shutil.copyfile(self.tmp / "perf.data", self.tmp / "copy")
        (self.tmp / "copy").rename(self.tmp / "perf.data")
        self.assertEqual(self.outcomes(), (None, "unverified"))
        self.program.unlink()
        self.assertEqual(self.outcomes(), (None, "no-object"))


class Vdso(ElfCase):
    def test_its_functions_are_named_in_a_live_process(self):
        with open("/proc/self/maps") as maps:
            start, end = (int(word, 16) for word in next(row for row in maps if "[vdso]" in row).split()[0].split("-"))
        with open("/proc/self/mem", "rb") as memory:
            memory.seek(start)
            (self.tmp / "vdso.so").write_bytes(memory.read(end - start))
        symbols = {name.split("@")[0]: symbol for name, symbol in symbols_of(self.tmp / "vdso.so").items()}
        name = next(name for name in symbols if name.endswith("_clock_gettime"))
        (answer,) = self.resolve("--pid", os.getpid(), f"{start + symbols[name].address:x}").json
        self.assertEqual(answer["object"], "[vdso]")
        self.assertIn(name, [answer["symbol"], *answer.get("aliases", [])])
