"""`report` on core dumps: their stacks against gdb's, the evidence for their names, and damaged ones."""

import os
import re
import shutil
import signal
import struct

from tests.support import BUILD, PROGRAMS, SYMVAULT, Tally, TestCase, compile_program, needs_tools
from tests.support.cores import (PAGE, PT_LOAD, PT_NOTE, dump_by_gdb, dump_by_kernel, made_core, note, segments,
                                 stacks_by_gdb)

CRASHES = PROGRAMS / "crashes"
NO_ID = "-Wl,--build-id=none"


def crash(*flags, cc=None):
    return compile_program("crashes/crash.c", flags=["-O2", "-g", "-pthread", *flags], cc=cc)


def frames(thread):
    """Address, function, file and line, as gdb gives them."""
    return [(int(location["address"], 16), frame.get("function"), frame.get("file"), frame.get("line", 0))
            for location in thread["stack"] for frame in location["frames"] or [{}]]


def functions(thread):
    return [function for _, function, _, _ in frames(thread)]


def bare(name):
    """A function's own name. Tools spell its scope, its types and a closure's number in their own ways."""
    name = re.sub(r"\.abi0$| \[clone .*", "", name)
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}", "", name)) != name:
        name = shorter
    return re.sub(r"^_*(GI_+)?(libc_)?", "",
                  re.split(r"::| ", name.removesuffix(" const").strip().removesuffix("::"))[-1])


class CoreCase(TestCase):
    def threads(self, core, *options, **expected):
        return self.symvault("report", core, "--format", "jsonl", *options, **expected).json

    def build_go(self, *flags):
        self.command("go", "build", "-o", "panic", *flags, CRASHES / "panic.go",
                     env={"GOCACHE": BUILD / "go-cache", "CGO_ENABLED": "0", "GOPROXY": "off"})
        return self.tmp / "panic"

    def dump_go(self, program):
        return dump_by_kernel(self.tmp, "env", "GOTRACEBACK=crash", program)


@needs_tools("gdb")
class AgainstGdb(CoreCase):
    def check(self, program, core, count):
        threads, expected = self.threads(core), stacks_by_gdb(program, core)
        self.assertEqual(sorted(thread["tid"] for thread in threads), sorted(expected))
        self.assertEqual(len(threads), count)
        names = Tally()
        for thread in threads:
            ours, theirs = frames(thread), expected[thread["tid"]]
            self.assertEqual((thread["event"], thread.get("truncated")), ("thread", None))
            self.assertEqual([frame[0] for frame in ours], [frame[0] for frame in theirs], (ours, theirs))
            for (_, function, file, line), (_, their_function, their_file, their_line) in zip(ours, theirs):
                if their_file:
                    self.assertEqual((os.path.basename(file), line), (os.path.basename(their_file), their_line))
                if their_function:
                    names.add(function and bare(function), bare(their_function))
        self.assert_tally(names, right=1, at_least=2 * count)
        return threads

    def check_c(self, how, *flags, dump=dump_by_kernel, cc=None):
        program = crash(*flags, cc=cc)
        return self.check(program, dump(self.tmp, program, how, 4), 6 if "thread" in how else 5)

    def test_the_thread_that_took_the_signal_is_first(self):
        for dump in (dump_by_kernel, dump_by_gdb):
            first, *others = self.check_c("store in a thread", dump=dump)
            self.assertEqual((first["signal"], first["text"]), ("SIGSEGV", "nothing is mapped at 0x10"))
            self.assertEqual(functions(first)[:3], ["store_inlined", "die", "die_in_thread"])
            self.assertEqual([thread for thread in others if "signal" in thread], [])

    def test_a_handler_on_another_stack(self):
        first = self.check_c("handled store", "-no-pie")[0]
        self.assertEqual((first["signal"], first["text"]), ("SIGABRT", "sent by the process itself"))
        self.assertIn("store_inlined", functions(first))

    def test_a_call_through_a_null_pointer(self):
        self.assertEqual(functions(self.check_c("call")[0])[:3], [None, "die", "main"])
        self.assertIn("main", functions(self.check_c("handled call")[0]))

    @needs_tools("clang", "ld.lld")
    def test_segments_that_share_the_first_page(self):
        self.check_c("abort", "-fuse-ld=lld", "-Wl,--build-id", cc="clang", dump=dump_by_gdb)

    def test_a_process_that_lives_on(self):
        program = crash()
        child = self.start(program, "wait", 4)
        child.stdout.readline()
        self.command("gdb", "-nx", "-batch", "-readnever", "-p", child.pid, "-ex", "generate-core-file core")
        self.assertEqual([thread for thread in self.check(program, self.tmp / "core", 5) if "signal" in thread], [])

    def test_cpp(self):
        program = compile_program("crashes/throw.cc", flags=["-O1", "-g", "-pthread"])
        self.assertIn("shop::Shelf<int>::sort()",
                      functions(self.check(program, dump_by_kernel(self.tmp, program), 2)[0]))

    @needs_tools("rustc")
    def test_rust(self):
        self.command("rustc", "-O", "-g", CRASHES / "abort.rs", env={"HOME": os.environ.get("HOME")})
        program = self.tmp / "abort"
        self.assertIn("abort::total", functions(self.check(program, dump_by_kernel(self.tmp, program), 2)[0]))

    @needs_tools("go")
    def test_go(self):
        program = self.build_go()
        core = self.dump_go(program)
        threads, expected = self.threads(core), stacks_by_gdb(program, core)
        self.assertEqual(threads[0]["signal"], "SIGABRT")
        # gdb stops at the signal handler. Go's own traceback has the rest, and the same line.
        self.assertEqual(functions(threads[0])[-5:-1], ["main.store", "main.work", "main.main", "runtime.main"])
        self.assertEqual(frames(threads[0])[-5][3], 1 +
                         (CRASHES / "panic.go").read_text().splitlines().index("\t*nowhere = value"))
        compared = 0
        for thread in threads:
            # Where the runtime has switched stacks, gdb reads on in the wrong one.
            for ours, theirs in zip(frames(thread), expected[thread["tid"]]):
                self.assertEqual((ours[0], bare(ours[1]), ours[3]), (theirs[0], bare(theirs[1]), theirs[3]))
                compared += 1
                if bare(ours[1]) in ("runtime.mcall", "runtime.systemstack", "runtime.mstart", "runtime.sigtramp"):
                    break
        self.assertGreater(compared, 5 * len(threads))


