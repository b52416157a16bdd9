"""Each text input in the encodings that Windows tools save, with and without a byte-order mark."""

import time

from tests.support import SYMVAULT, TestCase

TABLE = "ffffffff81000000 T _text\nffffffff81000100 T work\nffffffff81000200 T _etext\n"
ADDRESS = "ffffffff81000104"
ENCODINGS = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
STACK = '[{"key":["0x01","0x00","0x00","0x00"],"value":[%s]}]' % ",".join(
    f'"{byte:#04x}"' for byte in b"\2" + bytes(23) + int(ADDRESS, 16).to_bytes(8, "little"))
INPUTS = [
    (TABLE, ["resolve", "--kallsyms", "-", ADDRESS]),
    (f"{ADDRESS}\n", ["resolve", "--kallsyms", "table"]),
    (f"caf\u00e9 \u20ac \U0001f600\n 0x{ADDRESS}\n", ["log", "--kallsyms", "table"]),
    (STACK, ["resolve", "--kallsyms", "table", "--bpf-stacks", "-"]),
]


class Encodings(TestCase):
    def setUp(self):
        (self.tmp / "table").write_text(TABLE)

    def test_marked_text_reads_like_utf8(self):
        for text, command in INPUTS:
            plain = self.symvault(*command, input=text).stdout
            self.assertIn("work", plain)
            for encoding in ENCODINGS:
                with self.subTest(command=command, encoding=encoding):
                    marked = self.symvault(*command, input=f"\ufeff{text}".encode(encoding))
                    self.assertEqual(marked.stdout.removeprefix("\ufeff"), plain)

    def test_unmarked_text_is_refused_with_the_cause(self):
        for text, command in INPUTS:
            for encoding in ENCODINGS[:3]:
                with self.subTest(command=command, encoding=encoding):
                    result = self.symvault(*command, input=text.encode(encoding), status=1)
                    self.assert_error(result, "standard input", "NUL", "byte-order mark", "iconv")
                    self.assertEqual(result.output, b"")

    def test_an_address_with_a_nul_is_skipped_with_the_cause(self):
        result = self.symvault(*INPUTS[1][1], input=f"{ADDRESS}\0\n{ADDRESS}\n", status=None)
        self.assert_error(result, "line 1", "NUL")
        self.assertEqual(result.stdout.count("work"), 1)

    def test_a_serial_consoles_stray_nuls_pass(self):
        log = bytes(5000) + b"boot\r\0\n\0\0\0ok\r\0\n" + f" 0x{ADDRESS}\n".encode()
        for text in log, log[5000:]:
            output = self.symvault("log", "--kallsyms", "table", input=text).output
            self.assertTrue(output.startswith(text[:-1]))
            self.assertIn(b"work", output)
        self.assertIn("work", self.symvault(*INPUTS[0][1], input="\0\0\n" + TABLE).stdout)

    def test_a_cut_character_is_dropped_and_a_damaged_one_is_an_error(self):
        whole = "first\nsecond".encode("utf-16")
        self.assertEqual(self.symvault("log", input=whole[:-1]).stdout, "first\nsecon")
        self.assert_error(self.symvault("log", input=whole + b"\x3d\xd8\n\0", status=1), "UTF-16", f"byte {len(whole)}")

    def test_a_mark_that_arrives_in_pieces(self):
        text = "line\n".encode("utf-16")
        child = self.start(SYMVAULT, "log")
        for piece in text[:1], text[1:]:
            child.stdin.write(piece)
            child.stdin.flush()
            time.sleep(0.1)
        self.assertEqual(self.finish(child).stdout, "line\n")
