"""The root file system of a guest, as an uncompressed newc cpio archive."""

import lzma
import re
import stat
from pathlib import Path, PurePosixPath

_IN_SOME_KERNELS = {"crc32c_generic"}


def _module_name(path):
    return path.name.split(".")[0].replace("-", "_")


class Initramfs:
    def __init__(self, machine):
        self._machine = machine
        self._entries = {}

    def _add(self, path, mode, content=b""):
        path = PurePosixPath("/", path)
        for parent in reversed(path.parents[:-1]):
            self._entries.setdefault(parent, (stat.S_IFDIR | 0o755, b""))
        self._entries[path] = (mode, content)

    def add_folder(self, path):
        self._add(path, stat.S_IFDIR | 0o755)

    def add_link(self, path, target):
        self._add(path, stat.S_IFLNK | 0o777, str(target).encode())

    def add_file(self, path, content):
        """`content` is text, bytes, or the Path of a file or folder to copy."""
        if isinstance(content, Path) and content.is_dir():
            for child in content.iterdir():
                self.add_file(PurePosixPath(path, child.name), child)
        else:
            self._add(path, stat.S_IFREG | 0o755, content.encode() if isinstance(content, str) else content)

    def add_program(self, path, source):
        """Adds a program or library, and the libraries that it needs."""
        self.add_file(path, source)
        for place, library in self._machine.libraries(source).items():
            self.add_file(place, library)

    def add_library_if_installed(self, soname):
        place = self._machine.library_folder / soname
        sources = [source for top in ("", "/usr") if (source := Path(f"{self._machine.root}{top}{place}")).exists()]
        if sources:
            self.add_program(place, sources[0])

    def add_modules(self, tree, built_in_list, names):
        """Adds modules and what they depend on, for modprobe and as /modules/NAME.ko. Built-in ones are passed over."""
        home = PurePosixPath("/lib/modules", tree.name)
        available = {_module_name(path): path for path in tree.rglob("*.ko*")}
        built_in = {_module_name(Path(line)) for line in built_in_list.read_text().split()}
        needs = {}  # for each module, those to load before it, the first to load last

        def add(name):
            if name not in needs:
                image = available[name].read_bytes()
                image = lzma.decompress(image) if available[name].suffix == ".xz" else image
                self.add_file(home / f"{name}.ko", image)
                self.add_link(f"/modules/{name}.ko", home / f"{name}.ko")
                direct = re.search(rb"\0depends=([^\0]*)", image)[1].decode().replace("-", "_").split(",")
                order = [module for other in direct if other for module in [*reversed(add(other)), other]]
                needs[name] = list(reversed(dict.fromkeys(order)))
            return needs[name]

        for name in {name.replace("-", "_") for name in names} - built_in - (_IN_SOME_KERNELS - set(available)):
            add(name)
        self.add_file(home / "modules.dep", "".join(
            f"{name}.ko:{''.join(f' {other}.ko' for other in others)}\n" for name, others in needs.items()))
        self.add_file(home / "modules.builtin", built_in_list)

    def write(self, target):
        entries = [(str(path)[1:], *entry) for path, entry in self._entries.items()] + [("TRAILER!!!", 0, b"")]
        with open(target, "wb") as archive:
            for inode, (name, mode, content) in enumerate(entries, 1):
                data = content.read_bytes() if isinstance(content, Path) else content
                terminated = name.encode() + b"\0"
                # inode, mode, uid, gid, links, mtime, size, two device numbers, name size, checksum
                fields = (inode, mode, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(terminated), 0)
                header = b"070701" + b"".join(b"%08x" % value for value in fields) + terminated
                for piece in (header, data):
                    archive.write(piece)
                    archive.write(bytes(-len(piece) % 4))
