"""Makes a perf.data with chosen records, so that a test knows exactly what a report must say.

    made = MadeProfile()
    made.map_file(program)
    made.sample([LOAD_ADDRESS + symbol_addresses(program)["main"]], count=3)
    self.symvault("report", made.write(self.tmp / "perf.data"))
"""

import os
import struct
from pathlib import Path

from . import perf_file
from .process import run
from .programs import build_id

CPU_CLOCK, PAGE_FAULTS = 0, 2
PID = 100
LOAD_ADDRESS = 0x555500000000

# Where a record was made.
KERNEL, USER, GUEST_KERNEL, GUEST_USER = 1, 2, 4, 5
# An event's flags.
DISABLED, INHERIT, RECORDS_MAPPINGS, ENABLE_ON_EXEC = 1 << 0, 1 << 1, 1 << 8, 1 << 12
EXCLUDE_GUEST, WRITE_BACKWARD = 1 << 20, 1 << 27

_SAMPLE_ID_ALL = 1 << 18
_SAMPLE_FIELDS = 0x10000 | 0x1 | 0x2 | 0x100 | 0x20  # identifier, ip, tid, period, call chain
_TIME_FIELD, _USER_STATE_FIELDS = 0x4, 0x1000 | 0x2000
_CHAIN_FIELD, _RAW_FIELD, _BPF_OUTPUT = 0x20, 0x400, 10
_REGISTERS = {"x86_64": (0xff01ff, 17, 8), "aarch64": (0x1ffffffff, 33, 32)}  # mask, count, the program counter's place
_MISC_EXEC, _MISC_BUILD_ID = 1 << 13, 1 << 14
_CONTEXTS = {KERNEL: 2**64 - 128, USER: 2**64 - 512, GUEST_KERNEL: 2**64 - 2176, GUEST_USER: 2**64 - 2560}
_NO_PID = 2**32 - 1


def _padded(text):
    text = os.fsencode(text)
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


