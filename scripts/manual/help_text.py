"""Reads what the program prints under --help."""

import re
import subprocess
from dataclasses import dataclass, field

_HEADING = re.compile(r"([A-Z]\w+):")
_CHOICES = re.compile(r"[a-z]+(\|[a-z]+)+")


@dataclass
class Entry:
    """An option, a command or an action, with its description."""

    term: str
    text: str

    @property
    def flags(self) -> list[str]:
        return re.findall(r"(?:^|, )(--?\w[\w-]*)", self.term)

    @property
    def value(self) -> str:
        """The name of an option's value, or nothing."""
        match = re.search(r"[^,] (\S+)$", self.term)
        return match[1] if match else ""

    @property
    def choices(self) -> list[str]:
        match = _CHOICES.match(self.value) or _CHOICES.fullmatch(self.text)
        return match[0].split("|") if match else []


@dataclass
class Page:
    usage: str
    paragraphs: list[str] = field(default_factory=list)  # the first is the summary
    lists: dict[str, list[Entry]] = field(default_factory=dict)  # by heading
    example: str = ""

    @property
    def options(self) -> list[Entry]:
        return [entry for entries in self.lists.values() for entry in entries if entry.flags]

    @property
    def actions(self) -> list[str]:
        return [entry.term.split()[0] for entry in self.lists.get("Actions", [])]


def parse_entries(lines: list[str]) -> list[Entry]:
    entries: list[Entry] = []
    for line in lines:
        if entries and line.startswith(" " * 8):
            entries[-1].text = f"{entries[-1].text} {line.strip()}".strip()
        else:
            term, _, text = line.strip().partition("  ")
            entries.append(Entry(term, text.strip()))
    return entries


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def read_page(*command: str) -> Page:
    usage, *blocks = output_of(*command, "--help").split("\n\n")
    page = Page(" ".join(usage.removeprefix("Usage:").split()))
    for block in blocks:
        first, *rest = block.split("\n")
        heading = _HEADING.fullmatch(first)
        if not heading:
            page.paragraphs.append(" ".join(block.split()))
        elif heading[1] == "Example":
            page.example = "\n".join(line.strip() for line in rest)
        else:
            page.lists[heading[1]] = parse_entries(rest)
    return page
