"""Usage: embed.py OUTPUT PAGE. Inlines the page's style sheet and scripts, and writes it as two C strings."""

import re
import sys
from pathlib import Path

DATA_MARKER = "PROFILE_DATA"


def joined(page: Path) -> str:
    def inline(tag: str, name: str) -> str:
        return f"<{tag}>\n{(page.parent / name).read_text(encoding='utf-8')}</{tag}>"

    text = page.read_text(encoding="utf-8")
    text = re.sub(r'<link rel="stylesheet" href="(.+?)">', lambda match: inline("style", match[1]), text)
    return re.sub(r'<script src="(.+?)"></script>', lambda match: inline("script", match[1]), text)


def c_definition(name: str, text: str) -> str:
    lines = ("".join(f"\\{byte:o}" for byte in line) for line in text.encode().splitlines(keepends=True))
    return f"const char {name}[] =\n" + "\n".join(f'\t"{line}"' for line in lines) + ";\n"


def main(output: str, page: str) -> None:
    before, after = joined(Path(page)).split(DATA_MARKER)
    definitions = c_definition("page_before_data", before) + c_definition("page_after_data", after)
    Path(output).write_text('#include "output/page.h"\n' + definitions)


if __name__ == "__main__":
    main(*sys.argv[1:])
