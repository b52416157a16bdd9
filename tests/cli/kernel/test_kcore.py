"""Entry trampolines from each source, and compact copies of a kcore."""

import os
import re
import resource
import tempfile
from pathlib import Path

from tests.support import SYMVAULT, TestCase, compile_program, needs_tools, run, shared_data
from tests.support.kernel_files import (PAGE, Core, Segment, addresses_by_name, core_headers, pattern, read_modules,
                                        write_sparse)
from tests.support.small_kernel import x86_64_only

TRAMPOLINE_CODE_SIZE = 60


def trampoline(cpu):
    return 0xfffffe0000006000 + cpu * 0x2c000


class Trampolines(TestCase):
    """On the 4.19 boot, whose CPUs each have an alias of _entry_trampoline."""

    @classmethod
    def setUpClass(cls):
        cls.data = shared_data("kernel/linux-4.19")
        cls.marks = addresses_by_name(cls.data / "sys/kallsyms")
        lines = (cls.data / "sys/kallsyms").read_text().splitlines(keepends=True)
        cls.unlisted = "".join(line for line in lines if "__entry_SYSCALL_64_trampoline" not in line)

    def assert_trampolines(self, cpus, *sources):
        inside = [(cpu, offset) for cpu in range(cpus) for offset in (0, 17, TRAMPOLINE_CODE_SIZE - 1)]
        outside = [trampoline(cpu) + PAGE for cpu in range(cpus)] + [trampoline(cpus)]
        addresses = [trampoline(cpu) + offset for cpu, offset in inside] + outside
        places = self.symvault("resolve", *sources, "--format", "jsonl",
                               input="".join(f"{address:x}\n" for address in addresses)).json
        self.assertEqual([(place.get("symbol"), place.get("symbol_offset")) for place in places],
                         [("entry_SYSCALL_64_trampoline", offset) for _, offset in inside]
                         + [(None, None)] * len(outside))
        self.assertEqual(self.symvault("maps", *sources).stdout.count("alias of"), cpus)

    def write_folder(self, cpus, kallsyms):
        text = Segment(self.marks["_text"], self.marks["_etext"] - self.marks["_text"], 16 * PAGE)
        target = text.offset + self.marks["_entry_trampoline"] - text.address
        segments = [Segment(trampoline(cpu), PAGE, target) for cpu in range(cpus)] + [text]
        write_sparse(self.tmp / "kcore", core_headers(segments), [(target, PAGE)])
        (self.tmp / "kallsyms").write_text(kallsyms)

    def test_from_kallsyms_in_either_spelling(self):
        self.assert_trampolines(4, "--kallsyms", self.data / "sys/kallsyms")
        for cpus in (1, 512):
            for name in ("__entry_SYSCALL_64_trampoline", "entry_trampoline_cpu{}"):
                with self.subTest(cpus=cpus, name=name):
                    listed = "".join(f"{trampoline(cpu):x} t {name.format(cpu)}\n" for cpu in range(cpus))
                    (self.tmp / "kallsyms").write_text(self.unlisted + listed)
                    self.assert_trampolines(cpus, "--kallsyms", "kallsyms")

    def test_from_a_kcore_whose_kallsyms_lacks_them(self):
        for cpus in (1, 4, 512):
            with self.subTest(cpus=cpus):
                self.write_folder(cpus, self.unlisted)
                self.assert_trampolines(cpus, "--kcore-dir", ".")

    def test_sources_that_agree_map_each_once(self):
        self.write_folder(4, (self.data / "sys/kallsyms").read_text())
        self.assert_trampolines(4, "--kcore-dir", ".", "--cpus", 8)

    def test_none_without_their_target(self):
        table = (self.data / "sys/kallsyms").read_text()
        (self.tmp / "kallsyms").write_text(table.replace(" _entry_trampoline\n", " x\n"))
        self.assertNotIn("alias", self.symvault("maps", "--kallsyms", "kallsyms").stdout)

    @x86_64_only
    def test_from_a_vmlinux_with_and_without_a_slide(self):
        listing = (self.data / "vmlinux/readelf-s-trampoline.txt").read_text()
        rows = re.findall(r": ffffffff81(\w+) +(\d+) NOTYPE +GLOBAL +\w+ +1 (\w+)", listing)
        source = "".join(f".org 0x{offset}\n.globl {name}\n{name}:\n.size {name}, {size}\n"
                         for offset, size, name in sorted(rows))
        self.command("gcc", "-xassembler", "-", "-nostdlib", "-static", "-Wl,-Ttext=0xffffffff81000000,-e,_text",
                     "-o", "vmlinux", input=source)
        (self.tmp / "anchors").write_text("".join(f"{self.marks[name]:x} T {name}\n" for name in ("_text", "_etext")))
        (self.tmp / "kallsyms").write_text(self.unlisted)
        for cpus in (1, 4, 512):
            for slide in ([], ["--kallsyms", "kallsyms"], ["--kallsyms", "anchors"]):
                with self.subTest(cpus=cpus, slide=slide):
                    self.assert_trampolines(cpus, "--vmlinux", "vmlinux", "--cpus", cpus, *slide)

    def test_real_headers_of_proc_kcore_and_of_perfs_copy(self):
        if not os.access("/dev/shm", os.W_OK):
            self.skipTest("a file of 128 TiB needs a tmpfs")
        for headers in ("proc-kcore.hdr", "perf-kcore-copy.hdr"):
            with self.subTest(headers), tempfile.TemporaryDirectory(dir="/dev/shm") as name:
                folder = Path(name)
                segments = Core(self.data / "kcore" / headers).segments
                offset = next(s.offset for s in segments if s.address == trampoline(0))
                base = max(read_modules(self.data / "sys/modules").values())
                last = next(s.offset + base - s.address for s in segments if 0 <= base - s.address < s.size)
                write_sparse(folder / "kcore", (self.data / "kcore" / headers).read_bytes(),
                             [(offset, PAGE), (last, PAGE)])
                (folder / "kallsyms").write_text(self.unlisted)
                (folder / "modules").write_text((self.data / "sys/modules").read_text())
                self.assert_trampolines(4, "--kcore-dir", folder)
                self.symvault("kcore", "--from", folder, "-o", "copy")
                self.assert_trampolines(4, "--kcore-dir", "copy")
                self.assertEqual(Core(self.tmp / "copy/kcore").read(trampoline(3), PAGE), pattern(offset, PAGE))
                self.assertLess((self.tmp / "copy/kcore").stat().st_size, 4239360)


