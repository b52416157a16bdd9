"""Man pages: one for the program, and one for each command."""

from .help_text import Entry, Page

_PROGRAM_LISTS = {
    "Environment": [
        Entry("SYMVAULT_STORE", "The store of files and indexes; default $XDG_CACHE_HOME/symvault."),
        Entry("DEBUGINFOD_URLS", "Servers to fetch debug files from. Without it nothing is fetched."),
    ],
    "Exit status": [
        Entry("0", "Done. An address without a name is an answer."),
        Entry("1", "Failed."),
        Entry("2", "Wrong usage."),
        Entry("3", "The input was cut or damaged, and all that was intact was printed; "
                   "or check found something missing."),
        Entry("125", "record with a COMMAND could not record. Otherwise it exits as the command did."),
    ],
}


def escape(text: str) -> str:
    for plain, roff in (("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("`", r"\(ga")):
        text = text.replace(plain, roff)
    return "\n".join(r"\&" + line if line.startswith(".") else line for line in text.split("\n"))


def render(name: str, page: Page, version: str, lists: dict[str, list[Entry]], related: list[str]) -> str:
    summary, *details = page.paragraphs
    lines = [f'.TH {escape(name.upper())} 1 "" "{version}" "symvault manual"', ".nh", ".ad l",
             ".SH NAME", rf"{escape(name)} \- {escape(summary)}", ".SH SYNOPSIS", escape(page.usage)]
    if details:
        lines += [".SH DESCRIPTION", "\n.PP\n".join(map(escape, details))]
    for heading, entries in lists.items():
        lines.append(f".SH {heading.upper()}")
        for entry in entries:
            lines += [".TP", rf"\fB{escape(entry.term)}\fR", escape(entry.text)]
    lines += [".SH EXAMPLE", ".EX", escape(page.example), ".EE",
              ".SH SEE ALSO", ",\n".join(rf"\fB{escape(other)}\fR(1)" for other in related)]
    return "\n".join(lines) + "\n"


def man_pages(overview: Page, commands: dict[str, Page], version: str) -> dict[str, str]:
    """The text of each page, by file name."""
    named = {f"symvault-{command}": page for command, page in commands.items()}
    pages = {f"{name}.1": render(name, page, version, page.lists, ["symvault"]) for name, page in named.items()}
    pages["symvault.1"] = render("symvault", overview, version, {**overview.lists, **_PROGRAM_LISTS}, list(named))
    return pages
