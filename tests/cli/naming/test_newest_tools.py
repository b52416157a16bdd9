"""One program from the newest gcc, clang, rustc and Go, recorded by the newest perf. Their own tools are the truth."""

import functools
import re

from tests.support import BUILD, PROGRAMS, SOAK, Tally, TestCase, needs_tools, newest, soak_only
from tests.support.paths import cached_folder
from tests.support.symbolizers import address_lines, disagreements, functions, parse_chains, random_addresses

SOURCES = PROGRAMS / "newest"
LANGUAGES = ("gcc", "clang", "rust", "go")
PERF_MODES = {"plain": [], "fp": ["-g"], "dwarf": ["--call-graph", "dwarf"], "pipe": ["-g"]}
PERF_FRAME = re.compile(r"([0-9a-f]+) (.*) \((.*)\)$")


@functools.cache
def built(language, *flags):
    root = newest.unstable() if language in ("gcc", "clang") else newest.backports()
    if language == "go":
        source, command = "primes.go", ["/usr/lib/go/bin/go", "build"]
    elif language == "rust":
        source, command = "primes.rs", ["rustc", "-O", "-g", "-Clinker=gcc", f"-Clink-arg={root.link_option}"]
    else:
        compiler = newest.versioned("g++") if language == "gcc" else newest.llvm_program("clang++")
        source, command = "primes.cc", [compiler, "-std=c++20", "-O2", "-g", root.link_option]
    name = "_".join([root.folder.name, language, *flags, str((SOURCES / source).stat().st_mtime_ns)])
    return cached_folder(BUILD / "test-programs" / re.sub(r"\W", "_", name), lambda folder: root.run_inside(
        *command, *flags, "-o", "primes", SOURCES / source, cwd=folder)) / "primes"


@needs_tools("unshare")
class Compilers(TestCase):
    def chains(self, program, addresses, *options):
        result = self.symvault("addr2line", "-afi", *options, "-e", program, input=address_lines(addresses))
        self.assertEqual(result.stderr, "")
        return parse_chains(result.stdout)

    def assert_agrees_with_llvm(self, program):
        symbolizer = newest.unstable().command(newest.llvm_program("llvm-symbolizer"))
        symbols = functions(program)
        addresses = random_addresses(symbols, 100_000 if SOAK else 10_000)
        chains = self.chains(program, addresses)
        self.assertGreater(sum(chain[0].line > 0 for chain in chains), 0.5 * len(chains))
        self.assertGreaterEqual(max(map(len, chains)), 4)
        differing = disagreements(program, symbols, addresses, chains, symbolizer)
        print(f"{program}: {len(differing)} of {len(addresses)} addresses differ")
        self.assertEqual([answer for answer in differing if answer.kind == "other"][:3], [])
        self.assertLessEqual(len(differing), len(addresses) / 1000, differing[:3])

    def assert_demangles(self, program, share):
        """Each name is spelled as by one of GNU's and LLVM's tools."""
        cxxfilt = newest.unstable().command(newest.llvm_program("llvm-cxxfilt"))
        starts = sorted({symbol.start for symbol in functions(program) if symbol.name[:2] in ("_Z", "_R")})
        self.assertGreater(len(starts), 200)
        mangled, ours = ([chain[-1].function for chain in self.chains(program, starts, *options)]
                         for options in ([], ["-C"]))
        names = "\n".join(mangled) + "\n"
        gnu, llvm = (self.command(*tool, input=names).lines for tool in (["c++filt", "--no-verbose"], cxxfilt))
        left = [name for name in ours if name[:2] in ("_Z", "_R")]
        print(f"{program}: {len(left)} of {len(ours)} names stay mangled")
        self.assertGreaterEqual(1 - len(left) / len(ours), share, left[:3])
        self.assertEqual([row for row in zip(ours, gnu, llvm, strict=True) if row[0] not in row[1:]][:3], [])

    def test_lines_and_inlined_calls_are_llvms(self):
        for language in LANGUAGES:
            with self.subTest(language):
                self.assert_agrees_with_llvm(built(language))

    def test_every_name_is_demangled(self):
        for language, *flags in (("gcc", "-O0"), ("clang", "-O0"), ("rust",)):
            with self.subTest(language):
                self.assert_demangles(built(language, *flags), share=1)

    @soak_only
    def test_a_large_library_in_cxx20(self):
        debug_files = newest.debian.unpacked("librados2-dbg", newest.UNSTABLE).rglob("*.debug")
        libceph_common = max(debug_files, key=lambda path: path.stat().st_size)
        self.assert_demangles(libceph_common, share=0.999)
        self.assert_agrees_with_llvm(libceph_common)

    def test_go_without_dwarf_is_named_as_its_runtime_does(self):
        stripped = self.tmp / "stripped"
        self.command("strip", built("go"), "-o", stripped)
        addresses = random_addresses(functions(built("go")), 5000)
        truth = [line.split("\t") for line in self.command(stripped, *map(hex, addresses)).lines]
        tally = Tally()
        for chain, (function, file, line) in zip(self.chains(stripped, addresses), truth, strict=True):
            # The runtime leaves out the arguments of a generic function.
            name = chain[0].function and re.sub(r"\[.*\]", "[...]", chain[0].function)
            if function and int(line) > 0:
                tally.add(chain[0].line and (name, chain[0].file, chain[0].line) or None, (function, file, int(line)))
        self.assert_tally(tally, right=0.999, at_least=4000)


