"""Finding false stacks without an unwinder: by a program's known calls, and by the instructions before each return."""

import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, Sequence

# Each is the last of a thread, a goroutine or Go's system stack. Debian's libc names them only with its debug file.
_FIRST_FUNCTION = re.compile(r"_start|_dl_start_user|_*clone3?|runtime\.(goexit|mstart|mcall|rt0_go|sigtramp)(\.abi0)?")
_LEVEL = re.compile(r"(?<![A-Za-z_])level(\d)([ab]?)(?![\w$]|\.func)")
# The opcode and operand of an indirect call, up to its end.
_INDIRECT_CALL = re.compile(
    rb"\xff([\x10-\x13\x16\x17\xd0-\xd7]|[\x14\x50-\x57].|\x54..|[\x15\x90-\x97].{4}|[\x14\x94].{5})\Z", re.DOTALL)

# Runs a command with no more of perf events and BPF than a user has who is not root.
WITHOUT_PRIVILEGE = ["setpriv", "--bounding-set=-bpf,-perfmon,-sys_admin,-ipc_lock,-sys_nice,-sys_ptrace"] * (
    os.geteuid() == 0)
JAVA_FLAGS = ["-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit",
              "-XX:-UsePerfData"]


def user_frames(sample: dict[str, Any]) -> list[dict[str, Any]]:
    return [frame for frame in sample.get("stack", []) if int(frame.get("address", "-1"), 16) in range(2**63)]


def skips_a_level(names: Sequence[str]) -> bool:
    """For the programs in tests/programs/levels. The names go from the leaf to the root."""
    found = [match.groups() for match in map(_LEVEL.search, names) if match]
    # Java's interpreter has one name for every method.
    below = -1
    unnamed = 0
    for name in reversed(names):
        if match := _LEVEL.search(name):
            if not 1 <= int(match[1]) - below <= 1 + unnamed:
                return True
            below, unnamed = int(match[1]), 0
        unnamed += name in ("Interpreter", "")
    return len({route for _, route in found if route}) > 1


@lru_cache(maxsize=None)
def follows_call(path: str, offset: int) -> bool:
    with open(path, "rb") as file:
        file.seek(offset - 7)
        before = file.read(7)
    return before[2] == 0xe8 or bool(_INDIRECT_CALL.search(before))


def is_false(sample: dict[str, Any]) -> bool:
    """For an x86-64 stack of `report --format jsonl --no-inlines` that claims to be whole."""
    frames = user_frames(sample)
    names = [frame.get("symbol", "") for frame in frames]
    if skips_a_level(names):
        return True
    # Once Go has put a preempted goroutine aside, its thread's stack starts here.
    is_scheduling = "runtime.morestack" in names[-1] and {"runtime.goschedImpl", "runtime.preemptPark"} & set(names)
    if not _FIRST_FUNCTION.fullmatch(names[-1]) and not is_scheduling and (names[-1] or "offset" not in frames[-1]):
        return True
    # The root's address may have been planted, and a signal interrupts any instruction.
    return "__restore_rt" not in names and not all(
        follows_call(frame["object"], int(frame["offset"], 16)) for frame, name in zip(frames[1:-1], names[1:])
        if "offset" in frame and Path(frame["object"]).is_file() and not name.startswith(("Builtins_", "runtime.")))
