"""perf.data in each of its forms, cut and damaged, and from another machine or build."""

import os
import random
import shutil
import struct
import unittest
from pathlib import Path

from tests.support import SYMVAULT, Tally, TestCase, build_id, compile_program, needs_tools
from tests.support.made_profile import CPU_CLOCK, GUEST_KERNEL, KERNEL, PAGE_FAULTS, PID, USER, MadeProfile
from tests.support.perf_file import FEATURE_BUILD_ID, FEATURE_HOSTNAME, SAMPLE, PerfFile, kind_of, record
from tests.support.symbolizers import functions

TEXT, MODULE, BPF = 0xffffffff81000000, 0xffffffffc0000000, 0xffffffffc0100000
KERNEL_ID = bytes(range(1, 21))
KALLSYMS = "".join(f"{TEXT + offset:x} T {name}\n" for offset, name in (
    (0, "_text"), (0x1000, "_stext"), (0x1100, "callee"), (0x1200, "caller"), (0x1300, "arch_rethook_trampoline"),
    (0x1400, "last"), (0x2000, "_etext"))) + f"{MODULE:x} t in_a_b\t[a_b]\n{MODULE + 0x100:x} t next_in_a_b\t[a_b]\n"


def made_kernel_profile(anchor=("_text", TEXT), order="<", **options):
    made = MadeProfile("s390x" if order == ">" else "x86_64", (CPU_CLOCK, PAGE_FAULTS), flags=0, host="elsewhere",
                       release="elsewhere", piped=False, order=order, **options)
    made.list_build_id("[kernel.kallsyms]", KERNEL_ID.hex(), KERNEL)
    made.map_kernel(anchor[1], TEXT + 0x2000, anchor[0])
    made.map_module(MODULE, MODULE + 0x1000, "/lib/modules/x/a-b.ko.xz")
    return made


def names(sample):
    return [location.get("symbol") or f"({location['reason']})" for location in sample["stack"]]