class Listing(CoreCase):
    def test_the_signal_is_first_and_equal_stacks_stand_once(self):
        core = dump_by_kernel(self.tmp, crash(), "store", 7)
        result = self.symvault("report", core)
        heading, first, *groups = result.stdout.split("\n\n")
        self.assertRegex(heading, r"^Process \d+ \(crash\) got SIGSEGV: nothing is mapped at 0x10$")
        line = 1 + (CRASHES / "crash.c").read_text().splitlines().index("\t*nowhere = 1;")
        self.assertRegex(first, rf"^Thread \d+, which took SIGSEGV\n  #0 +0x\w+ store_inlined at \S+crash.c:{line}:\d+ "
                                r"\(inlined\)\n  #1 +0x\w+ die\+0x\w+ at \S+ in crash\n  #2 +0x\w+ main")
        self.assertEqual(sorted((group.split()[0], group.count(" descend")) for group in groups),
                         [("2", 2), ("2", 3), ("3", 1)])
        self.assertEqual(result.stderr, "")
        self.assertEqual(self.symvault("report", core, core).stdout, result.stdout + "\n" + result.stdout)
        self.assertEqual(len(self.symvault("report", core, "--focus", "^die$").stdout.split("\n\n")), 2)
        self.assertIn(";main;die;store_inlined", self.symvault("report", core, "--format", "folded").stdout)
        self.assertIn("core dump", self.symvault("info", core).stdout)

    def test_a_stack_overflow_is_short(self):
        core = dump_by_kernel(self.tmp, "prlimit", "--stack=1000000", crash(), "overflow", 0)
        text = self.symvault("report", core).stdout
        self.assertRegex(text, r"overflow\+.*\n +\(#\d repeats \d\d+ more times\)\n  #\d\d+ .* die\+.*\n.* main\+")
        self.assertLess(len(text.splitlines()), 15)

    def test_the_vdso_comes_from_the_core(self):
        [thread] = self.threads(dump_by_kernel(self.tmp, crash(), "vdso", 0))
        self.assertEqual((thread["stack"][0]["object"], thread.get("truncated")), ("[vdso]", None))
        self.assertIn("die", functions(thread))

    def test_a_report_never_replaces_a_core(self):
        core = dump_by_kernel(self.tmp, crash(), "store", 0)
        shutil.copy(core, self.tmp / "other")
        self.assert_error(self.symvault("report", core, "-o", "other", status=1), "holds a recording")


