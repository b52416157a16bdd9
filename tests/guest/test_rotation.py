"""A rotating recording under process and BPF churn. With --soak it lasts SYMVAULT_SOAK_SECONDS; default 600."""

import os
from bisect import bisect

from tests.guest.churn import Truth, churn_program
from tests.support import SOAK, Tally, spinner
from tests.support.guest import GuestCase, Scenario, each_kernel

SECONDS = int(os.environ.get("SYMVAULT_SOAK_SECONDS", "600")) if SOAK else 12
PERIOD = max(3, SECONDS // 40)
LEAST_SAMPLES = 30 if SOAK else 10
SECOND_NS = 10**9

SCRIPT = f"""
    symvault record -a -F 99 --rotate {PERIOD} -o series.symv 2>summary &
    recorder=$!
    until [ -e series.000002.symv ]; do sleep 0.2; done
    kernel_churn bpf --run --life 250 --count 1000000 >bpf.log &
    churn=$!
    until [ -e /tmp/stop ]; do
        for name in alpha bravo; do
            cp /code/$name /mnt/ext4/app
            /mnt/ext4/app spin 40
            rm /mnt/ext4/app
        done
    done >processes.log &
    processes=$!
    end=$(($(date +%s) + {SECONDS}))
    while [ $(date +%s) -lt $end ]; do
        echo $(grep RssAnon /proc/$recorder/status) $(ls /proc/$recorder/fd | wc -l) $(ls /proc/$recorder/task | wc -l)
        sleep 1
    done >usage.log
    touch /tmp/stop
    kill $churn
    wait $churn $processes
    kill $recorder
    wait $recorder
"""


@each_kernel
class Rotation(GuestCase):
    @classmethod
    def scenario(cls):
        files = {f"/code/{name}": spinner.program(name, "-static") for name in ("alpha", "bravo")}
        return Scenario(SCRIPT, programs=[churn_program()], files=files, filesystems=["ext4"], memory_mb=2048,
                        timeout=SECONDS + 300)

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.captures = sorted(cls.guest.out.glob("series.*.symv"))
        cls.parts = [cls.symvault("report", capture, "--format", "jsonl", "--no-inlines").json
                     for capture in cls.captures]
        cls.samples = [sample for part in cls.parts for sample in part]
        boundaries = [spinner.nanoseconds(part[0]) for part in cls.parts[1:] if part]
        cls.near_boundaries = [sample for sample in cls.samples
                               if bisect(boundaries, spinner.nanoseconds(sample) - SECOND_NS // 2) !=
                               bisect(boundaries, spinner.nanoseconds(sample) + SECOND_NS // 2)]

    def test_nothing_is_lost_and_no_sample_is_in_two_captures(self):
        self.assertGreaterEqual(len(self.captures), SECONDS // PERIOD // 2)
        self.assertNotIn(" lost", self.guest.text("summary"))
        # An emulated CPU can stall while it writes a sample, so the order is strict only for each CPU.
        for cpu in {sample["cpu"] for sample in self.samples}:
            times = [spinner.nanoseconds(sample) for sample in self.samples if sample["cpu"] == cpu]
            self.assertEqual([pair for pair in zip(times, times[1:]) if pair[0] >= pair[1]], [])

    def test_every_process_is_in_a_capture(self):
        seen = {int(line.split()[0]) for capture in self.captures
                for line in self.symvault("maps", "--with", capture).lines if "/mnt/ext4/app" in line}
        self.assertEqual(seen, {entry["pid"] for entry in self.guest.json("processes.log")})

    def test_processes_are_named(self):
        for samples in (self.samples, self.near_boundaries):
            self.assert_tally(spinner.Names(self.guest.json("processes.log"), samples), at_least=LEAST_SAMPLES)

    def test_bpf_programs_are_named(self):
        truth = Truth(self.kernel, self.guest.json("bpf.log"))
        for samples in (self.samples, self.near_boundaries):
            tally = Tally()
            for frame, _, function in truth.frames(samples):
                tally.add(frame.get("symbol"), *function["symbols"])
            self.assert_tally(tally, right=0.95, at_least=LEAST_SAMPLES)

    def test_memory_descriptors_and_threads_stay_flat(self):
        rows = [line.split() for line in self.guest.text("usage.log").splitlines()]
        third = len(rows) // 3
        # Two captures are open around each boundary, so the quiet times between boundaries are compared.
        for label, column, slack in (("kB", 1, 8192), ("descriptors", 3, 12), ("threads", 4, 10)):
            early, late = (min(int(row[column]) for row in part) for part in (rows[:third], rows[-third:]))
            self.assertLessEqual(late, early + slack, label)
