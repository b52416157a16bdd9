"""resolve and maps: sources, the ways that addresses arrive, and bad input."""

import json
import os
import shutil

from tests.support import PROGRAMS, SYMVAULT, TestCase, build_id, compile_program, run


def line_of(function):
    lines = (PROGRAMS / "two_functions.c").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"int {function}(" in line)


class Case(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.program = compile_program("two_functions.c", flags=["-O0", "-g"])
        cls.symbols = {fields[2]: int(fields[0], 16) for fields in map(str.split, run("nm", cls.program).lines)
                       if len(fields) == 3}

    def resolve(self, *arguments, **options):
        return self.symvault("resolve", "--format", "jsonl", *arguments, **options)

    def functions(self, result):
        return [answer["frames"][-1]["function"] if answer["frames"] else answer["reason"] for answer in result.json]

    def start_program(self, path):
        child = self.start(path)
        return child, child.stdout.readline().decode().split()


class OneFile(Case):
    def test_answers_come_in_input_order_with_lines(self):
        first, second = self.symbols["first"], self.symbols["second"]
        result = self.resolve("-e", self.program, hex(second), f"{first:X}", hex(second + 1), "0x1")
        self.assertEqual(self.functions(result), ["second", "first", "second", "no-symbol"])
        answer = result.json[1]
        self.assertEqual(answer["frames"][0]["line"], line_of("first") + 1)
        self.assertEqual((answer["build_id"], answer["evidence"]), (build_id(self.program), "given"))
        self.assertEqual(result.json[2]["symbol_offset"], 1)

    def test_lists_read_the_same_however_they_were_saved(self):
        plain = f"{self.symbols['first']:#x}\n{self.symbols['second']:#x}\n"
        forms = [plain.encode("utf-16"), plain.encode("utf-8-sig"), plain.upper().encode(), plain.strip().encode()]
        forms += [plain.replace("\n", ending).encode() for ending in ("\r\n", "\r", "\n\n", " \t\n  ", ",\n")]
        for form in forms:
            with self.subTest(form=form):
                self.assertEqual(self.functions(self.resolve("-e", self.program, input=form)), ["first", "second"])

    def test_an_address_as_an_oops_prints_it(self):
        self.assertEqual(self.functions(self.resolve("-e", self.program, f"[<{self.symbols['first']:x}>]")), ["first"])

    def test_a_bad_line_loses_no_other_answer(self):
        text = f"{self.symbols['first']:x}\nnot \x1b[2J one\n{self.symbols['second']:x}\n"
        result = self.resolve("-e", self.program, input=text, status=3)
        self.assertEqual(self.functions(result), ["first", "second"])
        self.assert_error(result, "line 2", "not \\x1b[2J one")

    def test_a_program_that_waits_for_each_answer_gets_it(self):
        child = self.start(SYMVAULT, "resolve", "--format", "jsonl", "-e", self.program)
        for name in ("first", "second"):
            child.stdin.write(b"%x\n" % self.symbols[name])
            child.stdin.flush()
            self.assertEqual(json.loads(child.stdout.readline())["symbol"], name)

    def test_each_kind_of_bad_file_gets_its_cause(self):
        (self.tmp / "folder").mkdir()
        os.mkfifo(self.tmp / "fifo")
        (self.tmp / "void").touch()
        (self.tmp / "text").write_text("hello, world\n" * 20)
        (self.tmp / "half").write_bytes(self.program.read_bytes()[:5000])
        causes = {"missing": "No such file", "folder": "is a folder", "fifo": "FIFO", "void": "empty", "text": "ELF",
                  "half": "cut"}
        for name, cause in causes.items():
            with self.subTest(name):
                self.assert_error(self.resolve("-e", name, "0x10", status=1), name, cause)

    def test_wrong_usage_says_what_is_wrong(self):
        for arguments, word in [(["--pid", "x"], "--pid"), (["--format", "xml"], "text|jsonl"), (["-e"], "value"),
                                (["--colour"], "--colour"), (["--time", "1,5"], "seconds"),
                                (["--time", "1", "-e", self.program], "--with"), (["0x10"], "needs a source")]:
            with self.subTest(arguments):
                self.assert_error(self.symvault("resolve", *arguments, status=2), word)

    def test_a_full_disk_is_a_failure(self):
        result = self.command("sh", "-c", '"$0" resolve -e "$1" 0x10 >/dev/full', SYMVAULT, self.program, status=1)
        self.assert_error(result, "No space left")


class Process(Case):
    def test_a_live_process_is_named_after_its_file_is_replaced(self):
        path = self.tmp / "app"
        shutil.copy(self.program, path)
        child, addresses = self.start_program(path)
        result = self.resolve("--pid", child.pid, *addresses, "0x10")
        self.assertEqual(self.functions(result), ["first", "second", "unmapped"])
        self.assertEqual(result.json[0]["evidence"], "build-id")

        path.unlink()
        shutil.copy(shutil.which("sh"), path)
        self.assertEqual(self.functions(self.resolve("--pid", child.pid, *addresses)), ["first", "second"])

    def test_maps_lists_what_the_kernel_does(self):
        child, _ = self.start_program(self.program)
        with open(f"/proc/{child.pid}/maps") as maps:
            rows = [line.split() for line in maps]
        expected = [(*(int(end, 16) for end in row[0].split("-")), int(row[2], 16), row[5])
                    for row in rows if "x" in row[1] and row[5] != "[vsyscall]"]
        listed = self.symvault("maps", "--pid", child.pid, "--format", "jsonl").json
        self.assertEqual([(int(m["start"], 16), int(m["end"], 16), int(m["offset"], 16), m["object"]) for m in listed],
                         expected)

    def test_a_snapshot_answers_by_address_and_by_build_id_when_all_is_gone(self):
        path = self.tmp / "app"
        shutil.copy(self.program, path)
        child, addresses = self.start_program(path)
        self.symvault("snapshot", "-p", child.pid)
        self.finish(child)
        path.unlink()
        result = self.resolve("--with", "capture.symv", "--pid", child.pid, *addresses)
        self.assertEqual(self.functions(result), ["first", "second"])
        by_id = [f"{build_id(self.program)}+{answer['offset']}" for answer in result.json]
        self.assertEqual(self.functions(self.resolve("--with", "capture.symv", *by_id, "0123456789abcdef+10")),
                         ["first", "second", "no-object"])
        self.assertEqual(self.functions(self.resolve("--with", "capture.symv", "--pid", 1, addresses[0])),
                         ["no-process"])

    def test_a_process_that_is_gone_is_an_error(self):
        self.assert_error(self.resolve("--pid", 2**31 - 1, "0x10", status=1), 2**31 - 1)
