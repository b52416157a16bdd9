"""symvault log, on logs as people paste them."""

import re
import shutil

from tests.cli.log.log_case import LogCase
from tests.support import SYMVAULT, build_id, compile_program, run, small_kernel
from tests.support.small_kernel import RELEASE, SLIDE, line_of, x86_64_only

CPU_LINE = f"CPU: 0 PID: 1 Comm: my app Tainted: G        W  O       {RELEASE} #1  Debian 6.1.1-1"
OFFSET_LINE = (f"Kernel Offset: {SLIDE:#x} from 0xffffffff81000000 "
               "(relocation range: 0xffffffff80000000-0xffffffffbfffffff)\n")


@x86_64_only
class KernelLogs(LogCase):
    @classmethod
    def setUpClass(cls):
        cls.vmlinux = small_kernel.vmlinux()
        (start, size), = small_kernel.functions(cls.vmlinux, "queue_push")
        cls.offset = small_kernel.return_offset(cls.vmlinux, "queue_push")
        cls.frame = f"queue_push+{cls.offset:#x}/{size:#x}"
        cls.address = start + cls.offset + SLIDE
        outer = f", inlined in queue_push at init/main.c:{line_of('kernel/core.c', 'outer-call')}"
        cls.call = f"queue_grow at init/main.c:{line_of('kernel/core.c', 'inlined-call')}{outer}"
        cls.pc = f"queue_grow at init/main.c:{line_of('kernel/core.c', 'after-call')}{outer}"

    def given(self, text, *options):
        return self.notes(text, "--vmlinux", self.vmlinux, *options)

    def test_each_architectures_pc_is_exact_and_other_frames_are_return_addresses(self):
        exact = ["RIP: 0010:{}", "IP: [<ffffffffa0761234>] {}", "RIP: 0010:[<ffffffff8100>]  [<ffffffff8100>] {}",
                 "EIP is at {}", "pc : {}", "PC is at {}", "NIP [c0000000001f6fd0] {}", "NIP [c0000000001f6fd0] .{}",
                 "epc   : 8576591c {}", "epc : {}", "Krnl PSW : 0704e00180000000 000000001857277a ({})",
                 "WARNING: CPU: 1 PID: 9 at net/queue.c:12 {}"]
        returns = [" {}", " ? {}", "lr : {}", "LR is at {}", "LR [c0000000001f6fd0] {}", " ra : {}", "[<0>] {}",
                   "[<8010cbe0>] (queue_wake) from [<807ca5f4>] ({})", "([<000000001857277a>] {})",
                   "[c000000001fe3bb0] [c0000000001f6fd0] {} (unreliable)", "BUG: KASAN: use-after-free in {}",
                   " #0: ffff888100 (&q->lock){{+.+.}}-{{2:2}}, at: {}"]
        for shapes, expected in ((returns, self.call), (exact, self.pc)):
            notes = self.given("".join(shape.format(self.frame) + "\n" for shape in shapes))
            self.assertEqual(dict(zip(shapes, notes)), dict.fromkeys(shapes, expected))

    def test_prefixes_quoting_and_several_frames_to_a_line(self):
        prefixes = ["[   12.345678] ", "[   12.345678][  T123] ", "<4>[ 1.0] ", "Dec 25 09:00:01 my-pc kernel: ",
                    "> > ", "\t", "2026-12-25T09:00:01+0000 host kernel: [ 12.3]  ", "\ufeff",
                    "4,812,1234567,-; "]
        self.assertEqual(self.given("".join(f"{prefix}{self.frame}\n" for prefix in prefixes)),
                         [self.call] * len(prefixes))
        self.assertEqual(self.given(f"[ 1.0] {self.frame} [ 1.1] RIP: 0010:{self.frame}\n"),
                         [f"{self.call}; {self.pc}"])

    def test_colours_and_no_break_spaces_change_nothing(self):
        text = (f"\x1b[32m[ 1.0] \x1b[0m\x1b[33mCPU: \x1b[0m0 Not tainted \x1b[1m{{}}\x1b[0m #1\n"
                f" \x1b[01;31m\x1b[K{self.frame}\x1b[m\n"
                f"\x1b[33mRIP\x1b[0m: 0010:{self.frame}\n")
        self.assertEqual(self.given(text.format(RELEASE)), ["", self.call, self.pc])
        self.assertEqual(self.given(text.format("5.4.0")), ["", "", ""])
        self.assertEqual(self.given(f"pc\xa0:\xa0{self.frame}\n"), [self.pc])

    def test_case_spaces_and_encodings(self):
        frame = self.frame[:len("queue_push")] + self.frame[len("queue_push"):].upper()
        for shape in ("rip: 0010:{}", "pc   :\t{}  ", "PC  is  at  {}", "warning: cpu: 1 pid: 9 at a.c:1 {}"):
            self.assertEqual(self.given(shape.format(frame) + "\n"), [self.pc], shape)
        self.assertEqual(self.given(f"host kernel warning: {self.frame}\n"), [self.call])
        self.assertEqual(self.given(self.frame.upper() + "\n"), [""])
        self.assert_error(self.result, "no function of the name")
        text = f"My oops\n\nRIP: 0010:{self.frame}\n"
        for saved in (text.encode("utf-16"), text.replace("\n", "\r").encode()):
            self.assertIn(self.pc, self.symvault("log", "--vmlinux", self.vmlinux, input=saved).stdout)

    def test_frame_that_an_interrupt_stopped_is_not_adjusted(self):
        entry = "asm_sysvec_apic_timer_interrupt"
        self.assertEqual(self.given(f" ? {entry}+0x16/0x20\n {self.frame}\n")[1], self.call)
        self.assertEqual(self.given(f" {entry}+0x16/0x20\n {self.frame}\n")[1], self.pc)
        self.assertEqual(self.given(f"  {entry}+22\n  queue_push+{self.offset}\n")[1], self.pc)
        (self.tmp / "kallsyms").write_text(small_kernel.kallsyms(self.vmlinux).replace("queue_wake", entry))
        (start, _), = small_kernel.functions(self.vmlinux, "queue_wake")
        text = f"  {start + SLIDE + 1:x}\n  {self.address:x}\n  {self.address:x}\n"
        self.assertEqual(self.given(text, "--kallsyms", "kallsyms")[1:], [self.pc, self.call])

    def test_bytes_and_line_endings_pass_through(self):
        text = b"\xff\x00 caf\xc3\xa9\r\n\r\n " + self.frame.encode() + b"\r\nlast"
        self.assertEqual(self.symvault("log", "--vmlinux", self.vmlinux, input=text).output,
                         text.replace(b"\r\nlast", b"  # " + self.call.encode() + b"\r\nlast"))

    def test_call_trace_that_repeats_the_pc_is_not_adjusted(self):
        self.assertEqual(self.given(f"pc : {self.frame}\nCall trace:\n {self.frame}\n"), [self.pc, "", self.pc])

    def test_arm64_marks_an_interrupted_pc(self):
        self.assertEqual(self.given(f" {self.frame} (L)\n {self.frame} (P)\n"), [self.call, self.pc])

    def test_address_decides_between_namesakes_but_does_not_excuse_a_size(self):
        start, size = small_kernel.functions(self.vmlinux, "name_show")[2]
        text = "".join(f"[<{start + SLIDE + 0x12:x}>] name_show+0x12/{logged:#x}\n" for logged in (size, 0x999))
        notes = self.given(text + OFFSET_LINE)
        self.assertEqual([re.findall(r"attribute.c:(\d+)", note) for note in notes], [["300"], [], []])

    def test_frame_that_was_cut_is_left_alone(self):
        (self.tmp / "kallsyms").write_text(small_kernel.kallsyms(self.vmlinux))
        old = f"[<{self.address:x}>]"
        for cut in (f"{old} start_kernel", f"{old} ? start_kernel+0x1/", f"{old} start_kernel+0x1", f"{old} start_k>",
                    f"{old} netdrv_poll [net_drv]", f"{self.frame} [net_d", f"{self.frame}\n queue_push+0x1"):
            self.assertEqual(self.given(f"[ 1.0] {cut}\n", "--kallsyms", "kallsyms")[-1], "", cut)
        self.assertEqual(self.given(f"pc : {old}    lr : {old}    psr: 60000013\n", "--kallsyms", "kallsyms"),
                         [f"{self.pc}; {self.call}"])

    def test_raw_address_needs_symbols_that_fit_the_frames_with_names(self):
        (self.tmp / "kallsyms").write_text(small_kernel.kallsyms(self.vmlinux))
        raw = f"pc : [<{self.address:x}>]\n"
        fitting = [f"IP: [<{self.address:x}>] {self.frame}", f"PC is at {self.frame}", "bpf_prog_0123_f+0x1/0x2",
                   f"[<00000000a1b2c3d4>] {self.frame}"]
        (_, size), = small_kernel.functions(self.vmlinux, "queue_wake")
        contrary = [f"IP: [<{self.address:x}>] queue_wake+0x1/{size:#x}", "PC is at queue_wake+0x1/0x999"]
        for sources, offset in (["--kallsyms", "kallsyms"], ""), ([], OFFSET_LINE):
            text = "".join(f"{named}\n{raw}" for named in fitting + contrary) + f"BUG: again\n{raw}{offset}"
            self.assertEqual(self.given(text, *sources)[1::2], [self.pc] * 4 + ["", "", self.pc])
            self.assertIn("raw addresses", self.result.stderr)

    def test_offset_of_a_panic_does_not_place_the_next_report(self):
        report = f"{CPU_LINE}\n [<{self.address:x}>]\n"
        self.assertEqual(self.given(report + OFFSET_LINE + report)[1::3], [self.call, ""])

    def test_address_that_the_kernel_could_not_name_is_doubted_in_a_saved_table(self):
        (self.tmp / "kallsyms").write_text(small_kernel.kallsyms(self.vmlinux))
        address = small_kernel.MODULE_SECTIONS[".text"] + 4
        self.assertEqual(self.notes(f"  {address:#x}\nRIP: 0010:{address:#x}\n", "--kallsyms", "kallsyms"),
                         ["netdrv_poll+0x4", "netdrv_poll+0x4 (if it held this address then)"])

    def test_size_tells_namesakes_apart_or_all_are_shown(self):
        sizes = [size for _, size in small_kernel.functions(self.vmlinux, "name_show")]
        notes = self.given("".join(f"name_show+0x12/{size:#x}\n" for size in (sizes[0], sizes[1], 0x999)))
        self.assertEqual([re.findall(r"attribute.c:(\d+)", note) for note in notes], [["100"], ["200", "300"], []])
        self.assertTrue(notes[1].startswith("ambiguous: "))
        self.assert_error(self.result, "another build")

    def test_other_release_is_said_once_and_frames_are_left_alone(self):
        other = CPU_LINE.replace(RELEASE, "5.10.0-1")
        text = f"WARNING: at {self.frame}\n{other}\n {self.frame}\n f+0x1/0x2 [netdrv]\n" * 2
        self.assertEqual(set(self.given(text)), {""})
        self.assert_error(self.result, "5.10.0-1", RELEASE)
        self.assertEqual(self.given(text, "--force")[0], self.pc)

    def test_release_is_found_in_a_header_that_is_wrapped_or_unusual(self):
        for header in ("Comm: a Tainted: G  E\n 5.4.0-1 #1  Debian", "Comm: a Not tainted 5.4.0-1\n#1",
                       "Linux host 5.4.0-1 #1 SMP x86_64 GNU/Linux", "Comm: a Not tainted syzkaller #0"):
            self.assertEqual(self.given(f"{header}\n {self.frame}\n")[-1], "", header)
            self.assert_error(self.result, "the log is from kernel", RELEASE)
        self.assertEqual(self.given(f"[ 1.5] #1: lock\nas in 2.3 #4\n {self.frame}\n")[-1], self.call)

    def test_another_build_of_the_release_names_neither_kernel_nor_module(self):
        folder = self.tmp / "lib/modules" / RELEASE
        folder.mkdir(parents=True)
        shutil.copy(small_kernel.module(), folder)
        shutil.copy(self.vmlinux, folder / "vmlinux")
        for own, other in ("#1", "#12"), ("6.1.1-1", "6.1.1-2"):
            text = f"{CPU_LINE.replace(own, other)}\n {self.frame}\n netdrv_init+0x1/0x1000 [net_drv]\n"
            self.assertEqual(self.notes(text, "--debug-dir", "."), ["", "", ""])
            self.assert_error(self.result, f"build {other}", f"build {own}")
            self.assertTrue(all(self.notes(text, "--debug-dir", ".", "--force")[1:]))
        by_id = f"{CPU_LINE.replace('#1', '#12')} {build_id(self.vmlinux)}\n {self.frame}\n"
        self.assertEqual(self.notes(by_id, "--debug-dir", "."), ["", ""])

    def test_build_id_in_the_log_is_checked(self):
        self.assertEqual(self.given(f"{CPU_LINE} {build_id(self.vmlinux)}\n {self.frame}\n"), ["", self.call])
        self.assertEqual(self.given(f"{CPU_LINE} {'ab' * 20}\n {self.frame}\n"), ["", ""])
        self.assert_error(self.result, "ab" * 20, build_id(self.vmlinux))

    def test_files_are_found_by_release_and_module_name(self):
        for folder, file in (("boot", self.vmlinux), (f"lib/modules/{RELEASE}/kernel", small_kernel.module())):
            (self.tmp / folder).mkdir(parents=True)
            shutil.copy(file, self.tmp / folder / file.name.replace("vmlinux", f"vmlinux-{RELEASE}"))
        notes = self.notes(f"------------[ cut here ]------------\nWARNING: at {self.frame}\n{CPU_LINE}\n"
                           "RIP: 0010:netdrv_fail+0x0/0x1000 [net_drv]\n"
                           f" netdrv_init+0x1/0x1000 [net_drv {build_id(small_kernel.module())}]\n"
                           f" netdrv_init+0x1/0x1000 [net_drv {'cd' * 20}]\n", "--debug-dir", ".")
        self.assertEqual(notes[1], self.pc)
        self.assertEqual([re.findall(r"module.c:(\d+)", note) for note in notes[3:]],
                         [[str(line_of("kernel/module.c", "fail"))], [str(line_of("kernel/module.c", "init"))], []])
        self.assert_error(self.result, "cd" * 20)

    def test_each_report_is_judged_by_its_own_release(self):
        report = "------------[ cut here ]------------\nWARNING: at {}\n{}\n"
        text = "".join(report.format(self.frame, CPU_LINE.replace(RELEASE, release))
                       for release in ("5.4.0", RELEASE, "5.4.0"))
        self.assertEqual(self.given(text)[1::3], ["", self.pc, ""])

    def test_log_that_names_no_kernel_says_what_to_give(self):
        self.assertEqual(self.notes(f"[<0>] {self.frame}\n" * 2), ["", ""])
        self.assert_error(self.result, "--vmlinux", "--kernel")

    def test_raw_addresses_use_the_kernel_offset_that_follows_them(self):
        text = f"RIP: 0010:{self.address:#x}\n [<{self.address:x}>]\n"
        self.assertEqual(self.given(text + OFFSET_LINE), [self.pc, self.call, ""])
        self.assertEqual(self.given(text), ["", ""])

    def test_raw_address_without_a_kernel_offset_takes_force(self):
        text = f" [<{self.address - SLIDE:x}>]\n"
        self.assertEqual(self.given(text), [""])
        self.assert_error(self.result, "KASLR", "--force")
        self.assertEqual(self.given(text, "--force"), [f"{self.call} (if KASLR was off)"])

    def test_module_of_whatever_release_is_installed_does_not_answer(self):
        folder = self.tmp / "lib/modules" / RELEASE
        folder.mkdir(parents=True)
        shutil.copy(small_kernel.module(), folder)
        text = "RIP: 0010:netdrv_fail+0x0/0x1000 [net_drv]\n"
        self.assertEqual(self.notes(text, "--debug-dir", "."), [""])
        self.assert_error(self.result, "does not say which kernel")
        self.assertIn("module.c", self.notes(text, "--debug-dir", ".", "--force")[0])

    def test_tracers_frame_of_another_owner_is_not_the_kernels_namesake(self):
        (self.tmp / "kallsyms").write_text(small_kernel.kallsyms(self.vmlinux))
        text = "".join(f"  queue_push+{self.offset:#x} [{owner}]\n" for owner in ("kernel", "netdrv", "libq.so"))
        self.assertEqual(self.given(text, "--kallsyms", "kallsyms"), [self.pc, "", ""])

    def test_table_of_another_boot_does_not_name_raw_addresses(self):
        (self.tmp / "kallsyms").write_text(small_kernel.kallsyms(self.vmlinux))
        text = f"[<{self.address:x}>]\nKernel Offset: {SLIDE:#x} from 0xffffffff81000000\n"
        self.assertEqual(self.notes(text, "--kallsyms", "kallsyms")[0], f"queue_push+{self.offset:#x}")
        self.assertEqual(self.notes(text.replace(f"{SLIDE:#x}", "0x200000"), "--kallsyms", "kallsyms")[0], "")

    def test_tracers_first_frame_is_the_pc(self):
        (self.tmp / "kallsyms").write_text(small_kernel.kallsyms(self.vmlinux))
        shapes = [f"queue_push+{self.offset}", f"queue_push+{self.offset:#x} [kernel]",
                  f"b'queue_push+{self.offset:#x}'", f"{self.address:x} queue_push+{self.offset} ([kernel.kallsyms])"]
        for sources, more in (([], []), (["--kallsyms", "kallsyms"], [f"{self.address:x}", f"{self.address:#x}"])):
            text = "".join(f"@[\n    {shape}\n    {shape}\n]: 3\n" for shape in shapes + more)
            self.assertEqual(self.given(text, *sources), ["", self.pc, self.call, ""] * len(shapes + more))

    def test_prose_gains_nothing(self):
        self.assertEqual(set(self.given("we call queue_push+1 here\nsum = queue_push+4\n1+1\n[0x]\n+0x1/0x2\n(+0x)\n")),
                         {""})
        self.assertEqual(self.result.stderr, "")
        self.given("ACPI: LAPIC_NMI (acpi_id[0xff] dfl lint[0x1])\nACPI: IOAPIC (address[0xfec00000] gsi_base[0])\n")
        self.assertEqual(self.result.stderr, "")

    def test_answers_come_while_the_input_is_open(self):
        child = self.start(SYMVAULT, "log", "--vmlinux", self.vmlinux)
        for _ in range(2):
            child.stdin.write(f" {self.frame}\n".encode())
            child.stdin.flush()
            self.assertEqual(child.stdout.readline().decode(), f" {self.frame}  # {self.call}\n")
        self.finish(child)

    def test_very_long_lines_take_no_longer_than_their_length(self):
        text = "".join(piece * 200000 + "\n" for piece in ("a+0x", "[0x", "[<1", "(+0x1) ", "RIP:x", "a"))
        self.symvault("log", "--vmlinux", self.vmlinux, input=text, timeout=20)


