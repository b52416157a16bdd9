"""Filtering, grouping and comparing, on samples that the test made up and so knows the sums of."""

import gzip
import re
import shutil

from tests.cli.report.test_report import ReportCase, rows
from tests.support import capture_format as cf, needs_tools
from tests.support.made_profile import CPU_CLOCK, PAGE_FAULTS, PID

SECOND = 10**9
MILLISECOND = 10**6
START = 100 * SECOND
TEXT_FORMATS = ("top", "folded", "script", "trace", "jsonl")
THREAD, CONTAINER = 2, 6  # events of a capture's journal
UNSAMPLED = [(1, 4 | 8)]


class Questions(ReportCase):
    def build(self):
        """Two processes of one name, the first with a second thread."""
        made = self.profile()
        made.fork(PID, 200)
        made.start_thread(101)
        made.comm(b"helper", tid=101)
        made.sample(self.stack("in_tiny", "beta", "main"), count=4)
        made.time += SECOND
        made.sample(self.stack("beta", "beta", "delta", "main"), count=3, pid=200)
        made.sample(self.stack("beta", "main"), count=1, tid=101)
        made.time += SECOND
        made.sample(self.stack("delta", "main"), count=2, pid=200)
        return made.write(self.tmp / "perf.data")

    def test_rows_for_processes_threads_and_combinations(self):
        data = self.build()
        self.assertEqual([(row[0], row[2], row[3]) for row in rows(self.report(data, "--by", "process"), 4)],
                         [("50.00%", "5", "app 100"), ("50.00%", "5", "app 200")])
        self.assertEqual([(row[0], row[3]) for row in rows(self.report(data, "--by", "thread"), 4)],
                         [("50.00%", "app 200"), ("40.00%", "app 100"), ("10.00%", "helper 101")])
        both = [" ".join(row) for row in rows(self.report(data, "--by", "process,function"), 9)]
        self.assertIn("30.00% 30.00% 3 app 200 build-id app beta", both)
        self.assertIn("10.00% 50.00% 1 app 100 build-id app beta", both)
        self.assertEqual(rows(self.report(data, "--by", "object")), [["100.00%", "100.00%", "10", "build-id", "app"]])
        self.assertEqual(self.report(data, "--by", "line").stdout, self.report(data, "--lines").stdout)
        self.assert_error(self.report(data, "--by", "proces", status=2), "proces", "process, thread")

    def test_callers_and_callees_count_a_sample_once(self):
        data = self.build()

        def tree(*options):
            return [(line[:7].strip(), line[19:]) for line in self.report(data, *options).lines if line[0] != "#"]

        self.assertEqual(tree("--callers", "beta"),
                         [("80.00%", "beta"), ("50.00%", "  main"), ("30.00%", "  delta"), ("30.00%", "    main")])
        self.assertEqual(tree("--callees", "main", "--rows", "3"),
                         [("100.00%", "main"), ("50.00%", "  beta"), ("50.00%", "  delta")])
        self.assertEqual(tree("--callees", "beta"),
                         [("80.00%", "beta"), ("40.00%", "  alpha"), ("40.00%", "    tiny (inlined)")])
        self.assert_error(self.report(data, "--callers", "elt", status=1), "elt", "near names are delta")

    def test_a_function_is_found_without_its_parameters_or_namespace(self):
        made = self.profile(self.renamed("cxx", {"beta": b"_ZN2ns3BoxIiE4workEi", "delta": b"_ZN2ns7networkEv"}))
        made.sample(self.stack("beta", "delta", "main"))
        data = made.write(self.tmp / "cxx.data")
        for wanted in "ns::Box<int>::work(int)", "ns::Box::work", "work", "_ZN2ns3BoxIiE4workEi":
            roots = [line[19:] for line in self.report(data, "--callers", wanted).lines[2:] if line[19] != " "]
            self.assertEqual(roots, ["ns::Box<int>::work(int)"], wanted)

    def test_filters_apply_to_every_format(self):
        data = self.build()
        for options, count in ((["--focus", "^del"], 5), (["--ignore", "tiny|delta"], 1), (["--tid", "101"], 1),
                               (["--focus", "beta", "--ignore", "delta"], 5), (["--since", "+0.5"], 6),
                               (["--since", "+0.5", "--until", "+1.5"], 4), (["--until", "1.5"], 4)):
            with self.subTest(options):
                text = {name: self.report(data, "--format", name, *options).stdout for name in TEXT_FORMATS}
                self.assertRegex(text["top"], f"^# cpu-clock: {count} sample")
                self.assertEqual(sum(int(line.split()[-1]) for line in text["folded"].splitlines()), count)
                self.assertEqual([text[name].count("cpu-clock") for name in TEXT_FORMATS[2:]], [count] * 3)

    def test_a_filter_that_matches_nothing_lists_the_choices(self):
        data = self.build()
        for options, choices in ((["--pid", "7"], "app 100, app 200"), (["--tid", "7"], "app 200, app 100, helper 101"),
                                 (["--comm", "x"], "app, helper"), (["--focus", "x"], "beta, tiny, delta"),
                                 (["--cgroup", "x"], "no cgroups"), (["--since", "+9"], "+0 to +2.000"),
                                 (["--pid", "200", "--tid", "101"], "all the options at once")):
            self.assertIn(choices, self.report(data, *options).stderr)
        self.assert_error(self.report(data, "--focus", "(", status=1), "--focus", "regular expression")

    def test_the_usual_file_is_found(self):
        self.assert_error(self.report(status=2), "capture.symv")
        expected = self.report(self.build()).stdout
        self.assertEqual([self.report().stdout, self.report("-i", "perf.data").stdout], [expected] * 2)


