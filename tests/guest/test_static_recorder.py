"""symvault-record in a guest that has nothing but busybox. What it captures is read here."""

import unittest

from tests.support import BUILD, Tally, build_id, compile_program
from tests.support.guest import GuestCase, Scenario

SCRIPT = """
rm -r /usr/bin/symvault /lib/x86_64-linux-gnu /lib64
find / -xdev -name '*.so*' >libraries
step record symvault-record record -o record.symv --duration 1 -- /subject spin
/subject wait >pid &
until [ -s pid ]; do usleep 20000; done
step snapshot symvault-record snapshot -o snapshot.symv -p "$(cat pid)"
step kallsyms symvault-record kallsyms
grep ' T schedule$' /proc/kallsyms >schedule
step kcore symvault-record kcore -o /tmp/copy
ls /tmp/copy >copied
step build-id symvault-record build-id /subject
step pin symvault-record build-id --watch --pin /sys/fs/bpf/symvault
step report symvault-record report record.symv
"""


class StaticRecorder(GuestCase):
    @classmethod
    def scenario(cls):
        cls.recorder = BUILD / "symvault-record"
        if not cls.recorder.exists():
            raise unittest.SkipTest("built without the static recorder")
        cls.subject = compile_program("identity_subject.c", flags=["-O1", "-g", "-static"])
        return Scenario(SCRIPT, programs=[cls.recorder], files={"/subject": cls.subject})

    def test_it_is_small_and_needs_no_library(self):
        self.command("strip", "-o", "stripped", self.recorder)
        self.assertLess((self.tmp / "stripped").stat().st_size, 3_000_000)
        self.assertEqual(self.guest.text("libraries"), "")

    def test_the_recording_is_reported_here(self):
        self.guest.step("record", status=None)
        tally = Tally()
        for sample in self.symvault("report", self.guest.out / "record.symv", "--format", "jsonl").json:
            names = [frame["frames"][-1]["function"] if frame["frames"] else None
                     for frame in sample["stack"] if frame.get("object") == "/subject"]
            if "outer" in names[1:]:
                tally.add(names[0], "inner")
        self.assert_tally(tally, right=1, at_least=20)

    def test_snapshot(self):
        self.guest.step("snapshot")
        [address] = [line.split()[0] for line in self.command("nm", self.subject).lines if line.endswith(" T outer")]
        found = self.symvault("resolve", "--with", self.guest.out / "snapshot.symv", "--format", "jsonl", "--pid",
                              self.guest.text("pid").strip(), address, self.guest.text("schedule").split()[0]).json
        self.assertEqual([location["symbol"] for location in found], ["outer", "schedule"])

    def test_kallsyms_kcore_and_build_id(self):
        self.assertIn(self.guest.text("schedule").strip(), self.guest.step("kallsyms").lines)
        self.guest.step("kcore")
        self.assertEqual(self.guest.text("copied").split(), ["kallsyms", "kcore", "modules"])
        self.assertEqual(self.guest.step("build-id").lines, [f"{build_id(self.subject)} /subject"])

    def test_it_says_what_it_lacks(self):
        self.assert_error(self.guest.step("pin", status=1), "libbpf")
        self.assert_error(self.guest.step("report", status=2), "symvault-record --help")
