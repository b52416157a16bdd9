"""A build ID, or a path, that stands for other contents than those which ran."""

import shutil

from tests.cli.naming.elf_case import ElfCase, by_build_id, function_of, symbols_of
from tests.support import Tally, compile_program, needs_tools

PERF = ("perf", "record", "-q", "--no-bpf-event", "-e", "cpu-clock:u", "-F", "999", "-o", "perf.data")


class ContentsCase(ElfCase):
    def program(self, name, work="work", *flags):
        flags = ["-O1", "-g", "-no-pie", "-fno-toplevel-reorder", "-Wl,--build-id", f"-DWORK={work}", *flags]
        return shutil.copy(compile_program("symbols/phases.c", flags=flags), self.tmp / name)

    def assert_named(self, right, recording, *options):
        """The samples in the program are of `work`: all with its name, or all with none."""
        tally = Tally()
        for sample in self.symvault("report", "--format", "jsonl", recording, *options).json:
            leaf = sample["stack"][0]
            if leaf.get("object") == str(self.tmp / "app") and function_of(leaf) not in ("main", "clock@plt"):
                tally.add(function_of(leaf), "work")
        if right:
            self.assert_tally(tally, right=0.9, at_least=30)
        else:
            self.assertGreaterEqual(tally.unnamed, max(tally.total, 30), tally)


@needs_tools("patchelf")
class Patched(ContentsCase):
    def patch(self, *flags):
        original, app = self.program("original", "work", *flags), self.program("app", "work", *flags)
        self.command("patchelf", "--set-rpath", "/opt/" + "x" * 300, app)
        address = symbols_of(app)["work"].address
        self.assertNotEqual(by_build_id(app, address), by_build_id(original, address))
        return original, app

    def test_a_thin_capture_is_named_from_the_original(self):
        original, app = self.patch()
        self.symvault("record", "--thin", "-o", "capture.symv", "--", app)
        app.unlink()
        self.assert_named(True, "capture.symv", "-e", original)
        self.symvault("store", "add", original)
        self.assert_named(True, "capture.symv")

    @needs_tools("perf")
    def test_a_perf_data_takes_only_the_copy_that_fits_its_mapping(self):
        for flags in ((), ("-Wl,-z,noseparate-code",)):
            with self.subTest(flags):
                original, app = self.patch(*flags)
                self.command(*PERF, "-N", app)
                patched = app.rename(self.tmp / "patched")
                self.symvault("store", "add", original)
                self.assert_named(False, "perf.data")
                self.assert_named(True, "perf.data", "-e", patched)

    def test_an_offset_alone_is_ambiguous_between_the_two(self):
        original, app = self.patch()
        query = by_build_id(original, symbols_of(original)["work"].address)
        self.symvault("store", "add", original)
        self.assertEqual(function_of(self.resolve(query).json[0]), "work")
        self.symvault("store", "add", app)
        self.assertEqual(self.resolve(query).json[0]["reason"], "ambiguous")


@needs_tools("perf")
class Rebuilt(ContentsCase):
    def record(self, then, *options):
        self.program("app")
        self.program("next", "other_work")
        self.command(*PERF, *options, "sh", "-c", f"./app; {then}; sleep 0.05")
        self.command("cp", "perf.data", "copy.data")

    def assert_both(self, right, *options):
        for recording in ("perf.data", "copy.data"):
            self.assert_named(right, recording, *options)

    def test_during_the_run(self):
        for number, replace in enumerate(("rm app; cp next app", "mv next app", "cp next app")):
            with self.subTest(replace):
                self.record(replace, *["-N"] * (number > 0))
                self.assert_both(False)
                self.command("chmod", "700", "app")
                self.assert_both(False)

    def test_during_the_run_and_again_after_it(self):
        self.record("rm app; cp next app")
        (self.tmp / "app").unlink()
        self.assert_both(False)
        self.program("app", "third_work")
        self.assert_both(False)

    def test_only_after_the_run(self):
        self.record("true")
        self.assert_both(True)
        for work in ("work", "other_work"):
            (self.tmp / "app").unlink()
            self.program("app", work)
            self.command("cp", "perf.data", "copy.data")
            self.assert_both(True)

    def test_a_sysroot_vouches_for_nothing(self):
        self.record("true", "-B", "-N")
        below = self.tmp / "root" / self.tmp.relative_to("/")
        below.mkdir(parents=True)
        shutil.copy(self.tmp / "app", below)
        (self.tmp / "app").unlink()
        self.assert_named(False, "perf.data", "--sysroot", "root")
        self.assert_named(True, "perf.data", "--sysroot", "root", "--force")


@needs_tools("perf")
class Vdso(ElfCase):
    def test_without_a_table_of_build_ids(self):
        (self.tmp / "clock.c").write_text("#include <time.h>\nint main(void) { while (clock() < 100000)"
                                          " for (int i = 0; i < 100000; i++) time(0); }")
        self.command("gcc", "clock.c", "-o", "clock")
        self.command(*PERF, "-N", "--buildid-mmap", "./clock")
        self.command("sh", "-c", '"$@" > piped.data', "-", *PERF[:-1], "-", "-N", "./clock")
        for recording in ("perf.data", "piped.data"):
            tally = Tally()
            for sample in self.symvault("report", "--format", "jsonl", recording).json:
                if sample["stack"][0].get("object") == "[vdso]":
                    tally.add(function_of(sample["stack"][0]), "time", "__vdso_time", "clock_gettime",
                              "__vdso_clock_gettime")
            self.assert_tally(tally, right=0.8, at_least=10)
