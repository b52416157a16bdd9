"""Each format of `report`, on samples that the test made up and so knows the sums of."""

import contextlib
import gzip
import os
import shutil

from tests.cli.small_inputs import SmallInputs
from tests.support import PROGRAMS, SYMVAULT, TestCase, build_id, compile_program, needs_tools
from tests.support.made_profile import CPU_CLOCK, LOAD_ADDRESS, PAGE_FAULTS, MadeProfile, symbol_addresses

HOSTILE = {
    "alpha": b"</script><img src=x onerror=alert(1)><!--",
    "beta": b"a;b\"c'\\ 12",
    "delta": b"\x1b[2J\n\xff\xe2\x80\xae\xc3\xa9",
}
HOSTILE_COMM = b"x;\n</script>\xff 1"
KERNEL_ADDRESS = 0xffffffff81000100
SOURCE = PROGRAMS / "report_subject.c"
INLINED_LINE = next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if "the inlined line" in line)


class ReportCase(TestCase):
    """The program has no unwind tables, so that nothing is known against the made-up stacks."""

    @classmethod
    def setUpClass(cls):
        flags = ["-O2", "-g", "-fno-asynchronous-unwind-tables", "-nostdlib", "-Wl,-e,main"]
        cls.program = compile_program(SOURCE, flags=flags, name="app")
        cls.at = {name: LOAD_ADDRESS + value for name, value in symbol_addresses(cls.program).items()}

    def stack(self, leaf, *callers):
        return [self.at[leaf], *(self.at[caller] + 1 for caller in callers)]

    def copy(self, name, *options):
        """A copy with a build ID of its own."""
        path = self.tmp / name
        self.command("objcopy", "--remove-section=.debug_frame", "--strip-symbol=in_tiny", *options, self.program, path)
        identity = bytes.fromhex(build_id(path))
        path.write_bytes(path.read_bytes().replace(identity, name.encode().ljust(len(identity), b"!")))
        return path

    def renamed(self, name, names):
        options = [f"--redefine-sym={old}={new.decode(errors='surrogateescape')}" for old, new in names.items()]
        return self.copy(name, "--strip-debug", *options)

    def profile(self, program=None, **options):
        made = MadeProfile(**options)
        made.map_file(program or self.copy("app"))
        return made

    def usual(self):
        made = self.profile()
        made.sample(self.stack("in_tiny", "beta", "main"), count=5)
        made.sample(self.stack("beta", "beta", "main"), count=3)
        made.sample(self.stack("delta", "main"), kernel=[KERNEL_ADDRESS], count=2)
        return made.write(self.tmp / "usual.data")

    def hostile(self):
        made = self.profile(self.renamed("<b>;\"x", HOSTILE), comm=HOSTILE_COMM)
        made.sample(self.stack("alpha", "delta", "main"), count=2)
        made.sample(self.stack("beta", "main"))
        return made.write(self.tmp / "<i>.data")

    def two_builds(self):
        """`beta` doubles its time, in a run that is also ten times as long."""
        paths = []
        for name, scale, beta, names in (
            ("old", 1, 2, {"alpha": b"alpha.isra.0", "beta": b"beta.constprop.1",
                           "delta": b"_ZN1m5delta17h0123456789abcdefE"}),
            ("new", 10, 4, {"alpha": b"alpha.llvm.991", "delta": b"_ZN1m5delta17hfedcba9876543210E"}),
        ):
            made = self.profile(self.renamed(name, names), comm=name.encode())
            for function, count in (("alpha", 5), ("beta", beta), ("delta", 1)):
                made.sample(self.stack(function, "main"), count=count * scale)
            paths.append(made.write(self.tmp / f"{name}.data"))
        return paths

    def report(self, *arguments, **options):
        return self.symvault("report", *arguments, **options)


def rows(result, columns=6):
    return [line.split(None, columns - 1) for line in result.lines if line and not line.startswith("#")]


