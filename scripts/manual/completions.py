"""Completions for bash and zsh."""

import re
from shlex import quote

from .help_text import Entry, Page

_FILE_VALUES = ("FILE", "CAPTURE", "INPUT", "OUT", "PATH")

_BASH = """\
# Completion for symvault, made from its --help.
_symvault() {{
    local word=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} options='' words='' i
    COMPREPLY=()
    for ((i = 2; i < COMP_CWORD; i++)); do
        [[ ${{COMP_WORDS[i]}} != -- ]] || return 0
    done
    if ((COMP_CWORD == 1)); then
        options='--help --version' words={commands}
    else
        case ${{COMP_WORDS[1]}} in
{cases}
        esac
    fi
    [[ $word != -* ]] || words=$options
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -o default -F _symvault symvault
"""

_ZSH = """\
#compdef symvault
# Completion for symvault, made from its --help.
if ((CURRENT == 2)); then
    local -a known=(
{commands}
    )
    _describe command known
    return
fi
shift words
((CURRENT--))
case $words[1] in
{cases}
esac
"""


def bash_case(name: str, page: Page) -> str:
    flags = [flag for option in page.options for flag in option.flags]
    words = {name: page.actions} | {flag: option.choices for option in page.options for flag in option.flags}
    lines = [f"{name})", f"    options={quote(' '.join([*flags, '--help']))}"]
    lines += [f"    [[ $previous != {quote(previous)} ]] || words={quote(' '.join(offered))}"
              for previous, offered in words.items() if offered]
    return "\n".join(f"        {line}" for line in [*lines, "    ;;"])


def bash(commands: dict[str, Page]) -> str:
    return _BASH.format(commands=quote(" ".join(commands)),
                        cases="\n".join(bash_case(name, page) for name, page in commands.items()))


def zsh_escape(text: str) -> str:
    return re.sub(r"([][:\\])", r"\\\1", text)


def zsh_value(option: Entry) -> str:
    if not option.value:
        return ""
    if option.choices:
        action = f"({' '.join(option.choices)})"
    elif option.value.startswith("PID"):
        action = "_pids"
    else:
        action = "_files -/" if option.value == "DIR" else "_files" if option.value in _FILE_VALUES else " "
    return f":{zsh_escape(option.value)}:{action}"


def zsh_case(name: str, page: Page) -> str:
    specs = [f"*{flag}[{zsh_escape(option.text)}]{zsh_value(option)}"
             for option in page.options for flag in option.flags]
    if page.actions:
        specs.append(f"1:action:({' '.join(page.actions)})")
    specs += ["--help[describe this command]", "*::command:_normal" if "COMMAND" in page.usage else "*:file:_files"]
    return f"{name})\n    _arguments -S \\\n" + " \\\n".join(f"        {quote(spec)}" for spec in specs) + "\n    ;;"


def zsh(commands: dict[str, Page]) -> str:
    described = (quote(f"{name}:{page.paragraphs[0]}") for name, page in commands.items())
    return _ZSH.format(commands="\n".join(f"        {line}" for line in described),
                       cases="\n".join(zsh_case(name, page) for name, page in commands.items()))
