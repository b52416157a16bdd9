"""Reads the call chains that `perf script` and `symvault report --format script` print."""

import re

_FRAME = re.compile(r"\t *([0-9a-f]+) (.*) \((.*)\)$")
_FIRST_FUNCTIONS = re.compile(r"_start|(__GI_)?_*clone3?")


def read_script(text: str) -> dict[tuple[str, ...], list[tuple[int, str, str]]]:
    """The user frames (offset, function, object) of each sample, by the words of its first line."""
    samples = {}
    for block in text.split("\n\n"):
        head, *lines = block.strip("\n").split("\n")
        matches = (_FRAME.match(line) for line in lines)
        frames = [(int(match[1], 16), match[2].split("+0x")[0], match[3]) for match in matches if match]
        samples[tuple(head.split())] = [frame for frame in frames if frame[0] < 2**63]
    return samples


def count_same_stacks(ours: dict[tuple[str, ...], list[tuple[int, str, str]]],
                      theirs: dict[tuple[str, ...], list[tuple[int, str, str]]]) -> tuple[int, int]:
    """How many of the stacks that perf unwinds whole are the same in ours, and how many those are."""
    same = whole = 0
    for head, frames in theirs.items():
        if frames and _FIRST_FUNCTIONS.fullmatch(frames[-1][1]):
            whole += 1
            # perf prints an unwound return address less one.
            same += len(frames) == len(ours.get(head, [])) and all(
                our[0] - their[0] in (0, 1) and our[2] == their[2] for our, their in zip(ours[head], frames))
    return same, whole
