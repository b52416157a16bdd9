"""An answer is the same with and without the index, whatever state the index or the store is in."""

import itertools
import os
import resource
import shutil

from tests.support import SYMVAULT, TestCase, compile_program, needs_tools
from tests.support.symbolizers import address_lines, functions, libc_debug_file, parse_chains, random_addresses

INDEX_MAGIC = b"SYMVINDX"
MOST_LOOKUPS = 40


class Index(TestCase):
    @classmethod
    def setUpClass(cls):
        # A copy, since any process that links the original, as perf does, makes its index stale.
        cls.libc = shutil.copy(libc_debug_file(), cls.tmp)
        symbols = functions(cls.libc)
        edges = [symbol.start + offset for symbol in symbols[::8] for offset in (-1, 0, symbol.size)]
        cls.addresses = cls.tmp / "addresses"
        cls.addresses.write_text(address_lines(random_addresses(symbols, 3000) + edges))
        with cls.addresses.open() as stdin:
            cls.truth = cls.symvault("resolve", "--format", "jsonl", "-j", 1, "-e", cls.libc, stdin=stdin).stdout

    def assert_same_answers(self, *options, wrapper=(), **settings):
        # A file is read as one batch, however busy the machine is.
        with self.addresses.open() as stdin:
            result = self.command(*wrapper, SYMVAULT, "resolve", "--format", "jsonl", "-e", self.libc, *options,
                                  stdin=stdin, **settings)
        self.assertEqual(result.stderr, "")
        self.assertTrue(result.stdout == self.truth, "the answers differ")

    def indexes(self):
        return [path for path in self.store.rglob("*") if path.is_file() and path.read_bytes().startswith(INDEX_MAGIC)]

    def ask_until_indexed(self):
        """The sizes that the index passes through."""
        sizes = []
        for threads in itertools.islice(itertools.cycle([2, 7, 1]), MOST_LOOKUPS):
            self.assert_same_answers("-j", threads)
            [index] = self.indexes()
            if sizes and index.stat().st_size == sizes[-1]:
                return sizes
            sizes.append(index.stat().st_size)
        self.fail(f"the index is still growing: {sizes}")

    def test_repeated_costly_lookups_build_one_by_instalments(self):
        self.assert_same_answers("-j", 7)
        self.assertEqual(self.indexes(), [])
        sizes = self.ask_until_indexed()
        self.assertLess(sizes[0], sizes[-1] * 0.8)
        # Only a finished index spares a lookup the debug information, and is kept by store add.
        [index] = self.indexes()
        built = index.stat().st_ino
        self.symvault("store", "add", self.libc)
        self.assertEqual({path.stat().st_ino for path in self.indexes()}, {built})

    def test_small_lookups_never_build_one(self):
        program = compile_program("forms/main.c", "forms/ring.c")
        for _ in range(3):
            self.symvault("resolve", "-e", program, f"{functions(program)[0].start:#x}")
        self.assertEqual(self.indexes(), [])

    def test_a_bad_index_is_ignored_and_rebuilt(self):
        self.symvault("store", "add", compile_program("forms/main.c", "forms/ring.c"))
        foreign = self.indexes()[0].read_bytes()
        self.indexes()[0].parent.rename(self.tmp / "foreign")
        self.assert_same_answers()
        self.ask_until_indexed()
        [index] = self.indexes()
        good = index.read_bytes()
        middle = len(good) // 2
        for fault, contents in (("empty", b""), ("cut", good[:middle]), ("foreign", foreign),
                                ("another version", good[:8] + b"\xff" + good[9:]),
                                ("one bit", good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1:])):
            with self.subTest(fault):
                os.unlink(index)
                index.write_bytes(contents)
                self.assert_same_answers()
                anew = index.read_bytes()
                self.assertTrue(anew != contents and anew.startswith(good[:28]), "it was not begun again")

    def test_a_store_that_cannot_be_written_only_costs_speed(self):
        (self.tmp / "file").touch()
        for _ in range(2):
            self.assert_same_answers(env={"SYMVAULT_STORE": self.tmp / "file" / "store"})

    def test_a_limit_on_file_sizes_only_costs_speed(self):
        for room in (0, 4096):
            for _ in range(2):
                self.assert_same_answers(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
        [note] = [path for path in self.store.rglob("*") if path.is_file()]
        self.assertLess(note.stat().st_size, 100)

    @needs_tools("unshare")
    def test_a_full_store_only_costs_speed(self):
        self.store.mkdir()
        mount = 'mount -t tmpfs -o size=64k store "$SYMVAULT_STORE"'
        if self.command("unshare", "-rm", "sh", "-c", mount, status=None).status:
            self.skipTest("needs a private mount namespace")
        ask = '"$0" resolve --format jsonl -e "$1" <"$2"'
        # First there is room for the note but not for the index, and then for neither.
        script = f"""set -e; {mount}; {ask}; {ask}
            test "$(find "$SYMVAULT_STORE" -type f -size -2 | wc -l) $(find "$SYMVAULT_STORE" -type f | wc -l)" = "1 1"
            cat /dev/zero >"$SYMVAULT_STORE/filler" 2>/dev/null || {ask}"""
        result = self.command("unshare", "-rm", "sh", "-c", script, SYMVAULT, self.libc, self.addresses)
        self.assertTrue((result.stdout, result.stderr) == (3 * self.truth, ""), result.stderr)

    @needs_tools("setpriv")
    def test_a_read_only_store_only_costs_speed(self):
        self.assert_same_answers()
        self.ask_until_indexed()
        [index] = self.indexes()
        index.parent.chmod(0o555)
        self.defer(index.parent.chmod, 0o755)
        unprivileged = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (os.geteuid() == 0)
        good = index.read_bytes()
        for contents in (good, good[:-1]):
            index.chmod(0o644)
            index.write_bytes(contents)
            self.assert_same_answers(wrapper=unprivileged)
            self.assertTrue(index.read_bytes() == contents, "the store was written")

    def test_a_file_that_changed_in_place_is_read_again(self):
        program = shutil.copy(compile_program("forms/main.c", "forms/ring.c"), self.tmp / "program")
        [start] = [symbol.start for symbol in functions(program) if symbol.name == "drain"]
        self.symvault("store", "add", program)
        self.assertNotEqual(self.indexes(), [])
        before = program.stat()
        program.write_bytes(program.read_bytes().replace(b"drain\0", b"train\0"))
        os.utime(program, ns=(before.st_atime_ns, before.st_mtime_ns))
        [chain] = parse_chains(self.symvault("addr2line", "-afi", "-e", program, f"{start:#x}").stdout)
        self.assertEqual(chain[-1].function, "train")

    def test_times_that_never_change_vouch_for_nothing(self):
        preload = compile_program("symbols/round_times.c", flags=["-shared", "-fPIC"])
        run = ["env", f"LD_PRELOAD={preload}", "ASAN_OPTIONS=verify_asan_link_order=0", SYMVAULT]
        program = shutil.copy(compile_program("forms/main.c", "forms/ring.c"), self.tmp / "timeless")
        self.command(*run, "store", "add", program)
        self.assertEqual(len(self.indexes()), 2)
        [start] = [symbol.start for symbol in functions(program) if symbol.name == "drain"]
        program.write_bytes(program.read_bytes().replace(b"drain\0", b"train\0"))
        [chain] = parse_chains(self.command(*run, "addr2line", "-afi", "-e", program, f"{start:#x}").stdout)
        self.assertEqual(chain[-1].function, "train")

    def test_a_process_that_goes_on_asking_builds_one(self):
        question = address_lines(sorted({symbol.start for symbol in functions(self.libc)}))
        command = ["addr2line", "-f", "-e", self.libc]
        truth = self.symvault(*command, input=question, env={"SYMVAULT_STORE": self.tmp / "other"}).output
        child = self.start(SYMVAULT, *command)
        lines = question.encode().splitlines(keepends=True)
        for visit in range(6):
            answers = []
            # Parts that fit a pipe, whose answers are read before the next is written.
            for first in range(0, len(lines), 256):
                part = lines[first:first + 256]
                child.stdin.write(b"".join(part))
                child.stdin.flush()
                answers += [child.stdout.readline() for _ in range(2 * len(part))]
            self.assertTrue(b"".join(answers) == truth, f"the answers differ in round {visit}")
            if visit == 0:
                self.assertEqual(self.indexes(), [])
        self.assertEqual(len(self.indexes()), 1)
