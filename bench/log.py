"""Decoding a real oops of Debian's 6.1 kernel, against the kernel's decode_stacktrace.sh."""

from bench.harness import SYMVAULT, Bench, Command, vmlinux
from tests.guest import oops
from tests.support import debian

PACKAGES = ["qemu-system-x86", "busybox-static", "binutils", "xz-utils"]


def run(bench: Bench) -> None:
    lines = oops.boot_and_trap(bench.tmp / "guest").splitlines(keepends=True)
    # The peer would also disassemble the Code: lines, which symvault does not.
    log = bench.tmp / "oops.log"
    log.write_text("".join(line for line in lines if "Code: " not in line))
    modules = debian.kernel_debug_dir() / "lib" / "modules" / debian.kernel_release("6.1")

    bench.section(f"an oops with {len(oops.FRAME.findall(log.read_text()))} frames, with nothing cached")
    our_text, their_text = bench.tmp / "ours.txt", bench.tmp / "theirs.txt"
    ours, peer = bench.measure(
        Command("symvault log", [SYMVAULT, "log", "--debug-dir", debian.kernel_debug_dir()],
                stdin=log, stdout=our_text, prepare=bench.clear_store),
        Command("decode_stacktrace.sh",
                ["bash", oops.kernel_script("decode_stacktrace.sh"), vmlinux(), "auto", modules],
                stdin=log, stdout=their_text), runs=3)
    bench.compare("decode_stacktrace.sh", ours, peer, wall=20)
    bench.check("decode_stacktrace.sh found the module's lines too", f"{oops.MODULE}.c:" in their_text.read_text())
    tally = oops.compare_with_faddr2line(our_text.read_text().splitlines())
    bench.agreement("faddr2line", tally.right, tally.total)