class Evidence(CoreCase):
    def install(self, program):
        (self.tmp / "crash").unlink(missing_ok=True)
        return shutil.copy(program, self.tmp / "crash")

    def assert_withheld(self, threads, name, reason):
        """Each stack ends at its first frame in the file, which has no name."""
        for thread in threads:
            own = [location for location in thread["stack"] if os.path.basename(location["object"]) == name]
            self.assertEqual((own, thread.get("truncated")), (thread["stack"][-1:], True))
            self.assertEqual((own[0]["frames"], own[0]["reason"]), ([], reason))

    def test_a_rebuilt_program_gives_no_name_and_no_frame(self):
        for dump in (dump_by_kernel, dump_by_gdb):
            core = dump(self.tmp, self.install(crash()), "abort", 3)
            store = ("--store", self.temp_dir())
            before = self.threads(core)
            self.assertIn("die", functions(before[0]))
            self.install(crash("-DREBUILT"))
            self.assert_withheld(self.threads(core, *store), "crash", "id-mismatch")
            self.assert_withheld(self.threads(core, *store, "-e", "crash"), "crash", "id-mismatch")
            self.assertEqual(self.threads(core, "-e", crash()), before)
            self.symvault("store", "add", *store, crash())
            self.assertEqual(self.threads(core, *store), before)

    def test_a_program_that_was_replaced_while_it_ran(self):
        child = self.start(self.install(crash()), "wait", 1)
        child.stdout.readline()
        self.install(crash("-DREBUILT"))
        self.command("gdb", "-nx", "-batch", "-readnever", "-p", child.pid, "-ex", "generate-core-file core")
        child.send_signal(signal.SIGKILL)
        self.assert_withheld(self.threads("core"), "crash", "id-mismatch")
        self.assertIn("main", functions(self.threads("core", "-e", crash())[0]))

    def test_a_program_without_a_build_id_has_to_be_named(self):
        core = dump_by_kernel(self.tmp, self.install(crash(NO_ID)), "store", 1)
        self.assert_withheld(self.threads(core), "crash", "unverified")
        given = self.threads(core, "-e", "crash")[0]
        self.assertEqual((functions(given)[1:3], given["stack"][0]["evidence"]), (["die", "main"], "given"))
        self.install(crash(NO_ID, "-DREBUILT"))
        self.assert_withheld(self.threads(core, "-e", "crash"), "crash", "id-mismatch")

    def test_a_core_without_first_pages_ties_no_file(self):
        [thread] = self.threads(dump_by_kernel(self.tmp, crash(), "store", 0, contents="0x23"))
        self.assert_withheld([thread], "crash", "unverified")

    @needs_tools("go")
    def test_a_go_program_is_tied_by_its_own_id(self):
        core = self.dump_go(self.build_go("-ldflags=-X=runtime.buildVersion=one"))
        self.assertIn("main.work", functions(self.threads(core)[0]))
        self.build_go("-ldflags=-X=runtime.buildVersion=two")
        self.assert_withheld(self.threads(core), "panic", "id-mismatch")