class Top(ReportCase):
    def test_self_and_total_count_recursion_once(self):
        self.assertEqual(rows(self.report(self.usual())), [
            ["50.00%", "50.00%", "5", "build-id", "app", "tiny (inlined)"],
            ["30.00%", "80.00%", "3", "build-id", "app", "beta"],
            ["20.00%", "20.00%", "2", "-", "-", "[unknown: unmapped]"],
            ["0.00%", "100.00%", "0", "build-id", "app", "main"],
            ["0.00%", "50.00%", "0", "build-id", "app", "alpha"],
            ["0.00%", "20.00%", "0", "build-id", "app", "delta"],
        ])

    def test_lines_no_inlines_and_rows(self):
        data = self.usual()
        self.assertEqual(rows(self.report(data, "--lines"))[0][5], f"tiny (inlined)  {SOURCE}:{INLINED_LINE}")
        self.assertEqual([row[5] for row in rows(self.report(data, "--no-inlines", "--rows", "2"))], ["alpha", "beta"])

    def test_events_stay_apart_and_shares_follow_the_period(self):
        made = self.profile(events=(CPU_CLOCK, PAGE_FAULTS))
        made.sample(self.stack("beta"), count=4)
        made.sample(self.stack("beta"), event=PAGE_FAULTS, period=1, count=2)
        made.sample(self.stack("delta"), event=PAGE_FAULTS, period=6)
        data = made.write(self.tmp / "two.data")
        self.assertEqual([(row[0], row[5]) for row in rows(self.report(data))],
                         [("100.00%", "beta"), ("75.00%", "delta"), ("25.00%", "beta")])
        self.assertEqual(self.report(data, "--format", "folded").lines,
                         ["cpu-clock;app;beta 4", "page-faults;app;beta 2", "page-faults;app;delta 6"])
        self.assertEqual(self.report(data, "--format", "folded", "--event", "cpu-clock").lines, ["app;beta 4"])
        self.assert_error(self.report(data, "--event", "cylces", status=1), "cylces", "cpu-clock, page-faults")

    def test_summary_names_object_reason_and_remedy(self):
        gone = self.copy("gone")
        made = self.profile(gone)
        made.sample(self.stack("beta", "main"), count=3)
        gone.unlink()
        result = self.report(made.write(self.tmp / "gone.data"))
        self.assertEqual(rows(result)[0][5], "[gone: no-object]")
        self.assertRegex(result.stderr, f"6 of 6 frames .* unnamed in {gone}: no-object; .*store add")

    def test_remedies_fit_the_kind_of_code(self):
        made = MadeProfile()
        made.map(0x10000, 0x11000, 0, b"//anon")
        made.map(0x20000, 0x21000, 0, b"[vdso]")
        made.sample([0x10010])
        made.sample([0x20010])
        summary = self.report(made.write(self.tmp / "fileless.data")).stderr
        self.assertRegex(summary, r"user space: no-object; .*perf map")
        self.assertRegex(summary, r"\[vdso\]: no-object; .*recorded kernel")
        self.assertNotIn("store add", summary)

    def test_a_named_file_that_was_never_mapped_is_pointed_out(self):
        data = self.usual()
        self.assertIn("stranger is left unused", self.report(data, "-e", self.copy("stranger")).stderr)
        shutil.copy(self.tmp / "app", self.tmp / "moved")
        self.assertNotIn("unused", self.report(data, "-e", "moved").stderr)


