"""`symvault store`."""

import os
import shutil
import time
from pathlib import Path

from tests.cli.naming.elf_case import SHARED_ID, ElfCase, by_build_id, chain_of, function_of, symbols_of
from tests.support import SYMVAULT, build_id, compile_program, needs_tools


class StoreCase(ElfCase):
    def stored(self, *flags, name="work"):
        """Adds a program and deletes it. Gives a query for its function."""
        program = self.subject(f"-DNAME={name}", *flags)
        query = by_build_id(program, symbols_of(program)[name].address)
        self.symvault("store", "add", program)
        program.unlink()
        return query

    def listing(self):
        return [line.split(None, 4) for line in self.symvault("store", "list").lines]

    def ids(self):
        return {row[0] for row in self.listing()}

    def size(self):
        return sum(path.stat().st_size for path in self.store.rglob("*") if path.is_file())


class Adding(StoreCase):
    def test_the_store_alone_answers_for_a_build_id_of_any_length(self):
        for size in (8, 16, 20, 32):
            with self.subTest(size):
                query = self.stored("-Wl,--build-id=0x" + f"{size:02x}" * size)
                padded = query.split("+")[0].ljust(40, "0") + "+" + query.split("+")[1]
                for answer in self.resolve(query, padded).json:
                    self.assertEqual((chain_of(answer), answer["evidence"]), (self.CHAIN, "build-id"))

    def test_list_path_and_remove(self):
        self.assertEqual(self.listing(), [])
        self.assertFalse(self.store.exists())
        program = self.subject()
        identity = build_id(program)
        self.symvault("store", "add", program, program)
        self.assertEqual(self.listing(), [[identity, "full", str(program.stat().st_size), "indexed", str(program)]])
        (path,) = self.symvault("store", "path", identity.upper()).lines
        self.assertEqual(Path(path).read_bytes(), program.read_bytes())
        self.assertEqual(self.store.stat().st_mode & 0o077, 0)
        self.symvault("store", "remove", identity)
        self.assertEqual(self.size(), 0)
        for action in ("path", "remove"):
            self.assert_error(self.symvault("store", action, identity, status=1), identity)

    def test_the_copy_outlives_an_overwrite_of_the_original(self):
        program = self.subject()
        query = by_build_id(program, symbols_of(program)["work"].address)
        self.symvault("store", "add", program)
        program.write_bytes(self.subject("-DNAME=other", name="other").read_bytes())
        self.assertEqual(chain_of(self.resolve(query).json[0]), self.CHAIN)

    def test_the_full_file_answers_whichever_came_first(self):
        for flags in (["-Wl,-z,separate-code"], ["-Wl,-z,noseparate-code"]):
            full = self.subject(*flags)
            query = by_build_id(full, symbols_of(full)["work"].address)
            self.command("strip", "-o", "stripped", full)
            for order in (["stripped", full], [full, "stripped"]):
                with self.subTest(flags=flags, order=order):
                    for path in order:
                        self.symvault("store", "add", path)
                        answer = self.resolve(query).json[0]
                    self.assertEqual(chain_of(answer), self.CHAIN)
                    self.symvault("store", "remove", build_id(full))

    def test_two_programs_with_one_build_id_are_ambiguous(self):
        for difference in (["-DFACTOR=5"], []):
            with self.subTest(difference):
                query = self.stored(SHARED_ID)
                self.stored(SHARED_ID, *difference, name="else_")
                result = self.resolve(query)
                self.assertEqual((result.json[0]["frames"], result.json[0]["reason"]), ([], "ambiguous"))
                self.assert_error(self.symvault("store", "path", query.split("+")[0], status=1), "ambiguous")
                self.symvault("store", "remove", query.split("+")[0])

    def test_an_index_never_answers_for_a_lookalike(self):
        program = self.subject(SHARED_ID)
        address = symbols_of(program)["work"].address
        self.symvault("store", "add", program)
        program.write_bytes(program.read_bytes().replace(b"work\0", b"play\0"))
        self.assertEqual(self.functions(program, [address]), ["play"])

    def test_a_folder(self):
        wanted = {build_id(self.subject(f"-DNAME={name}", name=f"tree/{name}/app")) for name in ("one", "two")}
        self.subject("-Wl,--build-id=none", name="tree/anonymous")
        (self.tmp / "tree/notes.txt").write_text("not a program")
        (self.tmp / "tree/cut").write_bytes((self.tmp / "tree/one/app").read_bytes()[:999])
        (self.tmp / "tree/loop").symlink_to(".")
        os.mkfifo(self.tmp / "tree/fifo")
        result = self.symvault("store", "add", "tree")
        self.assertEqual(self.ids(), wanted)
        self.assertIn("tree/cut", result.stderr)
        self.assertIn("1 without a build ID", result.stderr)

    def test_a_capture_and_a_thin_one(self):
        program = self.tmp / "busy"
        shutil.copy(compile_program("symbols/busy.c"), program)
        query = by_build_id(program, symbols_of(program)["outer"].address)
        self.symvault("record", "--", program)
        self.symvault("record", "--thin", "-o", "thin.symv", "--", program)
        program.unlink()
        self.assertNotIn("outer", self.sampled_functions("thin.symv"))
        self.symvault("store", "add", "capture.symv")
        self.assertEqual(function_of(self.resolve(query).json[0]), "outer")
        self.assertIn("outer", self.sampled_functions("thin.symv"))

    def test_a_bad_operand_loses_no_other(self):
        (self.tmp / "empty").touch()
        (self.tmp / "text").write_text("not a program, nor a recording")
        os.mkfifo(self.tmp / "fifo")
        program = self.subject()
        for bad in ("missing", "empty", "text", "fifo", self.subject("-Wl,--build-id=none", name="anonymous")):
            with self.subTest(bad):
                self.assert_error(self.symvault("store", "add", bad, status=1), bad)
        self.symvault("store", "add", "missing", program, status=1)
        self.assertEqual(self.ids(), {build_id(program)})

    def test_wrong_usage(self):
        for words in ("", "add", "path ../x", "gc", "gc --max-size -1", "gc --max-size 5Q", "export out", "list x"):
            with self.subTest(words):
                self.symvault("store", *words.split(), status=2)


