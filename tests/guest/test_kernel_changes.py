"""A kernel that changes while it is recorded, judged by the log of the program that changes it."""

import re
from collections import Counter
from pathlib import Path

from tests.guest.churn import HASH_MODULES, MODULES, Truth, churn_program, nanoseconds
from tests.support import SOAK, Tally, needs_tools
from tests.support.guest import ALL_KERNELS, GuestCase, Scenario, on_kernels

COUNTS = {"snapshots": 50, "recordings": 3, "traces": 10, "module_loads": 12} if SOAK else \
         {"snapshots": 2, "recordings": 1, "traces": 1, "module_loads": 3}


def script(*steps):
    settings = "".join(f"{name}={count}\n" for name, count in COUNTS.items())
    return settings + Path(__file__).with_name("kernel_changes.sh").read_text() + "\n".join(steps) + "\n"


def seconds(time_ns):
    return f"{time_ns // 10**9}.{time_ns % 10**9:09}"


def bpf_line(function):
    return f"{function['start']:016x} t {function['symbol']}\t[bpf]"


class ChangingKernel(GuestCase):
    def truth(self, name):
        return Truth(self.kernel, self.guest.json(f"{name}.truth"))

    def report(self, *arguments):
        return self.symvault("report", "--format", "jsonl", *arguments, cwd=self.guest.out).json

    def resolve(self, capture, address, time_ns):
        return self.symvault("resolve", "--with", capture, "--time", seconds(time_ns), "--format", "jsonl",
                             hex(address), cwd=self.guest.out).json[0]

    def table(self, capture, *options):
        return self.symvault("kallsyms", "--with", capture, *options, cwd=self.guest.out).lines

    def tally_names(self, frames):
        """A Tally for BPF code and one for modules. A name comes with its object, and is never a mere snapshot."""
        programs, modules = Tally(), Tally()
        for frame, _, function in frames:
            got = (frame.get("object"), frame["symbol"], frame["evidence"]) if "symbol" in frame else None
            accepted = [(function["object"], symbol, evidence)
                        for symbol in function["symbols"] for evidence in ("captured", "build-id")]
            (programs if function["object"] == "[bpf]" else modules).add(got, *accepted)
        return programs, modules

    def tally_lines(self, frames):
        lines = Tally()
        for frame, address, function in frames:
            if function["object"] == "[bpf]":
                place = (frame["frames"] or [{}])[0]
                # A return address belongs to the instruction before it.
                accepted = [(function["function"], function["file"],
                             max((line for start, line in function["lines"] if start <= at), default=None))
                            for at in (address, address - 1)]
                lines.add((place["function"], place["file"], place["line"]) if "line" in place else None, *accepted)
        return lines

    def assert_addresses_are_reused(self, truth):
        for is_bpf in (True, False):
            functions = [function for function in truth.functions if (function["object"] == "[bpf]") == is_bpf]
            self.assertTrue(any(0 <= a["start"] - b["start"] < b["size"] and a["symbols"] != b["symbols"]
                                for a in functions for b in functions))

    def assert_named(self, name, samples, by_job=False):
        truth = self.truth(name)
        self.assert_addresses_are_reused(truth)
        frames = list(truth.frames(samples, by_job))
        for tally in (*self.tally_names(frames), self.tally_lines(frames)):
            self.assert_tally(tally, right=0.85, at_least=20)


