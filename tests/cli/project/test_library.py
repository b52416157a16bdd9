"""The public headers, the shared library, and the examples that need no BPF. Those that do are tested in a guest."""

import re
import shutil
import sys
import unittest
from pathlib import Path

from tests.support import BUILD, PROGRAMS, ROOT, TestCase, compile_program, needs_tools

EXAMPLES = BUILD / "examples"
LIBRARY = BUILD / "libsymvault.so"
HEADERS = sorted((ROOT / "include").glob("*.h"))


def line_of(path, text):
    return next(number for number, line in enumerate(path.read_text().splitlines(), 1) if text in line)


class Interface(TestCase):
    def test_exports_what_the_headers_declare_and_nothing_else(self):
        declared = {name for header in HEADERS
                    for name in re.findall(r"^SYMV_API[^;(]*?(symv_\w+)\(", header.read_text(), re.M)}
        symbols = [line.split() for line in self.command("nm", "-D", "--defined-only", LIBRARY).lines]
        self.assertEqual({name.partition("@@")[0] for _, kind, name in symbols if kind != "A"}, declared)

    def test_never_prints_exits_or_handles_a_signal(self):
        imported = {line.split()[-1].partition("@")[0] for line in self.command("nm", "-Du", LIBRARY).lines}
        self.assertIn("mmap64", imported)
        self.assertEqual(imported & {"stdout", "stderr", "printf", "puts", "perror", "exit", "sigaction"}, set())

    @needs_tools("g++", "clang++")
    def test_headers_compile_as_strict_c_and_cxx(self):
        for header in HEADERS:
            for compiler, language, standard in [("gcc", "c", "c99"), ("g++", "c++", "c++11"),
                                                 ("clang++", "c++", "c++20")]:
                with self.subTest(header=header.name, standard=standard):
                    self.command(compiler, f"-x{language}", f"-std={standard}", "-fsyntax-only", "-Wall", "-Wextra",
                                 "-Wpedantic", "-Wshadow", "-Werror", f"-I{header.parent}", "-",
                                 input=f"#include <{header.name}>\n")


class Examples(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.program = compile_program("identity_subject.c", flags=["-O0", "-g", "-no-pie"])
        [cls.outer] = [line.split()[0] for line in cls.command("nm", cls.program).lines if line.endswith(" T outer")]

    def check_file_example(self, *command, env=None):
        source = PROGRAMS / "identity_subject.c"
        opening_brace = line_of(source, "void outer(void)") + 1
        self.assertEqual(self.command(*command, self.program, self.outer, env=env).lines,
                         [f"outer {source}:{opening_brace}"])
        self.assertRegex(self.command(*command, self.program, "ffffff", env=env).stdout, "^no name: ")
        self.assert_error(self.command(*command, "absent", "0", env=env, status=1), "absent", "No such file")

    def test_elf_file(self):
        self.check_file_example(EXAMPLES / "name_address")

    def test_elf_file_from_python(self):
        sanitizer = re.findall(r"=> (\S*libasan\S*)", self.command("ldd", LIBRARY).stdout)
        env = {"LD_LIBRARY_PATH": BUILD, "LD_PRELOAD": " ".join(sanitizer), "ASAN_OPTIONS": "detect_leaks=0"}
        self.check_file_example(sys.executable, ROOT / "examples" / "name_address.py", env=env)

    def test_live_process(self):
        source = ROOT / "examples" / "name_process.c"
        stack = self.command(EXAMPLES / "name_process").stdout
        frames = re.findall(r"^#\d+ (\S+) \S*name_process\.c:(\d+)$", stack, re.M)
        self.assertEqual([(function, int(line)) for function, line in frames],
                         [("print_stack", line_of(source, "backtrace(")), ("main", line_of(source, "?: print_stack("))])

    @needs_tools("g++")
    def test_live_kernel(self):
        [address] = re.findall(r"^(\w+) T schedule$", Path("/proc/kallsyms").read_text(), re.M)
        if int(address, 16) == 0:
            raise unittest.SkipTest("kernel addresses are hidden")
        self.assertEqual(self.command(EXAMPLES / "name_kernel", f"{int(address, 16) + 5:x}").lines,
                         ["schedule+5 [kernel]"])

    def test_capture(self):
        program = shutil.copy(self.program, self.tmp)
        pid = int(self.start(program, "wait").stdout.readline())
        self.symvault("snapshot", "-o", "one.symv", "-p", pid)
        Path(program).unlink()
        example = [EXAMPLES / "name_in_capture", "one.symv"]
        self.assertEqual(self.command(*example, pid, self.outer).lines, [f"outer in {program}, by build-id"])
        self.assertEqual(self.command(*example, pid + 1, self.outer).lines, ["no name: no-process"])
