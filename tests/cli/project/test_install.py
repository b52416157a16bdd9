"""What `meson install` gives: the libraries, pkg-config, the manual and the completions. And the ABI check."""

import re
import shlex
import shutil

from tests.support import BUILD, ROOT, TestCase, compile_program, needs_tools


class Installed(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.root = cls.temp_dir()
        cls.command("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", cls.root)
        cls.commands = re.findall(r"^  (\S+)  +[A-Z]", cls.symvault("--help").stdout, re.M)

    def installed(self, pattern):
        [path] = self.root.rglob(pattern)
        return path

    def test_each_help_has_an_example_of_its_own_with_options_that_exist(self):
        self.assertGreaterEqual(len(self.commands), 18)
        helps = {command: self.symvault(command, "--help").stdout for command in self.commands}
        for command, text in helps.items():
            example = text.partition("\nExample:\n")[2]
            self.assertIn(command, example)
            for called, words in re.findall(r"symvault (\S+) ?((?:(?! -- | && | \| ).)*)", example):
                for option in re.findall(r"(?:^| )(--[\w-]+|-\w)", words):
                    self.assertRegex(helps[called], rf"(?m)^ +(-\w, )?{option}\b", example)

    @needs_tools("groff")
    def test_man_pages_hold_the_help(self):
        for command in ["", *self.commands]:
            page = self.installed(f"man1/symvault-{command}.1" if command else "man1/symvault.1")
            result = self.command("groff", "-man", "-ww", "-Tascii", "-P-cbou", page)
            self.assertEqual(result.stderr, "", command)
            words = self.symvault(*command.split(), "--help").stdout.split()
            self.assertEqual({word for word in words if not word.endswith(":")} - set(result.stdout.split()), set())

    def test_the_systemd_unit_starts_the_installed_program(self):
        [program] = re.findall(r"^ExecStart=/(\S+)", self.installed("symvault-record.service").read_text(), re.M)
        self.command(self.root / program, "--version")

    def test_bash_completion(self):
        def complete(line):
            words = line.split(" ")
            return self.command("bash", "-c", f"""
                . {self.installed('completions/symvault')}
                COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
                _symvault && echo "${{COMPREPLY[@]}}" """).stdout.split()

        self.assertEqual(complete("symvault "), self.commands)
        self.assertEqual(complete("symvault record --no-s"), ["--no-samples"])
        self.assertEqual(complete("symvault report x --format fo"), ["folded"])
        self.assertEqual(complete("symvault resolve --format "), ["text", "jsonl"])
        self.assertEqual(complete("symvault store ex"), ["export"])
        self.assertEqual(complete("symvault report "), [], "files are left to the shell")
        self.assertEqual(complete("symvault record -- ./app --no-s"), [])

    @needs_tools("zsh")
    def test_zsh_completion(self):
        (self.tmp / ".zshrc").write_text(f"""
            fpath=({self.installed('_symvault').parent} $fpath)
            autoload -U compinit && compinit -u -D
            symvault() {{ print -r -- "$@" >>typed }}""")
        lines = {"snap\t": "snapshot", "record --no-s\t": "record --no-samples", "store ex\t": "store export",
                 "report --format fo\t": "report --format folded", "info .zshr\t": "info .zshrc"}
        keys = "".join(f"symvault {line}\n" for line in lines) + "exit\n"
        self.command("zsh", "-fc", 'zmodload zsh/zpty; zpty z zsh -di; zpty -wn z "$1"; zpty -r z', "zsh", keys,
                     env={"ZDOTDIR": self.tmp, "TERM": "vt100"}, status=None)
        self.assertEqual((self.tmp / "typed").read_text().splitlines(), list(lines.values()))

    def test_a_program_built_with_pkg_config_names_an_address(self):
        subject = compile_program("identity_subject.c", flags=["-O0", "-g", "-no-pie"])
        [address] = [line.split()[0] for line in self.command("nm", subject).lines if line.endswith(" T outer")]
        libraries = self.installed("libsymvault.so").parent
        env = {"PKG_CONFIG_PATH": libraries / "pkgconfig", "PKG_CONFIG_SYSROOT_DIR": self.root}
        source = shutil.copy(ROOT / "examples" / "name_address.c", self.tmp)
        sanitized = "libasan" in self.command("ldd", libraries / "libsymvault.so").stdout
        for static in ([], ["--static"]):
            flags = self.command("pkg-config", *static, "--cflags", "--libs", "symvault", env=env).stdout
            flags = flags.replace("-lsymvault", "-l:libsymvault.a") if static else flags
            self.command("cc", source, *flags.split(), *["-fsanitize=address,undefined"] * sanitized)
            result = self.command("./a.out", subject, address, env={"LD_LIBRARY_PATH": None if static else libraries})
            self.assertRegex(result.stdout, r"^outer \S*identity_subject\.c:\d+$")

    def test_the_static_library_has_only_public_names(self):
        rows = [line.split() for line in self.command("nm", "-g", "--defined-only",
                                                      self.installed("libsymvault.a")).lines]
        names = {row[2] for row in rows if len(row) == 3}
        self.assertIn("symv_symbolize", names)
        self.assertEqual({name for name in names if not name.startswith("symv_")}, set())


@needs_tools("abidiff")
class AbiCheck(TestCase):
    """scripts/abi, on a small library that stands in for ours."""

    RELEASED = """
        struct symv_some_opts { unsigned long size; long first; };
        struct symv_query { long address; int pid; };
        enum symv_reason { ONE, TWO };
        struct symv_store;
        int symv_call(struct symv_some_opts *, struct symv_query *, enum symv_reason, struct symv_store *);"""
    BODY = """
        struct symv_store { int own; };
        int symv_call(struct symv_some_opts *o, struct symv_query *q, enum symv_reason r, struct symv_store *s)
        { return s->own; }"""

    def check(self, *options, old="", new=""):
        (self.tmp / "include" / "api.h").write_text(self.RELEASED.replace(old, new))
        (self.tmp / "api.c").write_text('#include "include/api.h"\n' + self.BODY.replace(old, new))
        self.command("cc", "-g", "-shared", "-fPIC", "api.c", "-o", "api.so")
        return self.command("scripts/abi", *options, "api.so", status=None).status == 0

    def test_growth_passes_and_breaks_fail(self):
        for folder in ("include", "packaging", "scripts"):
            (self.tmp / folder).mkdir()
        shutil.copy(ROOT / "scripts" / "abi", self.tmp / "scripts")
        self.assertTrue(self.check("--update"))
        for old, new, passes in (("long first;", "long first, second;", True),
                                 ("TWO", "TWO, THREE", True),
                                 ("int own;", "long more; int own;", True),
                                 ("s->own; }", "s->own; } void symv_more(void) {}", True),
                                 ("long first;", "long before, first;", False),
                                 ("long first;", "int first;", False),
                                 ("int pid;", "int pid; long more;", False),
                                 ("ONE, TWO", "TWO, ONE", False),
                                 ("symv_call", "symv_other", False)):
            with self.subTest(new):
                self.assertEqual(self.check(old=old, new=new), passes)
