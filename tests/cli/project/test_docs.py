"""The manual is true: its commands run, its options exist, and its links lead somewhere.

With --soak, tests/guest/test_docs.py runs the commands that touch a whole machine.
"""

import functools
import lzma
import os
import re
import shutil
import socket

from scripts.manual.help_text import read_page
from tests.cli import manual
from tests.cli.naming.elf_case import free_port
from tests.cli.manual import PAGES, Place
from tests.cli.report.test_trace_dat import RELEASE, SECOND, TEXT
from tests.support import BUILD, ROOT, SOAK, SYMVAULT, TestCase, compile_program, needs_tools, shared_data, small_kernel
from tests.support.capture_format import KERNEL_MAP, MadeCapture
from tests.support.recording import RecordingCase, wait_until
from tests.support.servers import nginx

REFERENCE = ROOT / "docs" / "commands.md"
ALL_COMMANDS = [command for page in PAGES for command in manual.commands(page)]


@functools.cache
def help_of(*command):
    return read_page(str(SYMVAULT), *command)


def command_names():
    return [entry.term for entry in help_of().lists["Commands"]]


def flags_in(text):
    return re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", text)


class Text(TestCase):
    def test_every_command_has_a_place_to_be_tested(self):
        self.assertGreater(len(ALL_COMMANDS), 60)
        self.assertEqual([(c.page.name, c.text) for c in ALL_COMMANDS if not c.place], [])

    def test_the_scripts_that_are_named_exist(self):
        named = {path for page in PAGES
                 for path in re.findall(r"(?<![\w/])(?:scripts/[\w-]+|bench/run|\.ci/run)(?![\w/-])", page.read_text())}
        self.assertIn("scripts/test", named)
        self.assertEqual([path for path in named if not os.access(ROOT / path, os.X_OK)], [])

    def test_options_exist_in_blocks_and_in_sentences(self):
        quoted = [text for page in PAGES for text in re.findall(r"`([^`]+)`", manual.prose(page))
                  if not text.endswith("\\n")]  # the manifest's first line is no command
        for text in [*(command.text for command in ALL_COMMANDS), *quoted]:
            for name, *words in manual.symvault_calls(" ".join(text.split())):
                if name in ("COMMAND", "--version", "--help"):
                    continue
                with self.subTest(text):
                    self.assertIn(name, command_names())
                    known = {"--help", *(flag for option in help_of(name).options for flag in option.flags)}
                    for flag in flags_in(" ".join(words)):
                        self.assertLessEqual({flag} if flag[1] == "-" else {f"-{c}" for c in flag[1:]}, known)

    def test_links_and_anchors_resolve(self):
        links = [(page, link) for page in PAGES for link in manual.links(page) if "://" not in link]
        for page, link in links:
            with self.subTest(page=page.name, link=link):
                path, _, anchor = link.partition("#")
                target = page.parent / path if path else page
                self.assertTrue(target.exists())
                if anchor:
                    self.assertIn(anchor, manual.anchors(target))
        from_readme = {(ROOT / link).resolve() for page, link in links if page.parent == ROOT}
        self.assertEqual(set(PAGES[1:]) - from_readme, set(), "pages that the README does not list")


class Reference(TestCase):
    def section(self, heading):
        return REFERENCE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]

    def first_column(self, heading):
        return " ".join(re.findall(r"^\| ([^|]+) \|", self.section(heading), re.M)[1:])

    def assert_lists(self, text, options):
        """Each option is there under one of its spellings, and nothing else is."""
        listed = set(flags_in(text))
        self.assertEqual([option.term for option in options if option.flags and not listed & set(option.flags)], [])
        self.assertEqual(listed - {flag for option in options for flag in option.flags}, set())

    def test_it_lists_exactly_the_commands_and_options_of_the_help(self):
        rows = re.findall(r"^\| \[`(\S+)`\]\(\S+\) \|(.*?) \| (.*)", REFERENCE.read_text(), re.M)
        self.assertCountEqual([name for name, _, _ in rows], command_names())
        for name, arguments, purpose in rows:
            with self.subTest(name):
                page = help_of(name)
                self.assert_lists(arguments, page.lists.get("Options", []))
                self.assertEqual("[SOURCES]" in arguments, "Sources" in page.lists)
                self.assertEqual([action for action in page.actions if f"`{action}`" not in purpose], [])
        self.assert_lists(self.first_column("Sources"), help_of("resolve").lists["Sources"])

    def test_it_lists_the_variables_that_the_source_reads(self):
        source = "".join(path.read_text() for folder in ("src", "cli") for path in (ROOT / folder).rglob("*.c"))
        read = set(re.findall(r'(?:getenv|environment_value)\("(\w+)"', source))
        listed = set(re.findall(r"`(\w+)`", self.first_column("Environment")))
        self.assertEqual(read - listed, set())
        self.assertEqual([name for name in listed if f'"{name}"' not in source], [])


