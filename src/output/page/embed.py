"""Usage: embed.py OUTPUT DEPFILE PAGE. Inlines the page's style sheet and script, and writes it as two C strings."""

import re
import sys
from pathlib import Path

DATA_MARKER = "PROFILE_DATA"
IMPORT = re.compile(r'^import \{[^}]*\} from "(.+?)";\n', re.MULTILINE)


def read(path: Path, seen: list[Path]) -> str:
    seen.append(path)
    return path.read_text(encoding="utf-8")


def joined_modules(path: Path, seen: list[Path]) -> str:
    """Each module comes after those that it imports. They then share one scope, so no two may have one name."""
    if path in seen:
        return ""
    text = read(path, seen)
    imported = "".join(joined_modules(path.parent / name, seen) for name in IMPORT.findall(text))
    return imported + re.sub(r"^export ", "", IMPORT.sub("", text), flags=re.MULTILINE)


def joined(page: Path, seen: list[Path]) -> str:
    text = re.sub(r'<link rel="stylesheet" href="(.+?)">',
                  lambda match: f"<style>\n{read(page.parent / match[1], seen)}</style>", read(page, seen))
    return re.sub(r'<script type="module" src="(.+?)">',
                  lambda match: f'<script type="module">\n{joined_modules(page.parent / match[1], seen)}', text)


def c_definition(name: str, text: str) -> str:
    lines = ("".join(f"\\{byte:o}" for byte in line) for line in text.encode().splitlines(keepends=True))
    return f"const char {name}[] =\n" + "\n".join(f'\t"{line}"' for line in lines) + ";\n"


def main(output: str, depfile: str, page: str) -> None:
    sources: list[Path] = []
    before, after = joined(Path(page), sources).split(DATA_MARKER)
    definitions = c_definition("page_before_data", before) + c_definition("page_after_data", after)
    Path(output).write_text('#include "output/page/page.h"\n' + definitions)
    Path(depfile).write_text(f"{output}: " + " ".join(str(path).replace(" ", "\\ ") for path in sources) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
