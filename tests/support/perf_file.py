"""The container of a perf.data. A real recording can be read, given one oddity, and written again."""

import struct
from pathlib import Path

MMAP, LOST, COMM, EXIT, FORK, SAMPLE, MMAP2, LOST_SAMPLES, KSYMBOL = 1, 2, 3, 4, 7, 9, 10, 13, 17
_ATTR, _FEATURE = 64, 80
FEATURE_BUILD_ID, FEATURE_HOSTNAME, FEATURE_RELEASE, FEATURE_ARCH, FEATURE_CPU_COUNT = 2, 3, 4, 6, 7
FEATURE_COMMAND_LINE, FEATURE_EVENT_NAMES = 11, 12
_MAGIC = int.from_bytes(b"PERFILE2", "little")
_HEADER_SIZE = 104


def record(kind: int, body: bytes, misc: int = 0, order: str = "<") -> bytes:
    return struct.pack(order + "IHH", kind, misc, 8 + len(body)) + body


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
    """`events` are (attr, IDs), `records` have their headers, and `features` are by number. All are bytes.

    With a path, it starts as that little-endian file. `piped` chooses the form that `perf record -o -` writes.
    """

    def __init__(self, path: Path | None = None, piped: bool = False, order: str = "<", long_size: int = 8) -> None:
        self.piped, self.order, self.long_size = piped, order, long_size
        self.events: list[tuple[bytes, bytes]] = []
        self.records: list[bytes] = []
        self.features: dict[int, bytes] = {}
        if path:
            self._read(path.read_bytes())

    def _read(self, data: bytes) -> None:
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
        return [data for data in self.records if data.startswith(self.pack("I", SAMPLE))]

    def pack(self, layout: str, *values: object) -> bytes:
        return struct.pack(self.order + layout, *values)

    def set_text_feature(self, number: int, text: str) -> None:
        size = (len(text) + 12) // 8 * 8 - 4
        self.features[number] = self.pack(f"I{size}s", size, text.encode())

    def _piped_parts(self) -> list[bytes]:
        attrs = [record(_ATTR, attr + ids, order=self.order) for attr, ids in self.events]
        features = [record(_FEATURE, self.pack("Q", number) + content, order=self.order)
                    for number, content in sorted(self.features.items())]
        return [self.pack("2Q", _MAGIC, 16), *attrs, *features, *self.records]

    def _feature_bits(self) -> bytes:
        bits, width = sum(1 << number for number in self.features), 8 * self.long_size
        return b"".join(self.pack("Q" if width == 64 else "I", (bits >> at) % 2**width) for at in range(0, 256, width))

    def _file_parts(self) -> list[bytes]:
        ids, attrs = b"", b""
        for attr, own_ids in self.events:
            attrs += attr + self.pack("QQ", _HEADER_SIZE + len(ids), len(own_ids))
            ids += own_ids
        data_offset, data_size = _HEADER_SIZE + len(ids) + len(attrs), sum(map(len, self.records))
        table, contents = b"", b""
        for _, content in sorted(self.features.items()):
            table += self.pack("QQ", data_offset + data_size + 16 * len(self.features) + len(contents), len(content))
            contents += content
        header = self.pack("9Q", _MAGIC, _HEADER_SIZE, len(attrs) // len(self.events), _HEADER_SIZE + len(ids),
                           len(attrs), data_offset, data_size, 0, 0)
        return [header, self._feature_bits(), ids, attrs, *self.records, table, contents]

    def write(self, path: Path) -> Path:
        with open(path, "wb") as file:
            file.writelines(self._piped_parts() if self.piped else self._file_parts())
        return path
