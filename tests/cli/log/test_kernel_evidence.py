"""What symvault log makes of a kernel's code: tracepoints, Code: lines, and the side that a tracer's frame is on."""

import re

from tests.cli.log.log_case import LogCase
from tests.support import compile_program, run, small_kernel
from tests.support.paths import PROGRAMS
from tests.support.small_kernel import RELEASE, SLIDE, line_of, x86_64_only

HEADER = f"CPU: 0 PID: 1 Comm: app Not tainted {RELEASE} #1\n"
TRAP = line_of("kernel/patched.c", "trap")
DATE = "Thu Dec  3 09:00:01 UTC 2026"


@x86_64_only
class KernelEvidence(LogCase):
    @classmethod
    def setUpClass(cls):
        flags = ["-O2", "-g", "-nostdlib", "-fno-pie", "-mcmodel=kernel", "-fcf-protection=none", "-static", "-no-pie",
                 f'-DRELEASE="{RELEASE}"', f'-DBUILD="{DATE}"', f"-Wl,-T,{PROGRAMS}/kernel/vmlinux.ld,-e,start_kernel"]
        cls.vmlinux = compile_program("kernel/core.c", "kernel/patched.c", flags=flags, name="vmlinux")
        listing = run("objdump", "--disassemble=rewritten", cls.vmlinux).stdout
        cls.code = [text.strip() for text in re.findall(r":\t([0-9a-f ]+)\t", listing)]
        cls.returns = {name: small_kernel.return_offset(cls.vmlinux, name)
                       for name in ("pick_task", "queue_push", "start_kernel")}

    def given(self, text, *options):
        return self.notes(text, "--vmlinux", self.vmlinux, *options)

    def lines(self, text, *options):
        return [int(found[1]) if (found := re.search(r"\.c:(\d+)", note)) else None
                for note in self.given(text, *options)]

    def sized(self, name, offset):
        return f"{name}+{offset:#x}/{small_kernel.functions(self.vmlinux, name)[0][1]:#x}"

    def oops(self, **replaced):
        """The arguments replace the instructions i0 to i5, which come before the trap."""
        before = " ".join(replaced.get(f"i{n}", text) for n, text in enumerate(self.code[:6]))
        pc = self.sized("rewritten", len(before.split()))
        return (f"---[ cut here ]---\nWARNING: at {pc}\n{HEADER}RIP: 0010:{pc}\n"
                f"Code: 90 90 90 90 {before} <0f> 0b c3 48\n"
                f" {self.sized('queue_push', self.returns['queue_push'])}\n")

    def test_first_frame_at_a_tracepoint_is_a_return_address(self):
        (self.tmp / "kallsyms").write_text(small_kernel.kallsyms(self.vmlinux))
        for name, source, word in ("pick_task", "patched", "tracepoint"), ("queue_push", "core", "after-call"):
            offset = self.returns[name]
            address = small_kernel.functions(self.vmlinux, name)[0][0] + SLIDE + offset
            for frame, options in ((f"{name}+{offset}", []), (f"{name}+{offset}", ["--kallsyms", "kallsyms"]),
                                   (f"{address:#x}", ["--kallsyms", "kallsyms"])):
                found = self.lines(f"@[\n  {frame}\n  start_kernel+{self.returns['start_kernel']}\n]: 1\n", *options)
                self.assertEqual(found[1], line_of(f"kernel/{source}.c", word), frame)

    def test_untagged_frame_is_the_kernels_only_if_its_stack_shows_it(self):
        push, pick = (f"{name}+{self.returns[name]}" for name in ("queue_push", "pick_task"))
        stacks = {(push, "parse+37", "main+52"): 0, (push, "0x7f3a52c11234"): 0, (push, "[unknown]"): 0, (push,): 0,
                  ("queue_wake+1", "queue_push+1", "parse+3"): 0, ("queue_wake+1", push): 2,
                  ("queue_wake+1", push, pick, "xfs_read+9"): 3, (push, "xfs_read+9", "ret_from_fork+9"): 1,
                  (push, "entry_SYSCALL_64_after_hwframe+118", push, pick): 1}
        for stack, count in stacks.items():
            found = self.lines("@[\n" + "".join(f"    {frame}\n" for frame in stack) + "]: 1\n")[1:-1]
            self.assertEqual([bool(line) for line in found], [n < count for n in range(len(stack))], stack)
        self.assertTrue(self.lines(f"@[\n    {push}\n]: 1\n", "--force")[1])
        self.assertTrue(self.lines(f"{push}\n")[0])

    def test_offset_past_its_symbol_is_named_rightly_or_called_false(self):
        (self.tmp / "kallsyms").write_text(small_kernel.kallsyms(self.vmlinux))
        start = small_kernel.functions(self.vmlinux, "queue_push")[0][0] + SLIDE
        offset = small_kernel.MODULE_SECTIONS[".text"] + 4 - start
        text = f"@[\n  queue_push+{offset}\n  queue_push+{offset + (1 << 24)}\n  unknown_to_all+{offset}\n]: 1\n"
        false = "false name; the offset is past the end of this symbol"
        self.assertEqual(self.notes(text, "--kallsyms", "kallsyms")[1:4],
                         ["false name; it is netdrv_poll+0x4", false, ""])
        self.assertEqual(self.given(text)[1:4], [false, false, ""])

    def test_code_line_is_decoded_with_its_faulting_instruction_marked(self):
        self.assertRegex(self.given(self.oops())[4],
                         r"^\.\.\.; call \.-0x\w+; nop .*; rdtsc; mov \$0x7, %eax; ud2 <-- faulting instruction; ret; "
                         r"\.byte 0x48$")
        arm64 = "pc : f+0x8/0x20\nCall trace:\nCode: d503201f 54ffffe1 ffffffff (f9400020)\n"
        self.assertEqual(self.notes(arm64)[2], "nop; b.ne .-0x4; .byte 0xff, 0xff, 0xff, 0xff; "
                                               "ldr x0, [x1] <-- faulting instruction")
        self.assertEqual(self.notes("Code: Bad RIP value.\nCode: 48 89 e5\nCode: d503201f (f9400020)\n"), [""] * 3)

    def test_code_that_a_kernel_patches_is_still_its_files(self):
        moved = int.from_bytes(bytes.fromhex(self.code[2])[3:], "little") + SLIDE
        patches = [{"i0": "0f 1f 44 00 00"}, {"i1": "e9 08 00 00 00"}, {"i3": "3e ff 07"}, {"i4": "31 c0"},
                   {"i2": "48 c7 c7 " + moved.to_bytes(4, "little").hex(" ")}, {"i5": "cc 07 00 00 00"},
                   {"i3": "e9 00 00", "i4": "00 40"}]
        for patch in patches:
            self.assertEqual(self.lines(self.oops(**patch))[1:4:2], [TRAP, TRAP], patch)

    def test_other_code_refuses_the_file_for_its_report_and_those_without_code(self):
        other, bare = self.oops(i5="b8 08 00 00 00"), re.sub("Code: .*", "", self.oops())
        self.assertEqual(set(self.lines(bare + other + bare)), {None})
        self.assert_error(self.result, "Code:", "another build")
        self.assertEqual(self.lines(self.oops() + other + self.oops())[3::6], [TRAP, None, TRAP])
        self.assertEqual(self.lines(other, "--force")[3], TRAP)
        self.assertEqual(self.lines(f"{other}Linux version {RELEASE} (a@b) (gcc) #1\n{bare}")[-3], TRAP)

    def test_frames_that_follow_no_calls_show_another_build(self):
        trace = "".join(f" {self.sized(name, offset + 2)}\n" for name, offset in self.returns.items())
        self.assertEqual(self.lines(trace), [None] * 3)
        self.assert_error(self.result, "another build")

    def test_date_of_the_build_and_a_bare_release_are_checked(self):
        frame = f" {self.sized('queue_push', self.returns['queue_push'])}\n"
        banner = f"Linux version {RELEASE} (builder@host) (gcc) #1 SMP {DATE}\n{HEADER}"
        for own in banner, banner.replace("  ", " "):
            self.assertTrue(self.lines(own + frame)[-1])
        for other in (banner.replace("09:00:01", "09:07:44"), "Comm: a Tainted: G   W   syzkaller #0 PREEMPT(full)\n",
                      "syzkaller #0 Not tainted\n", "Linux version syzkaller (a@b) (gcc) #0 SMP\n"):
            self.assertIsNone(self.lines(other + frame)[-1], other)

    def test_more_labels_of_a_pc(self):
        frame = self.sized("queue_push", self.returns["queue_push"])
        for label, word in (("NMI backtrace for cpu 1 skipped: idling at", "after-call"),
                            ("BUG: KFENCE: use-after-free read in", "after-call"),
                            ("BUG: KFENCE: invalid free in", "inlined-call")):
            self.assertEqual(self.lines(f"{label} {frame}\n"), [line_of("kernel/core.c", word)], label)

    def test_signed_return_address_needs_an_arm64_table(self):
        for base, own, name in (0xffff800080000000, "__arm64_sys_read", "vfs_read+0x94"), (0xffffffff81000000, "f", ""):
            (self.tmp / "kallsyms").write_text("".join(
                f"{base + 0x1000 * n:x} T {symbol}\n" for n, symbol in enumerate(["_text", "vfs_read", own, "_etext"])))
            signed = 0x5cb3 << 48 | (base + 0x1094) % 2**48
            self.assertEqual(self.notes(f"  {signed:#x}\n", "--kallsyms", "kallsyms"), [name])