@small_kernel.x86_64_only
@needs_tools("perf", "pkg-config", "gdb")
class Commands(RecordingCase):
    """Each page starts in a folder with the files that pages speak of, and its commands run in order."""

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.files = cls.tmp
        shutil.copy(compile_program("symbols/busy.c"), cls.files / "app")
        cls.symvault("record", "--", "./app")
        cls.command("perf", "record", "-N", "-g", "-e", "cpu-clock:u", "-o", "perf.data", "./app")
        vmlinux = small_kernel.vmlinux()
        [(start, size)] = small_kernel.functions(vmlinux, "start_kernel")
        table = small_kernel.kallsyms(vmlinux) + "ffffffffc0101000 t vfs_read\t[net_drv]\n"
        oops = f"CPU: 0 PID: 1 Comm: app Not tainted {small_kernel.RELEASE} #1\nRIP: 0010:start_kernel+0x0/{size:#x}\n"
        capture = (cls.files / "capture.symv").read_bytes()
        for name, content in {
            "old.symv": capture,
            "new.symv": capture,
            "kallsyms": table.encode(),
            "saved/kallsyms": table.encode(),
            "saved/root/app": (cls.files / "app").read_bytes(),
            "vmlinux": vmlinux.read_bytes(),
            "unpacked/usr/lib/debug/vmlinux": vmlinux.read_bytes(),
            "module.ko.xz": lzma.compress(small_kernel.module().read_bytes(), preset=0),
            "oops.txt": oops.encode(),
            "app.c": (ROOT / "examples" / "name_address.c").read_bytes(),
        }.items():
            (cls.files / name).parent.mkdir(parents=True, exist_ok=True)
            (cls.files / name).write_bytes(content)
        for link in ROOT / "examples", BUILD / "symvault-record":
            (cls.files / link.name).symlink_to(link)

    def setUp(self):
        shutil.copytree(self.files, self.tmp, symlinks=True, dirs_exist_ok=True)
        programs = self.temp_dir()
        (programs / "symvault").symlink_to(SYMVAULT)
        self.variables = {"PATH": f"{programs}:{os.environ['PATH']}:/usr/sbin", "no_proxy": "*"}
        self.port = free_port()

    def prepare_install(self):
        root = self.temp_dir()
        self.command("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", root)
        self.variables.update(PKG_CONFIG_PATH=next(root.rglob("pkgconfig")), PKG_CONFIG_SYSROOT_DIR=root)

    prepare_library = prepare_install

    def prepare_annotate(self):
        self.command("cc", "-O2", "-g", "-o", "words", "examples/walk-through/words.c")
        self.symvault("record", "--", "./words")

    def prepare_cores(self):
        self.command("gdb", "-nx", "-batch", "-ex", "break main", "-ex", "run", "-ex", "gcore core", "./app")

    def prepare_trace_dat(self):
        """A real trace, and a capture of its kernel from the same time."""
        (self.tmp / "trace.dat").symlink_to(shared_data("kernel/linux-6.1") / "trace" / "v7-stack.dat")
        made = MadeCapture(SECOND, {6: RELEASE, 15: 1})
        made.object(1, 3, None, {15: 0x1000000, 17: TEXT, 18: "_text"},
                    symbols=f"{TEXT:x} T _text\n{TEXT + 0x1000000:x} T _etext\n".encode())
        made.map(KERNEL_MAP, 0, 0, TEXT, 0x1000000, 1, flags=1)
        made.flush(1000 * SECOND)
        made.write(self.tmp / "capture.symv")

    def serve(self, text):
        configuration = self.tmp / "nginx.conf"
        example = re.search(r"/path/to/(\S+)", text)
        configuration.write_text((ROOT / example[1]).read_text().replace(":8002", f":{self.port}"))
        server = self.start("bash", "-c", text.replace(example[0], str(configuration)),
                            env={"PATH": f"{nginx().parent}:{self.variables['PATH']}"})

        def is_listening():
            self.assertIsNone(server.poll(), text)
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        wait_until(is_listening, "nginx")

    def can_run(self, text):
        if text.startswith("cc -static"):
            return "libasan" not in self.command("ldd", SYMVAULT).stdout
        return SOAK or "merge.py" not in text  # starting Dask takes longer than all the rest

    def run_command(self, text):
        if text.startswith("nginx"):
            return self.serve(text)
        text = text.replace(":8002", f":{self.port}")
        if not (BUILD / "symvault-record").exists():  # a build with sanitizers has none
            text = text.replace("./symvault-record", "symvault")
        if text.startswith("export"):
            return self.variables.update([text.split()[1].split("=")])
        if " -p 812" in text:
            text = text.replace(" -p 812", f" -p {self.start('cat').pid}")
        result = self.command("bash", "-o", "pipefail", "-c", text, env=self.variables)
        if manual.prints_an_answer(text):
            self.assertTrue(result.output, f"{text}: no output")
        for name in re.findall(r" -o (\S+\.(?:html|dat))", text):
            self.assertTrue((self.tmp / name).read_bytes(), f"{text}: an empty file")


def add_test(page):
    texts = [command.text for command in ALL_COMMANDS if command.page == page and command.place is Place.HERE]
    name = page.stem.lower().replace("-", "_")

    def test(self):
        getattr(self, f"prepare_{name}", lambda: None)()
        for text in filter(self.can_run, texts):
            self.run_command(text)

    if texts:
        setattr(Commands, f"test_{name}", test)


for each in PAGES:
    add_test(each)
