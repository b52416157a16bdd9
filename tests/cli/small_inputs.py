"""A small file of each input format, and the commands that read it. The hardening tests share them."""

import contextlib
import os
import shutil
import struct
from dataclasses import dataclass
from pathlib import Path

from tests.fuzz import seeds
from tests.support import BUILD, SYMVAULT, TestCase, build_id, compile_program
from tests.support.made_profile import LOAD_ADDRESS, MadeProfile, read_stops, symbol_addresses
from tests.support.paths import find_tool

KERNEL_ADDRESSES = ["ffffffff81000024", "ffffffff81000084", "ffffffffc0001008", "ffffffffc0009014"]
MODULES = b"netdrv 16384 - - Live 0xffffffffc0001000 (O)\nother 8192 1 netdrv, Live 0xffffffffc0020000\n"


@dataclass
class Job:
    """`command` reads `input`, and its answer holds `word`. The answer is the standard output, or else `output`.

    A command that fills the store has a `probe`, which reads what it left there.
    """

    input: Path
    command: list
    word: bytes
    output: str = ""
    probe: tuple = ()


@contextlib.contextmanager
def inside(folder):
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


class SmallInputs(TestCase):
    """Each method that ends in _jobs makes its files in `tmp`, and yields the jobs that read them."""

    def put(self, name, content):
        path = self.tmp / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        return path

    def job(self, input, word, *arguments, output=""):
        return Job(input, [SYMVAULT, *arguments, *(["-o", output] if output else [])], word.encode(), output)

    def library(self, name, *flags, cc="gcc"):
        """Also gives addresses all over its exported function."""
        with inside(self.tmp):
            seeds.library(name, "-g", *flags, cc=cc)
        start = symbol_addresses(self.tmp / name)["_ZN4seed5entryEi"]
        return self.tmp / name, [hex(start + offset) for offset in range(0, 160, 8)]

    def stored_library(self):
        """In this layout an address is also an offset in the file."""
        path, addresses = self.library("stored.so", "-Wl,-z,separate-code")
        self.symvault("store", "add", path)
        return build_id(path), addresses

    def perf_record(self, *arguments):
        if not find_tool("perf"):
            self.skipTest("needs perf")
        result = self.command("perf", "record", "-N", "-e", "cpu-clock:u", "-F", "500", *arguments, status=None)
        if result.status:
            self.skipTest("perf cannot record here")
        return result

    def spinner(self):
        with inside(self.tmp):
            return seeds.workload()

    def small_recorder(self, *arguments):
        """Without CAP_SYSLOG there is no kallsyms to copy, which would be nearly all of the capture."""
        return [*(["setpriv", "--bounding-set=-syslog"] if os.geteuid() == 0 else []), *arguments]

    def record_spinner(self):
        result = self.command(*self.small_recorder(SYMVAULT, "record", "--", self.spinner()), status=None)
        if result.status == 125 and "perf_event" in result.stderr:
            self.skipTest("needs perf events")
        result.expect(0)
        return self.tmp / "capture.symv"

    def elf_jobs(self):
        plain, addresses = self.library("gcc.so")
        yield self.job(plain, "leaf", "resolve", "-e", plain, *addresses)
        yield self.job(plain, "seed::entry", "addr2line", "-Cafie", plain, *addresses)
        yield self.job(plain, "entry", "lookup", "-e", plain, "_ZN4seed5entryEi")
        packed, addresses = self.library("packed.so", "-gdwarf-4", "-gz")
        yield self.job(packed, "leaf", "llvm-symbolizer", "--obj", packed, *addresses)
        linked, addresses = self.library("linked.so")
        self.command("objcopy", "--only-keep-debug", "--compress-debug-sections=zstd", linked, "linked.debug")
        self.command("objcopy", "--strip-all", "--add-gnu-debuglink=linked.debug", linked)
        yield self.job(self.tmp / "linked.debug", "leaf", "resolve", "--format", "jsonl", "-e", linked, *addresses)

    def split_dwarf_jobs(self):
        split, addresses = self.library("split.so", "-gsplit-dwarf")
        yield self.job(next(self.tmp.glob("*.dwo")), "leaf", "resolve", "-e", split, *addresses)

    def library_jobs(self):
        plain, addresses = self.library("gcc.so")
        yield Job(plain, [BUILD / "examples/name_address", plain, addresses[0]], b"seed::entry")
        capture = self.record_spinner()
        sample = next(s for s in self.symvault("report", capture, "--format", "jsonl").json if s["stack"][0]["frames"])
        yield Job(capture, [BUILD / "examples/name_in_capture", capture, sample["pid"], sample["stack"][0]["address"]],
                  b"_start")

    def store_jobs(self):
        path, addresses = self.library("added.so", "-Wl,-z,separate-code")
        probe = (SYMVAULT, "resolve", *(f"{build_id(path)}+{address}" for address in addresses))
        yield Job(path, [SYMVAULT, "store", "add", path], b"", probe=probe)

    def index_jobs(self):
        identity, addresses = self.stored_library()
        for index in sorted(self.store.rglob("*.index")):
            yield self.job(index, "leaf", "resolve", *(f"{identity}+{address}" for address in addresses))

    def bpf_stacks_jobs(self):
        identity, addresses = self.stored_library()
        entries = b"".join(struct.pack("<i20sQ", 1, bytes.fromhex(identity), int(at, 16)) for at in addresses[::4])
        entries += bytes(32)
        dump = b'[{"key":["0x01","0x00","0x00","0x00"],"value":[%s]}]' % b",".join(b'"0x%02x"' % b for b in entries)
        for path in (self.put("stacks", entries), self.put("stacks.json", dump)):
            yield self.job(path, "seed::entry", "resolve", "--bpf-stacks", path)

    def kallsyms_jobs(self):
        table = self.put("kallsyms", seeds.KALLSYMS)
        yield self.job(table, "queue_push", "resolve", "--kallsyms", table, *KERNEL_ADDRESSES)
        yield self.job(table, "queue_run", "lookup", "--kallsyms", table, "work", "queue_run")

    def modules_jobs(self):
        table, modules = self.put("kallsyms", seeds.KALLSYMS), self.put("modules", MODULES)
        yield self.job(modules, "queue_push", "resolve", "--kallsyms", table, "--modules", modules, *KERNEL_ADDRESSES)

    def kcore_jobs(self):
        table, image = next(seeds.kcore()).split(seeds.SEPARATOR)
        self.put("from/kallsyms", table.split(b"ffffffffc0001000")[0])
        self.put("from/modules", b"")
        kcore = self.put("from/kcore", image)
        yield self.job(kcore, "work", "resolve", "--kcore-dir", kcore.parent, *KERNEL_ADDRESSES)
        yield Job(kcore, [SYMVAULT, "kcore", "--from", kcore.parent, "-o", "copy"], b"\x90" * 4096, "copy/kcore")

    def log_jobs(self):
        library, addresses = self.library("logged.so")
        log = self.put("log", seeds.LOG + f"    #0 0x7f00000 ({library}+{addresses[0]}) "
                                          f"(BuildId: {build_id(library)})\n".encode())
        yield self.job(log, "seed_program.c", "log", "--kallsyms", self.put("kallsyms", seeds.KALLSYMS), log)

    def capture_jobs(self):
        capture = self.record_spinner()
        yield self.job(capture, "spin.c", "report", capture, "--lines")
        yield self.job(capture, "_start", "report", capture, "--base", capture, output="out.html")
        yield self.job(capture, "spin", "info", capture)
        yield self.job(capture, "spin", "maps", "--with", capture)

    def perf_data_jobs(self):
        spin = self.spinner()
        for name, options, layout in (("plain", ["-g"], "script"), ("packed", ["-z"], "folded")):
            self.perf_record(*options, "-o", name, spin)
            yield self.job(self.tmp / name, "_start", "report", name, "--format", layout)
        program = compile_program("report_subject.c", flags=["-O2", "-g"], name="app")
        at = {name: LOAD_ADDRESS + value for name, value in symbol_addresses(program).items()}
        made = MadeProfile()
        made.map_file(program)
        made.sample([at["in_tiny"], at["beta"] + 1, at["main"] + 1], kernel=[seeds.TEXT + 0x24], count=2)
        made.sample([at["delta"], at["main"] + 1])
        piped = made.write(self.tmp / "piped")
        yield self.job(piped, "tiny", "report", piped, "--format", "jsonl")
        yield self.job(piped, "\x1f", "report", piped, output="out.pb.gz")

    def copied_stacks_jobs(self):
        if os.uname().machine != "x86_64":
            self.skipTest("needs x86-64")
        program = shutil.copy(compile_program("single_step.c", flags=["-O2", "-static"]), self.tmp)
        stops = read_stops(self.command(program).output)
        made = MadeProfile(copies_stacks=True)
        made.map_process((self.tmp / "maps").read_text())
        for registers, stack, _ in stops[::len(stops) // 6]:
            made.copied_sample(registers, stack[:2048])
        path = made.write(self.tmp / "stacks.data")
        yield self.job(path, "main;workload", "report", path, "--format", "folded")

    def trace_dat_jobs(self):
        with inside(self.tmp):
            paths = [self.put(f"{number}.dat", content) for number, content in enumerate(seeds.trace_dat())]
        table = self.put("kallsyms", seeds.KALLSYMS)
        yield self.job(paths[0], "work", "report", paths[0])
        yield self.job(paths[-1], "work", "report", paths[-1], "--format", "jsonl")
        yield self.job(paths[0], "queue_push", "embed", paths[0], "--kallsyms", table, output="out.dat")

    def generated_code_job(self, form):
        result = self.perf_record("-k", "mono", "-o", "jit.data", compile_program("symbols/jit.c"), form)
        path = self.tmp / result.lines[0]
        self.defer(path.unlink)
        return self.job(path, "moved" if form == "map" else "second", "report", "jit.data", "--lines")

    def perf_map_jobs(self):
        yield self.generated_code_job("map")

    def jitdump_jobs(self):
        yield self.generated_code_job("jitdump")


def for_each_format(cls):
    """Class decorator: a test for each format, which calls `check` on each of its jobs."""
    def make_test(jobs):
        def test(self):
            self.jobs = list(jobs(self))
            self.assertTrue(self.jobs)
            for job in self.jobs:
                with self.subTest(command=" ".join(map(str, job.command[1:5]))):
                    self.check(job)
        return test

    for name, jobs in vars(SmallInputs).items():
        if name.endswith("_jobs") and name not in cls.left_out:
            setattr(cls, "test_" + name.removesuffix("_jobs"), make_test(jobs))
    return cls
