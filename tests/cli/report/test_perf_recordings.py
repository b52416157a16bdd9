"""Real perf.data files: those of other projects, and those of kernels whose workloads logged the truth."""

import bisect
import csv
import re
from collections import defaultdict
from decimal import Decimal

from tests.support import Tally, TestCase, shared_data

KERNELS = ("6.1", "6.12")
_KERNEL_FRAME = re.compile(r"([89a-f][0-9a-f]{15}) (\S+?)(?:\+0x([0-9a-f]+))? \(")


def kernel_frames(samples):
    for sample in samples:
        for location in sample["stack"]:
            if int(location["address"], 16) >= 2**63:
                yield Decimal(sample["time"]), location


def read_truth(path):
    """A (time of the load, {address: names}, end) for each program and module, in the order of loading."""
    occupants = []
    for kind, *words in map(str.split, path.read_text().splitlines()):
        values = dict(word.split("=") for word in words if "=" in word)
        if kind == "bpf":
            start = int(values["addr"], 16)
            occupants.append((Decimal(values["load"]), {start: {words[0]}}, start + int(values["len"])))
        elif kind == "mod":
            occupants.append((Decimal(values["load"]), defaultdict(set), int(values["addr"], 16) + 0x2000))
            occupants[-1][1][int(values["addr"], 16)] = set()
        elif kind == "sym" and words[1] in "tT":
            occupants[-1][1][int(words[0], 16)].add(words[2])
    return occupants


def true_names(occupants, time, address):
    """Those of the last occupant that was loaded over the address, or None."""
    for load, symbols, end in reversed(occupants):
        if load <= time and min(symbols) <= address < end:
            starts = sorted(symbols)
            return symbols[starts[bisect.bisect(starts, address) - 1]]
    return None


class PublicFiles(TestCase):
    def test_each_opens_with_its_sample_count_and_no_name_from_this_machine(self):
        folder = shared_data("public/files")
        with open(shared_data("public/SOURCES.tsv")) as table:
            rows = [row for row in csv.DictReader(table, delimiter="\t") if row["file"].startswith("perf/")]
        self.assertEqual({folder / row["file"] for row in rows}, set(folder.glob("perf/*")))
        for row in rows:
            with self.subTest(row["file"]):
                samples = self.symvault("report", folder / row["file"], "--format", "jsonl").json
                self.assertTrue(samples)
                if row["samples"] != "-":
                    self.assertEqual(len(samples), int(row["samples"]))
                times = [Decimal(sample.get("time", 0)) for sample in samples]
                self.assertEqual(times, sorted(times))
                self.assertEqual([location for sample in samples for location in sample["stack"]
                                  if location["frames"] and location["object"] != "[bpf]"], [])


class KernelRecordings(TestCase):
    def report(self, kernel, name, *options, kallsyms="sys/kallsyms"):
        folder = shared_data(f"kernel/linux-{kernel}")
        return self.symvault("report", folder / f"perf/{name}.data", "--kallsyms", folder / kallsyms,
                             "--format", "jsonl", *options).json

    def judge(self, kernel, name, *options, **sources):
        """The tally of the code that changed, and the evidence of its wrong names. The kernel's own must be named."""
        occupants = read_truth(shared_data(f"kernel/linux-{kernel}") / f"perf/{name}.truth")
        changed, wrong_evidence, core = Tally(), set(), []
        for time, location in kernel_frames(self.report(kernel, name, *options, **sources)):
            names = true_names(occupants, time, int(location["address"], 16))
            if names is not None:
                changed.add(location.get("symbol"), *names)
                if location.get("symbol") not in (None, *names):
                    wrong_evidence.add(location["evidence"])
            elif int(location["address"], 16) < 0xffffffffc0000000:
                core.append("symbol" in location)
        self.assertGreater(len(core), 100)
        self.assertTrue(all(core))
        self.assertGreater(changed.total, 50)
        return changed, wrong_evidence

    def test_bpf_programs_that_reuse_an_address(self):
        for kernel in KERNELS:
            for name in "bpf-reuse", "bpf-reuse-fast", "bpf-outside-all":
                with self.subTest(kernel=kernel, name=name):
                    self.assert_tally(self.judge(kernel, name)[0], right=0.95)

    def test_recordings_that_lack_what_a_right_answer_needs(self):
        before = "perf/module-swap.before/kallsyms"
        for kernel in KERNELS:
            for name, kallsyms, may_mislead in (("bpf-outside-task", "sys/kallsyms", False),
                                                ("module-reuse", "sys/kallsyms", False),
                                                ("module-swap", "sys/kallsyms", False), ("module-swap", before, True)):
                with self.subTest(kernel=kernel, name=name, kallsyms=kallsyms):
                    _, wrong_evidence = self.judge(kernel, name, kallsyms=kallsyms)
                    self.assertLessEqual(wrong_evidence, {"snapshot"} if may_mislead else set())
                    self.assertEqual(self.judge(kernel, name, "--strict", kallsyms=kallsyms)[0].wrong, 0)

    def test_other_names_agree_with_perf(self):
        forms = ("plain", "zstd", "pipe", "buildid-mmap", "callchain", "module", "ksymbol-ool")
        for kernel, name in [("4.19", "cpu-clock"), ("4.19", "callchain"), *((k, n) for k in KERNELS for n in forms)]:
            with self.subTest(kernel=kernel, name=name):
                script = (shared_data(f"kernel/linux-{kernel}") / f"perf/{name}.script").read_text()
                theirs = _KERNEL_FRAME.findall(script)
                ours = [location for _, location in kernel_frames(self.report(kernel, name))]
                self.assertEqual([location["address"] for location in ours], ["0x" + frame[0] for frame in theirs])
                tally = Tally()
                for location, (_, symbol, offset) in zip(ours, theirs):
                    # perf names a return address itself, which after a function's last call is the next function.
                    if symbol != "[unknown]" and not (offset == "0" and location.get("symbol_offset")):
                        is_alias = location.get("symbol_offset") == int(offset, 16)
                        tally.add(symbol if is_alias else location.get("symbol"), symbol)
                self.assert_tally(tally, right=1, at_least=50)

    def test_entry_trampolines(self):
        edits = (shared_data("kernel/linux-4.19") / "perf/EDITED-trampoline.edits").read_text()
        names = {location["address"]: location.get("symbol")
                 for _, location in kernel_frames(self.report("4.19", "EDITED-trampoline"))}
        addresses = re.findall(r"-> (\w+)", edits)
        self.assertEqual(len(addresses), 20)
        for address in addresses:
            is_inside = (int(address, 16) - 0xfffffe0000006000) % 0x2c000 < 0x1000
            self.assertEqual(names["0x" + address], "entry_SYSCALL_64_trampoline" if is_inside else None, address)

    def test_the_kallsyms_of_another_kernel_names_nothing(self):
        folder, other = shared_data("kernel/linux-6.1"), shared_data("kernel/linux-6.12")
        result = self.symvault("report", folder / "perf/plain.data", "--kallsyms", other / "sys/kallsyms",
                               "--format", "jsonl")
        self.assertEqual([location for _, location in kernel_frames(result.json) if location["frames"]], [])
        self.assertIn("another kernel", result.stderr)
