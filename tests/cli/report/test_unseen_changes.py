"""Recordings that miss a change of code, have no time for it, or have two processes under one pid."""

import os
import struct

from tests.cli.report.test_trace_dat import made_trace
from tests.support import TestCase, build_id, capture_format as cf
from tests.support.made_profile import symbol_addresses
from tests.support.perf_file import record

PID, BASE, SIZE, SECOND = 7, 0x7f0000000000, 0x10000, 10**9
BPF = 0xffffffffc0100000
DISABLED, INHERIT, MMAP, ENABLE_ON_EXEC, SAMPLE_ID_ALL, WRITE_BACKWARD = 1, 2, 1 << 8, 1 << 12, 1 << 18, 1 << 27
KERNEL, USER = 1, 2


class Recording:
    """A piped perf.data from a machine of two CPUs. What is `listed`, perf made up from /proc."""

    def __init__(self, flags=INHERIT, cpus=2, timed=True):
        self.time, self.timed = SECOND, timed
        fields = 0x3 | (0x4 if timed else 0)  # address, thread, time
        attr = struct.pack("<IIQQQQQ80x", 1, 128, 0, 1000, fields, 0, flags | DISABLED | MMAP | SAMPLE_ID_ALL)
        self.parts = [b"PERFILE2" + struct.pack("<Q", 16),
                      record(64, attr + struct.pack(f"<{cpus}Q", *range(1, cpus + 1))),
                      record(80, struct.pack("<QII", 7, 2, 2))]

    def _origin(self, pid, listed=False):
        self.time += 1000
        return struct.pack("<II", pid, pid) + (struct.pack("<Q", 0 if listed else self.time) if self.timed else b"")

    def change(self, kind, body, misc=USER, pid=PID, listed=False):
        self.parts.append(record(kind, body + self._origin(pid, listed), misc))

    def map(self, library, pid=PID, listed=False):
        device, path = library.stat().st_dev, bytes(library)
        body = struct.pack("<IIQQQIIQQII", pid, pid, BASE, SIZE, 0, os.major(device), os.minor(device),
                           library.stat().st_ino, 0, 5, 2)
        self.change(10, body + path + bytes(8 - len(path) % 8), pid=pid, listed=listed)

    def exec(self):
        self.change(3, struct.pack("<II8s", PID, PID, b"app"), 1 << 13)

    def start_thread(self):
        self.change(7, struct.pack("<IIIIQ", PID, PID, PID + 1, PID, self.time))

    def fork(self, parent, child):
        self.change(7, struct.pack("<IIIIQ", child, parent, child, parent, self.time), pid=parent)

    def load_program(self, name, listed=False):
        self.change(17, struct.pack("<QIHH16s", BPF, 0x40, 1, 0, name), 0, listed=listed)

    def sample(self, address, pid=PID):
        self.parts.append(record(9, struct.pack("<Q", address) + self._origin(pid), KERNEL if address >> 63 else USER))