class MadeFiles(TestCase):
    def report(self, made, *options, kallsyms=KALLSYMS, status=0):
        (self.tmp / "kallsyms").write_text(kallsyms or "")
        return self.symvault("report", made.write(self.tmp / "perf.data"), "--format", "jsonl", *options,
                             *(["--kallsyms", "kallsyms"] if kallsyms else []), status=status)

    def stacks(self, made, *options, **sources):
        return [names(sample) for sample in self.report(made, *options, **sources).json]

    def test_both_byte_orders_and_both_widths_of_long(self):
        for order, long_size in ("<", 8), ("<", 4), (">", 8), (">", 4):
            with self.subTest(order=order, long_size=long_size):
                made = made_kernel_profile(order=order, long_size=long_size)
                made.load_program(BPF, 0x40, "bpf_prog_0123456789abcdef_one")
                made.sample(kernel=[BPF + 8, MODULE + 8, TEXT + 0x1210])
                made.load_program(BPF, 0x40, "bpf_prog_0123456789abcdef_one", unload=True)
                made.sample(kernel=[BPF + 8, TEXT + 0x1110], event=PAGE_FAULTS)
                first, second = self.report(made).json
                self.assertEqual(names(first), ["bpf_prog_0123456789abcdef_one", "in_a_b", "caller"])
                self.assertEqual(names(second), ["(unmapped)", "callee"])
                self.assertEqual([first[key] for key in ("time", "pid", "comm", "event", "period")],
                                 ["1.000005000", PID, "app", "cpu-clock", 1000])
                self.assertEqual((second["event"], second["stack"][1]["build_id"]), ("page-faults", KERNEL_ID.hex()))

    def test_samples_come_in_time_order_and_filters_select(self):
        made = made_kernel_profile()
        for number in range(3000):
            made.sample(kernel=[TEXT + 0x1110], event=PAGE_FAULTS if number % 2 else CPU_CLOCK)
        random.Random(1).shuffle(made.records)
        times = [sample["time"] for sample in self.report(made).json]
        self.assertEqual(times, [f"1.{microseconds:06}000" for microseconds in range(4, 3004)])
        for options, count in ((["--event", "page-faults"], 1500), (["--pid", PID, "--comm", "app"], 3000),
                               (["--pid", 8], 0), (["--since", "1.000010", "--until", "1.000019"], 10)):
            self.assertEqual(len(self.report(made, *options).lines), count, options)

    def test_the_slide_comes_from_the_anchor_that_the_recording_names(self):
        slid = KALLSYMS.replace("ffffffff81", "ffffffff95")
        for anchor in ("_text", TEXT), ("_stext", TEXT + 0x1000):
            made = made_kernel_profile(anchor=anchor)
            made.sample(kernel=[TEXT + 0x1110])
            self.assertEqual(self.stacks(made, kallsyms=slid), [["callee"]])

    def test_a_guest_never_gets_the_hosts_names(self):
        made = made_kernel_profile()
        made.map_kernel(TEXT - 0x100, TEXT + 0x2000, mode=GUEST_KERNEL)
        made.sample(kernel=[TEXT + 0x1110], in_guest=True)
        made.sample(user=[TEXT + 0x1110], in_guest=True)
        made.sample(kernel=[TEXT + 0x1110])
        self.assertEqual(self.stacks(made), [["(unsupported)"], ["(unsupported)"], ["callee"]])

    def test_a_return_probes_trampoline_is_shown_as_that(self):
        made = made_kernel_profile()
        made.sample(kernel=[TEXT + 0x1110, TEXT + 0x1300, TEXT + 0x1200])
        self.assertEqual(self.stacks(made), [["callee", "arch_rethook_trampoline", "callee"]])

    def test_a_vmlinux_must_be_of_the_recorded_build(self):
        source = self.tmp / "vmlinux.s"
        source.write_text(".text\n_text: .skip 0x1000\n_stext: .skip 0x100\n.type from_vmlinux, @function\n"
                          "from_vmlinux: .skip 0xf00\n.size from_vmlinux, 0x100\n_etext:\n")
        made = made_kernel_profile()
        made.sample(kernel=[TEXT + 0x1110])

        def report(identity, *options):
            self.command("gcc", "-nostdlib", "-static", source, f"-Wl,-e0,-Ttext={TEXT:#x},--build-id=0x{identity}",
                         "-o", "vmlinux")
            result = self.report(made, "--vmlinux", "vmlinux", *options, kallsyms=None)
            [[location]] = [sample["stack"] for sample in result.json]
            return location.get("symbol"), location.get("evidence") or location["reason"], result.stderr

        self.assertEqual(report(KERNEL_ID.hex())[:2], ("from_vmlinux", "build-id"))
        *answer, message = report("ab" * 20)
        self.assertEqual(answer, [None, "id-mismatch"])
        self.assertRegex(message, f"{'ab' * 20}.*{KERNEL_ID.hex()}|{KERNEL_ID.hex()}.*{'ab' * 20}")
        self.assertEqual(report("ab" * 20, "--force")[:2], ("from_vmlinux", "forced"))

    def test_a_boot_image_is_not_a_vmlinux(self):
        (self.tmp / "vmlinuz").write_bytes(b"MZ".ljust(0x1fe, b"\0") + b"\x55\xaa\xeb\x66HdrS".ljust(0x1000, b"\0"))
        result = self.report(made_kernel_profile(), "--vmlinux", "vmlinuz", kallsyms=None, status=1)
        self.assert_error(result, "vmlinuz", "vmlinux")

    def test_damaged_sizes_and_counts_are_refused_or_skipped(self):
        made = made_kernel_profile()
        for _ in range(3):
            made.sample(kernel=[TEXT + 0x1110])
        whole = made.write(self.tmp / "perf.data").read_bytes()
        second, table = whole.index(made.records[-2]), whole.index(made.records[-1]) + len(made.records[-1])
        huge = struct.pack("<Q", 2**63 + 8)
        for what, at, damage, status, count in (
                ("header", 8, huge, 1, 0), ("stride", 16, bytes(8), 1, 0), ("events", 32, huge, 1, 0),
                ("offset", 40, huge, 1, 0), ("IDs", 120 + 136, huge, 1, 0), ("feature", table + 8, huge, 3, 3),
                ("record", second + 6, bytes(2), 3, 1), ("chain", second + 48, huge, 3, 2),
                ("event", second + 8, huge, 3, 2)):
            with self.subTest(what):
                (self.tmp / "bad.data").write_bytes(whole[:at] + damage + whole[at + len(damage):])
                result = self.symvault("report", "bad.data", "--format", "jsonl", status=status)
                self.assertEqual(len(result.lines), count)
                self.assertIn("bad.data", result.stderr)


