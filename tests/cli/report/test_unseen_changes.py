"""Recordings that miss a change of code, have no time for it, or have two processes under one pid."""

import os
import struct

from tests.cli.report.test_trace_dat import made_trace
from tests.support import TestCase, build_id, capture_format as cf
from tests.support.made_profile import (DISABLED, ENABLE_ON_EXEC, INHERIT, RECORDS_MAPPINGS, WRITE_BACKWARD,
                                        MadeProfile, symbol_addresses)
from tests.support.perf_file import FEATURE_COMMAND_LINE, LOST, LOST_SAMPLES

PID, BASE, SIZE, SECOND = 7, 0x7f0000000000, 0x10000, 10**9
BPF = 0xffffffffc0100000


def recording(flags=INHERIT, cpus=2, timed=True):
    """From a machine of two CPUs."""
    return MadeProfile(comm=None, pid=PID, flags=flags | DISABLED | RECORDS_MAPPINGS, cpus=(cpus, 2), timed=timed)


def load(made, library, pid=PID, listed=False):
    made.map_by_inode(BASE, BASE + SIZE, 0, library, pid=pid, listed=listed)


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
        if isinstance(data, bytes):
            (self.tmp / "recording").write_bytes(data)
        else:
            data.write(self.tmp / "recording")
        return self.symvault("report", "recording", "--format", "jsonl", *options)

    def names(self, data, *options):
        """A name on snapshot evidence has a question mark."""
        leaves = [sample["stack"][0] for sample in self.report(data, *options).json]
        return [leaf["symbol"] + "?" * (leaf["evidence"] == "snapshot") if leaf["frames"] else f"({leaf['reason']})"
                for leaf in leaves]

    def run_both(self, made, pid=PID):
        for library in self.first, self.second:
            load(made, library, pid)
            made.sample([self.address], pid=pid)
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
        self.assertEqual(self.names(self.run_both(recording())), ["first", "second"])
        self.assertEqual(self.names(self.run_both(recording(timed=False))), ["(ambiguous)"] * 2)
        made = recording(timed=False)
        made.exec()
        load(made, self.first)
        for name in b"one", b"two":
            made.load_program(BPF, 0x40, name)
        made.sample([self.address])
        made.sample(kernel=[BPF])
        self.assertEqual(self.names(made), ["first", "(ambiguous)"])
        self.assertEqual(self.report(made).json[0]["comm"], "app")

    def test_without_times_a_child_can_inherit_what_stands_later_in_the_file(self):
        for timed, later, name in (True, self.second, "first"), (False, self.first, "first"), \
                                  (False, self.second, "(ambiguous)"):
            made = recording(timed=timed)
            load(made, self.first)
            made.fork(PID, PID + 1)
            made.fork(PID + 1, PID + 2)
            made.sample([self.address], pid=PID + 2)
            load(made, later)
            self.assertEqual(self.names(made), [name])

    def test_without_times_the_search_for_ancestors_ends(self):
        made = recording(timed=False)
        load(made, self.first)
        for _ in range(100):
            made.fork(PID, PID + 1)
            made.fork(PID + 1, PID)
        made.sample([self.address])
        self.assertEqual(self.names(made), ["first"])
        for child in range(PID + 2, PID + 100):
            made.fork(child - 1, child)
        made.sample([self.address], pid=child)
        self.assertEqual(self.names(made), ["first", "(ambiguous)"])

    def test_a_listing_at_the_end_does_not_name_what_it_replaced(self):
        made = recording()
        made.sample([self.address], pid=PID + 1)
        for _ in range(2):
            made.sample([self.address])
            made.sample(kernel=[BPF])
            load(made, self.second)
            made.load_program(BPF, 0x40, b"two")
        for pid in PID, PID + 1:
            load(made, self.second, pid, listed=True)
        made.load_program(BPF, 0x40, b"two", listed=True)
        self.assertEqual(self.names(made), ["second", "(no-process)", "(unmapped)", "second", "(unverified)"])

    def test_a_listing_at_the_end_shows_an_overwritten_change(self):
        for library, name in (self.first, "first?"), (self.second, "(events-lost)"):
            made = recording(INHERIT | WRITE_BACKWARD)
            load(made, self.first)
            made.sample([self.address])
            load(made, library, listed=True)
            self.assertEqual(self.names(made), [name])

    def test_unwatched_cpus_threads_and_delays_give_snapshot_evidence(self):
        for option, made, listed, names in (
                ("-p", recording(), True, ["first", "first", "second"]),
                ("-C", recording(cpus=1), True, ["first?", "first?", "second?"]),
                ("-t", recording(0), True, ["first?", "first?", "second?"]),
                ("--no-inherit", recording(ENABLE_ON_EXEC), False, ["first", "first?", "second?"]),
                ("-D", recording(INHERIT | ENABLE_ON_EXEC), False, ["first", "first", "second"]),
                ("-p -D", recording(INHERIT | ENABLE_ON_EXEC), True, ["first?", "first?", "second"])):
            load(made, self.first, listed=listed)
            made.sample([self.address])
            made.start_thread(PID + 1)
            made.sample([self.address])
            load(made, self.second)
            made.sample([self.address])
            self.assertEqual(self.names(made), names, option)

    def test_a_program_that_may_have_gone_unseen_needs_a_second_witness(self):
        made = recording()
        made.load_program(BPF, 0x40, b"bpf_prog_0123456789abcdef_stays")
        made.sample(kernel=[BPF])
        self.assertEqual(self.names(made), ["(unverified)"])
        self.assertEqual(self.report(made, "--force").json[0]["stack"][0]["evidence"], "forced")
        table = self.tmp / "kallsyms"
        for name, date, expected in (("stays", 2**31, "bpf_prog_0123456789abcdef_stays?"),
                                     ("stays", 1, "(unverified)"), ("other", 2**31, "(unverified)")):
            table.write_text(f"ffffffff81000000 T _text\nffffffff81001000 T _etext\n"
                             f"{BPF:x} t bpf_prog_0123456789abcdef_{name}\t[bpf]\n")
            os.utime(table, (date, date))
            placed = recording()
            placed.map_kernel(0xffffffff81000000, 0xffffffff81001000)
            placed.records += made.records
            self.assertEqual(self.names(placed, "--kallsyms", table), [expected])
        made.load_program(BPF, 0x40, b"bpf_prog_0123456789abcdef_stays", unload=True)
        self.assertEqual(self.names(made), ["bpf_prog_0123456789abcdef_stays"])

    def test_a_stack_soon_after_an_exec_may_be_the_old_program_s(self):
        made = recording()
        made.map(BASE, BASE + SIZE, 0, self.first, build_id(self.first))
        made.exec()
        made.map(BASE, BASE + SIZE, 0, self.second, build_id(self.second))
        made.sample([self.address], kernel=[0xffffffff81000000])
        made.sample([self.address])
        made.time += SECOND
        made.sample([self.address], kernel=[0xffffffff81000000])
        frames = [sample["stack"][-1] for sample in self.report(made).json]
        self.assertEqual([frame.get("symbol") or frame["reason"] for frame in frames], ["ambiguous", *["second"] * 2])

    def test_pauses_and_switches_give_snapshot_evidence(self):
        for option, expected in (("--control=fifo:control", ["first?", "second?"]),
                                 ("--switch-output", ["first?", "second"]), ("-g", ["first", "second"])):
            made = recording()
            words = [b"perf", b"record", option.encode(), b"--", b"app", b"--control"]
            made.features[FEATURE_COMMAND_LINE] = made.pack("I", len(words)) + b"".join(
                made.pack("I32s", 32, word) for word in words)
            load(made, self.first, listed=True)
            made.sample([self.address])
            load(made, self.second)
            made.sample([self.address])
            self.assertEqual(self.names(made), expected)

    def test_a_loss_can_be_older_than_its_report(self):
        for kind, body, listed in (LOST, struct.pack("<QQ", 1, 5), False), (LOST_SAMPLES, struct.pack("<Q", 5), True):
            made = self.run_both(recording())
            made.add(kind, body, 0, listed=listed)
            self.assertEqual(self.names(made), ["first?", "second?"])

    def test_the_tasks_of_other_pid_namespaces_are_not_one_process(self):
        self.assertEqual(self.names(self.run_both(recording(), pid=0)), ["(no-process)"] * 2)