@x86_64_only
class ProcessLogs(LogCase):
    def install(self, *flags):
        return shutil.copy(compile_program("backtraces.c", flags=["-O2", "-g", *flags]), self.tmp / "app")

    def assert_lines(self, note, *words):
        self.assertEqual([int(line) for line in re.findall(r"backtraces.c:(\d+)", note)],
                         [line_of("backtraces.c", word) for word in words], note)

    def test_glibc_backtrace_with_offsets_symbols_or_fixed_addresses(self):
        for flags in ([], ["-rdynamic"], ["-no-pie"]):
            with self.subTest(flags=flags):
                self.install(*flags)
                notes = self.notes(self.command("./app").stdout, "-e", "app")
                self.assert_lines(notes[1], "inlined-call", "outer-call")
                self.assert_lines(notes[2], "main-run")
                self.assertNotIn("unverified", notes[1])

    def test_file_that_only_its_path_vouches_for(self):
        self.install()
        printed = self.command("./app").stdout
        self.assertEqual(set(self.notes(printed)), {""})
        self.assertRegex(self.result.stderr, "app is unverified.*-e.*--force")
        note = self.notes(printed, "--force")[1]
        self.assert_lines(note, "inlined-call", "outer-call")
        self.assertTrue(note.endswith(" (unverified)"))

    def test_frame_that_a_signal_stopped_is_not_adjusted(self):
        self.install()
        notes = self.notes(self.command("./app", "crash", "handled").stdout, "--force")
        self.assert_lines(notes[2], "fault")
        self.assert_lines(notes[3], "main-crash")

    def test_capture_names_a_process_that_is_gone(self):
        program = self.install()
        printed = self.symvault("record", "--no-samples", "--", "./app").stdout
        program.unlink()
        raw = "".join(f"    {address}\n" for address in re.findall(r"\[(0x\w+)\]", printed))
        for text in (printed, raw):
            self.assert_lines(self.notes(text, "--with", "capture.symv")[1], "inlined-call", "outer-call")

    def test_program_that_was_started_through_a_link(self):
        (self.tmp / "a_link_with_a_long_name").symlink_to("app")
        for flags in [], ["-no-pie"]:
            self.install(*flags)
            printed = self.symvault("record", "--no-samples", "--", "./a_link_with_a_long_name").stdout
            self.assert_lines(self.notes(printed, "--with", "capture.symv")[1], "inlined-call", "outer-call")
            self.assertEqual(self.notes(printed.replace("a_link", "other"), "--with", "capture.symv")[1], "")

    def test_another_programs_frame_at_the_same_address_is_left_alone(self):
        program = self.install("-no-pie", "-rdynamic")
        self.symvault("record", "--no-samples", "--", "./app")
        (start, _), = small_kernel.functions(program, "main")
        at, fault = start + 1, "app[812]: segfault at 0 ip {:016x} sp 00007ffc0 error 6"
        shapes = [f"./{{}}[{at:#x}]", f"  {at:x} {at:#x} (/opt/{{}})", fault.format(at) + " in {}[401000+1000]"]
        for sources in ["--with", "capture.symv"], ["-e", "app"]:
            own = [shape.format("app") for shape in shapes] + [f"./app(main+0x1)[{at:#x}]"]
            others = [shape.format("tool") for shape in shapes]
            others += [f"./app(serve+0x1)[{at:#x}]", fault.format(at), f"  ffff880012345678 {at:016x}"]
            notes = self.notes("".join(line + "\n" for line in own + others), *sources)
            self.assertEqual([note.partition(" ")[0] for note in notes], ["main"] * len(own) + [""] * len(others))
        for link in f"./app-1.2[{at:#x}]\n", f"./link(main+0x1)[{at:#x}]\n":
            self.assertRegex(self.notes(link, "--with", "capture.symv")[0], "^main ")

    def test_sanitizer_report_finds_the_old_build_or_nothing(self):
        program = self.install("-fsanitize=address")
        printed = run(program, "crash", env={"ASAN_OPTIONS": "symbolize=0"}, status=1).stderr
        # Older sanitizers leave the ID out.
        report = re.sub(r"(/app\+0x\w+\))$", rf"\1 (BuildId: {build_id(program)})", printed, flags=re.MULTILINE)
        report = "".join(line + "\n" for line in report.splitlines() if re.match(r" +#[01] ", line))
        notes = self.notes(report)
        self.assert_lines(notes[0], "fault")
        self.assert_lines(notes[1], "main-crash")
        shutil.copy(program, self.tmp / "old")
        self.install("-O0")
        self.assertEqual(self.notes(report), ["", ""])
        self.symvault("store", "add", "old")
        self.assertEqual(self.notes(report), notes)

    def test_segfault_line_counts_from_the_segment(self):
        program = self.install()
        offset, address, size = (int(field, 16) for field in re.search(
            r"LOAD +(\w+) (\w+) \w+ \w+ (\w+) R E", run("readelf", "-lW", program).stdout).groups())
        fault = int(re.search(r"(\w+):\tmovl +\$0x1,\(%rdi\)",
                              run("objdump", "-d", "--no-show-raw-insn", program).stdout)[1], 16)
        start, length = 0x55d0c0a00000 + address, -(-size // 4096) * 4096
        ip = 0x55d0c0a00000 + fault
        head, mapping = f"app[812]: segfault at 0 ip {ip:016x} sp 00007ffc0 error 6 in", f"{start:x}+{length:x}"
        notes = self.notes(f"{head} app[{mapping}] likely\n"
                           f"{head} app[{fault - address + offset:x},{mapping}]\n"
                           f"traps: app[812] general protection fault ip:{ip:x} sp:7ffc0 error:0 in app[{mapping}]\n"
                           f"{head} app[{start:x}+99000]\n", "-e", "app")
        for note in notes[:3]:
            self.assert_lines(note, "fault")
        self.assertEqual(notes[3], "")

    def test_tracers_user_stacks_by_symbol_and_by_build_id(self):
        program = self.install()
        offset = small_kernel.return_offset(program, "run")
        (start, _), = small_kernel.functions(program, "run")
        self.symvault("store", "add", program)
        for frame, sources in ((f"run+{offset}", ["-e", "app"]),
                               (f"55d0c0a01165 run+{offset} ({program})", ["-e", "app"]),
                               (f"{build_id(program)} {start + offset:#x}", []),
                               (f"{build_id(program)}+{start + offset:x}", [])):
            with self.subTest(frame):
                self.assert_lines(self.notes(f"    [unknown]\n    {frame}\n", *sources)[1], "inlined-call",
                                  "outer-call")
