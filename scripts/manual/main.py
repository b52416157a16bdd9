"""usage: python3 -m scripts.manual.main PROGRAM MAN_FOLDER BASH_FILE ZSH_FILE

Writes the man pages and completions from what PROGRAM prints under --help.
"""

import shutil
import sys
from pathlib import Path

from . import completions
from .help_text import output_of, read_page
from .man_pages import man_pages


def main(program: Path, man_folder: Path, bash_file: Path, zsh_file: Path) -> None:
    path = str(program.resolve())
    overview = read_page(path)
    commands = {entry.term: read_page(path, entry.term) for entry in overview.lists["Commands"]}
    shutil.rmtree(man_folder, ignore_errors=True)
    man_folder.mkdir()
    for name, text in man_pages(overview, commands, output_of(path, "--version")).items():
        (man_folder / name).write_text(text)
    bash_file.write_text(completions.bash(commands))
    zsh_file.write_text(completions.zsh(commands))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