class Lines(ReportCase):
    def test_folded(self):
        self.assertEqual(self.report(self.usual(), "--format", "folded").lines, [
            "app;main;beta;alpha;tiny 5", "app;main;beta;beta 3", "app;main;delta;[unknown: unmapped] 2"])

    def test_inputs_are_merged(self):
        data = self.usual()
        shutil.copy(data, self.tmp / "again.data")
        self.assertEqual(self.report(data, "again.data", "--format", "folded").lines[0], "app;main;beta;alpha;tiny 10")

    def test_jsonl(self):
        samples = self.report(self.usual(), "--format", "jsonl").json
        self.assertEqual(len(samples), 10)
        first = samples[0]
        self.assertEqual({**first, "stack": None}, {"time": "1.000003000", "pid": 100, "tid": 100, "comm": "app",
                                                    "event": "cpu-clock", "period": 1000, "stack": None})
        leaf = first["stack"][0]
        self.assertEqual(list(leaf), ["address", "object", "build_id", "offset", "symbol", "symbol_offset", "evidence",
                                      "frames"])
        self.assertEqual([frame["function"] for frame in leaf["frames"]], ["tiny", "alpha"])
        self.assertEqual((leaf["frames"][0]["file"], leaf["frames"][0]["line"]), (str(SOURCE), INLINED_LINE))
        self.assertEqual(samples[-1]["stack"][0], {"address": hex(KERNEL_ADDRESS), "frames": [], "reason": "unmapped"})

    @needs_tools("perf")
    def test_script_is_what_perf_prints(self):
        made = self.profile(self.copy("app", "--strip-debug"))
        made.sample(self.stack("beta", "delta", "main"), count=2)
        data = made.write(self.tmp / "perf.data")
        theirs = self.command("perf", "script", "-i", "-", input=data.read_bytes()).stdout
        self.assertIn("delta+0x1", theirs)
        self.assertEqual(self.report(data, "--format", "script").stdout, theirs)

    def test_script_shows_inlines_and_lines(self):
        lines = self.report(self.usual(), "--format", "script", "--lines").lines
        self.assertRegex(lines[1], r"^\t +[0-9a-f]+ tiny\+0x[0-9a-f]+ \(inlined\)$")
        self.assertEqual(lines[2], f"  {SOURCE}:{INLINED_LINE}")
        self.assertRegex(lines[3], r" alpha\+0x[0-9a-f]+ \(/.*/app\)$")

    def test_trace_lists_frames_below_their_event(self):
        data = self.usual()
        self.assertEqual(self.report(data, "--format", "trace").lines[2:5], ["\t=> alpha", "\t=> beta", "\t=> main"])
        lines = self.report(data, "--format", "trace", "--lines").lines
        self.assertEqual(lines[2], f"\t=> tiny (inlined) at {SOURCE}:{INLINED_LINE}")
        self.assertRegex(lines[3], rf"^\t=> alpha at {SOURCE}:\d+$")

    def test_hostile_names_stay_text(self):
        data = self.hostile()
        for name in ("top", "folded", "script", "trace", "jsonl"):
            text = self.report(data, "--format", name).output.decode()
            self.assertNotRegex(text, "[\0-\x08\x0b-\x1f\u202e]", name)
        self.assertEqual(self.report(data, "--format", "folded").lines, [
            r"x:\x0a</script>\xff_1;main;\x1b[2J\x0a\xff\xe2\x80\xaeé;</script><img src=x onerror=alert(1)><!-- 2",
            r"""x:\x0a</script>\xff_1;main;a:b"c'\_12 1"""])
        sample = self.report(data, "--format", "jsonl").json[0]
        self.assertEqual([sample["comm"], sample["stack"][1]["symbol"]],
                         [HOSTILE_COMM.decode(errors="replace"), HOSTILE["delta"].decode(errors="replace")])


@needs_tools("go")
class Pprof(ReportCase):
    def pprof(self, data, *options):
        self.report(data, "-o", "out.pb.gz")
        self.assertTrue(gzip.decompress((self.tmp / "out.pb.gz").read_bytes()))
        return self.command("go", "tool", "pprof", *options, "out.pb.gz").output.decode()

    def test_lines_inlines_and_mappings(self):
        data = self.usual()
        top = self.pprof(data, "-top", "-lines", "-sample_index=samples")
        self.assertRegex(top, rf"\n +5 50.00% .* tiny {SOURCE}:{INLINED_LINE} \(inline\)")
        self.assertIn(f"File: app\nBuild ID: {build_id(self.tmp / 'app')}\n", top)
        self.assertRegex(self.pprof(data, "-top"), r"(?s)Type: cpu.* 3us 30.00% +80.00% +8us 80.00%  beta")

    def test_hostile_names(self):
        self.assertIn(r"\x1b[2J\x0a\xff", self.pprof(self.hostile(), "-raw"))


class OtherInputs(SmallInputs):
    def check(self, path, function):
        for name in ("top", "folded", "script", "jsonl", "html", "pprof"):
            output = self.symvault("report", path, "--format", name).output
            self.assertIn(function, gzip.decompress(output) if name == "pprof" else output, name)

    def test_every_format_names_a_capture(self):
        self.check(self.record_spinner(), b"_start")

    def test_every_format_names_a_trace_dat(self):
        self.check(next(self.trace_dat_jobs()).input, b"work.cold")


