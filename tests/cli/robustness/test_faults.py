"""Fails an allocation or a write, for a few of them by default and for each in turn with --soak.

A run must end in the right answer or in a message that names the cause, and leave every earlier file as it was.
"""

import random
import re
import shutil
import struct

from tests.cli.small_inputs import SmallInputs, for_each_format
from tests.support import SOAK, SYMVAULT, compile_program

EARLIER = b"an earlier file\n"
CAUSE = {"memory": r"(?i)out of memory|cannot allocate memory", "disk": r"No space left on device"}
POINTS_BY_DEFAULT = 3
LASTING_STRIDE = 7


class FaultCase(SmallInputs):
    @classmethod
    def setUpClass(cls):
        # With tail calls, LeakSanitizer still knows the loader's allocations by their caller.
        cls.injector = compile_program("fault_injector.c", flags=["-O2", "-shared", "-fPIC"], name="faults.so")

    def run_with(self, command, kind, at=None, lasts=False, wrapper=()):
        """Sets `calls` to the number of calls of that kind, and `stack` to that of the failed one."""
        state = self._home / "fault"
        state.write_bytes(bytes(8))
        env = {"FAULT_FILE": state, "FAULT_KIND": kind, "FAULT_AT": at, "FAULT_LASTS": lasts or None,
               "ASAN_OPTIONS": "verify_asan_link_order=0"}
        try:
            return self.command(*wrapper, "env", f"LD_PRELOAD={self.injector}", *command, env=env, status=None)
        finally:
            [self.calls], self.stack = struct.unpack_from("<Q", state.read_bytes()), state.read_bytes()[8:]

    def each_fault(self, command, attempt, wrapper=()):
        """Calls `attempt` with a function that runs the command under one fault, and with the fault's kind."""
        problems = {}
        for kind in CAUSE:
            attempt(lambda: self.run_with(command, kind, wrapper=wrapper), None)
            self.assertTrue(self.calls or kind == "disk", "the injector is not loaded")
            faults = [(at, False) for at in range(1, self.calls + 1)]
            faults += [(at, True) for at, _ in faults[::LASTING_STRIDE if kind == "memory" else 1]]
            for at, lasts in faults if SOAK else random.Random(1).sample(faults, min(len(faults), POINTS_BY_DEFAULT)):
                try:
                    attempt(lambda: self.run_with(command, kind, at, lasts, wrapper), kind)
                except AssertionError as error:
                    problems.setdefault(self.stack and self.failed_call(), f"{kind} fault {at}, {lasts=}: {error}")
        if problems:
            self.fail("".join(f"\n\n{text[:1500]}\nin {call}" for call, text in list(problems.items())[:8]))

    def failed_call(self):
        frames = [line.rpartition(" # ")[2] for line in self.symvault("log", input=self.stack).lines[1:9]]
        return re.sub(r"/\S*/|\[0x\w+\]| \(unverified\)", "", " < ".join(frames))


@for_each_format
class Readers(FaultCase):
    left_out = ()

    def answer(self, job, result):
        return (self.tmp / job.output).read_bytes() if job.output else result.output

    def files(self):
        return {path: path.read_bytes() for path in self.store.rglob("*") if path.is_file()}

    def reset(self, job, stored):
        shutil.rmtree(self.store, ignore_errors=True)
        for path, content in stored.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        if job.output:
            self.put(job.output, EARLIER)

    def check(self, job):
        stored = self.files()
        clean = self.command(*job.command)
        right = self.answer(job, clean)
        self.assertIn(job.word, right)
        probed = job.probe and self.command(*job.probe).output

        def attempt(run, kind):
            self.reset(job, stored)
            result = run()
            answer = self.answer(job, result)
            if re.search(rb"libtraceevent|dlopen", self.stack) or "so they show as fields" in result.stderr:
                # The library that prints trace events hides its failures. Their fields stand in for their text.
                self.assertIn(result.status, (0, 1, 3))
            elif result.status == 0 or not kind:
                self.assertTrue(answer == right, f"another answer:\n{answer[:400]}\n{result.stderr}")
                result.expect(0)
            else:
                self.assertRegex(result.expect(1).stderr, CAUSE[kind])
                partial = answer.replace(b"??\n??:0:0\n\n", b"")
                # The files of a folder cannot all take their names at once.
                whole = (EARLIER, right) if "/" in job.output and b"(rename+" in self.stack else (EARLIER,)
                self.assertTrue(answer in whole if job.output else right.startswith(partial), answer[:400])
            self.assertEqual(list(self.tmp.rglob(".symvault-*")), [])
            now = self.files()
            self.assertLessEqual(stored.keys(), now.keys())
            if now != stored:
                self.assertTrue(self.answer(job, self.command(*job.command)) == right, "the store was harmed")
                self.assertEqual(job.probe and self.command(*job.probe).output, probed)

        if right and not job.output and job.command[0] == SYMVAULT:
            with open("/dev/full", "wb") as full:
                self.assertRegex(self.command(*job.command, stdout=full, status=1).stderr, CAUSE["disk"])
        self.each_fault(job.command, attempt)
        self.reset(job, stored)


class Recorder(FaultCase):
    def check(self, command, failure, read):
        """`read` gives the names in the capture."""
        def attempt(run, kind):
            for path in self.tmp.glob("capture.symv*"):
                path.unlink()
            self.put("capture.symv", EARLIER)
            result = run()
            self.assertIn(EARLIER, [path.read_bytes() for path in self.tmp.glob("capture.symv*")])
            if result.status and kind:
                self.assertIn(result.status, failure)
                self.assertRegex(result.stderr, CAUSE[kind])
                self.assertLessEqual(read(None), {"_start"})
            else:
                result.expect(0)
                names = read(0)
                self.assertLessEqual(names, {"_start"})
                self.assertTrue(names or kind and re.search(CAUSE[kind], result.stderr), f"no name\n{result.stderr}")

        self.each_fault([SYMVAULT, *command], attempt, self.small_recorder())

    def names(self, locations):
        return {location["symbol"] for location in locations if "symbol" in location and "spin" in location["object"]}

    def test_record(self):
        self.record_spinner()
        self.check(["record", "--", "./spin"], (1, 125), lambda status: self.names(
            leaf for sample in self.symvault("report", "capture.symv", "--format", "jsonl", status=status).json
            for leaf in sample["stack"][:1]))

    def test_snapshot(self):
        self.put("spin.c", b'#include <unistd.h>\nvoid _start(void) { write(1, "\\n", 1); pause(); }\n')
        self.command("gcc", "-no-pie", "-nostartfiles", "spin.c", "-o", "spin")
        child = self.start("./spin")
        child.stdout.readline()
        [address] = [line.split()[0] for line in self.command("nm", "spin").lines if line.endswith(" _start")]
        self.check(["snapshot", "-p", child.pid], (1,), lambda status: self.names(self.symvault(
            "resolve", "--with", "capture.symv", "--pid", child.pid, "--format", "jsonl", address, status=status).json))
