"""Debian packages that are unpacked into the cache and never installed: kernels and large debug files."""

import functools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from .paths import CACHE, cached_folder

KERNEL_METAPACKAGES = {"6.1": "linux-image-cloud-amd64", "6.12": "linux-image-6.12-cloud-amd64"}


class Unavailable(Exception):
    """apt does not know the package."""


@functools.cache
def _field(package: str, name: str) -> str:
    try:
        record = subprocess.run(["apt-cache", "show", "--no-all-versions", package], capture_output=True, text=True)
    except FileNotFoundError:
        raise Unavailable(f"needs Debian's {package}, and this system has no apt") from None
    match = re.search(rf"^{name}: (\S+)", record.stdout, re.MULTILINE)
    if not match:
        raise Unavailable(f"apt does not know {package}: run apt-get update on Debian 12")
    return match[1]


def unpacked(package: str) -> Path:
    """The folder that holds the files of the package's current version."""
    def download(folder: Path) -> None:
        print(f"fetching {package} into {CACHE}", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            subprocess.run(["apt-get", "-qq", "-o", "APT::Sandbox::User=root", "-o", "Acquire::Retries=3",
                            "download", package], cwd=scratch, check=True)
            subprocess.run(["dpkg-deb", "-x", next(Path(scratch).glob("*.deb")), folder], check=True)

    version = _field(package, "Version").split(":")[-1]
    return cached_folder(CACHE / "packages" / f"{package}_{version}", download)


def kernel_release(series: str) -> str:
    """What `uname -r` prints on the current cloud kernel of a series."""
    return _field(KERNEL_METAPACKAGES[series], "Depends").removeprefix("linux-image-")


def kernel_image(series: str) -> Path:
    release = kernel_release(series)
    return unpacked(f"linux-image-{release}") / "boot" / f"vmlinuz-{release}"


def kernel_modules(series: str) -> Path:
    """The kernel's lib/modules/RELEASE folder."""
    release = kernel_release(series)
    return next(unpacked(f"linux-image-{release}").glob(f"**/lib/modules/{release}"))


def kernel_debug_dir(series: str = "6.1") -> Path:
    """What the -dbg package installs as /usr/lib/debug: boot/vmlinux-RELEASE and lib/modules/RELEASE."""
    return unpacked(f"linux-image-{kernel_release(series)}-dbg") / "usr" / "lib" / "debug"


def vmlinux(series: str = "6.1") -> Path:
    return kernel_debug_dir(series) / "boot" / f"vmlinux-{kernel_release(series)}"