class Weights(ReportCase):
    def test_folded_shares_follow_unequal_periods(self):
        made = self.profile(events=(CPU_CLOCK, PAGE_FAULTS))
        made.sample(self.stack("beta"), event=PAGE_FAULTS, period=1, count=59)
        made.sample(self.stack("delta"), event=PAGE_FAULTS, period=2891)
        made.sample(self.stack("beta"), period=MILLISECOND, count=3)
        made.sample(self.stack("delta"), period=MILLISECOND // 4)
        self.assertEqual(self.report(made.write(self.tmp / "a.data"), "--format", "folded").lines, [
            "cpu-clock;app;beta 3000", "cpu-clock;app;delta 250", "page-faults;app;beta 59",
            "page-faults;app;delta 2891"])

    def test_a_base_keeps_namesakes_in_two_objects_apart(self):
        for name in "old", "new":
            made = self.profile()
            for number, path in enumerate(("first", "second"), 1):
                made.map_file(shutil.copy(self.program, self.tmp / path), pid=number)
                made.sample(self.stack("beta"), count=2 * number - 1, pid=number)
            made.write(self.tmp / name)
        self.assertEqual({(row[0], *row[-2:]) for row in rows(self.report("new", "--base", "old"), 10)},
                         {("25.00%", "first", "beta"), ("75.00%", "second", "beta")})

    def test_a_base_shows_the_time_that_was_added(self):
        paths = []
        for name, count in ("old", 70), ("new", 140):
            made = self.profile()
            made.sample(self.stack("beta", "main"), period=10 * MILLISECOND, count=count)
            paths.append(made.write(self.tmp / name))
        result = self.report(paths[1], "--base", paths[0])
        self.assertRegex(result.lines[0], r"1\.400 s of CPU time; base .* 0\.700 s of CPU time; .*\+100\.0%")
        self.assertEqual(rows(result, 10)[0][:6], ["100.00%", "+0.00pt", "100.00%", "+0.00pt", "+0.700s", "+0.700s"])


class MadeCaptureCase(ReportCase):
    def capture(self, types, threads):
        """`threads` gives each pid its name and cgroup."""
        made = cf.MadeCapture(START)
        made.members = [("manifest", cf.MANIFEST_MAGIC + cf.fields({1: 1, 10: 62, 11: 2, 12: 1, 13: START})
                         + b"".join(cf.fields({3: cf.fields(kind)}) for kind in types))]
        for pid, (name, cgroup) in threads.items():
            made.event(THREAD, START, pid, {4: name})
            made.event(CONTAINER, START, pid, {4: cgroup})
        return made

    def finish_capture(self, made):
        made.flush(START + 2 * SECOND)
        return made.write(self.tmp / "capture.symv")

    def waiting(self):
        """`busy` runs for 0.5 s, of which 0.1 s is unsampled. `idle` never runs, and `woken` for a moment."""
        made = self.capture([{1: "cpu-clock", 2: 23}, {1: "off-cpu", 2: 7, 3: 2}],
                            {1: ("busy", "/"), 2: ("idle", "/"), 3: ("woken", "/")})
        for pid, start, length in (2, 0, 2000), (3, 0, 999), (1, 500, 1500), (3, 1000, 1000):
            made.sample(START + start * MILLISECOND, pid, [(0x2000, 0)], length * MILLISECOND, {4: 1})
        for tick in range(4):
            made.sample(START + tick * 100 * MILLISECOND, 1, [(0x1000, 0)], 100 * MILLISECOND)
        made.sample(START + 500 * MILLISECOND, 1, UNSAMPLED, 100 * MILLISECOND)
        return self.finish_capture(made)


class MadeCaptures(MadeCaptureCase):
    def times(self, *options):
        return {row[3]: row[1] for row in rows(self.report(*options), 4)}

    def test_a_cgroup_path_takes_those_below_it_and_no_namesake(self):
        cgroups = ["/web", "/web/a", "/web2", "/db/web"]
        made = self.capture([{1: "cpu-clock", 2: 23}], {pid: ("app", path) for pid, path in enumerate(cgroups, 1)})
        for pid in range(1, 5):
            made.sample(START + pid, pid, [(0x1000, 0)])
        self.finish_capture(made)
        for wanted, expected in (("/web", cgroups[:2]), ("/sys/fs/cgroup/web/", cgroups[:2]), ("web", cgroups),
                                 ("/", cgroups), ("/sys/fs/cgroup", cgroups), ("b/w", cgroups[3:])):
            self.assertEqual([sample["cgroup"] for sample in self.report("--cgroup", wanted, "--format", "jsonl").json],
                             expected, wanted)

    def test_events_are_selected_by_their_plain_names(self):
        names = ["cpu_core/cycles/P", "cpu_atom/cycles/P", "cpu-cycles:u", "cpu/ref-cycles/", "cpu/event=0x3c/"]
        made = self.capture([{1: name, 2: 7} for name in names], {1: ("app", "/")})
        for number in range(len(names)):
            made.sample(START + number, 1, [(0x1000, 0)], context={4: number})
        self.finish_capture(made)
        for wanted, expected in ("cycles", names[:3]), ("cpu_atom/cycles/", names[1:2]), (names[4], names[4:]):
            self.assertEqual([sample["event"] for sample in self.report("--event", wanted, "--format", "jsonl").json],
                             expected)
        self.assert_error(self.report("--event", "wall", status=1), "wall time", "--off-cpu")

    def test_wall_time_is_running_and_waiting(self):
        self.waiting()
        self.assertEqual(self.report().lines[0],
                         "# wall: 8 samples, 5.999 s of wall time (0.500 s running, 5.499 s waiting)")
        self.assertEqual(self.times("--by", "process"), {"busy 1": "2.000s", "idle 2": "2.000s", "woken 3": "1.999s"})
        self.assertEqual(self.times("--by", "process", "--no-idle"), {"busy 1": "2.000s", "woken 3": "1.999s"})
        self.assertEqual(self.times("--by", "process", "--no-idle", "--event", "off-cpu"),
                         {"busy 1": "1.500s", "woken 3": "1.999s"})
        self.assertEqual(self.times("--by", "state", "--pid", "1"), {"running": "0.500s", "waiting": "1.500s"})
        self.assertEqual(self.times("--by", "process", "--since", "+1.25", "--until", "+1.5"),
                         dict.fromkeys(["busy 1", "idle 2", "woken 3"], "0.250s"))

    def test_unsampled_time_has_its_share_and_is_no_sample(self):
        self.waiting()
        cpu = ["--event", "cpu-clock"]
        self.assertEqual(rows(self.report(*cpu))[1], ["20.00%", "20.00%", "0", "-", "-", "[unsampled]"])
        self.assertIn("busy;[unsampled] 1", self.report(*cpu, "--format", "folded").lines)
        last = self.report(*cpu, "--format", "jsonl").json[-1]
        self.assertEqual((last["unsampled"], last["stack"], last["period"]), (True, [], 100 * MILLISECOND))
        self.assertIn("[unsampled]", self.report(*cpu, "--format", "script").stdout)
        [sampled] = re.findall(r"cpu-clock: (\d+) samples", self.report(*cpu).stdout)
        self.assertRegex(self.symvault("info", "capture.symv").stdout, rf"\b{sampled} of cpu-clock")

    @needs_tools("go")
    def test_pprof_names_each_event_as_what_it_is(self):
        self.waiting()
        expected = ("cpu-clock", "cpu", "500ms"), ("off-cpu", "off-cpu", "5.50s"), ("wall", "wall", "6s")
        for event, name, total in expected:
            self.report("--event", event, "-o", "out.pb.gz")
            self.assertIn(b"nanoseconds", gzip.decompress((self.tmp / "out.pb.gz").read_bytes()))
            shown = self.command("go", "tool", "pprof", "-top", "-unit=auto", "out.pb.gz").stdout
            self.assertEqual((re.search(r"Type: (\S+)", shown)[1], re.search(r"Total samples = (\S+)", shown)[1]),
                             (name, total))
