"""symvault log on the crash reports of other tools. The truth is the lines that the program's source marks."""

import re
import shutil

from tests.cli.log.log_case import LogCase
from tests.support import build_id, compile_program, run, small_kernel
from tests.support.small_kernel import line_of, x86_64_only

BASE = 0x7f3a52c00000
FAULT, CALLER = line_of("backtraces.c", "fault"), line_of("backtraces.c", "main-crash")


@x86_64_only
class Crashes(LogCase):
    def install(self, *flags, name="app"):
        """Also finds the addresses of the store that faults, and of the return from its function."""
        program = shutil.copy(compile_program("backtraces.c", flags=["-O2", "-g", *flags]), self.tmp / name)
        listing = run("objdump", "-d", "--no-show-raw-insn", program).stdout
        self.pc = int(re.search(r"(\w+):\tmovl +\$0x1,\(%r\w+\)", listing.split("<crash>:")[1])[1], 16)
        self.back = int(re.search(r"call .*<crash>\n *(\w+):", listing)[1], 16)
        self.starts = {name: small_kernel.functions(program, name)[0][0] for name in ("crash", "main")}
        return program

    def lines(self, text, *options):
        """The first line of backtraces.c that each line gains, or else its whole note."""
        return [int(found[1]) if (found := re.search(r"backtraces\.c:(\d+)", note)) else note
                for note in self.notes(text, *options)]

    def later_build(self):
        (self.tmp / "later").mkdir(exist_ok=True)
        return shutil.copy(compile_program("backtraces.c", flags=["-O0", "-g"]), self.tmp / "later/app")

    def test_tombstone(self):
        program = self.install()
        self.symvault("store", "add", program)
        frames = [(self.pc, "crash"), (self.back - 1, "main")]

        def tombstone(path, tail, prefix=""):
            return "".join(f"{prefix}  #{n:02} pc {pc:016x}  {path} ({name}+{pc - self.starts[name]}){tail}\n"
                           for n, (pc, name) in enumerate(frames))

        own = f" (BuildId: {build_id(program)})"
        for text in (tombstone("/system/bin/app", own),
                     tombstone("/data/base.apk!app (offset 0x1000)", own, "12-25 09:00:01.5  812  812 F DEBUG   : ")):
            self.assertEqual(self.lines(text), [FAULT, CALLER])
        self.assertEqual(self.lines(tombstone("/bin/app", f" (BuildId: {'5a' * 20})"), "-e", "app"), ["", ""])
        self.assertEqual(self.lines(tombstone("/bin/app", ""), "-e", "app"), [FAULT, CALLER])
        self.assertEqual(self.lines(tombstone("/bin/app", ""), "-e", self.later_build()), ["", ""])

    def test_systemd_coredump_counts_from_the_first_mapping_and_each_crash_has_its_own_ids(self):
        for flags, first_mapping, linked in ([], BASE, 0), (["-no-pie"], 0x400000, 0x400000):
            program = self.install(*flags)
            self.symvault("store", "add", program)

            def crash(*modules):
                return "Process 812 (app) of user 0 dumped core.\n" + "".join(modules) + "".join(
                    f"   #{n:<2} {first_mapping + pc - linked:#018x} {name} (app + {pc - linked:#x})\n"
                    for n, (pc, name) in enumerate([(self.pc, "n/a"), (self.back, "main")]))

            own = f"Module /usr/bin/app with build-id {build_id(program)}\n"
            other = f"Found module app with build-id: {'5a' * 20}\n"
            found = self.lines(crash(own) + crash() + crash(other) + crash(own, other))
            self.assertEqual([line for line in found if line], [FAULT, CALLER])
            self.assertEqual(found[2:4], [FAULT, CALLER])
            self.assertEqual(self.lines(crash(), "-e", "app"), ["", FAULT, CALLER])

    def test_jvm_frames_are_of_their_own_file_and_only_the_first_is_a_pc(self):
        self.install()

        def frame(file, pc, name):
            return f"C  [{file}+{pc:#x}]  {name}+{pc - self.starts[name]:#x}\n"

        fault, caller = frame("app", self.pc, "crash"), frame("app", self.back, "main")
        text = (f"# Problematic frame:\n# {fault}Native frames: (J=compiled Java code, C=native code)\n{fault}"
                f"j  Demo.call()V+0\n{caller}{frame('libother.so', self.back, 'main')}")
        self.assertEqual(self.lines(text, "-e", "app"), ["", FAULT, "", FAULT, "", CALLER, ""])
        self.assertEqual(set(self.lines(text, "-e", self.later_build())), {""})

    def test_llvm_has_return_addresses_where_a_sanitizer_has_moved_them(self):
        self.install()
        head = f" #0 {BASE:#018x} __restore_rt (/lib/libc.so.0+0x3c050)\n"
        for name in "", "main ":
            text = (f"{head} #1 {BASE + self.pc:#018x} (./app+{self.pc:#x})\n"
                    f" #2 {BASE + self.back:#018x} {name}(./app+{self.back:#x})\n")
            self.assertEqual(self.lines(text, "-e", "app"), ["", FAULT, CALLER])
        plain = f"3  app {BASE + self.back:#018x} main + {self.back - self.starts['main']}\n"
        self.assertEqual(self.lines(plain, "-e", "app"), [CALLER])
        sanitizer = f"    #0 {BASE + self.pc:#x}  (./app+{self.pc:#x})\n    #1 main <null> (app+{self.back - 1:#x})\n"
        self.assertEqual(self.lines(sanitizer, "-e", "app"), [FAULT, CALLER])

    def test_one_wrong_name_refutes_the_file_for_its_whole_stack(self):
        self.install()
        text = f"#0 {BASE:#x} in {{}} (app+{self.pc:#x})\n#1 {BASE:#x} in main (app+{self.back - 1:#x})\n"
        for name in ("crash", "crash(int volatile*)", "void (anonymous namespace)::crash<a<int> >(int) [clone .cold]",
                     "_ZL5crashPVi", "__interceptor_crash", "app::crash::h0123456789abcdef", "operator new(long)"):
            self.assertEqual(self.lines(text.format(name), "-e", "app"), [FAULT, CALLER], name)
        for name in "other_crash", "crash::other(int)", "_Z5otherv":
            self.assertEqual(self.lines(text.format(name), "-e", "app"), ["", ""], name)
            self.assert_error(self.result, "another build")
        self.assertEqual(self.lines(text.format("other"), "-e", "app", "--force"), [FAULT, CALLER])

    def test_pc_below_a_signals_return_needs_no_libc(self):
        for flags in [], ["-static"], ["-rdynamic"]:
            self.install(*flags)
            printed = self.command("./app", "crash", "handled").stdout.replace("libc.so.6", "libc.so.0")
            printed = re.sub(r"(?m)^\[", "./app[", printed)
            self.assertEqual(self.lines(printed, "-e", "app")[2:4], [FAULT, CALLER], flags)

    def test_backtrace_of_another_build_gains_nothing(self):
        for flags in [], ["-rdynamic"]:
            self.install(*flags)
            self.assertEqual(set(self.lines(self.command("./app").stdout, "-e", self.later_build())), {""}, flags)

    def test_code_line_of_a_segfault_is_compared_with_the_program(self):
        program = self.install("-no-pie")
        code = [f"{byte:02x}" for byte in program.read_bytes()[self.pc - 0x400000 - 42:][:64]]
        head = f"app[812]: segfault at 0 ip {self.pc:016x} sp 00007ffc00000000 error 6 in app[401000+1000]\nCode: "
        for last, expected in (code[41], FAULT), ("77", ""):
            notes = self.lines(head + " ".join([*code[:41], last, f"<{code[42]}>", *code[43:]]) + "\n", "-e", "app")
            self.assertEqual(notes[0], expected)
            self.assertIn("movl $0x1, (%rdi) <-- faulting instruction", notes[1])

    def test_tracers_frames_that_have_no_answer_still_continue_their_stack(self):
        self.install()
        caller = f"main+{self.back - self.starts['main']}"
        for inner in "app::f(int, char)+12", "0x1", "[unknown] [app]", "b'[unknown]'", "7f12 [unknown] (/lib/x.so)":
            self.assertEqual(self.lines(f"    {inner}\n    {caller}\n", "-e", "app"), ["", CALLER], inner)
        self.assertEqual(self.lines(f"    f+1\n    b'{caller} [app]'\n    1165 {caller} (/opt/app)\n", "-e", "app"),
                         ["", CALLER, CALLER])

    def test_kernels_frame_is_not_the_programs_namesake(self):
        self.install()
        frame = f"crash+{self.pc - self.starts['crash']}"
        text = f"    {frame}\n    entry_SYSCALL_64_after_hwframe+118\n    {frame}\n"
        self.assertEqual(self.lines(text, "-e", "app"), ["", "", FAULT])
