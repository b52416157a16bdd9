"""Mapped files that are gone, changed or odd. Those that take root are in tests/guest/test_recording.py."""

import os
import signal
import struct
import zipfile

from tests.support import needs_root, spinner
from tests.support.recording import RecordingCase
from tests.support.spinner import NO_BUILD_ID

MS = 60
PAGE = 4096


def build_id_flag(digits):
    return f"-Wl,--build-id=0x{digits}"


class Changes(RecordingCase):
    def check(self, alpha_flags, bravo_flags):
        for name, flags in (("alpha", alpha_flags), ("bravo", bravo_flags)):
            self.put(spinner.program(name, *flags), name)
            self.put(spinner.library(name, *flags), f"{name}.so")
        log = self.record("--", "sh", "-ec", f"""
            cp alpha app; ./app spin {MS}
            cat bravo >app; ./app spin {MS}
            cp alpha new; ./app sh 'mv new app' spin {MS}
            ./app sh 'rm app' spin {MS}
            cp alpha.so plugin.so
            ./alpha load ./plugin.so {MS} sh 'cat bravo.so >plugin.so' load ./plugin.so {MS} \
                sh 'rm plugin.so; cp alpha.so plugin.so' load ./plugin.so {MS}
            cat bravo.so >plugin.so; cat bravo >app
            rm alpha* bravo*""").json
        self.assertEqual([entry["name"][5] for entry in log], list("abbaaba"))
        samples = self.samples()
        for entry in log:
            self.assert_tally(spinner.Names([entry], samples), at_least=20)
        return samples

    def test_with_build_ids(self):
        self.check([], [])

    def test_without_build_ids(self):
        self.check([NO_BUILD_ID], [NO_BUILD_ID])

    def test_with_32_byte_build_ids_that_differ_only_at_the_end(self):
        samples = self.check([build_id_flag("ab" * 31 + "01")], [build_id_flag("ab" * 31 + "02")])
        self.assertIn("ab" * 31 + "02", {sample["stack"][0].get("build_id") for sample in samples})

    def test_with_one_build_id_for_different_programs(self):
        shared = "cd" * 20
        samples = self.check([build_id_flag(shared)], [build_id_flag(shared)])
        leaf = next(sample["stack"][0] for sample in samples if sample["stack"][0].get("symbol") == "work_alpha")
        [location] = self.symvault("resolve", "--with", "capture.symv", "--format", "jsonl",
                                   f"{shared}+{leaf['offset']}").json
        self.assertEqual((location.get("symbol"), location.get("reason")), (None, "ambiguous"))

    def test_a_file_that_changed_before_it_could_be_copied_has_no_name(self):
        for name in ("alpha", "bravo"):
            self.put(spinner.library(name, NO_BUILD_ID), f"{name}.so")
        self.put(spinner.program("alpha", NO_BUILD_ID), "app")
        self.put(spinner.program("bravo", NO_BUILD_ID), "next")
        recorder = self.start_recording("--call-graph", "fp", "--", spinner.program("delta"), "spin", 0, "wait",
                                        "load", "./alpha.so", MS, "sh", f"cat bravo.so >alpha.so; ./app spin {MS}",
                                        "sh", "cat next >app", "spin", 0, "wait")
        self.next_entry(recorder.stdout)
        os.kill(recorder.pid, signal.SIGSTOP)
        os.waitpid(recorder.pid, os.WUNTRACED)
        self.send_line(recorder)
        *log, _ = [self.next_entry(recorder.stdout) for _ in range(3)]
        os.kill(recorder.pid, signal.SIGCONT)
        summary = self.finish(recorder).stderr
        names = spinner.Names(log, self.samples())
        self.assertEqual((set(names.reasons), names.total > MS), ({"no-object"}, True), str(names))
        for text in (summary, self.symvault("check", "capture.symv", status=3).stdout):
            self.assertRegex(text, "alpha.so.*changed before it could be copied")
            self.assertRegex(text, "app.*changed before it could be copied")

    def test_a_library_that_is_overwritten_while_it_is_mapped_loses_its_names_from_then_on(self):
        self.put(spinner.library("alpha"), "plugin.so")
        recording = self.record("--", spinner.program("delta"), "overwrite", "./plugin.so",
                                f"cat {spinner.library('bravo')} >plugin.so", "work_bravo", 2 * MS)
        before, after = recording.json
        samples = self.samples()
        self.assert_tally(spinner.Names([before], samples), at_least=MS)
        names = spinner.Names([after], samples)
        self.assertEqual((set(names.reasons), names.total > MS), ({"code-changed"}, True), str(names))
        for text in (recording.stderr, self.symvault("check", "capture.symv", status=3).stdout):
            self.assertRegex(text, "plugin.so.*overwritten while it was mapped")

    def test_a_library_that_is_overwritten_after_it_was_unloaded_is_no_miss(self):
        self.put(spinner.library("alpha"), "plugin.so")
        log = self.record("--", spinner.program("delta"), "load", "./plugin.so", 2 * MS,
                          "sh", f"cat {spinner.library('bravo')} >plugin.so").json
        self.symvault("check", "capture.symv")
        self.assert_names(log, "alpha")


