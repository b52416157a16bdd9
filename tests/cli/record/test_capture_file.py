"""The capture file: what is promised to other readers and later versions, damage, `info` and `check`."""

import os
import shutil
from collections import Counter

from tests.support import ROOT, SYMVAULT, TestCase, capture_format as cf, compile_program, needs_tools

SAMPLE = ROOT / "tests" / "data" / "format-1.symv"
SECOND = 10**9
TINY = ["add:4", "work:8", "_start:13"]
SAMPLE_STACKS = [
    ("100.1", "tiny", TINY),
    ("100.2", "tiny", ["sample_helper", "sample_syscall", "sample_entry", *TINY]),
    ("100.3", "tiny", ["first:5", "ftrace_trampoline", "widget_spin"]),
    ("100.4", "tiny", ["compiled_loop"]),
    ("101.15", "tiny", TINY),
    ("101.3", "tiny", ["bpf_prog_fedcba9876543210_second"]),
    ("102.3", "twin", TINY),
    ("102.4", "twin", ["(unmapped)"]),
]
CODE = 0xffffffffc0000000


def names(sample):
    return [f"{frame['function']}:{frame['line']}" if "line" in frame else frame["function"]
            for location in sample["stack"]
            for frame in location["frames"] or [{"function": f"({location['reason']})"}]]


def sample_members():
    return [(name, contents) for name, contents, _ in cf.read_archive(SAMPLE)[:-1]]


class CaptureCase(TestCase):
    def stacks(self, path, status=0, **options):
        samples = self.symvault("report", path, "--format", "jsonl", status=status, **options).json
        return [(sample["time"].rstrip("0"), sample.get("comm"), names(sample)) for sample in samples]

    def save(self, data):
        (self.tmp / "made.symv").write_bytes(data)
        return "made.symv"


class Version1(CaptureCase):
    def test_the_sample_opens_whole(self):
        self.assertEqual(self.stacks(SAMPLE), SAMPLE_STACKS)
        self.assertIn(": intact; gaps: 0; files missed: 0", self.symvault("check", SAMPLE).stdout)

    def test_it_is_read_from_a_pipe(self):
        self.assertEqual(self.stacks("-", input=SAMPLE.read_bytes()), SAMPLE_STACKS)

    def test_maps_takes_a_time_only_with_a_capture(self):
        self.assertIn("/app/twin", self.symvault("maps", SAMPLE, "--time", "102.3").stdout)
        self.assertNotIn("/app/twin", self.symvault("maps", SAMPLE, "--time", "100.1").stdout)
        self.symvault("maps", "--pid", os.getpid(), "--time", "1", status=2)

    def test_info(self):
        rows = [" ".join(line.split()) for line in self.symvault("info", SAMPLE).lines]
        for row in ("Command: ./tiny", "Kernel: 6.1.0-sample", "Kernel _text: 0xffffffff81000000", "Processes: 2",
                    "Started: 2023-11-14 22:13:20 UTC", "Time: 100.000000 to 103.000000 (3.000 s) on CLOCK_MONOTONIC",
                    "8 of cpu-clock", "Short stacks: 1", "Note: a sample of the format",
                    "5 file 2.5 kB b8dfa36b5aa4cee164c1d5caf89f74532269ee51 /app/tiny",
                    "8 file as 5 b8dfa36b5aa4cee164c1d5caf89f74532269ee51 /app/twin"):
            self.assertIn(row, rows)

    def test_check_lists_gaps_and_missed_files(self):
        made = cf.MadeCapture(SECOND)
        for scope in 1, 2, 4, 8:
            made.event(cf.GAP, SECOND, values={4: 2 * SECOND, 5: 7 * (scope < 8), 6: scope})
        made.event(cf.GAP, SECOND, values={4: SECOND, 6: 8, 7: 1})  # a module's init code, which is routine
        made.object(1, 1, "/gone\x1b[2J", {20: 6, 21: "it was deleted"})
        made.map(cf.MAP, SECOND, 5, 0x1000, 0x1000, 2)
        made.flush(3 * SECOND)
        self.assertEqual(self.symvault("check", made.write(self.tmp / "c").name, status=3).lines, [
            *(f"gap: {what} lost from 1.000000 to 2.000000"
              for what in ("7 events", "7 kernel events", "7 samples", "a module's symbols")),
            r"missed: /gone\x1b[2J: it was deleted",
            "missed: object 2: the recording ends before it is described",
            "c: intact; gaps: 4; files missed: 2"])
        self.symvault("report", "c")