@needs_tools("zstd", "xz", "lz4")
class Damage(CoreCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.core = dump_by_kernel(cls.temp_dir(), crash(), "store in a thread", 20)

    def write(self, data):
        (self.tmp / "changed").write_bytes(data)
        return "changed"

    def assert_part_of(self, threads, whole):
        for thread, expected in zip(threads, whole):
            addresses, all_addresses = ([location["address"] for location in t["stack"]] for t in (thread, expected))
            self.assertEqual((thread["tid"], addresses), (expected["tid"], all_addresses[:len(addresses)]))
            self.assertTrue(thread.get("truncated") or addresses == all_addresses)
            for location, right in zip(thread["stack"], expected["stack"]):
                self.assertIn(location["frames"], ([], right["frames"]))

    def test_compressed_cores_read_like_plain_ones(self):
        whole = self.threads(self.core)
        for tool in ("zstd", "xz", "lz4"):
            packed = self.command(tool, "-1", "-c", self.core).output
            self.assertEqual(self.threads(self.write(packed)), whole)
            self.assertEqual(self.threads("-", input=packed), whole)
            self.assertEqual(self.threads(self.write(packed[:-2]), status=3), whole)
            wrong_sum = packed[:-1] + bytes([packed[-1] ^ 1])
            self.assert_error(self.symvault("report", self.write(wrong_sum), status=1), "changed", "damaged")
        self.assert_error(self.command("prlimit", "--fsize=4096", SYMVAULT, "report", self.write(packed), status=1),
                          "TMPDIR")
        text = self.command("xz", "-c", input=b"this is some other file").output
        self.assert_error(self.symvault("report", self.write(text), status=1), "xz -d")

    def test_a_cut_core_gives_the_threads_that_it_has(self):
        whole, data = self.threads(self.core), self.core.read_bytes()
        [(notes, size)] = [(segment[2], segment[5]) for segment in segments(data) if segment[0] == PT_NOTE]
        counts = []
        for end in (100, notes + size // 2, notes + size, len(data) // 2, len(data) - 40 * PAGE):
            result = self.symvault("report", self.write(data[:end]), "--format", "jsonl", status=3)
            self.assertIn("is cut", result.stderr)
            self.assertNotIn("--call-graph", result.stderr)
            self.assert_part_of(result.json, whole)
            counts.append(len(result.json))
        self.assertEqual((counts[0], counts[2:]), (0, [22] * 3))
        self.assertIn(counts[1], range(8, 14))
        self.assertGreater(sum(thread == expected for thread, expected in zip(result.json, whole)), 19)

    def test_a_size_limit(self):
        core = dump_by_kernel(self.tmp, crash(), "store", 2, limit="100000")
        result = self.symvault("report", core, status=3)
        self.assertRegex(result.stdout, r"SIGSEGV\n  #0 .* store_inlined .*\n.* die\+.*\n +\[truncated\]")
        self.assertIn("ulimit -c", result.stderr)

    def test_other_cores_are_refused(self):
        for core, words in ((made_core(243, b"", []), "x86-64 and arm64"),
                            (made_core(62, note(0, b"OSRELEASE=6.1", b"VMCOREINFO"), []), "of a kernel")):
            self.assert_error(self.symvault("report", self.write(core), status=1), "changed", words)


@needs_tools("qemu-aarch64", "clang", "ld.lld")
class Arm64(CoreCase):
    def test_signed_return_addresses(self):
        program = compile_program("crashes/freestanding.c", cc="clang", flags=[
            "--target=aarch64-linux-gnu", "-O2", "-g", "-nostdlib", "-static", "-fuse-ld=lld", "-ffreestanding",
            "-fasynchronous-unwind-tables", "-Wl,--build-id", "-mbranch-protection=pac-ret", "-march=armv8.3-a"])
        # QEMU writes the core. Its own is not wanted.
        self.command("sh", "-c", "echo 0 > /proc/self/coredump_filter; "
                     f"prlimit --core=unlimited qemu-aarch64 -s 65536 -cpu max {program}; true")
        data, image = next(self.tmp.glob("qemu_*.core")).read_bytes(), program.read_bytes()

        # It leaves out what the kernel would add: the list of files, and the first page.
        loads = [(address & -PAGE, address + size + PAGE - 1 & -PAGE, offset // PAGE)
                 for kind, _, offset, address, _, size, _, _ in segments(image) if kind == PT_LOAD and size]
        files = struct.pack("<QQ", len(loads), PAGE) + b"".join(struct.pack("<QQQ", *load) for load in loads)
        parts = [(kind, (address, memory_size, flags, data[offset:offset + size]))
                 for kind, flags, offset, address, _, size, memory_size, _ in segments(data)]
        regions = [(*part[:3], image[:PAGE]) if part[0] == loads[0][0] else part for kind, part in parts
                   if kind == PT_LOAD]
        notes = parts[0][1][3] + note(0x46494c45, files + (bytes(program) + b"\0") * len(loads))
        (self.tmp / "whole").write_bytes(made_core(183, notes, regions))

        [thread] = self.threads("whole")
        self.assertEqual((functions(thread), thread["signal"], thread.get("truncated")),
                         (["leaf", "middle", "run", "_start"], "SIGSEGV", None))
