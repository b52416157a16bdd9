"""Source is shown only where something says that it is the one that was compiled."""

import http.server
import os
import threading
import urllib.parse

from tests.cli.annotate.annotation_case import AnnotationCase, lines_of
from tests.support import build_id, needs_tools
from tests.support.small_kernel import line_of, x86_64_only

INLINING = line_of("annotated.c", "inlines")
ORIGINAL = "sum += mix(sum + i); /* inlines */"


@x86_64_only
@needs_tools("clang", "objdump")
class Evidence(AnnotationCase):
    def prepare(self, *arguments, **options):
        self.build(*arguments, **options)
        self.sample_each_instruction()
        self.symvault("store", "add", self.program)

    def assert_shown(self, remark, *arguments, **options):
        text = self.annotate("crunch", *arguments, **options).stdout
        self.assertEqual(lines_of(text)[INLINING].text.strip(), ORIGINAL)
        self.assertRegex(text, "# Source: .*" + remark)

    def assert_withheld(self, reason, *arguments, **options):
        text = self.annotate("crunch", *arguments, **options).stdout
        self.assertIn(INLINING, lines_of(text))
        self.assertEqual({line.text for line in lines_of(text).values()}, {""})
        self.assertRegex(text, f"# No source of .*{reason}.*--source-dir")

    def move_source(self, path):
        (self.tmp / path).parent.mkdir(parents=True, exist_ok=True)
        self.source = self.source.rename(self.tmp / path)

    def test_a_checksum_decides_wherever_the_file_is(self):
        self.prepare("clang")
        self.program.unlink()
        os.utime(self.source)
        self.assert_shown("checksum")
        self.move_source("moved/annotated.c")
        self.assert_withheld("not on this machine")
        self.assert_shown("checksum", "--source-dir", "moved")
        self.edit_source()
        self.assert_withheld("checksum", "--source-dir", "moved")

    def test_an_edit_that_keeps_its_date_fails_the_checksum(self):
        self.prepare("clang")
        self.edit_source()
        os.utime(self.source, (0, 0))
        self.assert_withheld("checksum")

    def test_embedded_source_needs_no_file(self):
        self.prepare("clang", "-gembed-source")
        self.edit_source()
        self.assert_shown("debug information")

    def test_without_a_checksum_the_program_must_be_here_and_no_older(self):
        self.prepare()
        self.assert_shown("no newer than the program")
        kept = self.program.rename(self.tmp / "kept")
        self.assert_withheld("not here to compare")
        self.assert_shown("no newer than the program", "-e", kept)
        self.command("gcc", "-O1", "-g", self.source, "-o", self.program)
        self.assert_withheld("not here to compare")

    def test_an_edited_file_is_not_shown_whatever_its_date_says(self):
        self.prepare()
        os.utime(self.program, (self.source.stat().st_ctime,) * 2)
        self.edit_source()
        self.assert_withheld("newer than the program")
        os.utime(self.program, (self.source.stat().st_ctime - 1,) * 2)
        os.utime(self.source, (0, 0))
        self.assert_withheld("newer than the program")
        self.symvault("store", "add", self.program)
        self.program.unlink()
        self.assert_withheld("not here to compare")

    def test_a_source_dir_takes_the_longest_end_of_the_path(self):
        self.prepare(folder="project/src")
        self.move_source("checkout/src/annotated.c")
        (self.tmp / "checkout/annotated.c").write_text("crunch, but another file\n" * 50)
        self.assert_shown("checkout/src/annotated.c, which lies under --source-dir", "--source-dir", "checkout")

    def test_a_file_that_only_shares_its_name_is_not_taken(self):
        self.prepare()
        self.move_source("checkout/annotated.c")
        self.assert_shown("--source-dir", "--source-dir", "checkout")
        self.source.write_text("another file\n" * 50)
        self.assert_withheld("does not mention", "--source-dir", "checkout")
        self.source.write_text("crunch\n")
        self.assert_withheld("shorter", "--source-dir", "checkout")

    def test_files_as_editors_save_them(self):
        self.prepare()
        self.move_source("checkout/annotated.c")
        text = self.source.read_bytes().replace(b"<b>", b"\x1b[2J\xff")
        self.source.write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
        self.assert_shown("--source-dir", "--source-dir", "checkout")
        self.assertIn(r"\x1b[2J\xff", self.annotate("crunch", "--source-dir", "checkout").stdout)

    def test_a_server_gives_the_source_of_a_build(self):
        self.prepare()
        files = {f"/buildid/{build_id(self.program)}/source{self.source}": self.source.read_bytes()}
        self.edit_source()

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                body = files.get(os.path.normpath(urllib.parse.unquote(self.path)), b"")
                self.send_response(200 if body else 404)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.defer(server.server_close)
        self.defer(server.shutdown)
        self.assert_shown("debuginfod", env={"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
                                             "DEBUGINFOD_CACHE_PATH": None, "no_proxy": "*"})

    def test_a_path_leads_nowhere_outside_a_source_dir(self):
        secret = "crunch SECRET\n" * 50
        for name in ("private/notes", "checkout/.env"):
            (self.tmp / name).parent.mkdir(exist_ok=True)
            (self.tmp / name).write_text(secret)
        (self.tmp / "checkout/link").symlink_to(self.tmp / "private")
        os.mkfifo(self.tmp / "checkout/fifo")
        self.build()
        original = self.source.read_text()
        for path in ("../private/notes", "link/notes", self.tmp / "private/notes", ".env", "fifo", "/dev/zero"):
            with self.subTest(path):
                self.source.write_text(f'#line 1 "{path}"\n{original}')
                self.command("gcc", "-O2", "-g", "-fno-ipa-cp", self.source, "-o", self.program, cwd=self.source.parent)
                self.sample_each_instruction()
                self.symvault("store", "add", self.program)
                self.program.unlink()
                self.assert_withheld("", "--source-dir", "checkout")