class Copies(TestCase):
    """Of a kernel with four pages of text and four of data, two modules far apart, and one BPF function."""

    TEXT, MODULES, TEXT_OFFSET = 0xffffffff81000000, 0xffffffffc0000000, 0x1000000
    MODULES_OFFSET = TEXT_OFFSET + 0x100000

    def write_source(self, more=(), shift=0, **form):
        """`shift` moves every address down."""
        text, modules = self.TEXT - shift, self.MODULES - shift
        self.source = self.tmp / "source"
        self.source.mkdir(exist_ok=True)
        segments = [*more, Segment(modules, 64 * PAGE, self.MODULES_OFFSET), Segment(text, 8 * PAGE, self.TEXT_OFFSET)]
        write_sparse(self.source / "kcore", core_headers(segments, **form),
                     [(self.TEXT_OFFSET, 12 * PAGE), (self.MODULES_OFFSET, 64 * PAGE)])
        (self.source / "kallsyms").write_text(
            f"{text:x} T _text\n{text:x} T _stext\n{text + PAGE:x} T work\n{text + 4 * PAGE - 9:x} T _etext\n"
            f"{text + 5 * PAGE:x} D secret\n{modules:x} t a_run\t[a]\n{modules + PAGE:x} d a_key\t[a]\n"
            f"{modules + 40 * PAGE:x} t b_run\t[b]\n{modules + 50 * PAGE + 16:x} t bpf_prog_0_f\t[bpf]\n")
        (self.source / "modules").write_text(
            f"a 8192 0 - Live {modules:#x}\nb 4096 0 - Live {modules + 40 * PAGE:#x}\n")

    def copy(self, name="copy", **options):
        self.result = self.symvault("kcore", "--from", "source", "-o", name, **options)
        return self.tmp / name / "kcore"

    def aliases(self, count):
        return [Segment(trampoline(cpu), PAGE, self.TEXT_OFFSET + cpu % 4 * PAGE) for cpu in range(count)]

    def test_code_is_copied_and_data_and_holes_are_not(self):
        for form in ({}, {"bits": 32, "machine": 3}, {"bits": 32, "order": ">", "machine": 20},
                     {"order": ">", "machine": 22}):
            with self.subTest(**form):
                shift = 0xffffffff00000000 if form.get("bits") == 32 else 0
                self.write_source(shift=shift, **form)
                core = Core(self.copy())
                expected = [(self.TEXT, 4 * PAGE, self.TEXT_OFFSET)] + [
                    (self.MODULES + at, size, self.MODULES_OFFSET + at)
                    for at, size in ((0, PAGE), (40 * PAGE, PAGE), (50 * PAGE + 16, PAGE - 16))]
                self.assertEqual([(s.address + shift, core.read(s.address, s.size)) for s in core.segments],
                                 [(address, pattern(offset, size)) for address, size, offset in expected])
                self.assertEqual(core.path.read_bytes()[:6], (self.source / "kcore").read_bytes()[:6])
                for name in ("kallsyms", "modules"):
                    self.assertEqual((self.tmp / "copy" / name).read_text(), (self.source / name).read_text())
        self.assertEqual({path.stat().st_mode & 0o777 for path in (self.tmp / "copy").iterdir()}, {0o600})

    @needs_tools("gdb", "objdump")
    def test_aliases_cost_only_their_headers_and_read_back(self):
        self.write_source(self.aliases(1))
        one = self.copy("one")
        aliases = self.aliases(512)
        self.write_source(aliases)
        many = self.copy("many")
        self.assertLessEqual(many.stat().st_size - one.stat().st_size, -(-511 * 56 // PAGE) * PAGE)

        commands = [word for alias in aliases for word in ("-ex", f"x/gx {alias.address + PAGE - 8:#x}")]
        printed = re.findall(r"^0xfffffe\w+:\s+(0x\w+)",
                             self.command("gdb", "-batch", "-nx", "-c", many, *commands).stdout, re.M)
        self.assertEqual([int(word, 16) for word in printed], [alias.offset + PAGE - 8 for alias in aliases])
        dumped = dict(re.findall(r"^ (fffffe\w+000) (\w{8})", run("objdump", "-s", many).stdout, re.M))
        self.assertEqual([dumped[f"{alias.address:x}"] for alias in aliases],
                         [pattern(alias.offset, 4).hex() for alias in aliases])

    def test_more_segments_than_the_elf_header_can_count(self):
        aliases = self.aliases(66000)
        self.write_source(aliases)
        self.source = self.copy().parent
        self.symvault("kcore", "--from", "copy", "-o", "again")
        core = Core(self.tmp / "again/kcore")
        self.assertEqual(len(core.segments), len(aliases) + 4)
        self.assertEqual(core.read(aliases[-1].address, PAGE), pattern(aliases[-1].offset, PAGE))

    def test_segment_that_partly_overlaps_the_text_is_copied(self):
        for start in (3, 7):
            offset = self.TEXT_OFFSET + start * PAGE
            self.write_source([Segment(trampoline(0), 2 * PAGE, offset)])
            core = Core(self.copy())
            self.assertEqual(core.read(trampoline(0), 2 * PAGE), pattern(offset, 2 * PAGE))
            self.assertGreaterEqual(core.segments[1].offset, core.segments[0].offset + core.segments[0].size)
            self.assertGreaterEqual(core.path.stat().st_size, sum(segment.size for segment in core.segments))

    def assert_refused(self, *words):
        self.copy("new", status=1)
        self.assert_error(self.result, *words)
        self.assertFalse((self.tmp / "new").exists())
        self.assert_error(self.symvault("resolve", "--kcore-dir", "source", "1", status=1), *words)

    def test_cut_kcore(self):
        for size in (0, 30, 100, self.TEXT_OFFSET + PAGE, self.MODULES_OFFSET + PAGE):
            with self.subTest(size=size):
                self.write_source()
                os.truncate(self.source / "kcore", size)
                self.assert_refused("source/kcore", "cut" if size else "empty", "symvault kcore")

    def test_segments_that_contradict_each_other(self):
        self.write_source([Segment(self.TEXT + PAGE, PAGE, self.MODULES_OFFSET)])
        self.assert_refused("contradict", "symvault kcore")

    def test_kallsyms_of_another_boot(self):
        for shift, words in ((0x200000, "_stext"), (-PAGE, "another boot")):
            self.write_source(shift=shift)
            table = (self.source / "kallsyms").read_text()
            self.write_source()
            (self.source / "kallsyms").write_text(table)
            self.assert_refused(words, "boot")

    def test_folder_that_lacks_a_file(self):
        self.write_source()
        (self.source / "kcore").unlink()
        self.assert_refused("source/kcore", "kallsyms, modules and kcore")

    def test_failed_write_leaves_no_folder_and_harms_none(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (2 * PAGE, 2 * PAGE))

        self.write_source()
        before = {path.name: path.read_bytes() for path in self.copy().parent.iterdir()}
        self.write_source(self.aliases(1))
        self.copy(status=1, preexec_fn=limit)
        self.assertEqual({path.name: path.read_bytes() for path in (self.tmp / "copy").iterdir()}, before)
        self.copy("new", status=1, preexec_fn=limit)
        self.assertFalse((self.tmp / "new").exists())

    def test_failure_at_any_step_leaves_no_mix_of_old_and_new(self):
        injector = compile_program("fault_injector.c", flags=["-O2", "-shared", "-fPIC"], name="faults.so")
        self.write_source()
        folder = self.tmp / "copy"
        folder.mkdir()
        before = {"kcore": b"old code", "kallsyms": b"old symbols", "notes": b"mine"}
        for name, data in before.items():
            (folder / name).write_bytes(data)
        for step in range(1, 100):
            (self.tmp / "fault").write_bytes(bytes(8))
            env = {"FAULT_FILE": "fault", "FAULT_KIND": "disk", "FAULT_AT": step, "FAULT_LASTS": 1,
                   "ASAN_OPTIONS": "verify_asan_link_order=0"}
            if self.command("env", f"LD_PRELOAD={injector}", SYMVAULT, "kcore", "--from", "source", "-o", "copy",
                            env=env, status=None).status == 0:
                break
            self.assertEqual({path.name: path.read_bytes() for path in folder.iterdir()}, before, step)
        self.assertGreater(step, 1)
        self.assertEqual(sorted(path.name for path in folder.iterdir()), ["kallsyms", "kcore", "modules", "notes"])
        self.assertEqual((folder / "kallsyms").read_text(), (self.source / "kallsyms").read_text())

    def test_garbled_line_still_ends_the_symbol_before_it(self):
        self.write_source()
        table = self.source / "kallsyms"
        table.write_text(table.read_text().replace("T work\n", f"T work\n{self.TEXT + 2 * PAGE:x} T re st\n"))
        self.copy()
        answers = self.symvault("resolve", "--kcore-dir", "copy", *(f"{self.TEXT + n * PAGE:x}" for n in (1, 2))).lines
        self.assertEqual(["work" in answer for answer in answers], [True, False])

    def test_capture_without_code_says_how_to_get_one(self):
        self.symvault("snapshot", "-p", os.getpid(), "--thin")
        self.assert_error(self.symvault("kcore", "--with", "capture.symv", "-o", "copy", status=1), "capture.symv")
