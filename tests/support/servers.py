"""Servers whose Debian packages would start a service. They are unpacked into the cache, and never installed."""

import os
import shutil
import signal
import subprocess
import unittest
from pathlib import Path
from typing import Callable

from . import debian, process

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def server_program(package: str, path: str) -> Path:
    """The program at `path` in a package. scripts/setup installs the libraries that it needs."""
    try:
        return debian.unpacked(package) / path
    except debian.Unavailable as error:
        raise unittest.SkipTest(str(error)) from None


def nginx() -> Path:
    return server_program("nginx", "usr/sbin/nginx")


class Postgres:
    """A new database in `folder`, served on a socket there and on no port. `defer` is given what stops it."""

    def __init__(self, folder: Path, defer: Callable[..., object], *settings: str):
        # It refuses to run as root, and no other user may be able to read the cache.
        self.home = folder / "postgres"
        for package in "postgresql-15", "postgresql-client-15":
            shutil.copytree(server_program(package, "usr"), self.home / "usr", symlinks=True, dirs_exist_ok=True,
                            ignore=shutil.ignore_patterns("bitcode", "locale", "man", "doc"))
        folder.chmod(0o755)
        self.home.chmod(0o777)
        self._bin = self.home / "usr/lib/postgresql/15/bin"
        user = NOBODY * (os.geteuid() == 0)
        process.run(*user, self._bin / "initdb", "--no-sync", "--no-locale", "-U", "postgres", "data", cwd=self.home)
        always = "listen_addresses=", f"unix_socket_directories={self.home}", "jit=off"
        options = [f"--{setting}" for setting in (*always, *settings)]
        server = process.start([*user, self._bin / "postgres", "-D", "data", *options], cwd=self.home)
        defer(self._stop, server)
        self.pid = server.pid
        assert server.stderr
        if not any(b"ready to accept connections" in line for line in server.stderr):
            raise AssertionError("PostgreSQL did not start")

    @staticmethod
    def _stop(server: "subprocess.Popen[bytes]") -> None:
        """Its children have sessions of their own, so it must end them itself."""
        server.send_signal(signal.SIGQUIT)
        process.finish(server)

    def client(self, name: str) -> list[object]:
        """The start of a command such as psql or pgbench."""
        return [self._bin / name, "-h", self.home, "-U", "postgres"]