class Sharing(StoreCase):
    def test_writers_readers_and_gc_at_once(self):
        program = self.subject()
        query = by_build_id(program, symbols_of(program)["work"].address)
        writers = [self.start(SYMVAULT, "store", "add", *[program] * 5) for _ in range(4)]
        readers = [self.start(SYMVAULT, "resolve", "--format", "jsonl", query) for _ in range(8)]
        for child in writers:
            self.finish(child)
        for child in readers:
            self.assertIn(chain_of(self.finish(child).json[0]), (self.CHAIN, []))
        self.assertEqual(len(self.listing()), 1)
        rivals = [self.start(SYMVAULT, "store", *words) for words in [["add", program], ["gc", "--max-size=0"]] * 4]
        for child in rivals:
            self.finish(child)

    def test_a_write_that_fails_leaves_nothing_behind(self):
        program = self.subject()
        script = 'trap "" XFSZ; ulimit -f 4; exec "$@"'
        self.assert_error(self.command("sh", "-c", script, "sh", SYMVAULT, "store", "add", program, status=1), "large")
        self.assertEqual(self.size(), 0)

    def test_a_killed_writer_leaves_no_entry_and_gc_clears_its_remains(self):
        program = self.subject()
        self.command("sh", "-c", 'ulimit -f 4; ulimit -c 0; "$@"', "sh", SYMVAULT, "store", "add", program, status=None)
        self.assertEqual(self.listing(), [])
        self.symvault("store", "add", program)
        # What a killed writer leaves on a file system that has no files without a name.
        remains = self.store / "objects" / build_id(program) / ".symvault-1.tmp"
        remains.write_bytes(b"\x7fELF")
        os.utime(remains, (0, 0))
        self.symvault("store", "gc", "--max-size", "1G")
        self.assertEqual((remains.exists(), self.ids()), (False, {build_id(program)}))

    def test_adding_again_mends_a_damaged_copy(self):
        query = self.stored()
        (path,) = self.symvault("store", "path", query.split("+")[0]).lines
        os.truncate(path, 100)
        self.assertEqual(self.resolve(query).json[0]["frames"], [])
        self.assertEqual(chain_of(self.resolve(self.stored()).json[0]), self.CHAIN)

    def test_gc_keeps_what_was_used_last(self):
        queries = [self.stored(name=name) for name in ("one", "two", "three")]
        for age, query in zip((300, 200, 100), queries):
            os.utime(self.store / "objects" / query.split("+")[0], (time.time() - age,) * 2)
        self.resolve(queries[0])
        self.listing()
        limit = self.size() * 3 // 4
        self.symvault("store", "gc", "--max-size", limit)
        self.assertLessEqual(self.size(), limit)
        self.assertEqual(self.ids(), {queries[0].split("+")[0], queries[2].split("+")[0]})

    def test_gc_touches_nothing_outside(self):
        self.stored()
        precious = self.subject(name="outside/precious")
        (self.store / "objects/abcd").symlink_to(precious.parent)
        (self.store / "notes.txt").write_text("mine")
        self.symvault("store", "gc", "--max-size", "0")
        self.assertEqual((self.listing(), precious.exists(), (self.store / "notes.txt").exists()), ([], True, True))

    def test_a_folder_that_only_looks_like_a_store_is_not_harmed(self):
        git_object = self.store / "objects/ab" / ("cd" * 19)
        git_object.parent.mkdir(parents=True)
        git_object.write_text("mine")
        self.symvault("store", "gc", "--max-size", "0")
        self.symvault("store", "remove", "ab")
        self.assertEqual(git_object.read_text(), "mine")


class Exporting(StoreCase):
    def setUp(self):
        self.program = self.subject()
        self.address, self.id = symbols_of(self.program)["work"].address, build_id(self.program)
        self.debug_file = self.split(self.program)
        self.symvault("store", "add", self.program, self.debug_file)

    def export(self, layout):
        for _ in range(2):
            self.symvault("store", "export", "--layout", layout, "out")
        return self.tmp / "out"

    def test_debuginfod(self):
        folder = self.export("debuginfod") / "buildid" / self.id
        self.assertEqual((folder / "executable").read_bytes(), self.program.read_bytes())
        self.assertEqual((folder / "debuginfo").read_bytes(), self.debug_file.read_bytes())

    @needs_tools("llvm-symbolizer-19")
    def test_gdb(self):
        options = [f"--debug-file-directory={self.export('gdb')}", "-e", self.program, hex(self.address)]
        self.assertEqual(self.command("llvm-symbolizer-19", *options).lines[::2][:2], ["inlined", "work"])

    @needs_tools("perf")
    def test_perf(self):
        folder = self.export("perf")
        listing = self.command("perf", "--buildid-dir", folder, "buildid-cache", "--list")
        self.assertEqual(listing.lines, [f"{self.id} {self.program}"])
        linked = folder / ".build-id" / self.id[:2] / self.id[2:]
        self.assertEqual((linked / "elf").read_bytes(), self.program.read_bytes())
        self.assertEqual((linked / "debug").read_bytes(), self.debug_file.read_bytes())
