"""A running kernel has rewritten much of its code. No Code: line of it may be taken for another build's."""

import bisect
import random
import re

from tests.support import debian, run, soak_only
from tests.support.guest import GuestCase, Scenario

MODULE = "xfs"
# One CPU, so that lock prefixes go too.
SCRIPT = f"""
modprobe {MODULE}
cd /sys/kernel/tracing
echo 'p:probe vfs_read' >kprobe_events
echo 1 >events/kprobes/enable
echo 1 >events/sched/enable
echo 'ext4_*' >set_ftrace_filter
echo function >current_tracer
cd /out
symvault kcore -o kcore
"""
BEFORE, SIZE, WINDOWS = 42, 64, 8000


@soak_only
class RunningCode(GuestCase):
    kernel = "6.1"

    @classmethod
    def scenario(cls):
        return Scenario("mount -t tracefs none /sys/kernel/tracing || true" + SCRIPT, modules=[MODULE], cpus=1)

    def windows(self):
        """The frame and the bytes of places in the kernel's and the module's functions."""
        folder = self.guest.out / "kcore"
        core = (folder / "kcore").read_bytes()
        segments = sorted((int(address, 16), int(offset, 16), int(size, 16)) for offset, address, size in re.findall(
            r"LOAD +(\w+) (\w+) \w+ (\w+)", run("readelf", "-lW", folder / "kcore").stdout))
        symbols = sorted((int(row[0], 16), row[1], row[2], " ".join(row[3:]))
                         for row in map(str.split, (folder / "kallsyms").read_text().splitlines()))
        end = next(address for address, _, name, _ in symbols if name == "_etext")
        found = []
        for (start, type, name, owner), (following, *_) in zip(symbols, symbols[1:]):
            address, offset, size = segments[bisect.bisect(segments, (start + 1,)) - 1]
            is_padding = following - start > 0x8000
            if type not in "tT" or is_padding or not (owner == f"[{MODULE}]" if owner else start < end):
                continue
            for pc in range(start + 4, following, SIZE - 16):
                if address <= pc - BEFORE and pc + SIZE <= address + size:
                    at = offset + pc - BEFORE - address
                    found.append((f"{name}+{pc - start:#x}/{following - start:#x} {owner}", core[at:at + SIZE]))
        return random.Random(1).sample(found, min(WINDOWS, len(found)))

    def refused(self, windows):
        text = f"CPU: 0 PID: 1 Comm: a Not tainted {debian.kernel_release(self.kernel)} #1\n" + "".join(
            f"RIP: 0010:{frame}\nCode: {code[:BEFORE].hex(' ')} <{code[BEFORE]:02x}> {code[BEFORE + 1:].hex(' ')}\n"
            for frame, code in windows)
        lines = self.symvault("log", "--debug-dir", debian.kernel_debug_dir(self.kernel), input=text, timeout=300).lines
        return [f"{pc}\n{code}" for pc, code in zip(lines[1::2], lines[2::2]) if "has other code" in code]

    def test_own_code_agrees_and_other_code_does_not(self):
        windows = self.windows()
        self.assertEqual(len(windows), WINDOWS)
        refused = self.refused(windows)
        self.assertFalse(refused[:10], f"{len(refused)} were refused")
        swapped = [(frame, code) for (frame, _), (_, code) in zip(windows[:500], windows[1:])]
        self.assertGreater(len(self.refused(swapped)), 0.85 * len(swapped))