class TwoLibraries(TestCase):
    """`first` and `second` have their one function at the same place."""

    @classmethod
    def setUpClass(cls):
        for name in "first", "second":
            (cls.tmp / f"{name}.c").write_text(f"void {name}(void) {{}}\n")
            cls.command("gcc", "-shared", "-nostdlib", f"{name}.c", "-o", f"{name}.so")
        cls.first, cls.second = cls.tmp / "first.so", cls.tmp / "second.so"
        cls.address = BASE + symbol_addresses(cls.first)["first"]
        assert cls.address == BASE + symbol_addresses(cls.second)["second"]

    def report(self, data, *options):
        (self.tmp / "recording").write_bytes(data if isinstance(data, bytes) else b"".join(data.parts))
        return self.symvault("report", "recording", "--sysroot", "/", "--format", "jsonl", *options)

    def names(self, data, *options):
        """A name on snapshot evidence has a question mark."""
        leaves = [sample["stack"][0] for sample in self.report(data, *options).json]
        return [leaf["symbol"] + "?" * (leaf["evidence"] == "snapshot") if leaf["frames"] else f"({leaf['reason']})"
                for leaf in leaves]

    def run_both(self, made, pid=PID):
        for library in self.first, self.second:
            made.map(library, pid)
            made.sample(self.address, pid)
        return made

    def capture(self, library, exit_ns=None, name="capture.symv", sampled=False, mapped_ns=SECOND // 2):
        """Its clock reads as perf's and ftrace's do."""
        made = cf.MadeCapture(SECOND // 2)
        for clock in 2, 7:
            made.event(cf.CLOCK, SECOND, values={4: clock, 5: SECOND})
        made.object(1, 1, "/lib/plugin.so", {8: bytes.fromhex(build_id(library)), 13: library.stat().st_ino},
                    file=library.read_bytes())
        made.event(cf.EXEC, SECOND // 2, PID, {4: "app"})
        made.map(cf.MAP, mapped_ns, PID, BASE, SIZE, 1)
        if exit_ns:
            made.event(cf.EXIT, exit_ns, PID)
        if sampled:
            made.sample(SECOND, PID, [(self.address, 0)])
        made.flush(2 * SECOND)
        return made.write(self.tmp / name)


class PerfData(TwoLibraries):
    def test_without_times_every_occupant_must_agree(self):
        self.assertEqual(self.names(self.run_both(Recording())), ["first", "second"])
        self.assertEqual(self.names(self.run_both(Recording(timed=False))), ["(ambiguous)"] * 2)
        made = Recording(timed=False)
        made.exec()
        made.map(self.first)
        for name in b"one", b"two":
            made.load_program(name)
        made.sample(self.address)
        made.sample(BPF)
        self.assertEqual(self.names(made), ["first", "(ambiguous)"])
        self.assertEqual(self.report(made).json[0]["comm"], "app")

    def test_without_times_a_child_can_inherit_what_stands_later_in_the_file(self):
        for timed, later, name in (True, self.second, "first"), (False, self.first, "first"), \
                                  (False, self.second, "(ambiguous)"):
            made = Recording(timed=timed)
            made.map(self.first)
            made.fork(PID, PID + 1)
            made.fork(PID + 1, PID + 2)
            made.sample(self.address, PID + 2)
            made.map(later)
            self.assertEqual(self.names(made), [name])

    def test_without_times_the_search_for_ancestors_ends(self):
        made = Recording(timed=False)
        made.map(self.first)
        for _ in range(100):
            made.fork(PID, PID + 1)
            made.fork(PID + 1, PID)
        made.sample(self.address)
        self.assertEqual(self.names(made), ["first"])
        for child in range(PID + 2, PID + 100):
            made.fork(child - 1, child)
        made.sample(self.address, child)
        self.assertEqual(self.names(made), ["first", "(ambiguous)"])

    def test_a_listing_at_the_end_does_not_name_what_it_replaced(self):
        made = Recording()
        made.sample(self.address, PID + 1)
        for _ in range(2):
            made.sample(self.address)
            made.sample(BPF)
            made.map(self.second)
            made.load_program(b"two")
        for pid in PID, PID + 1:
            made.map(self.second, pid, listed=True)
        made.load_program(b"two", listed=True)
        self.assertEqual(self.names(made), ["second", "(no-process)", "(unmapped)", "second", "two?"])

    def test_a_listing_at_the_end_shows_an_overwritten_change(self):
        for library, name in (self.first, "first?"), (self.second, "(events-lost)"):
            made = Recording(INHERIT | WRITE_BACKWARD)
            made.map(self.first)
            made.sample(self.address)
            made.map(library, listed=True)
            self.assertEqual(self.names(made), [name])

    def test_unwatched_cpus_threads_and_delays_give_snapshot_evidence(self):
        for option, made, listed, names in (
                ("-p", Recording(), True, ["first", "first", "second"]),
                ("-C", Recording(cpus=1), True, ["first?", "first?", "second?"]),
                ("-t", Recording(0), True, ["first?", "first?", "second?"]),
                ("--no-inherit", Recording(ENABLE_ON_EXEC), False, ["first", "first?", "second?"]),
                ("-D", Recording(INHERIT | ENABLE_ON_EXEC), False, ["first", "first", "second"]),
                ("-p -D", Recording(INHERIT | ENABLE_ON_EXEC), True, ["first?", "first?", "second"])):
            made.map(self.first, listed=listed)
            made.sample(self.address)
            made.start_thread()
            made.sample(self.address)
            made.map(self.second)
            made.sample(self.address)
            self.assertEqual(self.names(made), names, option)

    def test_a_loss_can_be_older_than_its_report(self):
        for kind, body, listed in (2, struct.pack("<QQ", 1, 5), False), (13, struct.pack("<Q", 5), True):
            made = self.run_both(Recording())
            made.change(kind, body, 0, listed=listed)
            self.assertEqual(self.names(made), ["first?", "second?"])

    def test_the_tasks_of_other_pid_namespaces_are_not_one_process(self):
        self.assertEqual(self.names(self.run_both(Recording(), pid=0)), ["(no-process)"] * 2)


class WithCapture(TwoLibraries):
    def test_a_pid_ends_with_its_process(self):
        made = Recording()
        for _ in range(2):
            made.sample(self.address)
        self.assertEqual(self.names(made, "--with", self.capture(self.first, SECOND + 1500)), ["first", "(no-process)"])

        trace = made_trace("<", 8, user_address=self.address)
        self.assertEqual(self.names(trace, "--with", self.capture(self.first, SECOND + 52000)),
                         ["first"] * 10 + ["(no-process)"] * 90)

    def test_another_file_at_the_address_means_another_process(self):
        made = Recording()
        made.map(self.second)
        made.sample(self.address)
        self.assertEqual(self.names(made, "--with", self.capture(self.first)), ["second"])
        made.change(2, struct.pack("<QQ", 1, 5), 0)
        self.assertEqual(self.names(made, "--with", self.capture(self.first)), ["second?"])

    def test_it_has_the_change_that_the_recording_did_not_watch(self):
        for listed, mapped_ns in (True, SECOND // 2), (False, SECOND + 1500):
            made = Recording(cpus=1)
            made.map(self.second, listed=listed)
            made.sample(self.address)
            self.assertEqual(self.names(made, "--with", self.capture(self.first, mapped_ns=mapped_ns)), ["first"])

    def test_inputs_with_one_pid_path_and_time_keep_their_own_names(self):
        old, new = (self.capture(library, name=library.stem, sampled=True) for library in (self.first, self.second))
        self.assertEqual(sorted(self.symvault("report", old, new, "--format", "folded").lines),
                         ["app;first 1", "app;second 1"])
        self.assertEqual(sorted(self.symvault("report", new, "--base", old, "--format", "folded").lines),
                         ["first 1 0", "second 0 1"])


class Advice(TwoLibraries):
    def test_it_fits_what_has_snapshot_evidence(self):
        program, jit = Recording(), cf.MadeCapture(SECOND)
        program.load_program(b"one")
        program.sample(BPF)
        jit.object(1, 7, "/tmp/perf-7.map", file=f"{BASE:x} 10 compiled\n".encode())
        jit.map(cf.MAP, SECOND, PID, BASE, SIZE, 0)
        jit.map(cf.JIT_MAP, SECOND, PID, 0, 2**64 - 1, 1)
        jit.sample(SECOND + 1, PID, [(BASE, 0)])
        jit.flush(2 * SECOND)
        for data, words in ((program, "modules and BPF"), (self.run_both(Recording(cpus=1)), "--with"),
                            (cf.pack_archive(jit.members), "jitdump")):
            self.assertRegex(self.report(data).stderr, f"snapshot evidence.*{words}")
