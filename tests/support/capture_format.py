"""A second reader and writer of captures, from docs/capture-format.md alone. It shares no code with the product."""

import ctypes
import struct
import tarfile
from pathlib import Path

(SCAN, THREAD, FORK, EXEC, EXIT, CONTAINER, MAP, JIT_MAP, KERNEL_MAP, KERNEL_UNMAP, KERNEL_ALIAS, OBJECT, CONTENT, GAP,
 CLOCK, NOTE) = range(1, 17)
FLUSH = 64
SAMPLE, CONTEXT, FRAMES = 1, 2, 3
RETURN_ADDRESS, KERNEL, FOREIGN = 1, 2, 4
CONTENT_KINDS = ["file", "debug", "symbols", "sections", "lines", "text"]
MANIFEST_MAGIC = b"symvault capture\n"
SEEK_MAGIC = 0x184d2a5d


class _Hash128(ctypes.Structure):
    _fields_ = [("low", ctypes.c_uint64), ("high", ctypes.c_uint64)]


_zstd, _xxhash = ctypes.CDLL("libzstd.so.1"), ctypes.CDLL("libxxhash.so.0")
_xxhash.XXH3_64bits.restype, _xxhash.XXH3_128bits.restype = ctypes.c_uint64, _Hash128
_zstd.ZSTD_createCCtx.restype = ctypes.c_void_p
_zstd.ZSTD_compress2.restype = _zstd.ZSTD_decompress.restype = ctypes.c_ssize_t


def _bytes_and_size(data):
    return data, ctypes.c_size_t(len(data))


def digest(data):
    value = _xxhash.XXH3_128bits(*_bytes_and_size(data))
    return struct.pack(">QQ", value.high, value.low)


def compress(data):
    checksum_flag = 201
    context, room = ctypes.c_void_p(_zstd.ZSTD_createCCtx()), ctypes.create_string_buffer(2 * len(data))
    _zstd.ZSTD_CCtx_setParameter(context, checksum_flag, 1)
    size = _zstd.ZSTD_compress2(context, *_bytes_and_size(room), *_bytes_and_size(data))
    _zstd.ZSTD_freeCCtx(context)
    assert size > 0
    return room.raw[:size]


def _inflate(frame, limit):
    room = ctypes.create_string_buffer(limit)
    size = _zstd.ZSTD_decompress(*_bytes_and_size(room), *_bytes_and_size(frame))
    assert size > 0
    return room.raw[:size]


