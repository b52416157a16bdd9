"""`record -e` and `-c`, the processes that `-p` takes, and the CPU time that a recording adds up to."""

import os
import re
import signal
from collections import Counter

from tests.support import SYMVAULT, compile_program, needs_root, needs_tools, spinner
from tests.support.recording import RecordingCase
from tests.support.servers import NOBODY
from tests.support.waits import functions

PMUS = {
    "cpu": {
        "type": "4",
        "format/event": "config:0-7,32-35", "format/umask": "config:8-15", "format/edge": "config:18",
        "format/inv": "config:23", "format/cmask": "config:24-31", "format/ldlat": "config1:0-15",
        "events/mem-loads": "event=0xcd,umask=0x1,ldlat=3", "events/slots": "event=0x00,umask=0x4",
    },
    "fabric": {"type": "4242", "format/port": "config2:4-7", "format/event": "config:0-15",
               "events/hops": "event=0x11"},
}
ENCODED = """
    cycles cpu-cycles:u instructions:k cache-misses:u branch-misses:pp ref-cycles stalled-cycles-frontend branches:uk
    L1-dcache-load-misses LLC-stores dTLB-load-misses:u iTLB-loads node-prefetches r1c2 r5300c0:u
    cpu/event=0x3c/ cpu/event=0x1d0,umask=0x81/u cpu/event=0xc0,edge,inv,cmask=2/k cpu/config=0x1234,config1=7/
    cpu/mem-loads/ cpu/mem-loads,ldlat=31/ cpu/event=60,period=5000/ slots fabric/hops,port=9/
    page-faults minor-faults:u cs task-clock
""".split()
COMPARED = ["type", "config", "config1", "config2", "sample_period", "freq", "exclude_user", "exclude_kernel",
            "precise_ip"]


class Sampling(RecordingCase):
    def counts(self, *options, user=()):
        """The events that each function's samples stand for."""
        self.tmp.chmod(0o777)
        self.put(SYMVAULT, "symvault")
        self.put(compile_program("counted_events.c"), "counted")
        self.command(*user, "./symvault", "record", *options, "--", "./counted")
        counts = Counter()
        for sample in self.samples():
            if "main" in functions(sample):
                counts.update({(sample["event"], name): sample["period"] for name in functions(sample)})
        return counts

    def test_every_nth_event_without_privilege(self):
        counts = self.counts("-e", "page-faults", "-c", 10, user=NOBODY * (os.geteuid() == 0))
        self.assertAlmostEqual(counts["page-faults", "touch_few"], 1000, delta=30)
        self.assertAlmostEqual(counts["page-faults", "touch_many"], 3000, delta=30)

    @needs_root
    def test_several_events_each_with_stacks(self):
        counts = self.counts("-e", "syscalls:sys_enter_getppid,minor-faults:u", "-e", "cpu-clock/freq=99/", "-c", 1)
        self.assertEqual(counts["syscalls:sys_enter_getppid", "ask_for_parent"], 100)
        self.assertAlmostEqual(counts["minor-faults:u", "touch_few"], 1000, delta=3)

    def test_mistakes_stop_it_before_the_command_starts(self):
        self.tmp.chmod(0o777)
        self.put(SYMVAULT, "symvault")
        for event, *words in [("page-fault", "did you mean page-faults"), ("cycles:z", "modifiers"),
                              ("cs,cs", "twice"), ("off-cpu", "--off-cpu"), ("cpu/event=1", "slash"),
                              ("sched:sched_switch", "run as root"), ("", "needs the name")]:
            with self.subTest(event):
                done = self.command(*NOBODY * (os.geteuid() == 0), "./symvault", "record", "-e", event, "--",
                                    "touch", "started", status=None)
                self.assertIn(done.status, (2, 125))
                self.assert_error(done, *words)
                self.assertEqual(os.listdir(self.tmp), ["symvault"])