class MadeProfile(perf_file.PerfFile):
    """Each record is a microsecond later than `time`, which starts at one second and may be set.

    Every method that adds a record takes its origin: `pid`, `tid`, and `listed` for one that perf made up from /proc.
    With `copies_stacks` the samples are those of `perf record --call-graph dwarf`. `cpus` is how many of the machine's
    CPUs were watched, and how many it has. `piped`, `order` and `long_size` are PerfFile's.
    """

    def __init__(self, machine="x86_64", events=(CPU_CLOCK,), copies_stacks=False, comm=b"app", *,
                 pid=PID, flags=EXCLUDE_GUEST, timed=True, cpus=None, host=None, release=None, piped=True, **form):
        super().__init__(piped=piped, **form)
        self.time, self.timed, self.pid, self.first_event = 10**9, timed, pid, events[0]
        self.mask, _, self.pc_index = _REGISTERS.get(machine, (0, 0, 0))
        fields = _SAMPLE_FIELDS | (_TIME_FIELD if timed else 0) | (_USER_STATE_FIELDS if copies_stacks else 0)
        flags |= _SAMPLE_ID_ALL
        if self.order == ">":
            flags = int(f"{flags:064b}"[::-1], 2)  # bit fields start at the other end
        watched, present = cpus or (1, None)
        for event in events:
            attr = self.pack("IIQQQQQ32xQI36x", 1, 128, event, 1000, fields, 0, flags, self.mask, 65528)
            self.events.append((attr, self._words(*(event + 1 + 1000 * cpu for cpu in range(watched)))))
        if present:
            self.features[perf_file.FEATURE_CPU_COUNT] = self.pack("II", present, present)
        texts = {perf_file.FEATURE_HOSTNAME: host, perf_file.FEATURE_RELEASE: release, perf_file.FEATURE_ARCH: machine}
        for number, text in texts.items():
            if text:
                self.set_text_feature(number, text)
        if comm:
            self.comm(comm)

    def _words(self, *values):
        return self.pack(f"{len(values)}Q", *values)

    def _task(self, pid=None, tid=None, **_):
        pid = self.pid if pid is None else pid
        return self.pack("II", pid, pid if tid is None else tid)

    def _task_and_time(self, listed=False, **task):
        self.time += 1000
        return self._task(**task) + (self._words(0 if listed else self.time) if self.timed else b"")

    def add(self, kind, body, misc=USER, **origin):
        """Any record but a sample. Its origin is appended."""
        trailer = self._task_and_time(**origin) + self._words(self.first_event + 1)
        self.records.append(perf_file.record(kind, body + trailer, misc, self.order))

    def list_build_id(self, path, identity, mode=USER):
        """In the table that perf writes at the end of a file that is not piped."""
        body = self.pack("I24s", _NO_PID, bytes.fromhex(identity)) + _padded(path)
        earlier = self.features.get(perf_file.FEATURE_BUILD_ID, b"")
        self.features[perf_file.FEATURE_BUILD_ID] = earlier + perf_file.record(0, body, mode, self.order)

    def comm(self, name, **origin):
        self.add(perf_file.COMM, self._task(**origin) + _padded(name), **origin)

    def exec(self, name="app", **origin):
        self.add(perf_file.COMM, self._task(**origin) + _padded(name), _MISC_EXEC, **origin)

    def fork(self, parent, child):
        self.add(perf_file.FORK, self.pack("4IQ", child, parent, child, parent, self.time), pid=parent)

    def start_thread(self, tid, pid=None):
        pid = pid or self.pid
        self.add(perf_file.FORK, self.pack("4IQ", pid, pid, tid, pid, self.time), pid=pid)

    def lose(self, count, **origin):
        self.add(perf_file.LOST, self._words(self.first_event + 1, count), 0, **origin)

    def _map(self, start, end, offset, path, identity, misc, origin):
        body = self._task(**origin) + self._words(start, end - start, offset) + identity + self.pack("II", 5, 2)
        self.add(perf_file.MMAP2, body + _padded(path), misc, **origin)

    def map(self, start, end, offset, path, identity=None, **origin):
        """`identity` is a build ID in hex."""
        identity = bytes.fromhex(identity or "")
        self._map(start, end, offset, path, self.pack("B3x20s", len(identity), identity),
                  USER | (_MISC_BUILD_ID if identity else 0), origin)

    def map_by_inode(self, start, end, offset, path, **origin):
        """As perf does without --buildid-mmap."""
        status = os.stat(path)
        key = self.pack("IIQQ", os.major(status.st_dev), os.minor(status.st_dev), status.st_ino, 0)
        self._map(start, end, offset, path, key, USER, origin)

    def map_file(self, path, base=LOAD_ADDRESS, **origin):
        for line in run("readelf", "-lW", path).lines:
            fields = line.split()
            if fields[:1] == ["LOAD"] and "E" in fields[6:]:
                offset, address, size = int(fields[1], 16), int(fields[2], 16), int(fields[4], 16)
                self.map(base + address, base + address + size, offset, Path(path), build_id(path), **origin)

    def map_process(self, maps):
        """From the text of /proc/PID/maps."""
        for addresses, permissions, offset, _, _, *path in map(str.split, maps.splitlines()):
            start, end = (int(address, 16) for address in addresses.split("-"))
            if "x" in permissions and not path:
                self.map(start, end, 0, b"//anon")
            elif "x" in permissions and path[0].startswith("/"):
                self.map(start, end, int(offset, 16), Path(path[0]), build_id(path[0]))

    def map_kernel(self, start, end, anchor="_text", mode=KERNEL):
        """`anchor` is the symbol at `start`."""
        self._map_kernel_code(start, end, start, "[kernel.kallsyms]" + anchor, mode)

    def map_module(self, start, end, path):
        self._map_kernel_code(start, end, 0, path, KERNEL)

    def _map_kernel_code(self, start, end, offset, path, mode):
        task = self._task(_NO_PID if mode == KERNEL else 0, 0)
        self.add(perf_file.MMAP, task + self._words(start, end - start, offset) + _padded(path), mode)

    def load_program(self, start, size, name, unload=False, **origin):
        """A BPF function."""
        self.add(perf_file.KSYMBOL, self.pack("QIHH", start, size, 1, unload) + _padded(name), 0, **origin)

    def _add_sample(self, event, mode, ip, period, chain, origin, rest=b""):
        body = self._words(event + 1, ip) + self._task_and_time(**origin) + self._words(period, len(chain), *chain)
        self.records.append(perf_file.record(perf_file.SAMPLE, body + rest, mode, self.order))

    def sample(self, user=(), kernel=(), count=1, period=1000, event=CPU_CLOCK, in_guest=False, **origin):
        """The addresses are leaf first."""
        modes = (GUEST_KERNEL, GUEST_USER) if in_guest else (KERNEL, USER)
        chain = [word for mode, part in zip(modes, (kernel, user)) if part for word in (_CONTEXTS[mode], *part)]
        for _ in range(count):
            self._add_sample(event, modes[0 if kernel else 1], chain[1], period, chain, origin)

    def add_off_cpu_event(self, raw):
        """That of `perf record --off-cpu`. Newer perf puts each wait in a `raw` payload."""
        self.has_raw_waits = raw
        fields = (_SAMPLE_FIELDS | _TIME_FIELD) ^ (_CHAIN_FIELD | _RAW_FIELD if raw else 0)
        attr = self.pack("IIQQQQQ80x", 1, 128, _BPF_OUTPUT, 1, fields, 0, _SAMPLE_ID_ALL)
        ids = self._words(_BPF_OUTPUT + 1)
        self.events.append((attr, ids))
        self.features[perf_file.FEATURE_EVENT_NAMES] = self.pack("II128sII16s8s", 1, 128, attr, 1, 16, b"offcpu-time",
                                                                 ids)

    def off_cpu(self, user, length, total=False, **task):
        """A wait that ends now, or a total of several. A raw one is written while another task runs."""
        self.time += 1000
        chain = self._words(length, len(user) + 1, _CONTEXTS[USER], *user)
        body = self._words(_BPF_OUTPUT + 1, 0) + self._task(**({"pid": 0} if self.has_raw_waits else task))
        body += self._words(2**64 - 2**32 if total else self.time)
        if self.has_raw_waits:
            payload = self._task(**task) + chain + bytes(12)  # the cgroup, and padding
            chain = self._words(1) + self.pack("I", len(payload)) + payload
        self.records.append(perf_file.record(perf_file.SAMPLE, body + chain, USER if total else KERNEL, self.order))

    def copied_sample(self, registers, stack, kernel=(), **origin):
        stack = stack[:min(len(stack), 64000) // 8 * 8]
        state = self._words(2, *registers, len(stack)) + stack + (self._words(len(stack)) if stack else b"")
        ip, mode = (kernel[0], KERNEL) if kernel else (registers[self.pc_index], USER)
        self._add_sample(CPU_CLOCK, mode, ip, 1000, [_CONTEXTS[KERNEL], *kernel] if kernel else [], origin, state)
