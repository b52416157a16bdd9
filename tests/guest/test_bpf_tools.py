"""Stacks that bpftrace, bpftool and the profiler example give, and the file table under upgrades. See bpf_tools.sh."""

import itertools
import re
from pathlib import Path

from tests.guest.churn import Truth, churn_program
from tests.support import PROGRAMS, ROOT, Tally, build_id, debian, needs_tools, spinner
from tests.support.guest import ALL_KERNELS, GuestCase, Scenario, has_debug_files, on_kernels, only_where

# These are too long for a stack map, which gets addresses in their place.
IDS = {"a": "a1" * 32, "b": "b2" * 32}


def runs_bpftrace(kernel):
    """With its compiler, it would triple what the arm64 guests download."""
    return "arm64" not in kernel


def function(frame):
    return frame["frames"][-1]["function"] if frame["frames"] else None


def stacks_of(frames):
    """The lines of `resolve --bpf-stacks`, in the form of `report`'s samples."""
    stacks = [list(stack) for _, stack in itertools.groupby(frames, lambda frame: frame["stack"])]
    return [{**stack[0], "stack": stack} for stack in stacks]


@on_kernels("6.1", soak=ALL_KERNELS)
@needs_tools("clang", "bpftool", "bpftrace")
class BpfTools(GuestCase):
    @classmethod
    def subject(cls, name):
        return cls.target().compile("identity_subject.c", flags=[
            "-O1", "-g", "-fno-omit-frame-pointer", "-no-pie", "-Wl,-z,now,-z,separate-code", f"-Dinner=inner_{name}",
            f"-Wl,--build-id=0x{IDS[name]}"])

    @classmethod
    def scenario(cls):
        target = cls.target()
        cls.command("clang", "-target", "bpf", "-O2", "-g", "-I/usr/include/x86_64-linux-gnu", "-c",
                    PROGRAMS / "switch_counts.bpf.c", "-o", "switch_counts.o")
        files = {f"/subjects/{name}": cls.subject(name) for name in IDS}
        files["/switch_counts.o"] = cls.tmp / "switch_counts.o"
        for name in ("first", "second"):
            files[f"/code/{name}"] = target.compile("kernel_calls.c", flags=[
                "-O1", "-g", "-fno-omit-frame-pointer", "-no-pie", f"-Douter={name}_outer"])
        library = (target.build / "libsymvault.so").resolve()
        keys = target.compile("file_keys.c", flags=[f"-I{ROOT}/include", f"-Wl,-rpath,{library.parent}",
                                                    "-Wl,--allow-shlib-undefined"], libs=[library, "-lbpf"])
        programs = [keys, target.compile("with_bpf.c", libs=["-lbpf"]), "bpftool",
                    *(target.build / "examples" / name for name in ("mapped_binaries", "profiler"))]
        steps = ["upgrades", "late_key", "profile_across_exec", "switches"]
        if runs_bpftrace(cls.kernel):
            steps.append("bpftrace_profile")
            programs += ["bpftrace", churn_program()]
            files.update({f"/code/{name}": spinner.program(name, "-static") for name in ("alpha", "bravo")})
        return Scenario(Path(__file__).with_name("bpf_tools.sh").read_text() + "\n".join(steps) + "\n", files=files,
                        programs=programs, filesystems=["ext4", "tmpfs"], timeout=800)

    def resolve(self, dump, *options):
        return self.symvault("resolve", "--bpf-stacks", dump, "--format", "jsonl", *options, cwd=self.guest.out).json

    def test_a_running_program_keeps_its_id_through_an_upgrade(self):
        self.assertEqual(build_id(self.subject("a")), IDS["a"])
        rows = [line.split()[2:] for line in self.guest.step("upgraded").lines]
        self.assertEqual({row[2]: row[:2] for row in rows if row[0] in IDS.values() or row[0] == "-"},
                         {name: [IDS["a"], "bpf"] for name in ("renamed", "deleted", "chmodded")})

    def test_a_rewritten_file_does_not_keep_its_id(self):
        self.assertEqual(self.subject("a").stat().st_size, self.subject("b").stat().st_size)
        self.assertEqual(self.guest.step("rewritten").lines, ["b2"])

    def test_a_key_from_before_an_eviction_and_a_write_never_gives_the_new_id(self):
        old, new = ((self.guest.out / f"{name}.key").read_bytes() for name in ("old", "new"))
        self.assertEqual(old[:-4], new[:-4], "only the revision was to show the write")
        self.assertEqual(self.guest.step("old-key").lines + self.guest.step("new-key").lines, ["-", "b2"])

    def test_the_profiler_gives_each_program_of_a_process_its_own_names(self):
        counts = {"inner_a": 0, "inner_b": 0}
        for stack, count in (line.rsplit(" ", 1) for line in self.guest.step("exec").lines):
            counts[stack.split(";")[-1]] = counts.get(stack.split(";")[-1], 0) + int(count)
        self.assertGreater(min(counts["inner_a"], counts["inner_b"]), 20, counts)

    def test_a_live_process_does_not_name_the_stacks_of_its_earlier_program(self):
        result = self.guest.step("live")
        reasons = {frame.get("reason") for frame in result.json if "address" in frame}
        self.assertEqual(reasons - {"unmapped"}, {"unverified"})
        self.assertIn("--force", result.stderr)

    def test_counts_give_stacks_their_processes(self):
        self.guest.step("switches")
        outer_of = {int(self.guest.text(f"{name}.pid")): f"{name}_outer" for name in ("first", "second")}
        for dump in ("switches--json", "switches--debug"):
            callers = Tally()
            for sample in stacks_of(self.resolve(dump, "--with", "switches.symv")):
                names = [function(frame) or "" for frame in sample["stack"]]
                if any("nanosleep" in name for name in names):
                    # A frame pointer walk gets no further than libc, unless that leaves the register alone.
                    self.assertIn("libc", next(f for f in sample["stack"] if int(f["address"], 16) < 2**63)["object"])
                    outer = next((name for name in names if name.endswith("_outer")), None)
                    callers.add(outer, outer_of[sample["pid"]])
            self.assert_tally(callers, at_least=10)

    @only_where(has_debug_files)
    def test_the_first_frame_at_a_tracepoint_is_a_return_address(self):
        vmlinux = debian.vmlinux(self.kernel)
        first, *_ = self.resolve("switches--json", "--with", "switches.symv", "--vmlinux", vmlinux)
        symbols = self.command("nm", vmlinux).stdout
        call = int(re.search(rf"(\w+) \w {first['symbol']}\n", symbols)[1], 16) + first["symbol_offset"] - 1
        theirs = self.command("llvm-symbolizer-19", "-e", vmlinux, hex(call)).lines
        self.assertRegex(theirs[0], "trace_sched_switch|__traceiter_sched_switch")
        self.assertEqual([(frame["function"], frame["line"]) for frame in first["frames"]],
                         [(name, int(place.split(":")[1])) for name, place in zip(theirs[::2], theirs[1::2])])
        for printed in (f"{first['symbol']}+{first['symbol_offset']}", first["address"]):
            noted = self.symvault("log", "--with", self.guest.out / "switches.symv", "--vmlinux", vmlinux,
                                  input=f"@[\n    {printed}\n]: 1\n").lines[1]
            self.assertEqual(re.findall(r" at \S+:(\d+)", noted), [place.split(":")[1] for place in theirs[1::2]])

    @only_where(runs_bpftrace)
    def test_a_profile_by_bpftrace_is_named_after_its_code_has_gone(self):
        self.guest.step("bpftrace")
        samples = stacks_of(self.resolve("profile.json", "--with", "bpftrace.symv", "--bpf-key", "pid,nsecs"))
        processes = spinner.Names(self.guest.json("spinners.log"), samples)
        self.assert_tally(processes, at_least=50)
        self.assertEqual(processes.sampled(), {"alpha", "bravo"})
        programs = Tally()
        for frame, _, truth in Truth(self.kernel, self.guest.json("programs.truth")).frames(samples):
            programs.add(frame.get("symbol"), truth["symbol"])
        self.assert_tally(programs, at_least=50)

    @only_where(runs_bpftrace)
    def test_log_repairs_the_names_that_bpftrace_gives_to_programs_that_went(self):
        truth = Truth(self.kernel, self.guest.json("programs.truth"))
        [profile] = [message["data"]["@"] for message in self.guest.json("profile.json") if message["type"] == "map"]
        true_names = {}
        for key in profile:
            leaf = re.match(r"\d+,(\d+),[^,]*,\n\t(\w+) (\S+\+\d+)", key)
            if leaf and (program := truth.at(int(leaf[2], 16), int(leaf[1]))):
                true_names.setdefault(leaf[3], set()).add(program["symbol"])
        text = "".join(f"@[\n    {printed}\n]: 1\n" for printed in true_names)
        lines = self.symvault("log", "--with", self.guest.out / "bpftrace.symv", input=text).lines[1::3]
        names = Tally()
        for line, symbols in zip(lines, true_names.values()):
            self.assertIn("  # false name; ", line)
            # The text has no times, so an address that several programs held has no name.
            repaired = re.search(r"it is (\w+)", line)
            names.add(repaired and repaired[1], *(symbols if len(symbols) == 1 else ()))
        self.assert_tally(names, right=0.01, at_least=10)