@needs_root
@needs_tools("perf", "strace")
class Encoding(RecordingCase):
    """No counter need exist: what matters is what each tool first asks the kernel for."""

    def setUp(self):
        for pmu, files in PMUS.items():
            for name, text in files.items():
                path = self.tmp / "sys/bus/event_source/devices" / pmu / name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text + "\n")
        (self.tmp / "sys/devices").symlink_to("/sys/devices")
        self.variables = {"SYSFS_PATH": self.tmp / "sys", "ASAN_OPTIONS": "detect_leaks=0"}  # it cannot under ptrace

    def asked_by_perf(self, event):
        log = self.command("perf", "record", "-vv", "-o", "perf.data", "-N", "-B", "--no-bpf-event", "-c", 1000, "-e",
                           event, "--", "true",
                           env=self.variables, status=None).stderr
        attr = next(text for text in log.split("perf_event_attr:\n")[1:] if "sample_period" in text.split("---")[0])
        fields = {re.findall(r"\w+", name)[-1].replace("sample_freq", "sample_period"): int(value, 0)
                  for name, value in re.findall(r"(?m)^  (\{.*\}|\w+) +(0x\w+|\d+)\b", attr.split("---")[0])}
        return {name: fields.get(name, 0) for name in COMPARED}

    def asked_by_us(self, event):
        self.command("strace", "-o", "calls", "-v", "-X", "raw", "-e", "trace=perf_event_open", "-e",
                     "inject=perf_event_open:error=ENOENT", SYMVAULT, "record", "--thin", "-c", 1000, "-e", event, "--",
                     "true", env=self.variables, status=125)
        call = next(line for line in (self.tmp / "calls").read_text().splitlines()
                    if re.search(r"sample_period=[1-9]", line))
        # strace spells a cache event's number as its three parts.
        fields = {name: sum(int(number, 0) << int(shift or 0)
                            for number, shift in re.findall(r"(\w+)(?:<<(\d+))?", value))
                  for name, value in re.findall(r"(\w+)=(\d[\w<|]*)", call)}
        return {name: fields.get(name, 0) for name in COMPARED}

    def test_events_are_encoded_as_by_perf(self):
        for event in ENCODED:
            with self.subTest(event):
                self.assertEqual(self.asked_by_us(event), self.asked_by_perf(event))
        # perf 6.1 adds the bits of such a term to the event's own.
        self.assertEqual(self.asked_by_us("cpu/mem-loads,ldlat=4/")["config1"], 4)

    def test_mistakes_in_terms_name_what_there_is(self):
        for event, word in [("cpu/evnt=1/", "cmask, edge, event"), ("cpu/umask=0x100/", "8 bits"),
                            ("mem-load", "mem-loads")]:
            self.assert_error(self.record("-e", event, "--", "true", env=self.variables, status=2), word)


class Descendants(RecordingCase):
    def sampled_pids(self, *options):
        """Records a shell that has a busy child and a busy grandchild, from inside that shell."""
        spin = "sh -c 'echo $$; while :; do :; done'"
        script = f'{spin} & ({spin} & wait) & read line; "$@" -p $$ & echo $!; wait $!; echo $?; read line'
        shell = self.start("sh", "-c", script, "sh", SYMVAULT, "record", "--thin", "--duration", 0.5, *options,
                           bufsize=0)
        busy = {int(shell.stdout.readline()) for _ in range(2)}
        self.send_line(shell)
        recorder, status = (int(shell.stdout.readline()) for _ in range(2))
        os.killpg(shell.pid, signal.SIGKILL)
        pids = {line["pid"] for line in self.symvault("report", "--format", "jsonl").json}
        self.assertEqual(status, 0)
        self.assertNotIn(recorder, pids)
        return pids - {shell.pid}, busy

    def test_those_that_already_run_are_taken_but_not_the_recorder(self):
        pids, busy = self.sampled_pids()
        self.assertEqual(pids, busy)

    def test_no_inherit_takes_none(self):
        self.assertEqual(self.sampled_pids("--no-inherit")[0], set())

    def test_no_inherit_with_a_command(self):
        script = f"echo $$; {spinner.program('alpha')} spin 100 >/dev/null; true"
        shell = int(self.record("--thin", "--no-inherit", "--", "sh", "-c", script).stdout)
        self.assertLessEqual({sample["pid"] for sample in self.samples()}, {shell})


# Prints the CPU time of a command and of itself, as wait4 and the kernel's own clock give them.
TIMER = ("import os, sys, time; pid = os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]); used = os.wait4(pid, 0)[2];"
         "print(used.ru_utime + used.ru_stime + time.process_time())")


@needs_tools("make")
class Totals(RecordingCase):
    def check_total(self, *command, user=()):
        self.tmp.chmod(0o777)
        self.put(SYMVAULT, "symvault")
        real = float(self.command(*user, "./symvault", "record", "--thin", "--", "/usr/bin/python3", "-S", "-c", TIMER,
                                  *command).stdout)
        lines = self.symvault("report", "--format", "jsonl").json
        self.assertAlmostEqual(sum(line["period"] for line in lines) / 1e9 / real, 1, delta=0.03)
        return lines

    def test_make_of_many_small_files_adds_up_to_what_wait4_gives(self):
        for number in range(50):
            (self.tmp / f"{number}.c").write_text(f"int f{number}(int x) {{ return x * {number}; }}\n")
        for user in [[], NOBODY][:1 + (os.geteuid() == 0)]:
            with self.subTest(user):
                self.check_total("make", "-sB", "-j4", *(f"{number}.o" for number in range(50)), user=user)

    def test_time_without_samples_is_under_its_threads_name(self):
        lines = self.check_total("sh", "-c", "for i in $(seq 1500); do /bin/true; done")
        self.assertIn("true", {line["comm"] for line in lines if line.get("unsampled")})
        self.assertIn("[unsampled]", self.symvault("report").stdout)
