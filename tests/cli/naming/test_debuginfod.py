"""Fetching from debuginfod: Debian's server, and servers of the test's own that misbehave. All are on loopback."""

import contextlib
import http.server
import shutil
import subprocess
import threading
import time
import urllib.request

from tests.cli.naming.elf_case import ElfCase, by_build_id, chain_of, free_port, symbols_of
from tests.support import build_id, compile_program, needs_tools


@needs_tools("debuginfod")
class Fetching(ElfCase):
    def setUp(self):
        self.program = self.subject(name="served/app")
        self.address = symbols_of(self.program)["work"].address
        self.query = by_build_id(self.program, self.address)
        self.requests = []

    def ask(self, url, *arguments, **variables):
        env = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": None, "no_proxy": "*", **variables}
        return self.resolve(*arguments, env=env)

    def serve(self, reply):
        """Starts a server that sends reply(path): bytes, None for "not found", a status, or a list of chunks."""
        requests = self.requests

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                requests.append(self.path)
                body = reply(self.path)
                with contextlib.suppress(OSError):
                    if isinstance(body, list):
                        self.send_chunks(body)
                    elif isinstance(body, bytes):
                        self.send_whole(200, body)
                    else:
                        self.send_whole(body or 404, b"")

            def send_whole(self, status, body):
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def send_chunks(self, chunks):
                self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n")
                for chunk in chunks:
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
                    time.sleep(0.1)

            def log_message(self, *_):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.defer(server.server_close)
        self.defer(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    def unknown(self, count):
        return [f"{number + 1:02x}" * 20 + "+0x1000" for number in range(count)]

    def start_debuginfod(self):
        port = free_port()
        shim = compile_program("symbols/loopback_only.c", flags=["-shared", "-fPIC"])
        command = ["debuginfod", "-F", "-p", port, "-d", ":memory:", "-c", "1", "-t", "0", "-g", "0", "served"]
        server = self.start(*command, env={"LD_PRELOAD": shim}, stderr=subprocess.DEVNULL)
        url = f"http://127.0.0.1:{port}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        deadline = time.monotonic() + 60
        for kind in ("executable", "debuginfo"):
            while True:
                with contextlib.suppress(OSError), opener.open(f"{url}/buildid/{build_id(self.program)}/{kind}"):
                    break
                self.assertLess(time.monotonic(), deadline, "debuginfod did not start")
                time.sleep(0.05)
        return server, url

    def test_debians_server_fills_the_store(self):
        self.split(self.program)
        stripped = shutil.copy(self.program, self.tmp / "stripped")
        server, url = self.start_debuginfod()
        self.assertEqual(self.resolve(self.query).json[0]["reason"], "no-object")
        for arguments in (["-e", stripped, f"{self.address:x}"], [self.query]):
            result = self.ask(url, *arguments)
            self.assertEqual((chain_of(result.json[0]), result.stderr), (self.CHAIN, ""))
        server.kill()
        self.assertEqual(chain_of(self.resolve(self.query).json[0]), self.CHAIN)

    def test_a_dead_server_does_not_silence_a_live_one(self):
        live = self.serve(lambda path: self.program.read_bytes() if build_id(self.program) in path else None)
        urls = f"{live} http://127.0.0.1:{free_port()}"
        result = self.ask(urls, "-j", "1", *self.unknown(2) * 2, self.query)
        self.assertEqual(chain_of(result.json[-1]), self.CHAIN)

    def test_misses_are_remembered(self):
        url = self.serve(lambda path: None)
        for _ in range(2):
            result = self.ask(url, self.query)
            self.assertEqual((result.json[0]["reason"], result.stderr), ("no-object", ""))
        self.assertEqual(self.requests, [f"/buildid/{build_id(self.program)}/executable"])

    def test_what_arrives_is_checked_and_a_bad_file_is_not_kept(self):
        other = self.subject("-DNAME=other", name="other")
        bodies = [other.read_bytes(), b"<html>Sign in</html>", self.program.read_bytes()[:999]]
        url = self.serve(lambda path: bodies.pop(0) if bodies else self.program.read_bytes())
        for cause in (build_id(other), "not an ELF file", "cut"):
            result = self.ask(url, self.query)
            self.assertEqual(result.json[0]["frames"], [])
            self.assert_error(result, build_id(self.program), cause)
            self.assertEqual(self.symvault("store", "list").lines, [])
        self.assertEqual(chain_of(self.ask(url, self.query).json[0]), self.CHAIN)

    def test_fetches_run_side_by_side(self):
        meeting = threading.Barrier(3)

        def miss_together(path):
            meeting.wait(30)

        url = self.serve(miss_together)
        self.ask(url, "-j", "3", *self.unknown(3))
        self.assertEqual((len(self.requests), meeting.broken), (3, False))

    def test_a_dead_server_costs_one_time_out_and_is_not_taken_for_a_miss(self):
        revived = threading.Event()
        self.defer(revived.set)
        url = self.serve(lambda path: revived.wait(60) and self.program.read_bytes())
        result = self.ask(url, "-j", "1", self.query, *self.unknown(5), DEBUGINFOD_TIMEOUT=1)
        self.assertEqual([answer["reason"] for answer in result.json], ["no-object"] * 6)
        self.assertEqual(len(set(self.requests)), 1)
        self.assertLessEqual(len(self.requests), 2)
        self.assert_error(result, url, "not asked again")
        revived.set()
        self.assertEqual(chain_of(self.ask(url, self.query).json[0]), self.CHAIN)

    def test_a_steady_download_without_a_length_may_outlast_the_time_out(self):
        chunks = [self.program.read_bytes(), *[bytes(200_000)] * 45, b""]
        result = self.ask(self.serve(lambda path: chunks), self.query, DEBUGINFOD_TIMEOUT=3)
        self.assertEqual((chain_of(result.json[0]), result.stderr), (self.CHAIN, ""))

    def test_a_failure_is_one_warning_and_is_not_taken_for_a_miss(self):
        cut = [self.program.read_bytes()[:999]]
        for number, failure in enumerate((401, 403, 429, 500, 503, 204, cut)):
            with self.subTest(failure if failure is not cut else "cut"):
                replies = [failure]
                url = self.serve(lambda path: replies[0])
                place = {"DEBUGINFOD_CACHE_PATH": self.tmp / f"cache{number}", "SYMVAULT_STORE": self.temp_dir()}
                result = self.ask(url, self.query, *self.unknown(1), **place)
                self.assertEqual(result.json[0]["reason"], "no-object")
                self.assert_error(result, url, *([] if failure in (204, cut) else [str(failure)]))
                replies[0] = self.program.read_bytes()
                self.assertEqual(chain_of(self.ask(url, self.query, **place).json[0]), self.CHAIN)

    def test_an_error_for_one_file_does_not_cost_the_others(self):
        url = self.serve(lambda path: self.program.read_bytes() if build_id(self.program) in path else 503)
        result = self.ask(url, "-j", "1", *self.unknown(2), self.query, "ff" * 20 + "+0x1000")
        self.assertEqual(chain_of(result.json[2]), self.CHAIN)
        self.assert_error(result, url, "503")

    def test_the_warning_names_the_server_that_failed(self):
        lacking, failing = self.serve(lambda path: None), self.serve(lambda path: 503)
        result = self.ask(f"{lacking} {failing}", self.query)
        self.assert_error(result, f"{failing}:", "503")
        self.assertNotIn(lacking, result.stderr)

    def test_a_policy_for_signatures_is_no_server(self):
        url = self.serve(lambda path: self.program.read_bytes() if build_id(self.program) in path else None)
        self.assertEqual(self.ask(f"ima:ignore {url} ima:enforcing", *self.unknown(1)).stderr, "")
        self.assert_error(self.ask(f"ima:ignore http://127.0.0.1:{free_port()}", self.query), "not asked again")
        result = self.ask(f"ima:enforcing {url} ima:ignore", self.query)
        self.assert_error(result, "signature")

    def test_the_librarys_other_settings_hold(self):
        url = self.serve(lambda path: self.program.read_bytes())
        self.assert_error(self.ask(url, self.query, DEBUGINFOD_MAXSIZE=100), "DEBUGINFOD_MAXSIZE")
        result = self.ask(url, self.query, DEBUGINFOD_VERBOSE=1, DEBUGINFOD_TIMEOUT=-1)
        self.assertEqual(chain_of(result.json[0]), self.CHAIN)
        self.assertIn(f"{url}/buildid/", result.stderr)

    def test_a_refused_connection_is_one_warning(self):
        url = f"http://127.0.0.1:{free_port()}"
        self.assert_error(self.ask(url, *self.unknown(5)), url, "refused")

    def test_a_store_that_cannot_be_written_still_gives_names(self):
        url = self.serve(lambda path: self.program.read_bytes())
        self.assertEqual(chain_of(self.ask(url, "--store", "/dev/null/store", self.query).json[0]), self.CHAIN)

    def test_nothing_is_asked_for_a_file_that_is_at_hand(self):
        self.ask(self.serve(lambda path: None), "-e", self.program, self.query, f"{self.address:x}")
        self.assertEqual(self.requests, [])