class Series(CaptureCase):
    def peak_megabytes(self, *arguments):
        with open(self.tmp / "out", "wb") as out:
            child = self.start(SYMVAULT, *arguments, stdout=out, env={"ASAN_OPTIONS": "quarantine_size_mb=1"})
        return os.wait4(child.pid, 0)[2].ru_maxrss / 1024

    def test_merged_captures_do_not_all_keep_their_kernel_symbols(self):
        text, names_size = 0xffffffff81000000, 4 << 20
        table = b"".join(b"%x T f%0400d\n" % (text + 16 * index, index) for index in range(names_size // 420))
        made = cf.MadeCapture(SECOND)
        made.object(1, 3, None, {15: 0x1000000, 17: text, 18: "_text"}, symbols=b"%x T _text\n" % text + table)
        made.map(cf.KERNEL_MAP, 0, 0, text, 0x1000000, 1, flags=1)
        made.sample(SECOND + 1, 7, [(text + 0x21, 2)])
        made.flush(2 * SECOND)
        path = made.write(self.tmp / "one.symv")
        few, many = (self.peak_megabytes("report", "--format", "folded", *[path] * count) for count in (2, 42))
        self.assertRegex((self.tmp / "out").read_text(), r";f0+2 42\n")
        self.assertLess(many - few, 80)


class LaterVersions(CaptureCase):
    def test_unknown_members_records_and_fields_are_skipped(self):
        unknown = cf.fields({90: 2**64 - 1, 91: b"\xff" * 200})

        def extend(name, contents):
            if name == "manifest":
                return contents + unknown
            if not name.startswith(("journal/", "samples/")):
                return contents
            has_fields = (lambda tag: tag != cf.FRAMES) if name.startswith("samples/") else (lambda tag: True)
            return b"".join(cf.record(tag, payload + unknown * has_fields(tag)) + cf.record(300, b"\x80")
                            for tag, payload in cf.read_records(contents))

        members = [member for name, contents in sample_members()
                   for member in ((name, extend(name, contents)), (f"../later/{name}", b"?"))]
        path = self.save(cf.pack_archive(members, end_extra=b"more"))
        self.assertEqual(self.stacks(path), SAMPLE_STACKS)
        self.symvault("check", path)

    def test_unknown_values_never_strengthen_a_name(self):
        made = cf.MadeCapture(SECOND, {12: 99, 15: 1})
        for number, kind, values, evidence in (1, 99, {}, 2), (2, 5, {20: 99}, 2), (3, 5, {}, 99), (4, 9, {}, 2):
            start = CODE + number * 0x100
            made.object(number, kind, "bpf_prog_0000000000000000_x", {15: 0x100, 17: start, **values})
            made.map(cf.KERNEL_MAP, 0, 0, start, 0x100, number, flags=64, evidence=evidence)
            made.sample(SECOND + number, 5, [(start, cf.KERNEL | 256)], context={5: 128 | 1, 6: 200})
        made.event(cf.CLOCK, SECOND, values={4: 99, 5: 1})
        made.event(cf.CONTENT, 3, 99)
        made.flush(2 * SECOND)
        samples = self.symvault("report", made.write(self.tmp / "c"), "--format", "jsonl").json
        self.assertEqual([sample["stack"][0].get("evidence") or sample["stack"][0]["reason"] for sample in samples],
                         ["unsupported", "unsupported", "snapshot", "unsupported"])
        self.assertTrue(all(sample["truncated"] for sample in samples))

    def test_a_later_version_or_a_required_feature_is_refused(self):
        for manifest, words in ({1: 2}, "format version 2"), ({2: b"munmap"}, 'feature "munmap"'):
            path = cf.MadeCapture(SECOND, manifest).write(self.tmp / "c")
            self.assert_error(self.symvault("info", path, status=1), path, words, "newer symvault")


class Damage(CaptureCase):
    """tests/unit/test_capture_coding.c tries every byte; these are what the user sees."""

    def test_a_cut_gives_everything_up_to_the_last_flush(self):
        data, flushed = SAMPLE.read_bytes(), 0
        for name, _, end in cf.read_archive(SAMPLE):
            if name != "manifest":
                self.assertEqual(self.stacks(self.save(data[:end - 1]), status=3), SAMPLE_STACKS[:flushed], name)
            flushed = {"journal/00000000": 4, "journal/00000001": 6, "journal/00000002": 8}.get(name, flushed)
            if not name.startswith("objects/"):
                self.assertEqual(self.stacks(self.save(data[:end]), status=3), SAMPLE_STACKS[:flushed], name)
        self.assertIn("cut short", self.symvault("check", self.save(data[:-1]), status=3).stdout)
        self.assert_error(self.symvault("info", self.save(data[:2000]), status=3), "made.symv", "cut short")
        self.assert_error(self.symvault("report", self.save(data[:50]), status=1), "made.symv", "cut short")

    def test_check_names_each_damaged_member_and_no_name_is_wrong(self):
        truth = {time: stack for time, _, stack in SAMPLE_STACKS}
        truth["100.3"] = [*truth["100.3"], "bpf_prog_0123456789abcdef_first"]
        for name, _, end in cf.read_archive(SAMPLE)[1:]:
            with self.subTest(name):
                data = bytearray(SAMPLE.read_bytes())
                data[end - 1] ^= 1
                self.assertRegex(self.symvault("check", self.save(data), status=3).stdout, f"damage: .*{name}")
                stacks = self.stacks("made.symv", status=None, env={"SYMVAULT_STORE": self.temp_dir()})
                self.assertGreaterEqual(len(stacks), 0 if name.startswith("journal/") else 4)
                for time, _, stack in stacks:
                    named = {word for word in stack if not word.startswith("(")}
                    self.assertLessEqual(named, set(truth[time]), time)

    def test_a_missing_journal_member_withholds_what_it_could_have_changed(self):
        members = [member for member in sample_members() if member[0] != "journal/00000001"]
        stacks = self.stacks(self.save(cf.pack_archive(members)), status=3)
        self.assertEqual(stacks[:4], SAMPLE_STACKS[:4])
        self.assertEqual(stacks[5], ("101.3", "tiny", ["(events-lost)"]))

    def test_a_missing_samples_member_is_noticed(self):
        members = [member for member in sample_members() if member[0] != "samples/00000001"]
        self.assertEqual(self.stacks(self.save(cf.pack_archive(members)), status=3),
                         SAMPLE_STACKS[:4] + SAMPLE_STACKS[6:])

    def test_check_notices_a_missing_part(self):
        members = [member for member in sample_members() if member[0] != "objects/5/file.6.00001"]
        self.assertIn("object 5", self.symvault("check", self.save(cf.pack_archive(members)), status=3).stdout)

    def test_check_goes_through_several_files_and_gives_the_worst_status(self):
        cut = self.save(SAMPLE.read_bytes()[:-1])
        self.assertRegex(self.symvault("check", cut, SAMPLE, status=3).stdout, "(?s)made.symv: damaged.*: intact")
        self.assertIn(": intact", self.symvault("check", "absent", SAMPLE, status=1).stdout)

    def test_other_files_get_one_line(self):
        for data, words in ((b"", "empty"), (b"some text that is long enough", "not a capture"),
                            (b"\x1f\x8b" + bytes(20), "gzip -d"), (b"\x7fELF" + bytes(20), "-e"),
                            (cf.pack_archive([("manifest", b"other")]), "not a capture"),
                            (cf.pack_archive([("other", b"")]), "without a capture's manifest")):
            self.assert_error(self.symvault("info", self.save(data), status=1), "made.symv", words)
        self.assert_error(self.symvault("check", "absent", status=1), "absent", "No such file")
        self.assert_error(self.symvault("check", self.tmp, status=1), "folder")
        self.symvault("check", status=2)


class Recorded(CaptureCase):
    @classmethod
    def setUpClass(cls):
        cls.program = shutil.copy(compile_program("call_tree.c", flags=["-O2", "-g", "-pthread"]), cls.tmp)
        cls.capture = cls.tmp / "capture.symv"
        result = cls.symvault("record", "--", cls.program, 100, status=None)
        if result.status and "perf_event" in result.stderr:
            cls.skipTest(cls, "needs perf events")
        result.expect(0)

    def test_the_documented_format_is_enough_to_read_it(self):
        members = cf.read_archive(self.capture)
        theirs = Counter((time, context[1], period, stack) for name, contents, _ in members
                         if name.startswith("samples/") for context, time, period, stack in cf.read_samples(contents))
        ours = Counter((int(sample["time"].replace(".", "")), sample["pid"], sample["period"],
                        tuple(int(location["address"], 16) for location in sample["stack"]))
                       for sample in self.symvault("report", self.capture, "--format", "jsonl", "--no-inlines").json)
        self.assertEqual({key[:3] for key in ours}, {key[:3] for key in theirs})
        # A report may end a stack early, where its frames cannot be trusted.
        recorded = {key[0]: key[3] for key in theirs}
        for time, _, _, stack in ours:
            self.assertEqual(stack, recorded[time][:len(stack)])
        self.assertGreater(len(ours), 10)

    @needs_tools("tar", "zstd")
    def test_tar_unpacks_the_recorded_program(self):
        self.assertEqual(self.command("tar", "xf", self.capture).stderr, "")
        records = [(tag, cf.read_fields(payload)) for member in sorted(self.tmp.glob("journal/*"))
                   for tag, payload in cf.read_records(member.read_bytes())]
        [number] = {values[4] for tag, values in records
                    if tag == cf.OBJECT and values.get(6, b"").endswith(b"/call_tree\0")}
        parts = sorted(self.tmp.glob(f"objects/{number}/file.*"))
        with open(self.program, "rb") as program:
            self.assertEqual(b"".join(part.read_bytes() for part in parts), program.read())
        self.assertEqual(self.capture.stat().st_mode & 0o777, 0o600)