class Places(RecordingCase):
    def test_a_library_and_a_program_in_memfds(self):
        log = self.record("--", spinner.program("alpha"), "load-memfd", self.put(spinner.library("bravo"), "lib"), MS,
                          "exec-memfd", self.put(spinner.program("delta"), "app"), "spin", MS, "sh", "rm lib app").json
        self.assert_names(log, "bravo delta")

    def test_two_libraries_inside_a_zip_file(self):
        steps = []
        with zipfile.ZipFile(self.tmp / "app.zip", "w") as archive:
            for name in ("alpha", "bravo"):
                member = zipfile.ZipInfo(f"{name}.so")
                member.CRC = 0
                padding = -(archive.fp.tell() + len(member.FileHeader()) + 4) % PAGE
                member.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
                origin = archive.fp.tell() + len(member.FileHeader())
                steps += ["piece", "app.zip", *spinner.piece(name, origin), MS]
                archive.writestr(member, spinner.library(name).read_bytes())
        self.assert_names(self.record("--", spinner.program("delta"), *steps, "sh", "rm app.zip").json, "alpha bravo")

    def test_a_first_page_that_is_not_in_memory(self):
        self.put(spinner.library("alpha"), "cold.so")
        log = self.record("--", spinner.program("delta"), "evict", "cold.so", "piece", "cold.so",
                          *spinner.piece("alpha"), MS, "sh", "rm cold.so").json
        self.assert_names(log, "alpha", right=1)

    def test_a_thread_that_outlives_its_leader(self):
        log = self.record("--", self.put(spinner.program("alpha"), "app"), "thread", "spin", MS,
                          "load", self.put(spinner.library("bravo"), "lib"), MS, "sh", "rm app lib").json
        self.assert_names(log, "alpha bravo")

    @needs_root
    def test_processes_that_live_5_ms_and_are_deleted_at_once(self):
        script = "".join(f"cp {spinner.program(name)} brief; ./brief spin 5; rm brief;" for name in ("alpha", "bravo"))
        self.assert_names(self.record("--", "sh", "-ec", script * 40).json, "alpha bravo", right=0.95)


class BadFiles(RecordingCase):
    def damaged_notes(self):
        """Copies of a library whose build ID note is cut, oversized, misaligned, far away, or has no segment."""
        image = spinner.library("alpha").read_bytes()
        table, count = struct.unpack_from("<Q", image, 32)[0], struct.unpack_from("<H", image, 56)[0]
        note = image.index(struct.pack("<III", 4, 20, 3) + b"GNU\0")
        header = next(at for at in range(table, table + 56 * count, 56)
                      if struct.unpack_from("<IIQ", image, at)[::2] == (4, note))
        patches = {"cut": (header + 32, 20), "oversized": (note + 4, 0xFFFFFFF0), "misaligned": (header + 8, note + 1),
                   "far": (header + 8, len(image)), "beyond": (header + 8, 0x7FFFFFFF), "section-only": (header, 0)}
        for name, (at, value) in patches.items():
            (self.tmp / name).write_bytes(image[:at] + struct.pack("<I", value) + image[at + 4:] +
                                          image[note:note + 36])
        return list(patches)

    def test_damaged_notes_cost_no_name(self):
        steps = [word for name in self.damaged_notes() for word in ("piece", name, *spinner.piece("alpha"), 30)]
        log = self.record("--", spinner.program("delta"), *steps).json
        for path in set(self.tmp.iterdir()) - {self.tmp / "capture.symv"}:
            path.unlink()
        self.assert_names(log, "alpha")

    def test_a_device_and_a_file_that_is_not_elf_are_reported(self):
        (self.tmp / "text").write_text("no code here\n" * 400)
        mappable = not os.statvfs("/dev/zero").f_flag & os.ST_NOEXEC
        recording = self.record("--", spinner.program("alpha"), *(["map", "/dev/zero"] if mappable else []),
                                "map", "text", "spin", MS)
        self.assert_names(recording.json, "alpha")
        for text in (recording.stderr, self.symvault("check", "capture.symv", status=3).stdout):
            self.assertRegex(text, "text.*not an ELF file")

    def test_a_file_that_is_truncated_while_it_is_copied(self):
        # Nothing reads the stream until the file has been cut, so the copy cannot have ended before.
        (self.tmp / "large.so").write_bytes(spinner.library("bravo").read_bytes() + os.urandom(6 << 20))
        recorder = self.start_recording("-o", "-", "--", spinner.program("alpha"), "load", "./large.so", 200,
                                        "sh", "truncate -s 100000 large.so", "spin", MS)
        truncated, whole = self.next_entry(recorder.stderr), self.next_entry(recorder.stderr)
        recording = self.finish(recorder)
        (self.tmp / "capture.symv").write_bytes(recording.output)
        self.assert_names([whole], "alpha")
        self.assertEqual(set(spinner.Names([truncated], self.samples()).reasons), {"no-object"})
        for text in (recording.stderr, self.symvault("check", "capture.symv", status=3).stdout):
            self.assertRegex(text, "large.so.*(truncated|changed)")
