"""Writes a perf.data with chosen samples, so that a test knows exactly what a report must say."""

import struct
from pathlib import Path

from .process import run
from .programs import build_id

CPU_CLOCK, PAGE_FAULTS = 0, 2
PID = 100
LOAD_ADDRESS = 0x555500000000

_SAMPLE_FIELDS = 0x10000 | 0x1 | 0x2 | 0x4 | 0x100 | 0x20  # identifier, ip, tid, time, period, call chain
_ATTR_FLAGS = 1 << 18 | 1 << 20  # sample_id_all, exclude_guest
_USER_STATE_FIELDS = 0x1000 | 0x2000
_REGISTERS = {"x86_64": (0xff01ff, 17, 8), "aarch64": (0x1ffffffff, 33, 32)}  # mask, count, the program counter's place
_MISC_KERNEL, _MISC_USER, _MISC_BUILD_ID = 1, 2, 1 << 14
_CONTEXT_KERNEL, _CONTEXT_USER = 2**64 - 128, 2**64 - 512
_COMM, _SAMPLE, _MMAP2, _ATTR, _FEATURE = 3, 9, 10, 64, 80


def _words(values):
    return struct.pack(f"<{len(values)}Q", *values)


def _padded(text):
    return text + bytes(8 - len(text) % 8)


def symbol_addresses(program):
    """According to nm."""
    rows = (line.split(None, 2) for line in run("nm", "--defined-only", program).lines)
    return {name: int(address, 16) for address, _, name in rows}


def read_stops(data, machine="x86_64"):
    """The (registers, stack, return addresses) that single_step.c and arm64_stops.c print."""
    count, at, stops = _REGISTERS[machine][1], 0, []
    while at < len(data):
        *registers, size = struct.unpack_from(f"<{count + 1}Q", data, at)
        at += 8 * (count + 1) + size
        depth, = struct.unpack_from("<Q", data, at)
        stops.append((registers, data[at - size:at], struct.unpack_from(f"<{depth}Q", data, at + 8)[::-1]))
        at += 8 * (depth + 1)
    return stops


class MadeProfile:
    """One process. With `copies_stacks` its samples are those of `perf record --call-graph dwarf`."""

    def __init__(self, machine="x86_64", events=(CPU_CLOCK,), copies_stacks=False, comm=b"app"):
        self.mask, _, self.pc_index = _REGISTERS[machine]
        self.time = 10**9
        self.first_event = events[0]
        self.parts = [b"PERFILE2" + _words([16])]
        fields = _SAMPLE_FIELDS | (_USER_STATE_FIELDS if copies_stacks else 0)
        for event in events:
            attr = struct.pack("<IIQQQQQ32xQI36x", 1, 128, event, 1000, fields, 0, _ATTR_FLAGS, self.mask, 65528)
            self._add(_ATTR, 0, attr + _words([event + 1]))
        name = _padded(machine.encode())
        self._add(_FEATURE, 0, struct.pack("<QI", 6, len(name) + 4) + name + bytes(4))
        self.comm(comm)

    def _add(self, kind, misc, body):
        self.parts.append(struct.pack("<IHH", kind, misc, 8 + len(body)) + body)

    def _add_side_band(self, kind, misc, body):
        self.time += 1000
        task = struct.pack("<II", PID, PID)
        self._add(kind, misc, task + body + task + _words([self.time, self.first_event + 1]))

    def comm(self, name):
        self._add_side_band(_COMM, _MISC_USER, _padded(name))

    def map(self, start, end, offset, path, identity=None):
        """Without a build ID, the mapping is anonymous."""
        identity = bytes.fromhex(identity or "")
        body = _words([start, end - start, offset]) + struct.pack("<B3x20sII", len(identity), identity, 5, 2)
        self._add_side_band(_MMAP2, _MISC_USER | (_MISC_BUILD_ID if identity else 0), body + _padded(bytes(path)))

    def map_file(self, path, base=LOAD_ADDRESS):
        for line in run("readelf", "-lW", path).lines:
            fields = line.split()
            if fields[:1] == ["LOAD"] and "E" in fields[6:]:
                offset, address, size = int(fields[1], 16), int(fields[2], 16), int(fields[4], 16)
                self.map(base + address, base + address + size, offset, Path(path), build_id(path))

    def map_process(self, maps):
        """From the text of /proc/PID/maps."""
        for addresses, permissions, offset, _, _, *path in map(str.split, maps.splitlines()):
            start, end = (int(address, 16) for address in addresses.split("-"))
            if "x" in permissions and not path:
                self.map(start, end, 0, b"//anon")
            elif "x" in permissions and path[0].startswith("/"):
                self.map(start, end, int(offset, 16), Path(path[0]), build_id(path[0]))

    def _add_sample(self, event, misc, ip, period, chain, rest=b""):
        self.time += 1000
        head = _words([event + 1, ip, PID << 32 | PID, self.time, period, len(chain), *chain])
        self._add(_SAMPLE, misc, head + rest)

    def sample(self, user, kernel=(), count=1, period=1000, event=CPU_CLOCK):
        """The addresses are leaf first."""
        chain = ([_CONTEXT_KERNEL, *kernel] if kernel else []) + ([_CONTEXT_USER, *user] if user else [])
        for _ in range(count):
            self._add_sample(event, _MISC_KERNEL if kernel else _MISC_USER, chain[1], period, chain)

    def copied_sample(self, registers, stack, kernel=()):
        stack = stack[:min(len(stack), 64000) // 8 * 8]
        state = _words([2, *registers, len(stack)]) + stack + (_words([len(stack)]) if stack else b"")
        ip, misc = (kernel[0], _MISC_KERNEL) if kernel else (registers[self.pc_index], _MISC_USER)
        self._add_sample(CPU_CLOCK, misc, ip, 1000, [_CONTEXT_KERNEL, *kernel] if kernel else [], state)

    def write(self, path):
        Path(path).write_bytes(b"".join(self.parts))
        return path
