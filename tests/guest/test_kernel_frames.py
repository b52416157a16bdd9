"""Stacks through each machine's entry code, and the kernel's generated code. See kernel_frames.sh."""

import bisect
import re
from pathlib import Path

from tests.guest.churn import Truth, churn_program
from tests.support import Tally, debian
from tests.support.guest import ALL_KERNELS, GuestCase, Scenario, has_debug_files, on_kernels, only_where
from tests.support.kernel_files import Core, read_kallsyms

ENTRY_CODE = re.compile(r"asm_sysvec_\w+|asm_common_interrupt|el1h_64_irq")
UNWRITTEN = (None, bytes(4), b"\xcc" * 4, bytes.fromhex("002020d4"))


def has_fentry(kernel):
    return kernel != "6.1-arm64"


def functions(frames):
    return [frame["frames"][-1]["function"] if frame["frames"] else None for frame in frames]


@on_kernels("6.1", "newest", "6.1-arm64", soak=ALL_KERNELS)
class KernelFrames(GuestCase):
    @classmethod
    def scenario(cls):
        # Both programs have their code at the same addresses.
        flags = ["-O1", "-g", "-fno-omit-frame-pointer", "-no-pie"]
        files = {"/code/first": cls.target().compile("kernel_calls.c", flags=[*flags, "-Douter=first_outer"]),
                 "/code/second": cls.target().compile("kernel_calls.c", flags=flags),
                 "/has-fentry": str(has_fentry(cls.kernel))}
        return Scenario(Path(__file__).with_name("kernel_frames.sh").read_text(), files=files, modules=["dummy"],
                        programs=[churn_program(cls.target())], timeout=180)

    def samples(self, capture, step):
        pid = self.guest.text(f"{step}.pid").split()[0]
        self.guest.step(capture)
        samples = self.symvault("report", f"{capture}.symv", "--pid", pid, "--format", "jsonl", cwd=self.guest.out).json
        return [sample for sample in samples if sample["stack"]]

    def code_folder(self, time_ns):
        folder = self.tmp / str(time_ns)
        self.symvault("kcore", "--with", self.guest.out / "code.symv", "--time", f"{time_ns / 1e9:.6f}", "-o", folder)
        return folder

    def assert_whole_stacks(self, samples, caller):
        """From the first sample in the loop to the last, each stack leads to main."""
        # The workload also reads its clock, and arm64's vDSO has no unwind tables.
        samples = [sample for sample in samples if all(frame.get("object") != "[vdso]" for frame in sample["stack"])]
        callers = [[name for name in functions(sample["stack"]) if name in ("main", "outer", "first_outer")]
                   for sample in samples]
        running = [i for i, sample in enumerate(samples)
                   if any(frame.get("symbol") == "syscall" for frame in sample["stack"])]
        stacks = Tally()
        for found in callers[running[0]:running[-1] + 1]:
            stacks.add(found or None, *caller)
        self.assert_tally(stacks, at_least=20)

    def test_the_frame_below_an_interrupt_is_named_at_its_own_address(self):
        (self.tmp / "kallsyms").write_text(self.symvault("kallsyms", "--with", self.guest.out / "unwound.symv").stdout)
        table = read_kallsyms(self.tmp / "kallsyms")
        starts, names_at = sorted({symbol.address for symbol in table}), {}
        for symbol in table:
            names_at.setdefault(symbol.address, []).append(symbol.name)
        everywhere, at_starts = Tally(), Tally()
        for sample in self.samples("unwound", "sockets"):
            for entry, stopped in zip(sample["stack"], sample["stack"][1:]):
                address = int(stopped["address"], 16)
                if ENTRY_CODE.fullmatch(entry.get("symbol", "")) and address >> 63:
                    start = starts[bisect.bisect(starts, address) - 1]
                    (at_starts if start == address else everywhere).add(stopped.get("symbol"), *names_at[start])
        self.assert_tally(everywhere, at_least=2)
        self.assert_tally(at_starts, at_least=1)

    def test_stacks_are_whole_after_an_exec_at_the_same_addresses(self):
        self.assert_whole_stacks(self.samples("unwound", "getppid"), [["outer", "main"]])

    def test_the_verifier_accepts_the_program_that_copies_stacks(self):
        self.assertIn("_symv_deep_stack\t[bpf]", self.guest.step("loaded").stdout)

    def test_frame_pointers_lead_to_main(self):
        # A function that has no frame of its own hides its caller from this walk.
        self.assert_whole_stacks(self.samples("code", "walked"), [["outer", "main"], ["main"]])

    def test_a_program_ends_where_its_code_does(self):
        programs = Truth(self.kernel, self.guest.json("held.truth")).functions
        folder = self.code_folder(programs[-1]["from"])
        for program in programs:
            self.assertNotIn(Core(folder / "kcore").read(program["start"], 4), UNWRITTEN)
            end = program["start"] + program["size"]
            last, past = self.symvault("resolve", "--kcore-dir", folder, "--format", "jsonl", hex(end - 1),
                                       hex(end)).json
            self.assertEqual((last["symbol"], past.get("symbol")), (program["symbol"], None))

    @only_where(has_fentry)
    def test_a_trampoline_is_copied_once_it_is_written_and_says_what_it_hooks(self):
        attached = [entry for entry in self.guest.json("fentry.truth") if entry["kind"] == "attached"]
        self.assertEqual(len(attached), 3)
        for entry in attached:
            folder = self.code_folder(entry["from"])
            core = Core(folder / "kcore")
            trampolines = [symbol for symbol in read_kallsyms(folder / "kallsyms") if "bpf_trampoline_" in symbol.name
                           and symbol.owner]
            self.assertTrue(trampolines)
            for symbol in trampolines:
                self.assertNotIn(core.read(symbol.address, 4), UNWRITTEN)
                self.assertNotIn(core.read(symbol.address + 64, 4), UNWRITTEN)
                [frame] = self.symvault("resolve", "--with", self.guest.out / "code.symv", "--strict", "--format",
                                        "jsonl", "--time", f"{entry['from'] / 1e9:.6f}", hex(symbol.address + 64)).json
                self.assertEqual(frame["symbol"], symbol.name)
                self.assertEqual(functions([frame]), [f"{symbol.name}[__task_pid_nr_ns]"])

    @only_where(has_fentry)
    def test_a_trampoline_into_a_module_says_what_it_hooks(self):
        self.guest.step("module")
        table = self.symvault("kallsyms", "--with", self.guest.out / "module.symv").stdout
        address, name = re.search(r"(\w+) t (bpf_trampoline_\w+)\t", table).groups()
        frames = self.symvault("resolve", "--with", self.guest.out / "module.symv", "--format", "jsonl", address).json
        self.assertEqual(functions(frames), [f"{name}[dummy_get_stats64]"])

    @only_where(has_fentry)
    def test_the_summary_names_the_setting_that_hides_trampolines(self):
        self.assertRegex(self.guest.step("hidden").stderr, "trampolines.*bpf_jit_kallsyms")
        self.assertNotIn("bpf_jit_kallsyms", self.guest.step("module").stderr)

    @only_where(has_debug_files)
    def test_the_vdsos_own_debug_file_gives_lines(self):
        debug_files = debian.kernel_debug_dir(self.kernel).rglob("vdso*.so*")
        self.symvault("store", "add", *debug_files)
        lines = Tally()
        for sample in self.samples("unwound", "clock"):
            if sample["stack"][0].get("object") == "[vdso]":
                place = (sample["stack"][0]["frames"] or [{}])[0]
                lines.add("line" in place and place["file"].endswith((".c", ".h")) or None, True)
        self.assert_tally(lines, at_least=20)
