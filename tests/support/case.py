"""The base class of the command-line tests, skip conditions, and the tally that naming tests assert on."""

import os
import shutil
import subprocess
import tempfile
import unittest
from collections import Counter
from pathlib import Path

from . import process
from .paths import SYMVAULT, find_tool

SOAK = os.environ.get("SYMVAULT_SOAK") == "1"
soak_only = unittest.skipUnless(SOAK, "a soak test: use scripts/test --soak")
needs_root = unittest.skipUnless(os.geteuid() == 0, "needs root")


def needs_tools(*names):
    """Decorator: skips a test or class unless every program is installed."""
    missing = [name for name in names if not find_tool(name)]
    return unittest.skipIf(bool(missing), "needs " + ", ".join(missing))


class Tally:
    """Counts names against the truth."""

    def __init__(self):
        self.right = 0
        self.unnamed = 0
        self.mistakes = Counter()

    def add(self, got, *accepted):
        """Counts one answer: None is unnamed, any of `accepted` is right, and all else is wrong."""
        if got is None:
            self.unnamed += 1
        elif got in accepted:
            self.right += 1
        else:
            self.mistakes[f"{got!r} for {' or '.join(map(repr, accepted)) or 'no name'}"] += 1

    @property
    def wrong(self):
        return sum(self.mistakes.values())

    @property
    def total(self):
        return self.right + self.wrong + self.unnamed

    def __str__(self):
        examples = "".join(f"\n  {count} x {mistake}" for mistake, count in self.mistakes.most_common(10))
        return f"{self.right} right, {self.wrong} wrong, {self.unnamed} unnamed{examples}"


class _ClassOrInstance:
    """A method that setUpClass can call too. It then gets the class, whose folder and store last for the class."""

    def __init__(self, function):
        self.function = function

    def __get__(self, instance, owner):
        return self.function.__get__(owner if instance is None else instance)


class _OwnFolder:
    """A temporary folder, made on first use: one for each test, and one for the class."""

    def __set_name__(self, owner, name):
        self.slot = "_own_" + name

    def __get__(self, instance, owner):
        holder = owner if instance is None else instance
        if self.slot not in vars(holder):
            setattr(holder, self.slot, holder.temp_dir())
        return vars(holder)[self.slot]


class TestCase(unittest.TestCase):
    """`tmp` is an empty folder, and the working directory of commands; `store` is an empty private store."""

    maxDiff = 4000
    tmp = _OwnFolder()
    _home = _OwnFolder()

    @_ClassOrInstance
    def defer(self, function, *arguments):
        (self.addClassCleanup if isinstance(self, type) else self.addCleanup)(function, *arguments)

    @_ClassOrInstance
    def temp_dir(self):
        folder = Path(tempfile.mkdtemp(prefix="symvault-test-")).resolve()
        self.defer(shutil.rmtree, folder, True)
        return folder

    @property
    def store(self):
        return self._home / "store"

    @_ClassOrInstance
    def environment(self, changes=None):
        """The environment of commands: nothing of the user's store, caches or servers. None removes a variable."""
        variables = {
            **os.environ,
            "HOME": self._home,
            "XDG_CACHE_HOME": self._home / "cache",
            "SYMVAULT_STORE": self._home / "store",
            "DEBUGINFOD_URLS": None,
            "LC_ALL": "C.UTF-8",
            "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
            **(changes or {}),
        }
        return {name: str(value) for name, value in variables.items() if value is not None}

    @_ClassOrInstance
    def command(self, *command, status=0, env=None, **options):
        """Runs any command as `process.run` does, in `tmp` and the private environment. A crash fails the test."""
        options.setdefault("cwd", self.tmp)
        result = process.run(*command, status=None, env=self.environment(env), **options)
        return result.expect_no_crash().expect(status)

    @_ClassOrInstance
    def symvault(self, *arguments, **options):
        return self.command(SYMVAULT, *arguments, **options)

    @_ClassOrInstance
    def start(self, *command, env=None, **options):
        """Starts a command with pipes for all three streams. It is killed, with its children, when the test ends."""
        options = {"cwd": self.tmp, "stdin": subprocess.PIPE, **options}
        child = process.start(command, env=self.environment(env), **options)
        self.defer(process.stop, child)
        return child

    @_ClassOrInstance
    def finish(self, child, status=0, timeout=process.DEFAULT_TIMEOUT):
        """Waits for a command from `start`."""
        return process.finish(child, timeout=timeout).expect_no_crash().expect(status)

    def assert_error(self, result, *words):
        """Standard error is one line, which holds each of the words."""
        self.assertEqual(len(result.stderr.splitlines()), 1, result.stderr)
        for word in words:
            self.assertIn(str(word), result.stderr)

    def assert_nothing_wrong(self, tally):
        if tally.wrong:
            raise process.Defect(str(tally))

    def assert_tally(self, tally, right=0.99, at_least=1):
        """No name is wrong, the given share is right, and there were enough answers for that to mean something."""
        self.assertTrue(right > 0 and at_least > 0, "this would pass if nothing were named")
        self.assert_nothing_wrong(tally)
        self.assertGreaterEqual(tally.total, at_least, f"too few answers: {tally}")
        self.assertGreaterEqual(tally.right, right * tally.total, str(tally))