@needs_tools("perf")
class RecordedFiles(TestCase):
    FLAGS = ["-O2", "-g", "-pthread", "-fno-omit-frame-pointer"]

    @classmethod
    def setUpClass(cls):
        cls.program = Path(shutil.copy(compile_program("call_tree.c", flags=cls.FLAGS), cls.tmp))
        # Without its ID the loader's names would rest on its date, which any other perf's cache can change.
        cls.path = cls.record(cls, cls.program, cls.tmp / "perf.data", "--buildid-all", "--no-buildid-cache")
        cls.samples = cls.symvault("report", cls.path, "--format", "jsonl", "--no-inlines").json

    def record(self, program, output, *options):
        """No copy goes into perf's cache, unless the options ask for one."""
        cache = [] if "--buildid-all" in options else ["--no-buildid-cache"]
        result = self.command("perf", "record", "-g", "-e", "cpu-clock", "-F", 2000, "--no-bpf-event", *cache, *options,
                              "-o", output, "--", program, 60, 2, status=None)
        if result.status and "paranoid" in result.stderr:
            raise unittest.SkipTest("needs perf events")
        result.expect(0)
        return result.output if output == "-" else output

    def report(self, path, *options, **keywords):
        return self.symvault("report", path, "--format", "jsonl", "--no-inlines", *options, **keywords)

    def verdicts(self, path, *options):
        """The evidence or reasons of the samples that stopped in the program."""
        leaves = [sample["stack"][0] for sample in self.report(path, *options).json]
        return {leaf.get("evidence") or leaf["reason"] for leaf in leaves
                if leaf.get("object", "").endswith("/call_tree") and leaf.get("reason") != "no-symbol"}

    def copy_program(self, *flags):
        return Path(shutil.copy(compile_program("call_tree.c", flags=[*self.FLAGS, *flags]), self.tmp))

    def test_compressed_piped_and_threaded_recordings_are_what_perf_reads(self):
        # perf stretches a symbol without a size, such as _init, over the PLT.
        sized = {function.name for function in functions(self.program)}
        for name, options in ("z.data", ["-z"]), ("folder", ["--threads"]), ("-", []):
            with self.subTest(name):
                recorded = self.record(self.program, name, *options)
                stream = recorded if name == "-" else None
                lines = self.command("perf", "script", "-i", name, "-G", "--ns", "-F", "tid,time,ip,sym,dso",
                                     input=stream).lines
                ours = {(sample["tid"], sample["time"] + ":"): sample["stack"][0]
                        for sample in self.report(name, input=stream).json}
                self.assertEqual(len(ours), len(lines))
                own = [words for words in map(str.split, lines)
                       if words[-1].endswith("/call_tree)") and words[3] in sized]
                self.assertGreater(len(own), 10)
                for tid, time, _, symbol, _ in own:
                    self.assertEqual(ours[int(tid), time].get("symbol", "[unknown]"), symbol)

    @needs_tools("zstd")
    def test_a_newer_perfs_file(self):
        file = PerfFile(self.path)
        file.events = [(attr[:4] + struct.pack("<I", len(attr) + 64) + attr[8:] + b"\1" * 64, ids)
                       for attr, ids in file.events]
        file.features[200] = b"unknown"
        packed = self.command("zstd", "-c", input=record(63, bytes(16)).join(file.samples)).output
        file.records = [data for data in file.records if kind_of(data) != SAMPLE] + [record(120, b"\xff" * 8)]
        for at in range(0, len(packed), 301):
            piece = packed[at:at + 301]
            file.records.append(record(83, struct.pack("<Q", len(piece)) + piece + bytes(-len(piece) % 8)))
        self.assertEqual([names(sample) for sample in self.report(file.write(self.tmp / "new.data")).json],
                         [names(sample) for sample in self.samples])

    def test_a_cut_file_and_a_killed_recorders_give_every_intact_sample(self):
        file, whole = PerfFile(self.path), self.path.read_bytes()
        kept = len(file.samples) // 2
        cut = whole[:whole.index(file.samples[kept]) + 20]
        killed = whole[:48] + bytes(8) + whole[56:file.data_offset] + b"".join(file.records)
        for data, count, words in (cut, kept, "cut short"), (killed, len(file.samples), "did not end properly"):
            (self.tmp / "part.data").write_bytes(data)
            result = self.report("part.data", status=3)
            self.assertEqual(len(result.lines), count)
            self.assertIn(words, result.stderr)
            truth = {sample["time"]: names(sample) for sample in self.samples}
            tally = Tally()
            for sample in result.json:
                for name, true_name in zip(names(sample), truth[sample["time"]]):
                    if not (name.startswith("(") and true_name.startswith("(")):
                        tally.add(None if name.startswith("(") else name, true_name)
            self.assert_tally(tally, right=0.5, at_least=10)

    def kernel_names(self, samples):
        return [location for sample in samples for location in sample["stack"]
                if location.get("object") == "[kernel]" and location["frames"]]

    def test_another_machines_kernel_never_gets_this_ones_names(self):
        if not self.kernel_names(self.samples):
            self.skipTest("needs kernel samples and addresses")
        file = PerfFile(self.path)
        del file.features[FEATURE_BUILD_ID]
        file.set_text_feature(FEATURE_HOSTNAME, "elsewhere")
        self.assertEqual(self.kernel_names(self.report(file.write(self.tmp / "other.data")).json), [])

    def test_kallsyms_is_not_read_for_user_addresses(self):
        if not self.kernel_names(self.samples) or not os.path.exists("/proc/self/io"):
            self.skipTest("needs kernel samples and I/O accounting")

        def bytes_read(path):
            script = '"$0" report "$1" --no-inlines >/dev/null && cat /proc/$$/io'
            return int(self.command("sh", "-c", script, SYMVAULT, path).stdout.split()[1])

        file = PerfFile(self.path)
        file.records = [data for data in file.records if kind_of(data) != SAMPLE or data[4] & 7 == USER]
        self.assertLess(bytes_read(file.write(self.tmp / "user.data")), bytes_read(self.path) - 500_000)

    def test_a_file_of_another_build_is_not_used(self):
        program = self.copy_program()
        path, recorded_id = self.record(program, "perf.data"), build_id(program)
        (self.tmp / f"root{self.tmp}").mkdir(parents=True)
        program.rename(self.tmp / f"root{program}")
        self.assertEqual(self.verdicts(path), {"no-object"})
        self.copy_program("-O1")
        self.assertEqual(self.verdicts(path), {"id-mismatch"})
        message = self.report(path).stderr
        self.assertTrue(recorded_id in message and build_id(program) in message, message)
        self.assertEqual(self.verdicts(path, "--force"), {"forced"})
        self.assertEqual(self.verdicts(path, "--sysroot", "root"), {"build-id"})

    def test_a_file_that_is_replaced_while_perf_records_gets_no_names_from_the_new_one(self):
        other = compile_program("call_tree.c", flags=[*self.FLAGS, "-O1"])
        for replace in f"cp {other} new; mv new call_tree", f"cat {other} >call_tree":
            with self.subTest(replace):
                self.copy_program()
                script = self.tmp / "script"
                script.write_text(f'#!/bin/sh\n./call_tree "$@"\n{replace}\n')
                script.chmod(0o755)
                self.assertEqual(self.verdicts(self.record(script, "perf.data", "--buildid-all")), {"unverified"})

    def test_a_group_that_is_read_by_its_leader_is_what_perf_reads(self):
        self.record(self.program, "perf.data", "--no-inherit", "-e", "{cpu-clock,task-clock}:S")
        theirs = self.command("perf", "script", "-G", "-F", "period,event").lines
        ours = [[str(sample["period"]), sample["event"] + ":"] for sample in self.report("perf.data").json]
        self.assertEqual(sorted(ours), sorted(line.split() for line in theirs))
        self.assertIn("task-clock:", {event for _, event in ours})

    def test_perfs_cache_serves_a_deleted_file(self):
        program = self.copy_program()
        path = self.record(program, "perf.data", "--buildid-all")
        program.unlink()
        self.assertEqual(self.verdicts(path), {"build-id"})

    def test_without_a_build_id_the_inode_or_the_user_must_vouch(self):
        program = self.copy_program("-Wl,--build-id=none")
        path = self.record(program, "perf.data")
        self.assertEqual(self.verdicts(path), {"inode"})
        shutil.copy(program, self.tmp / "copy")
        (self.tmp / "copy").rename(program)
        self.assertEqual(self.verdicts(path), {"unverified"})
        self.assertEqual(self.verdicts(path, "-e", program), {"given"})
