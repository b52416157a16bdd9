"""What is made from a private file is as private, and under sudo a new file is the user's."""

import os
import shutil

from tests.cli.naming.elf_case import ElfCase
from tests.support import build_id, needs_root
from tests.support.paths import SYMVAULT

FORMATS = ("top", "folded", "script", "trace", "jsonl", "pprof", "html")
SECRET = "hunter2-is-the-password"
BUSY = ("sh", "-c", "i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done")
USER = 12345


def mode_of(path):
    return path.stat().st_mode & 0o777


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


class PrivacyCase(ElfCase):
    def setUp(self):
        self.defer(os.umask, os.umask(0o022))


class Reports(PrivacyCase):
    @classmethod
    def setUpClass(cls):
        cls.symvault("record", "-o", "capture.symv", "--", *BUSY, SECRET)
        cls.recorded = cls.tmp / "capture.symv"

    def capture(self, name, mode):
        shutil.copy(self.recorded, self.tmp / name)
        (self.tmp / name).chmod(mode)
        return name

    def test_a_report_is_as_private_as_its_most_private_input(self):
        private, group, public = (self.capture(f"{mode:o}.symv", mode) for mode in (0o600, 0o640, 0o644))
        program = self.subject()
        program.chmod(0o700)
        runs = [*(([private, "--format", layout], 0o600) for layout in FORMATS), ([public], 0o644), ([group], 0o600),
                ([public, private], 0o600), ([public, "--base", private], 0o600), ([public, "-e", program], 0o600)]
        for number, (arguments, mode) in enumerate(runs):
            with self.subTest(arguments):
                self.symvault("report", *arguments, "-o", f"{number}.out")
                self.assertEqual(mode_of(self.tmp / f"{number}.out"), mode)

    def test_a_pipe_is_private_and_a_public_report_is_not_reused(self):
        (self.tmp / "out").write_text("earlier")
        self.command("sh", "-c", 'cat "$1" | "$0" report - -o out', SYMVAULT, self.capture("public.symv", 0o644))
        self.assertEqual(mode_of(self.tmp / "out"), 0o600)

    def test_arguments_are_shown_by_info_alone(self):
        self.assertIn(SECRET, self.symvault("info", self.recorded).stdout)
        for command in (*(("report", "--format", layout) for layout in FORMATS), ("maps",), ("check",)):
            with self.subTest(command):
                result = self.command("sh", "-c", '"$0" "$@" 2>&1 >out; gzip -dcf out | strings', SYMVAULT, *command,
                                      self.recorded)
                self.assertGreater(len(result.stdout), 10)
                self.assertNotIn(SECRET, result.stdout)

    def test_the_files_of_a_private_capture_stay_private_in_the_store(self):
        self.symvault("store", "add", self.capture("private.symv", 0o600))
        self.assertEqual({mode_of(path) for path in files_in(self.store)}, {0o600})


class Store(PrivacyCase):
    def test_copies_indexes_and_exports_follow_each_file(self):
        private, public = self.subject(name="private"), self.subject("-O1", name="public")
        private.chmod(0o700)
        self.symvault("store", "add", private, public)
        for program, mode in ((private, 0o600), (public, 0o644)):
            stored = files_in(self.store / "objects" / build_id(program))
            self.assertGreaterEqual(len(stored), 3)
            self.assertEqual({mode_of(path) for path in stored}, {mode})
        for layout in ("debuginfod", "gdb", "perf"):
            with self.subTest(layout):
                said = self.symvault("store", "export", "--layout", layout, layout).stderr
                self.assertIn("chmod a+r", said)
                for path in files_in(self.tmp / layout):
                    is_private = path.read_bytes() == private.read_bytes()
                    self.assertEqual(mode_of(path), 0o600 if is_private else 0o644)
                    self.assertEqual(str(path.relative_to(self.tmp)) in said, is_private)

    def test_adding_a_file_again_follows_its_new_mode(self):
        program = self.subject()
        for mode, expected in ((0o755, 0o644), (0o700, 0o600), (0o755, 0o644)):
            program.chmod(mode)
            self.symvault("store", "add", program)
            [copy] = self.symvault("store", "path", build_id(program)).lines
            self.assertEqual(mode_of(self.tmp / copy), expected)


@needs_root
class Sudo(PrivacyCase):
    def sudo(self, *arguments):
        return self.symvault(*arguments, env={"SUDO_UID": USER, "SUDO_GID": USER + 1})

    def test_new_files_belong_to_the_user(self):
        os.chown(self.tmp, USER, USER)
        self.sudo("record", "-o", "capture.symv", "--", *BUSY)
        self.sudo("report", "capture.symv", "-o", "report.html")
        self.sudo("store", "add", "--store", "own/store", "capture.symv")
        self.sudo("store", "export", "--store", "own/store", "--layout", "gdb", "exported")
        self.assertEqual({(path.stat().st_uid, path.stat().st_gid) for path in self.tmp.rglob("*")}, {(USER, USER + 1)})

    def test_the_store_and_the_files_of_root_stay_its_own(self):
        self.sudo("record", "-o", "capture.symv", "--", *BUSY)
        self.sudo("store", "add", "capture.symv")
        (self.tmp / "earlier").touch()
        self.sudo("report", "capture.symv", "-o", "earlier")
        self.assertEqual({path.stat().st_uid for path in (self.tmp / "earlier", *self.store.rglob("*"))}, {0})
