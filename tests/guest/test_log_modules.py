"""symvault log on the warnings of a module that is rebuilt and loaded again, as its developer would."""

import hashlib
import re
import shutil

from tests.support import debian, run
from tests.support.guest import GuestCase, Scenario
from tests.support.paths import CACHE, PROGRAMS, cached_folder

SOURCE = PROGRAMS / "kernel/warner.c"
BUILDS = (1, 2, 3)
# The first and the last load are outside the recording. The module stays until the recorder can have read its ID.
SCRIPT = """
cat >/load <<'END'
for build; do insmod /builds/$build/warner.ko; sleep $PAUSE; rmmod warner; done
END
dmesg -c >/dev/null
PAUSE=0 sh /load 3
PAUSE=1 symvault record --no-samples -o several.symv -- sh /load 1 2 3 1
PAUSE=1 symvault record --no-samples -o one.symv -- sh /load 2
PAUSE=0 sh /load 1
dmesg >log
"""
LOADS = [3, 1, 2, 3, 1, 2, 1]


def built_modules():
    """A folder with 1/warner.ko and so on, from the kernel's own build system."""
    release = debian.kernel_release("6.1")
    common = release.replace("cloud-amd64", "common")

    def build(folder):
        root = folder / "root"
        root.mkdir()
        for package in f"linux-headers-{release}", f"linux-headers-{common}", "linux-kbuild-6.1":
            run("cp", "-al", debian.unpacked(package) / "usr", root)
        headers = root / "usr/src"
        for number in BUILDS:
            work = folder / str(number)
            work.mkdir()
            shutil.copy(SOURCE, work)
            (work / "Kbuild").write_text(f"obj-m := warner.o\nccflags-y := -DBUILD={number}\n")
            run("make", "-C", headers / f"linux-headers-{common}", f"O={headers}/linux-headers-{release}", f"M={work}",
                "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules", timeout=300)
            for path in work.iterdir():
                if path.name != "warner.ko":
                    path.unlink()
        shutil.rmtree(root)

    return cached_folder(CACHE / "modules" / f"{release}-{hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:16]}", build)


class RebuiltModule(GuestCase):
    kernel = "6.1"

    @classmethod
    def scenario(cls):
        cls.modules = built_modules()
        return Scenario(SCRIPT, files={"/builds": cls.modules})

    def builds(self, log, *options, at_hand=BUILDS):
        """For each warning, the builds whose lines its frames in the module gained."""
        folders = [word for number in at_hand for word in ("--debug-dir", self.modules / str(number))]
        self.result = self.symvault("log", *folders, *options, input=log)
        found = []
        for warning in self.result.stdout.split("[ cut here ]")[1:]:
            # The kernel prints the true line itself.
            true_line = re.search(r"WARNING: .*?warner\.c:(\d+)", warning)[1]
            for line in re.findall(r"RIP: .*\[warner\]  # \w+ at \S+:(\d+)", warning):
                self.assertEqual(line, true_line)
            found.append({int(line) // 100 for line in re.findall(r"\[warner\]  # .*warner\.c:(\d+)", warning)})
        return found

    def without_code(self):
        return re.sub(r".*Code: .*\n", "", self.guest.text("log"))

    def test_each_warning_has_the_build_of_its_time_or_none(self):
        for log in self.guest.text("log"), self.without_code():
            self.assertEqual(self.builds(log, "--with", self.guest.out / "several.symv"),
                             [set(), {1}, {2}, {3}, {1}, set(), set()])
            self.assertIn("which build of the module warner", self.result.stderr)

    def test_only_build_in_a_capture_does_not_answer_for_other_times(self):
        self.assertEqual(self.builds(self.without_code(), "--with", self.guest.out / "one.symv"),
                         [set()] * 5 + [{2}, set()])

    def test_log_without_times_gains_nothing_among_several_builds(self):
        log = re.sub(r"(?m)^\[ *[\d.]+\]", "", self.without_code())
        self.assertEqual(self.builds(log, "--with", self.guest.out / "several.symv"), [set()] * len(LOADS))

    def test_name_alone_does_not_pick_among_builds(self):
        self.assertEqual(self.builds(self.without_code()), [set()] * len(LOADS))
        self.assertIn("two builds of one module", self.result.stderr)

    def test_code_lines_tell_the_warnings_of_one_build(self):
        for number in BUILDS:
            self.assertEqual(self.builds(self.guest.text("log"), at_hand=[number]),
                             [{number} if loaded == number else set() for loaded in LOADS])
            self.assertEqual(self.result.stdout.count("; ud2 <-- faulting instruction;"), len(LOADS))
