"""What the tests of symbols, debug files and the store share. The truth about a file comes from binutils and LLVM."""

import re
import shutil
import socket
from collections import namedtuple

from tests.support import TestCase, build_id, compile_program, run

Symbol = namedtuple("Symbol", "address size")
SHARED_ID = "-Wl,--build-id=0x" + "5a" * 20


def symbols_of(path):
    """By name, according to readelf."""
    rows = re.findall(r"^ *\d+: ([0-9a-f]+) +(\S+) \w+ +\w+ +\w+ +(?:\[.*\] +)?\d+ (\S+)$", _readelf(path, "-s"), re.M)
    return {name: Symbol(int(address, 16), int(size, 0)) for address, size, name in rows}


def section_of(path, name):
    address, size = re.search(rf"\] {re.escape(name)} +\S+ +(\w+) \w+ (\w+)", _readelf(path, "-S")).groups()
    return range(int(address, 16), int(address, 16) + int(size, 16))


def by_build_id(path, address):
    """BUILDID+FILEOFFSET, as `resolve` reads it."""
    for row in re.findall(r"^ +LOAD +(\w+) (\w+) \w+ (\w+)", _readelf(path, "-l"), re.M):
        offset, start, size = (int(field, 16) for field in row)
        if start <= address < start + size:
            return f"{build_id(path)}+{address - start + offset:#x}"
    raise AssertionError(f"{path} does not load {address:#x}")


def _readelf(path, option):
    return run("readelf", "-W", option, path).stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def function_of(answer):
    return answer["frames"][-1].get("function") if answer["frames"] else None


def chain_of(answer):
    return [(frame.get("function"), frame.get("line")) for frame in answer["frames"]]


class ElfCase(TestCase):
    # What the first instruction of subject.c's static function is.
    CHAIN = [("inlined", 13), ("work", 18)]

    def subject(self, *flags, name="subject"):
        """A private copy of subject.c, built with more flags."""
        path = self.tmp / name
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(compile_program("symbols/subject.c", flags=["-O2", "-g", "-fcf-protection=none", *flags]), path)
        return path

    def split(self, program, debug_file=None, link=False):
        """Strips the program, and gives its debug file."""
        debug_file = debug_file or program.with_name(program.name + ".debug")
        debug_file.parent.mkdir(parents=True, exist_ok=True)
        self.command("objcopy", "--only-keep-debug", program, debug_file)
        self.command("objcopy", "--strip-all", *[f"--add-gnu-debuglink={debug_file}"] * link, program)
        return debug_file

    def resolve(self, *arguments, **options):
        return self.symvault("resolve", "--format", "jsonl", *arguments, **options)

    def answers(self, path, addresses, *arguments):
        result = self.resolve("-e", path, *arguments, input="".join(f"{address:x}\n" for address in addresses))
        self.assertEqual(result.stderr, "")
        return result.json

    def sampled_functions(self, *captures):
        """Whole names: any kernel function may be in a stack, so a search for a word finds one in the end."""
        samples = self.symvault("report", "--format", "jsonl", *captures).json
        return {function_of(location) for sample in samples for location in sample["stack"]}

    def functions(self, path, addresses):
        return [function_of(answer) for answer in self.answers(path, addresses)]
