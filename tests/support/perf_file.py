"""Takes a little-endian perf.data apart and writes it again, so that a real recording can be given one oddity."""

import struct
from pathlib import Path

SAMPLE = 9
FEATURE_BUILD_ID, FEATURE_HOSTNAME = 2, 3
_HEADER_SIZE = 104


def record(kind: int, body: bytes, misc: int = 0) -> bytes:
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def kind_of(data: bytes) -> int:
    return int.from_bytes(data[:4], "little")


def split_records(data: bytes) -> list[bytes]:
    records, at = [], 0
    while at < len(data):
        size, = struct.unpack_from("<H", data, at + 6)
        records.append(data[at:at + size])
        at += size
    return records


class PerfFile:
    """`events` are (attr, IDs), `records` have their headers, and `features` are by number. All are bytes."""

    def __init__(self, path: Path) -> None:
        data = path.read_bytes()

        def section(at: int) -> bytes:
            offset, size = struct.unpack_from("<QQ", data, at)
            return data[offset:offset + size]

        stride, attrs_at, attrs_size, self.data_offset, data_size = struct.unpack_from("<5Q", data, 16)
        self.events = [(data[at:at + stride - 16], section(at + stride - 16))
                       for at in range(attrs_at, attrs_at + attrs_size, stride)]
        self.records = split_records(section(40))
        bits = int.from_bytes(data[72:_HEADER_SIZE], "little")
        numbers = [number for number in range(256) if bits >> number & 1]
        self.features = {number: section(self.data_offset + data_size + 16 * index)
                         for index, number in enumerate(numbers)}

    @property
    def samples(self) -> list[bytes]:
        return [data for data in self.records if kind_of(data) == SAMPLE]

    def write(self, path: Path) -> Path:
        ids, attrs = b"", b""
        for attr, own_ids in self.events:
            attrs += attr + struct.pack("<QQ", _HEADER_SIZE + len(ids), len(own_ids))
            ids += own_ids
        data_offset, data_size = _HEADER_SIZE + len(ids) + len(attrs), sum(map(len, self.records))
        table, contents = b"", b""
        for _, content in sorted(self.features.items()):
            at = data_offset + data_size + 16 * len(self.features) + len(contents)
            table += struct.pack("<QQ", at, len(content))
            contents += content
        header = struct.pack("<8s8Q", b"PERFILE2", _HEADER_SIZE, len(attrs) // len(self.events),
                             _HEADER_SIZE + len(ids), len(attrs), data_offset, data_size, 0, 0)
        bits = sum(1 << number for number in self.features).to_bytes(32, "little")
        with open(path, "wb") as file:
            file.writelines([header, bits, ids, attrs, *self.records, table, contents])
        return path
