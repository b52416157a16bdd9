"""A real oops in a guest, and the kernel's own tools for reading one."""

import re
import struct
from collections import defaultdict
from pathlib import Path

from tests.support import Tally, debian, run
from tests.support.guest import Scenario, run_scenario
from tests.support.kernel_files import section_bytes
from tests.support.paths import CACHE, cached_folder

MODULE = "ts_kmp"
# The module's init function traps, which kills only insmod. The module then stays half loaded, so this comes late.
SCRIPT = """
sysctl -qw kernel.panic_on_oops=0
dmesg -c >/dev/null
insmod /trapping.ko || true
dmesg >oops.log
"""
FRAME = re.compile(r"([\w.]+)\+0x([0-9a-f]+)/0x([0-9a-f]+)(?: \[(\w+)\])?")
_SIGNATURE_END = b"~Module signature appended~\n"
_SIGNATURE_HEADER_SIZE = 12
# faddr2line refuses the first byte of a section, and a relocation begins at the fourth.
_NOP_UD2 = b"\x90\x0f\x0b"
_SOURCE_PACKAGE = "linux-source-6.1"


def trapping_module():
    """The 6.1 kernel's own module, unsigned, with an invalid instruction at the start of its init function."""
    path = next(debian.kernel_modules("6.1").rglob(f"{MODULE}.ko"))
    module = bytearray(path.read_bytes())
    if module.endswith(_SIGNATURE_END):
        end = len(module) - len(_SIGNATURE_END)
        del module[end - _SIGNATURE_HEADER_SIZE - struct.unpack_from(">I", module, end - 4)[0]:]
    at = section_bytes(path, ".init.text")[0]
    module[at:at + len(_NOP_UD2)] = _NOP_UD2
    return bytes(module)


def boot_and_trap(out: Path) -> str:
    """The oops of a guest that does nothing else."""
    return run_scenario(Scenario(SCRIPT, files={"/trapping.ko": trapping_module()}), "6.1", out).text("oops.log")


def debug_file(module=None):
    return next(debian.kernel_debug_dir().rglob(f"{module}.ko")) if module else debian.vmlinux()


def kernel_script(name: str) -> Path:
    """faddr2line or decode_stacktrace.sh, which Debian ships only with the kernel's source."""
    def extract(folder):
        archive = next(debian.unpacked(_SOURCE_PACKAGE).rglob("*.tar.xz"))
        members = [f"{_SOURCE_PACKAGE}/scripts/{script}" for script in ("faddr2line", "decode_stacktrace.sh")]
        run("tar", "-xf", archive, "-C", folder, "--strip-components=2", "--occurrence", *members, timeout=600)

    return cached_folder(CACHE / "kernel-scripts" / _SOURCE_PACKAGE, extract) / name


def _places(text):
    return [f"{file.rsplit('/')[-1]}:{line}" for file, line in re.findall(r" at (\S+):(\d+)", text)]


def compare_with_faddr2line(annotated_lines: list[str]) -> Tally:
    """Tallies the reliable frames. faddr2line takes an offset as it is, so a return address is moved into its call."""
    ours = defaultdict(dict)
    for line in annotated_lines:
        logged, _, note = line.partition("  # ")
        frame = FRAME.search(logged)
        if frame and " ? " not in logged:
            offset = int(frame[2], 16) - ("RIP:" not in logged)
            ours[frame[4]][f"{frame[1]}+{offset:#x}"] = _places(note)
    tally = Tally()
    for module, frames in ours.items():
        printed = run("bash", kernel_script("faddr2line"), debug_file(module), *frames, timeout=600).stdout
        # It has no answer for a label in assembly.
        for answer in printed.strip().split("\n\n"):
            tally.add(" ".join(frames[answer.split("/")[0]]) or None, " ".join(_places(answer)))
    return tally