def uleb(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + uleb(value >> 7)


def sleb(value):
    value = (value + 2**63) % 2**64 - 2**63
    return bytes([value & 0x7f]) if -0x40 <= value < 0x40 else bytes([value & 0x7f | 0x80]) + sleb(value >> 7)


def record(tag, payload):
    return uleb(tag) + uleb(len(payload)) + payload


def fields(values):
    """From {number: integer, text or bytes}."""
    encoded = b""
    for number, value in values.items():
        if isinstance(value, int):
            encoded += uleb(number << 1) + uleb(value) if value else b""
        else:
            encoded += record(number << 1 | 1, value.encode() + b"\0" if isinstance(value, str) else value)
    return encoded


class Reader:
    def __init__(self, data):
        self.data, self.at = data, 0

    def __bool__(self):
        return self.at < len(self.data)

    def take(self, size):
        self.at += size
        assert self.at <= len(self.data)
        return self.data[self.at - size:self.at]

    def leb(self, signed=False):
        value = shift = 0
        while True:
            [byte] = self.take(1)
            value, shift = value | (byte & 0x7f) << shift, shift + 7
            if byte < 0x80:
                return value - (1 << shift) if signed and byte & 0x40 else value


def read_records(data):
    reader = Reader(data)
    while reader:
        yield reader.leb(), reader.take(reader.leb())


def read_fields(data):
    reader, values = Reader(data), {}
    while reader:
        key, value = reader.leb(), reader.leb()
        values[key >> 1] = reader.take(value) if key & 1 else value
    return values


def read_samples(data):
    """(context's fields, time, period, addresses from the leaf) for each sample of one member."""
    contexts, stacks, period, time = [], [()], 0, 0
    for tag, payload in read_records(data):
        reader = Reader(payload)
        if tag == CONTEXT:
            contexts.append(read_fields(payload))
        elif tag == FRAMES:
            stack = stacks[reader.leb()]
            while reader:
                reader.leb()
                stack = (((stack[0] if stack else 0) + reader.leb(signed=True)) % 2**64, *stack)
                stacks.append(stack)
        elif tag == SAMPLE:
            context = contexts[reader.leb()]
            period, time = period + reader.leb(signed=True), time + reader.leb(signed=True)
            yield context, time, period, stacks[reader.leb()]


def read_archive(path):
    """(name, contents, the offset of its frame's end) for each member. Asserts everything that the format promises."""
    data = Path(path).read_bytes()
    entries_hash, entries_size, magic = struct.unpack("<QI8s", data[-20:])
    table_at = len(data) - 20 - entries_size - 8
    entries = Reader(data[table_at + 8:-20])
    assert magic == b"symvseek" and struct.unpack_from("<II", data, table_at) == (SEEK_MAGIC, entries_size + 20)
    assert entries_hash == _xxhash.XXH3_64bits(*_bytes_and_size(entries.data))
    members, at = [], 0
    while entries:
        frame_size, size = struct.unpack("<II", entries.take(8))
        name = entries.take(entries.data.index(b"\0", entries.at) + 1 - entries.at)[:-1].decode()
        assert data[at + 4] & 4, "a frame without a checksum"
        plain = _inflate(data[at:at + frame_size], size + 2048)
        header = tarfile.TarInfo.frombuf(plain[:512], "ascii", "strict")
        assert (header.name, header.size, header.type) == (name, size, tarfile.REGTYPE)
        assert plain[512 + size:] == bytes(-size % 512 + (1024 if name == "end" else 0))
        if name == "end":
            assert plain[512:512 + size] == struct.pack("<Q", len(members)) + digest(data[:at])
        at += frame_size
        members.append((name, plain[512:512 + size], at))
    assert at == table_at and (members[0][0], members[-1][0]) == ("manifest", "end")
    return members


def pack_archive(members, end_extra=b""):
    """From (name, contents), without the end marker."""
    frames = entries = b""
    for name, contents in [*members, ("end", None)]:
        trailer = 0
        if contents is None:
            contents, trailer = struct.pack("<Q", len(members)) + digest(frames) + end_extra, 1024
        header = tarfile.TarInfo(name)
        header.size, header.mode = len(contents), 0o600
        frame = compress(header.tobuf(tarfile.USTAR_FORMAT) + contents + bytes(-len(contents) % 512 + trailer))
        frames += frame
        entries += struct.pack("<II", len(frame), len(contents)) + name.encode() + b"\0"
    footer = struct.pack("<QI8s", _xxhash.XXH3_64bits(*_bytes_and_size(entries)), len(entries), b"symvseek")
    return frames + struct.pack("<II", SEEK_MAGIC, len(entries) + len(footer)) + entries + footer


class MadeCapture:
    """A capture of chosen events, on CLOCK_MONOTONIC. The keys of `manifest` and `values` are field numbers."""

    def __init__(self, start_ns, manifest=None):
        sample_type = fields({1: "cpu-clock", 2: 1 | 2 | 4 | 16})
        values = {1: 1, 3: sample_type, 10: 62, 11: 2, 12: 1, 13: start_ns, **(manifest or {})}
        self.members = [("manifest", MANIFEST_MAGIC + fields(values))]
        self.journal = self.samples = b""
        self._serial = self._flushes = self._contexts = self._frames = self._time = self._period = 0

    def event(self, tag, time=0, pid=0, values=None, tid=None):
        self.journal += record(tag, fields({1: time, 2: pid, 3: pid if tid is None else tid, **(values or {})}))

    def object(self, number, kind, name, values=None, **contents):
        self.event(OBJECT, values={4: number, 5: kind, **({6: name} if name else {}), **(values or {})})
        for content_kind, data in contents.items():
            self._serial += 1
            parts = [data[at:at + 2048] for at in range(0, len(data), 2048)]
            self.members += [(f"objects/{number}/{content_kind}.{self._serial}.{index:05}", part)
                             for index, part in enumerate(parts)]
            self.journal += record(CONTENT, fields({1: number, 2: CONTENT_KINDS.index(content_kind), 3: self._serial,
                                                    4: len(parts), 5: len(data)}))

    def map(self, tag, time, pid, start, size, number, offset=0, flags=0, evidence=2):
        self.event(tag, time, pid, {4: start, 5: size, 6: offset, 7: number, 8: flags, 9: evidence})

    def sample(self, time, pid, frames, period=1000, context=None):
        """`frames` are (address, flags), leaf first."""
        payload, caller = uleb(0), 0
        for address, flags in reversed(frames):
            payload, caller = payload + uleb(flags) + sleb(address - caller), address
        self._frames += len(frames)
        self.samples += record(CONTEXT, fields({1: pid, 2: pid, 3: 1, **(context or {})})) + record(FRAMES, payload)
        self.samples += record(SAMPLE, uleb(self._contexts) + sleb(period - self._period) + sleb(time - self._time)
                               + uleb(self._frames))
        self._contexts, self._time, self._period = self._contexts + 1, time, period

    def flush(self, time):
        self.members += [(f"samples/{self._flushes:08}", self.samples),
                         (f"journal/{self._flushes:08}", self.journal + record(FLUSH, fields({1: time})))]
        self._flushes += 1
        self.journal = self.samples = b""
        self._contexts = self._frames = self._time = self._period = 0

    def write(self, path):
        Path(path).write_bytes(pack_archive(self.members))
        return path
