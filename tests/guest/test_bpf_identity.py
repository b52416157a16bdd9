"""File identity for BPF programs, on real kernels: the table, the examples, the watcher, stack maps and doctor."""

import re
import struct
import unittest
from pathlib import Path

from tests.support import BUILD, ROOT, Tally, build_id, compile_program, debian
from tests.support.guest import GuestCase, Scenario, on_kernels

FILESYSTEMS = ["tmpfs", "ext4", "overlay", "btrfs"]
LINKER_IDS = {"a": "0x" + "a1" * 20, "b": "0x" + "b2" * 20, "c": "0x" + "c3" * 20, "long": "0x" + "d4" * 32,
              "no-id": "none"}
RAW_ADDRESS = 2


def subject(name):
    return compile_program("identity_subject.c", flags=["-O1", "-g", "-fno-omit-frame-pointer", "-Wl,-z,now",
                                                        f"-Wl,--build-id={LINKER_IDS[name]}"])


@on_kernels("newest")
class Identity(GuestCase):
    @classmethod
    def scenario(cls):
        cls.examples = [BUILD / "examples" / name for name in ("exec_tracer", "mapped_binaries", "profiler")]
        if not cls.examples[0].exists():
            raise unittest.SkipTest("built without libbpf")
        cls.ids = {name: build_id(subject(name)) for name in LINKER_IDS}
        files = {f"/subjects/{name}": subject(name) for name in LINKER_IDS}
        evictor = compile_program("evict_entries.c", flags=[f"-I{ROOT}/include"], libs=["-lbpf"])
        return Scenario(Path(__file__).with_name("bpf_identity.sh").read_text(),
                        programs=[*cls.examples, BUILD / "examples" / "capture_key", evictor, "bpftool"],
                        files={**files, "/layers/lower/lower": subject("a")}, filesystems=FILESYSTEMS, timeout=600)

    def runs(self, *stages):
        """(pid, subject, file) for the runs that the scenario logged at these stages."""
        rows = [line.split() for line in self.guest.text("truth").splitlines()]
        return [(int(pid), name, path) for pid, name, stage, path in rows if stage in stages]

    def execs(self):
        rows = [line.split() for line in self.guest.text("execs").splitlines()]
        return {int(row[0]): (row[1], row[2]) for row in rows if len(row) == 4}

    def assert_execs(self, stages, count, source):
        execs = self.execs()
        runs = [run for run in self.runs(*stages) if run[1] != "no-id"]
        self.assertEqual(len(runs), count)
        self.assertEqual({run: execs[run[0]] for run in runs}, {run: (self.ids[run[1]], source) for run in runs})

    def test_first_exec_gives_a_key_that_resolves(self):
        self.assert_execs(["new"], 6, "key")

    def test_later_execs_get_the_id_in_the_bpf_program(self):
        self.assert_execs(["again"], 25, "bpf")

    def test_a_changed_file_never_gives_the_old_id(self):
        self.assert_execs(["overwritten", "recreated", "mapped-write", "copied-up"], 13, "key")
        before, after = self.guest.text("ext4.inodes").split()
        self.assertEqual(before, after, "ext4 was to reuse the inode")

    def test_an_eviction_does_not_bring_the_old_id_back(self):
        self.assert_execs(["evicted"], 2, "key")

    def test_a_file_without_a_build_id_gets_the_hash_that_build_id_prints(self):
        [file] = self.symvault("build-id", "--format", "jsonl", subject("no-id")).json
        ids = [self.execs()[pid][0] for pid, name, _ in self.runs("new", "again") if name == "no-id"]
        self.assertEqual(ids, ["hash:" + file["content_hash"]] * 2)

    def test_iterator_agrees_with_readelf(self):
        libraries = re.findall(r"(/\S+) \(0x", self.command("ldd", self.examples[1]).stdout)
        truth = {Path(path).name: build_id(path) for path in [*libraries, self.examples[1], "/bin/busybox"]}
        truth.update(app=self.ids["a"], unseen=self.ids["b"])
        for step, source_of_unseen in (("mappings", "key"), ("mappings-again", "bpf"), ("mappings-watched", "bpf")):
            rows = [line.split() for line in self.guest.step(step).lines]
            self.assertEqual([(row[4], row[2]) for row in rows], [(row[4], truth[row[4]]) for row in rows])
            # An exec entered these, through the overlay's file; a mapping holds the layer's.
            self.assertEqual([row[3] for row in rows if row[4] == "app"], ["bpf"] * 4, step)
            self.assertEqual([row[3] for row in rows if row[4] == "unseen"], [source_of_unseen] * 4, step)

    def test_watch_prints_execs_and_mappings(self):
        events = self.guest.json("watch")
        self.assertEqual(len(self.runs("watched")), 8)
        for pid, name, path in self.runs("watched"):
            own = [(event["event"], event.get("build_id")) for event in events
                   if event["pid"] == pid and event.get("object") == path]
            self.assertEqual(own, [("exec", self.ids[name]), ("map", self.ids[name])])
        libc = {event.get("build_id") for event in events if event.get("object", "").endswith("/libc.so.6")}
        self.assertEqual(libc, {build_id("/lib/x86_64-linux-gnu/libc.so.6")})

    def test_watch_refusals(self):
        self.assert_error(self.guest.step("watch-nobody", status=1), "CAP_PERFMON")
        self.assert_error(self.guest.step("pin-elsewhere", status=1), "/tmp/not/bpf", "bpf file system")

    def test_a_capture_resolves_keys(self):
        for name in FILESYSTEMS:
            self.assertEqual(self.guest.step(f"{name}-key").lines, [self.ids["b"]], name)
        self.assertEqual(self.guest.step("other-key").lines, ["-"])

    def test_process_on_an_overlay(self):
        ids = {file["object"]: file.get("build_id") for file in self.guest.step("process").json}
        self.assertEqual(ids["/mnt/overlay/app"], self.ids["a"])

    def test_kernel_and_modules(self):
        ids = {file["object"]: file.get("build_id") for file in self.guest.step("kernel").json}
        module = next(debian.kernel_modules(self.kernel).rglob("overlay.ko*"))
        (self.tmp / "overlay.ko").write_bytes(self.command("xz", "-dcf", module).output)
        self.assertEqual(ids["[overlay]"], build_id(self.tmp / "overlay.ko"))
        self.assertIn(bytes.fromhex(ids["[kernel]"]), (self.guest.out / "kernel-notes").read_bytes())

    def test_profiler_names_frames_with_the_first_page_evicted(self):
        for mode in ("spin", "spin-long"):
            tally = Tally()
            for stack, count in (line.rsplit(" ", 1) for line in self.guest.step(mode).lines):
                for _ in range(int(count)):
                    leaf = stack.split(";")[-1]
                    tally.add(None if leaf.startswith("[") else leaf, "inner", "outer")
            self.assert_tally(tally, right=1, at_least=10)
            self.assertIn("main;outer;inner ", self.guest.step(mode).stdout)

    def test_resolve_recovers_raw_frames_from_a_capture(self):
        dump = self.guest.out / "spin-long.stacks"
        self.assertEqual(struct.unpack_from("<i", dump.read_bytes())[0], RAW_ADDRESS, "the kernel was to find no ID")
        frames = self.symvault("resolve", "--bpf-stacks", dump, "--with", self.guest.out / "spin-long.symv",
                               "--pid", self.guest.text("spin-long.pid").strip(), "--format", "jsonl").json
        ours = [frame["frames"][-1]["function"] for frame in frames if frame["object"].endswith("spin-long")]
        self.assertEqual(set(ours), {"main", "outer", "inner"})
        self.assertTrue(all("object" in frame for frame in frames))

    def test_resolve_names_frames_with_ids_from_a_capture(self):
        frames = self.symvault("resolve", "--bpf-stacks", self.guest.out / "spin.stacks", "--with",
                               self.guest.out / "spin.symv", "--format", "jsonl").json
        ours = [frame["frames"][-1]["function"] for frame in frames if frame.get("build_id") == self.ids["a"]]
        self.assertEqual(set(ours), {"main", "outer", "inner"})

    def test_resolve_reads_what_bpftool_dumps(self):
        for mode in ("spin", "spin-long"):
            frames = self.symvault("resolve", "--bpf-stacks", self.guest.out / f"{mode}.json", "--format", "jsonl",
                                   "--with", self.guest.out / f"{mode}.symv",
                                   "--pid", self.guest.text(f"{mode}.pid").strip()).json
            ours = {frame["frames"][-1]["function"] for frame in frames if frame["object"].endswith(mode)}
            self.assertTrue(ours and ours <= {"main", "outer", "inner"}, frames)

    def test_doctor(self):
        def lacking(step):
            return re.findall(r"^  no +(.*)\n +\S", self.guest.step(step).stdout, re.MULTILINE)

        expected = ["the hardware cycle counter", "the PROCMAP_QUERY ioctl", "debuginfod (fetching debug files)"]
        self.assertEqual(lacking("doctor"), expected if self.kernel == "6.1" else expected[::2])
        for ability in ("/proc/PID/map_files", "addresses in /proc/kallsyms", "the BPF file table (symvault.bpf.h)"):
            self.assertIn(ability, lacking("doctor-nobody"))
