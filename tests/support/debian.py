"""Debian packages that are unpacked into the cache and never installed: kernels, debug files and arm64's programs."""

import datetime
import functools
import getpass
import hashlib
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, Optional

from .paths import CACHE, cached_folder

_MIRROR = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian"


class Unavailable(Exception):
    """apt does not know the package."""


@dataclass(frozen=True)
class Archive:
    """The system's own packages; or those of another suite or architecture, whose lists are kept in the cache."""

    suite: Optional[str] = None
    architecture: Optional[str] = None
    base_suite: Optional[str] = None  # where the suite's packages find what they depend on

    def _options(self, home: Path) -> list[str]:
        settings = [f"Dir::State::Lists={home}/lists", "Dir::State::status=/dev/null", f"Dir::Cache={home}"]
        if self.architecture:
            settings += [f"APT::Architecture={self.architecture}", f"APT::Architectures={self.architecture}"]
        if self.suite:
            settings += ["Dir::Etc::SourceList=/dev/null", f"Dir::Etc::SourceParts={home}/sources"]
        if self.base_suite:
            settings.append(f"APT::Default-Release={self.suite}")
        return [f"-o{setting}" for setting in settings]

    def _fetch_lists(self, home: Path) -> None:
        (home / "lists" / "partial").mkdir(parents=True)
        if self.suite:
            (home / "sources").mkdir()
            (home / "sources" / "debian.list").write_text(
                "".join(f"deb {_MIRROR} {suite} main\n" for suite in (self.suite, self.base_suite) if suite))
        # A source of the system's can fail, or lack the architecture, while Debian's own answers.
        _apt_get(*self._options(home), "update", check=False)
        if not list(home.glob("lists/*_main_binary-*")):
            raise Unavailable(f"apt cannot fetch the list of packages for {self.suite or self.architecture}")

    def options(self) -> list[str]:
        if self == SYSTEM:
            return []
        # The mirror drops old versions, so a list serves for one week.
        name = "-".join(filter(None, (self.suite, self.base_suite, self.architecture)))
        home = CACHE / "lists" / f"{name}-{datetime.date.today():%G-%V}"
        return self._options(cached_folder(home, self._fetch_lists))


SYSTEM = Archive()
ARM64 = Archive(architecture="arm64")

KERNEL_METAPACKAGES = {
    "6.1": (SYSTEM, "linux-image-cloud-amd64"),
    "6.12": (SYSTEM, "linux-image-6.12-cloud-amd64"),
    "newest": (Archive("trixie-backports"), "linux-image-cloud-amd64"),
    "6.1-arm64": (ARM64, "linux-image-cloud-arm64"),
    "6.12-arm64": (ARM64, "linux-image-6.12-cloud-arm64"),
    "newest-arm64": (Archive("trixie-backports", "arm64"), "linux-image-cloud-arm64"),
}


def _apt_get(*arguments: str, cwd: Optional[str] = None, check: bool = True) -> str:
    command = ["apt-get", "-qq", f"-oAPT::Sandbox::User={getpass.getuser()}", "-oAcquire::Retries=3", *arguments]
    try:
        return subprocess.run(command, cwd=cwd, check=check, stdout=subprocess.PIPE, text=True).stdout
    except FileNotFoundError:
        raise Unavailable("needs Debian's packages, and this system has no apt") from None


@functools.cache
def _field(package: str, name: str, archive: Archive) -> str:
    try:
        record = subprocess.run(["apt-cache", *archive.options(), "show", "--no-all-versions", package],
                                capture_output=True, text=True)
    except FileNotFoundError:
        raise Unavailable(f"needs Debian's {package}, and this system has no apt") from None
    match = re.search(rf"^{name}: (.+)", record.stdout, re.MULTILINE)
    if not match:
        raise Unavailable(f"apt does not know {package}: run apt-get update on Debian 12")
    return match[1]


def packages_starting(prefix: str, archive: Archive) -> list[str]:
    return subprocess.run(["apt-cache", *archive.options(), "pkgnames", prefix], check=True, stdout=subprocess.PIPE,
                          text=True).stdout.split()


def _unpack(packages: list[str], archive: Archive, folder: Path) -> None:
    print(f"fetching {' '.join(packages)} into {CACHE}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        _apt_get(*archive.options(), "download", *packages, cwd=scratch)
        for file in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", file, folder], check=True)


def unpacked(package: str, archive: Archive = SYSTEM) -> Path:
    """The folder that holds the files of the package's current version."""
    version = _field(package, "Version", archive).split(":")[-1]
    name = "_".join(filter(None, (package, version, archive.architecture)))
    return cached_folder(CACHE / "packages" / name, functools.partial(_unpack, [package], archive))


def root_with(packages: Iterable[str], archive: Archive) -> Path:
    """A folder with the packages of another suite or architecture, and all that they depend on."""
    wanted = sorted(packages)

    def fill(folder: Path) -> None:
        plan = _apt_get(*archive.options(), "--simulate", "--no-install-recommends", "install", *wanted)
        _unpack(re.findall(r"(?m)^Inst (\S+)", plan), archive, folder)
        for link in [path for path in folder.rglob("*") if path.is_symlink() and path.readlink().is_absolute()]:
            target = Path("../" * len(link.parent.relative_to(folder).parts), link.readlink().relative_to("/"))
            link.unlink()
            link.symlink_to(target)

    return cached_folder(CACHE / "roots" / hashlib.sha256(repr((wanted, archive)).encode()).hexdigest()[:12], fill)


def kernel_release(series: str) -> str:
    """What `uname -r` prints on the current cloud kernel of a series."""
    archive, metapackage = KERNEL_METAPACKAGES[series]
    return re.findall(r"linux-image-(\S+)", _field(metapackage, "Depends", archive))[0]


def _kernel_part(series: str, part: str) -> Path:
    """Later kernels have their "base", "binary" and "modules" in packages of their own."""
    archive, release = KERNEL_METAPACKAGES[series][0], kernel_release(series)
    is_split = f"linux-{part}-{release}" in _field(f"linux-image-{release}", "Depends", archive)
    return unpacked(f"linux-{part if is_split else 'image'}-{release}", archive)


def kernel_image(series: str) -> Path:
    return next(_kernel_part(series, "binary").rglob("vmlinuz*"))


def kernel_modules(series: str) -> Path:
    """The kernel's lib/modules/RELEASE folder."""
    return next(_kernel_part(series, "modules").glob(f"**/lib/modules/{kernel_release(series)}"))


def kernel_built_in_modules(series: str) -> Path:
    return next(_kernel_part(series, "base").rglob("modules.builtin"))


def kernel_debug_dir(series: str = "6.1") -> Path:
    """What the -dbg package installs as /usr/lib/debug: boot/vmlinux-RELEASE and lib/modules/RELEASE."""
    package = f"linux-image-{kernel_release(series)}-dbg"
    return unpacked(package, KERNEL_METAPACKAGES[series][0]) / "usr" / "lib" / "debug"


def vmlinux(series: str = "6.1") -> Path:
    return kernel_debug_dir(series) / "boot" / f"vmlinux-{kernel_release(series)}"
