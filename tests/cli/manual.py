"""Reads the manual: its commands, with where each may run, and its links."""

import enum
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)
_INDENTED = re.compile(r"(?<=\n\n)(?: {4}.*\n)+")
_LEAVES_FILES = re.compile(r"\b(record|snapshot|kcore)\b| > ")


class Place(enum.Enum):
    """Where a command is tested. The first pattern that matches decides."""

    NOWHERE = r"^sudo apt|tcp://HOST"  # installs packages, or needs another host
    SCRIPT = r"^(scripts/|bench/run|\.ci/run)"  # the project's own, which run these very tests
    GUEST = (r"\b(sudo|dmesg|bpftool|trace-cmd record)\b| --(kernel|watch|freeze-kallsyms)\b"
             r"|\b(record|snapshot)\b.* (-a|--all|--cgroup|--kcore)\b")
    HERE = r"^(symvault|\./symvault-record|perf record|cc|cp|export|ln|mkdir|sed|tar|nginx|examples/fleet/merge\.py) "


@dataclass
class Command:
    page: Path
    text: str
    place: Place  # None if no pattern matches


def prose(page):
    return _FENCED.sub("", page.read_text())


def _place_of(text):
    return next((place for place in Place if re.search(place.value, text)), None)


def _blocks(page):
    """The lines of each sh block, what follows a prompt in other fenced ones, and indented ones that hold a command."""
    text = page.read_text()
    found = [(match.start(), match[2].splitlines() if match[1] == "sh" else re.findall(r"^\$ (.*)", match[2], re.M))
             for match in _FENCED.finditer(text)]
    blanked = _FENCED.sub(lambda match: "`" * len(match[0]), text)
    found += [(match.start(), match[0].splitlines()) for match in _INDENTED.finditer(blanked)
              if any(_place_of(line.strip()) for line in match[0].splitlines())]
    return [lines for _, lines in sorted(found)]


def commands(page):
    """In order. Once a guest's command has left files, the rest of its block goes to the guest too."""
    for lines in _blocks(page):
        in_guest = False
        for text in filter(None, (re.sub(r"(^| )#.*", "", line).strip() for line in lines)):
            place = _place_of(text)
            in_guest |= place is Place.GUEST and bool(_LEAVES_FILES.search(text))
            yield Command(page, text, Place.GUEST if in_guest and place is Place.HERE else place)


def symvault_calls(text):
    """The words after each `symvault` in a command line, up to a recorded command or the shell's next operator."""
    for call in re.findall(r"(?:^|(?<=[ /]))symvault(?:-record)? ((?:(?! -- | [|&>] | && ).)*)", text):
        yield shlex.split(call.replace("\\|", ""))


def prints_an_answer(text):
    """Whether the line ends with a command that answers on standard output."""
    return bool(re.search(r"symvault (report|resolve|lookup|log|info|maps|addr2line|llvm-\S+|build-id)\b"
                          r"((?! -o )[^|>])*$", text))


def links(page):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page)))


def anchors(page):
    """As GitHub makes them from headings."""
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)}