class WithCapture(TwoLibraries):
    def test_a_pid_ends_with_its_process(self):
        made = recording()
        for _ in range(2):
            made.sample([self.address])
        self.assertEqual(self.names(made, "--with", self.capture(self.first, SECOND + 1500)), ["first", "(no-process)"])

        trace = made_trace("<", 8, user_address=self.address)
        self.assertEqual(self.names(trace, "--with", self.capture(self.first, SECOND + 52000)),
                         ["first"] * 10 + ["(no-process)"] * 90)

    def test_another_file_at_the_address_means_another_process(self):
        made = recording()
        load(made, self.second)
        made.sample([self.address])
        self.assertEqual(self.names(made, "--with", self.capture(self.first)), ["second"])
        made.lose(5)
        self.assertEqual(self.names(made, "--with", self.capture(self.first)), ["second?"])

    def test_it_has_the_change_that_the_recording_did_not_watch(self):
        for listed, mapped_ns in (True, SECOND // 2), (False, SECOND + 1500):
            made = recording(cpus=1)
            load(made, self.second, listed=listed)
            made.sample([self.address])
            self.assertEqual(self.names(made, "--with", self.capture(self.first, mapped_ns=mapped_ns)), ["first"])

    def test_a_snapshot_only_confirms_a_program_and_only_from_afterwards(self):
        made = recording()
        made.load_program(BPF, 0x40, b"bpf_prog_0123456789abcdef_ran")
        made.sample(kernel=[BPF])
        for name, time, expected in (("ran", 2 * SECOND, "bpf_prog_0123456789abcdef_ran?"),
                                     ("ran", SECOND // 2, "(unverified)"), ("other", 2 * SECOND, "(unverified)")):
            snapshot = cf.MadeCapture(time, {15: 1, 16: 1})
            snapshot.event(cf.CLOCK, time, values={4: 2, 5: time})
            snapshot.object(1, 5, f"bpf_prog_0123456789abcdef_{name}", {15: 0x40, 17: BPF})
            snapshot.map(cf.KERNEL_MAP, 0, 0, BPF, 0x40, 1, evidence=4)
            snapshot.flush(time)
            self.assertEqual(self.names(made, "--with", snapshot.write(self.tmp / "snapshot.symv")), [expected])

    def test_inputs_with_one_pid_path_and_time_keep_their_own_names(self):
        old, new = (self.capture(library, name=library.stem, sampled=True) for library in (self.first, self.second))
        self.assertEqual(sorted(self.symvault("report", old, new, "--format", "folded").lines),
                         ["app;first 1", "app;second 1"])
        self.assertEqual(sorted(self.symvault("report", new, "--base", old, "--format", "folded").lines),
                         ["first 1 0", "second 0 1"])


class Advice(TwoLibraries):
    def test_it_fits_what_has_snapshot_evidence(self):
        program, jit = recording(), cf.MadeCapture(SECOND)
        program.load_program(BPF, 0x40, b"one")
        program.sample(kernel=[BPF])
        program.lose(1)
        program.load_program(BPF, 0x40, b"one", unload=True)
        jit.object(1, 7, "/tmp/perf-7.map", file=f"{BASE:x} 10 compiled\n".encode())
        jit.map(cf.MAP, SECOND, PID, BASE, SIZE, 0)
        jit.map(cf.JIT_MAP, SECOND, PID, 0, 2**64 - 1, 1)
        jit.sample(SECOND + 1, PID, [(BASE, 0)])
        jit.flush(2 * SECOND)
        for data, words in ((program, "modules and BPF"), (self.run_both(recording(cpus=1)), "--with"),
                            (cf.pack_archive(jit.members), "jitdump")):
            self.assertRegex(self.report(data).stderr, f"snapshot evidence.*{words}")