@needs_tools("unshare")
class Perf(TestCase):
    def perf(self, *arguments, **options):
        return self.command(*newest.backports().command("perf"), *arguments, **options)

    def perf_stacks(self, path):
        """The address, symbol and object of each frame, by the sample's thread and time."""
        stacks = {}
        for line in self.perf("script", "-i", path, "-F", "tid,time,ip,sym,dso", "--ns", "--no-demangle",
                              "--no-inline").lines:
            if head := re.match(r" *(\d+) +([\d.]+):", line):
                stack = stacks[int(head[1]), head[2]] = []
                line = line[head.end():]
            if frame := PERF_FRAME.match(line.strip()):
                stack.append(frame.groups())
        return stacks

    def assert_has_perfs_names(self, path):
        report = self.symvault("report", path, "--format", "jsonl", "--no-demangle")
        ours = {(sample["tid"], sample["time"]): sample["stack"] for sample in report.json}
        theirs = self.perf_stacks(path)
        self.assertEqual(ours.keys(), theirs.keys())
        tally = Tally()
        for key, stack in theirs.items():
            for depth, (_, symbol, _) in enumerate(stack):
                # perf goes on past a frame that cannot be vouched for, and past the first function of a Go thread.
                if symbol == "[unknown]" or depth >= len(ours[key]):
                    continue
                frame = ours[key][depth]
                names = [frame.get("symbol"), *frame.get("aliases", [])]
                tally.add(symbol if symbol.split("@@")[0] in names else names[0], symbol)
        self.assert_tally(tally, right=0.999, at_least=100)
        perfs_names = sum(symbol != "[unknown]" for stack in theirs.values() for _, symbol, _ in stack)
        self.assertGreater(tally.right, 0.97 * perfs_names)

    def test_recordings_have_every_name_that_perf_gives(self):
        for language in LANGUAGES:
            for mode, options in PERF_MODES.items():
                with self.subTest(language=language, mode=mode):
                    path = self.tmp / f"{language}-{mode}.data"
                    record = ["record", *options, "-o", "-" if mode == "pipe" else path, built(language)]
                    output = self.perf(*record)
                    if mode == "pipe":
                        path.write_bytes(output.output)
                    self.assert_has_perfs_names(path)

    def test_a_go_program_that_was_written_over_is_not_named(self):
        """Only its inode vouches for it, and perf's link into its cache moves its change time as a write does."""
        other = self.tmp / "other"
        other.write_bytes(built("go").read_bytes().replace(b"main.primes", b"main.others"))
        other.chmod(0o755)
        for mode in ("dwarf", "fp"):
            with self.subTest(mode):
                self.command("cp", built("go"), mode)
                self.perf("record", *PERF_MODES[mode], "-o", "first.data", f"./{mode}")
                self.assertIn("main.primes", self.symvault("report", "first.data").stdout)
                self.command("cp", "-p", other, mode)
                self.perf("record", *PERF_MODES["dwarf"], "-o", "second.data", f"./{mode}", "0")
                report = self.symvault("report", "first.data").stdout
                self.assertNotIn("main.", report)
                self.assertIn("unverified", report)
