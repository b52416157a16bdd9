"""A vmlinux and a module of a few functions each, with debug information, and a kallsyms for them."""

import functools
import platform
import re
import unittest

from .paths import BUILD, PROGRAMS, cached_folder
from .process import run
from .programs import compile_program

RELEASE = "6.1.0-9-small"
SLIDE = 0x1e00000
MODULE_BASE = 0xffffffffc0100000
# Where the module's sections are loaded: not end to end, as if a PLT came first.
MODULE_SECTIONS = {".text": MODULE_BASE + 0x40, ".text.unlikely": MODULE_BASE + 0x200}
# The static functions that share the name name_show: each one's line, and its bytes of filler.
NAMESAKES = {100: 20, 200: 52, 300: 52}

x86_64_only = unittest.skipUnless(platform.machine() == "x86_64", "builds x86-64 code")
_FLAGS = ["-O2", "-g", "-nostdlib", "-fno-pie", "-mcmodel=kernel", "-fno-asynchronous-unwind-tables", "-Wl,--build-id"]


def line_of(source, word):
    """The number of the line that has the comment /* word */."""
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* {word} */" in line)


@functools.cache
def vmlinux(release=RELEASE, other_build=False):
    """Its sources seem to be in /build/linux, where core.c is init/main.c."""
    namesakes = [compile_program("kernel/attribute.c", flags=[*_FLAGS, "-c", f"-DLINE={line}", f"-DSIZE={size}"],
                                 name="attribute.o") for line, size in NAMESAKES.items()]
    changed = max(path.stat().st_mtime_ns for path in (PROGRAMS / "kernel").iterdir())
    main = cached_folder(BUILD / "test-programs" / f"tree-{changed}", _make_tree)
    flags = [*_FLAGS, "-static", "-no-pie", f'-DRELEASE="{release}"', *["-DOTHER_BUILD"] * other_build,
             f"-fdebug-prefix-map={main}=/build/linux", f"-Wl,-T,{PROGRAMS}/kernel/vmlinux.ld,-e,start_kernel"]
    return compile_program(main / "init/main.c", flags=flags, libs=namesakes, name="vmlinux")


def _make_tree(folder):
    (folder / "init").mkdir()
    (folder / "init/main.c").write_bytes((PROGRAMS / "kernel/core.c").read_bytes())


def module():
    return compile_program("kernel/module.c", flags=[*_FLAGS, "-r"], name="net-drv.ko")


def symbols(path):
    """(address, type, name) by address, from nm."""
    return [(int(address, 16), type, name)
            for address, type, name in map(str.split, run("nm", "-n", "--defined-only", path).lines)]


def functions(path, name):
    """The (start, size) of each function of that name, where the size runs to the next symbol as in an oops."""
    listed = symbols(path)
    return [(start, min(address for address, _, _ in listed if address > start) - start)
            for start, _, found in listed if found == name]


def return_offset(path, function):
    """The offset, in the function, of the instruction after its first call."""
    listing = run("objdump", f"--disassemble={function}", "--no-show-raw-insn", path).stdout
    start = re.search(rf"^(\w+) <{function}>:", listing, re.MULTILINE)[1]
    return int(re.search(r"\tcall .*\n *(\w+):", listing)[1], 16) - int(start, 16)


def kallsyms(path, slide=SLIDE):
    core = [f"{address + slide:016x} {type} {name}\n" for address, type, name in symbols(path)]
    loaded = [f"{MODULE_SECTIONS['.text']:016x} t netdrv_poll\t[net_drv]\n",
              f"{MODULE_SECTIONS['.text.unlikely']:016x} t netdrv_fail\t[net_drv]\n"]
    return "".join(core + loaded)