@on_kernels("newest", "6.1-arm64", soak=ALL_KERNELS)
@needs_tools("perf", "objdump")
class Timeline(ChangingKernel):
    @classmethod
    def scenario(cls):
        return Scenario(script("outside_loads", "beside_perf", "lost_events", "returning_cpu"),
                        programs=[churn_program(cls.target()), "perf"], modules=MODULES, timeout=3600 if SOAK else 300)

    def test_code_that_an_unrecorded_process_loads_is_named_with_its_lines(self):
        self.guest.step("outside")
        self.assert_named("outside", self.report("outside.symv"))

    def test_the_table_is_as_it_was(self):
        truth = self.truth("outside")
        for module in [entry for entry in truth.entries if entry["kind"] == "module"][:3]:
            running = next(entry["from"] for entry in truth.entries if entry["from"] > module["from"]
                           and entry.get("module") == module["name"])
            table = self.table("outside.symv", "--time", seconds(running))
            self.assertEqual({name for name in HASH_MODULES if any(line.endswith(f"[{name}]") for line in table)},
                             {module["name"]})
            self.assertLessEqual(set(self.guest.text("modules.lines").splitlines()), set(table))
        programs = [function for function in truth.functions if function["object"] == "[bpf]"]
        table = self.table("outside.symv", "--time", seconds(programs[3]["from"]))
        self.assertEqual({line for line in table if line.endswith("[bpf]")}, set(map(bpf_line, programs[2:4])))
        too_early = self.symvault("kallsyms", "--with", self.guest.out / "outside.symv", "--time", "0.5", status=1)
        self.assert_error(too_early, "outside the capture")

    def test_a_cut_capture_says_what_its_table_lacks(self):
        whole = (self.guest.out / "outside.symv").read_bytes()
        (self.tmp / "cut.symv").write_bytes(whole[:len(whole) // 2])  # most of it is the core kernel's table
        result = self.symvault("kallsyms", "--with", "cut.symv", status=None)
        self.assertIn(result.status, (1, 3))
        self.assertRegex(result.stderr, "core kernel's symbols are not in|holds no kernel symbols")

    def test_a_capture_beside_perf_names_what_perf_missed(self):
        self.guest.step("perf")
        samples = self.report("perf.data", "--with", "perf.symv")
        self.assert_named("perf", samples, by_job=True)
        by_perf = self.command("perf", "script", "-f", "-G", "-F", "pid,time", "-i", self.guest.out / "perf.data")
        self.assertEqual(len(by_perf.lines), len(samples))

    def test_lost_events_give_no_name_until_the_rescan(self):
        self.guest.step("lost")
        truth = self.truth("lost")
        flood = [function for function in truth.functions if "flood" in function["symbols"][0]]
        names = Tally()
        for function in flood[::len(flood) // 20]:
            answer = self.resolve("lost.symv", function["start"], function["from"])
            names.add(answer.get("symbol"), function["symbol"])
        self.assert_tally(names, right=0.2)
        self.assertEqual(self.resolve("lost.symv", flood[-1]["start"], flood[-1]["from"])["reason"], "events-lost")
        last = truth.functions[-1]
        for function in (truth.functions[0], next(f for f in truth.functions if f["object"] == "[md4]"), last):
            self.assertIn(self.resolve("lost.symv", function["start"], last["from"]).get("symbol"), function["symbols"])
        self.symvault("check", self.guest.out / "lost.symv", status=3)

    def test_a_cpu_that_was_offline_is_heard_again(self):
        self.guest.step("hotplug")
        names = Tally()
        for function in self.truth("hotplug").functions:
            answer = self.resolve("hotplug.symv", function["start"], function["from"])
            names.add(answer.get("symbol"), function["symbol"])
            self.assertIn(answer.get("reason"), (None, "events-lost"))
        self.assert_tally(names, right=0.2)

    def test_programs_that_kallsyms_hides_come_from_the_list(self):
        self.guest.step("hidden")
        self.assertEqual({line for line in self.guest.text("hidden.tail").splitlines() if line.endswith("[bpf]")},
                         set(map(bpf_line, self.truth("lost").functions[:2])))

    def test_tracefs_is_reached_without_a_visible_mount(self):
        self.assertEqual(self.guest.text("mounts.during"), self.guest.text("mounts.before"))
        self.assertNotIn("not followed", self.guest.step("lost").stderr)


@on_kernels("6.1", soak=ALL_KERNELS)
@needs_tools("perf", "objdump")
class PassingCode(ChangingKernel):
    @classmethod
    def scenario(cls):
        return Scenario(script("short_lives", "stubs_and_init", "begin_fast_churn", "frozen_perf", "stop_churn"),
                        programs=[churn_program(cls.target()), "perf"], modules=[*MODULES, "raid6_pq"], timeout=800,
                        kernel_arguments="mitigations=off init_on_alloc=0")

    def test_short_lives_never_get_a_wrong_name(self):
        self.guest.step("short")
        frames = list(self.truth("short").frames(self.report("short.symv")))
        programs, modules = self.tally_names(frames)
        self.assert_tally(programs, right=0.95, at_least=20)
        # A module that is gone before kallsyms can be read has no names, and a program that is gone has no lines.
        self.assert_tally(modules, right=0.5, at_least=20)
        self.assert_tally(self.tally_lines(frames), right=0.25, at_least=20)
        self.assertLessEqual({frame["reason"] for frame, _, _ in frames if "symbol" not in frame},
                             {"no-object", "events-lost"})

    def test_a_trampoline_is_named_and_leaves_its_programs_theirs(self):
        self.guest.step("stubs")
        truth = self.truth("stubs")
        samples = self.report("stubs.symv")
        self.assert_tally(self.tally_names(truth.frames(samples))[0], right=0.95, at_least=5)
        traced = next(entry["btf_id"] for entry in truth.entries if entry["kind"] == "trampoline")
        callers = Tally()
        for sample in samples:
            for frame, caller in zip(sample["stack"], sample["stack"][1:]):
                if "traced_outer" in frame.get("symbol", "") and frame["symbol_offset"] > 32:
                    number = re.match(r"bpf_trampoline_(\d+)", caller.get("symbol", ""))
                    callers.add(int(number[1]) & 0x7fffffff if number else caller.get("symbol"), traced)
        self.assert_tally(callers, right=0.95, at_least=3)

    def test_init_code_is_named_only_while_it_runs(self):
        truth = self.truth("stubs")
        frames = truth.frames(self.report("stubs.symv"))
        in_init = [found for found in frames if found[2].get("section") == ".init.text"]
        self.assert_tally(self.tally_names(in_init)[1], right=0.5, at_least=5)
        after = self.resolve("stubs.symv", in_init[0][1], nanoseconds(self.guest.text("stubs.during").strip()))
        self.assertNotEqual(after.get("object"), "[raid6_pq]")

    def test_ftrace_trampolines_and_kprobe_pages_come_and_go(self):
        lines = self.guest.text("stubs.lines").splitlines()
        self.assertLessEqual({"ftrace_trampoline", "kprobe_insn_page"}, {line.split()[2] for line in lines})
        during = nanoseconds(self.guest.text("stubs.during").strip())
        self.assertLessEqual(set(lines), set(self.table("stubs.symv", "--time", seconds(during))))
        for line in lines:
            self.assertEqual(self.resolve("stubs.symv", int(line[:16], 16) + 8, during).get("symbol"), line.split()[2])
        self.assertLess(sum("ftrace_trampoline\t" in line for line in self.table("stubs.symv")),
                        sum("ftrace_trampoline\t" in line for line in lines))

    def test_perf_keeps_its_copy_of_kcore_when_kallsyms_is_frozen(self):
        self.guest.step("frozen_perf")
        self.assertEqual(self.guest.text("kcore_dir.list").split(), ["kallsyms", "kcore", "modules"])


@on_kernels("6.12", soak=ALL_KERNELS)
@needs_tools("trace-cmd", "objdump")
class FastChurn(ChangingKernel):
    @classmethod
    def scenario(cls):
        return Scenario(script("begin_fast_churn", "first_trace", "side_by_side", "stop_churn"),
                        programs=[churn_program(cls.target()), "trace-cmd"],
                        modules=[*MODULES, "dummy"], timeout=3600 if SOAK else 800,
                        kernel_arguments="mitigations=off init_on_alloc=0")

    def assert_consistent(self, lines, truth):
        tail = Counter(line for line in lines if "\t" in line)
        lasting = [f for f in truth.functions if f.get("stable") or "lasting" in f["symbols"][0]]
        self.assertGreaterEqual(len(lasting), 20)
        stable = [*self.guest.text("modules.lines").splitlines(), *map(bpf_line, lasting)]
        self.assertEqual([line for line in stable if tail[line] != 1], [])
        self.assertEqual(sum(count for line, count in tail.items() if "bpf_trampoline" in line), 1)
        existed = {(function["start"], symbol) for function in truth.functions for symbol in function["symbols"]}
        names = {symbol for _, symbol in existed}
        # The thawed workload's module is in no log.
        passing = {(int(line[:16], 16), line.split()[2]) for line in tail
                   if line not in stable and not line.endswith("[dummy]")}
        self.assertLessEqual({(start, name) for start, name in passing if name in names or "bpf_prog" in name}, existed)
        for module in HASH_MODULES:
            listed = {line.split()[2] for line in tail if line.endswith(f"[{module}]")}
            resident = {symbol for function in truth.functions for symbol in function["symbols"]
                        if function["object"] == f"[{module}]" and function["section"] == ".text"}
            self.assertTrue(not listed or resident <= listed, f"{module} is given in part")

    def test_the_kernel_changes_throughout(self):
        """A crowded host slows the churn and the reader alike, so the demand is for each run, not each second."""
        entries = [entry for entry in self.truth("fast").entries if "inner" not in entry.get("symbol", "")]
        for step in ("snapshots", "recordings", *(["traces"] if SOAK else [])):
            start, end = (nanoseconds(self.guest.text(f"{step}.{edge}").strip()) for edge in ("from", "until"))
            changes = 2 * sum(start <= entry["from"] <= end for entry in entries)  # a load has its unload
            print(f"Linux {self.kernel}, {step}: {changes * 10**9 // (end - start)} changes a second")
            self.assertGreaterEqual(changes / COUNTS[step], 20)

    def test_snapshots_hold_every_stable_symbol_once(self):
        truth = self.truth("fast")
        for i in range(1, COUNTS["snapshots"] + 1):
            self.guest.step(f"snapshot{i}")
            self.assert_consistent(self.guest.text(f"snapshot{i}.tail").splitlines(), truth)

    def test_recordings_succeed_to_a_file_and_over_tcp(self):
        truth = self.truth("fast")
        for name in (f"{way}{i}" for way in ("to_file", "to_tcp") for i in range(1, COUNTS["recordings"] + 1)):
            self.guest.step(name)
            self.assert_consistent(self.table(f"{name}.symv"), truth)

    def test_stock_trace_cmd_fails_unless_kallsyms_is_frozen(self):
        self.assertIn("error in size of file", self.guest.step("unfrozen", status=None).stderr)
        for i in range(1, COUNTS["traces"] + 1):
            self.assertNotIn("error in size", self.guest.step(f"frozen{i}").stderr)
        self.assertIn("hrtimer_expire_entry", self.command("trace-cmd", "report", self.guest.out / "trace.dat").stdout)
        self.assertNotIn("kallsyms", self.guest.text("mounts.after"))

    def test_a_thawed_workload_sees_the_module_that_it_loads(self):
        self.assertIn("dummy_xmit", self.guest.text("thawed.lines"))
        self.assertEqual(self.guest.text("frozen.count"), "0\n")

    def test_a_trace_names_programs_that_were_gone_before_its_end(self):
        frames = list(self.truth("trace").frames(self.report("trace.dat", "--with", "trace.symv"), by_job=True))
        self.assert_tally(self.tally_names(frames)[0], right=0.95, at_least=5)
        self.assertRegex(self.symvault("report", "trace.dat", "--with", "trace.symv", cwd=self.guest.out).stdout,
                         r"bpf_prog_[0-9a-f]{16}_gone_inner_function_")
