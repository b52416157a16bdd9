"""Servers whose Debian packages would start a service. They are unpacked into the cache, and never installed."""

import unittest
from pathlib import Path

from . import debian


def server_program(package: str, path: str) -> Path:
    """The program at `path` in a package. scripts/setup installs the libraries that it needs."""
    try:
        return debian.unpacked(package) / path
    except debian.Unavailable as error:
        raise unittest.SkipTest(str(error)) from None


def nginx() -> Path:
    return server_program("nginx", "usr/sbin/nginx")
