"""Recording where it takes root: whole machines, containers, cgroups, FUSE, and beside perf. See recording.sh."""

import re
from pathlib import Path

from tests.support import SOAK, compile_program, needs_tools, spinner
from tests.support.guest import GuestCase, Scenario, on_kernels

FILESYSTEMS = ["ext4", "tmpfs", "overlay", "btrfs"]
STORM_EXECS = 4000 if SOAK else 200


@on_kernels("6.12")
@needs_tools("perf")
class Recording(GuestCase):
    @classmethod
    def scenario(cls):
        cls.command("objcopy", "--only-keep-debug", spinner.program("delta", "-static"), "delta.debug")
        cls.command("objcopy", "--strip-all", "--add-gnu-debuglink=delta.debug", spinner.program("delta", "-static"),
                    "stripped")
        files = {"/code/stripped": cls.tmp / "stripped", "/code/delta.debug": cls.tmp / "delta.debug",
                 "/storm-size": str(STORM_EXECS // 2)}
        for name in ("alpha", "bravo"):
            files[f"/code/{name}"] = spinner.program(name, "-static")
            files[f"/code/{name}.so"] = spinner.library(name)
            files[f"/code/{name}.piece"] = " ".join(spinner.piece(name))
        return Scenario(Path(__file__).with_name("recording.sh").read_text(), files=files, modules=["fuse"],
                        programs=["perf", compile_program("stalling_fuse.c")], filesystems=FILESYSTEMS,
                        timeout=1800 if SOAK else 900)

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.guest.step("machine")
        cls.machine = cls.samples("machine.symv")

    @classmethod
    def samples(cls, *arguments):
        return cls.symvault("report", *arguments, "--format", "jsonl", cwd=cls.guest.out).json

    def assert_names(self, log, samples, expected, right=0.99, by_time=True):
        names = spinner.Names(log, samples, by_time)
        self.assert_tally(names, right)
        self.assertEqual(names.sampled(5), set(expected.split()), str(names))

    def assert_logged_names(self, name, expected, right=0.99):
        self.assert_names(self.guest.json(f"{name}.log"), self.machine, expected, right)

    def test_overwritten_renamed_over_and_deleted_on_each_filesystem(self):
        for name in FILESYSTEMS:
            with self.subTest(name):
                self.assert_logged_names(name, "alpha bravo")

    def test_containers_that_are_gone_keep_their_own_names(self):
        for name in ("chroot", "namespace", "box"):
            with self.subTest(name):
                self.assert_logged_names(name, "bravo")

    def test_a_debug_file_inside_the_container(self):
        self.assert_logged_names("debuglink", "delta")

    def test_a_perf_map_named_after_the_inner_pid(self):
        self.assert_logged_names("jit", "jit_code")

    def test_a_reused_pid(self):
        self.assertEqual([entry["pid"] for entry in self.guest.json("reuse.log")], [20001, 20001])
        self.assert_logged_names("reuse", "alpha bravo")

    def test_processes_that_live_5_ms(self):
        self.assert_logged_names("brief", "alpha bravo", right=0.95)

    def test_report_picks_a_cgroup(self):
        picked = self.samples("machine.symv", "--cgroup", "box")
        self.assertEqual({sample["cgroup"] for sample in picked}, {"/box"})
        self.assert_names(self.guest.json("box.log"), picked, "bravo")
        self.assertEqual(spinner.Names(self.guest.json("chroot.log"), picked).total, 0)

    def test_record_picks_a_cgroup(self):
        outside, entering = self.guest.step("cgroup").json
        samples = self.samples("cgroup.symv")
        self.assert_names([*self.guest.json("early.log"), entering], samples, "alpha bravo")
        self.assertNotIn(outside["pid"], {sample.get("pid") for sample in samples})

    def test_the_recorder_in_a_pid_namespace(self):
        self.guest.step("inner")
        log = self.guest.json("inner.log")
        self.assertEqual(log[0]["pid"], self.guest.json("outer.log")[0]["pid"])
        self.assert_names(log, self.samples("inner.symv"), "bravo")

    def test_a_storm_of_execs_loses_nothing(self):
        self.guest.step("storm")
        self.symvault("check", self.guest.out / "storm.symv")
        maps = self.symvault("maps", "--with", self.guest.out / "storm.symv").lines
        pids = {line.split()[0] for line in maps if re.search(r"/code/(alpha|bravo)", line)}
        self.assertEqual(len(pids), STORM_EXECS + 2)

    def test_a_cpu_that_comes_and_goes(self):
        recording = self.guest.step("hotplug")
        self.assertIn("events were lost", recording.stderr)
        self.assert_names(recording.json, self.samples("hotplug-command.symv"), "alpha bravo")
        self.assert_names(recording.json, self.samples("hotplug.symv"), "alpha bravo")

    def test_a_fuse_server_that_hangs_costs_only_its_own_file(self):
        recording = self.guest.step("fuse")
        stalled, *others = recording.json
        samples = self.samples("fuse.symv")
        for entry in others:
            self.assert_names([entry], samples, "alpha")
        self.assertEqual(set(spinner.Names([stalled], samples).reasons), {"no-object"})
        for text in (recording.stderr, self.symvault("check", self.guest.out / "fuse.symv", status=3).stdout):
            self.assertRegex(text, "/stalling/bravo.so.*FUSE server did not answer")

    def test_beside_perf_while_a_binary_is_replaced(self):
        for mode in ("buildid-mmap", "no-buildid-cache"):
            with self.subTest(mode):
                samples = self.samples(f"{mode}.data", "--with", f"{mode}.symv")
                self.assert_names(self.guest.step(mode).json[:-1], samples, "alpha bravo", by_time=False)
                theirs = self.command("perf", "script", "-f", "-i", self.guest.out / f"{mode}.data", "-F", "pid")
                self.assertEqual(len(theirs.lines), len(samples))

    def test_beside_perf_where_the_kernel_found_no_build_id(self):
        records = self.command("perf", "script", "-f", "-i", self.guest.out / "buildid-mmap.data", "-F", "pid",
                               "--show-mmap-events").stdout
        self.assertRegex(records, r"<[0-9a-f]{40}>\]: r-xp /code/bravo")
        self.assertRegex(records, r"\d\]: r-xp /mnt/ext4/cold.so")
        samples = self.samples("buildid-mmap.data", "--with", "buildid-mmap.symv")
        self.assert_names(self.guest.step("buildid-mmap").json[-1:], samples, "alpha", right=1, by_time=False)

    def test_a_full_disk(self):
        self.assert_error(self.guest.step("full", status=125), "/small/capture.symv", "No space left", "make room")
        self.assertEqual(self.guest.text("full.old"), "earlier\n")
        self.assertIn("cut", self.symvault("info", self.guest.out / "full.symv", status=3).stderr)