class Base(ReportCase):
    def test_top_puts_the_slower_function_first(self):
        old, new = self.two_builds()
        self.assertEqual([(row[0], row[1], row[9]) for row in rows(self.report(new, "--base", old), 10)], [
            ("40.00%", "+15.00pt", "beta"), ("0.00%", "+0.00pt", "main"), ("10.00%", "-2.50pt", "m::delta"),
            ("50.00%", "-12.50pt", "alpha")])

    def test_a_short_table_keeps_what_shrank_most_too(self):
        old, new = self.two_builds()
        self.assertEqual([row[9] for row in rows(self.report(new, "--base", old, "--rows", 2), 10)], ["beta", "alpha"])

    def test_folded_has_two_normalized_counts(self):
        old, new = self.two_builds()
        self.assertEqual(self.report(new, "--base", old, "--format", "folded").lines,
                         ["main;alpha 63 50", "main;beta 25 40", "main;m::delta 13 10"])

    def test_different_events_are_not_compared(self):
        made = self.profile(events=(PAGE_FAULTS,))
        made.sample(self.stack("beta"), event=PAGE_FAULTS)
        result = self.report(self.usual(), "--base", made.write(self.tmp / "faults.data"), status=1)
        self.assertIn("no sampled event in common", result.stderr)


class Usage(ReportCase):
    def test_mistakes(self):
        data = self.usual()
        for arguments in ([], [data, "--format", "png"], [data, "--base", data, "--format", "jsonl"],
                          [data, "--since", "2", "--until", "1"]):
            self.report(*arguments, status=2)

    def test_a_failure_harms_no_file(self):
        data = self.usual()
        before = data.read_bytes()
        self.assert_error(self.report(data, "-o", data, status=1), "one of the inputs")
        self.assert_error(self.report(shutil.copy(data, self.tmp / "new.data"), "-o", data, status=1), "a recording")
        self.assertEqual(data.read_bytes(), before)
        (self.tmp / "earlier").write_text("kept")
        self.assert_error(self.report("missing.data", "-o", "earlier", status=1), "missing.data")
        self.assertEqual((self.tmp / "earlier").read_text(), "kept")
        self.assertIn("No space", self.report(data, "-o", "/dev/full", status=1).stderr)

    def test_an_extension_that_promises_another_format_is_pointed_out(self):
        data = self.usual()
        self.assertIn("use .html", self.report(data, "-o", "graph.png").stderr)
        self.assertNotIn("use .html", self.report(data, "-o", "graph.png", "--format", "top").stderr)

    def test_times_that_select_nothing_get_the_range(self):
        self.assertIn("from 1.000 to 1.000", self.report(self.usual(), "--until", "0.5").stderr)

    def test_long_work_shows_progress_on_a_terminal_only(self):
        made = self.profile()
        made.sample(self.stack("beta"), count=500000)
        data = made.write(self.tmp / "long.data")
        env = {"LD_PRELOAD": compile_program("fast_clock.c", flags=["-shared", "-fPIC"]),
               "ASAN_OPTIONS": "verify_asan_link_order=0"}
        self.assertEqual(self.report(data, env=env).stderr, "")
        screen, terminal = os.openpty()
        self.defer(os.close, screen)
        with open(terminal, "wb") as stderr:
            child = self.start(SYMVAULT, "report", data, env=env, stderr=stderr)
        shown = ""
        with contextlib.suppress(OSError):  # a terminal's end
            while piece := os.read(screen, 4096):
                shown += piece.decode()
        self.assertEqual(child.wait(), 0)
        self.assertRegex(shown, r"(?i)reading samples: \d+%")
        self.assertTrue(shown.endswith("\r\x1b[K"), repr(shown))

    def test_a_cut_input_gives_the_intact_samples_and_status_3(self):
        data = self.usual()
        data.write_bytes(data.read_bytes()[:-20])
        self.assertEqual(len(self.report(data, "--format", "jsonl", status=3).json), 9)

    def test_no_samples(self):
        data = self.profile().write(self.tmp / "empty.data")
        for name in ("top", "folded", "script", "jsonl", "pprof", "html"):
            self.assertIn("no samples", self.report(data, "--format", name).stderr)
