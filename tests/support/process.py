"""Running a command under a time limit."""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
from dataclasses import dataclass
from typing import Any, Optional, Sequence, Union

DEFAULT_TIMEOUT = 120.0
_SANITIZER_REPORT = re.compile(r"^==\d+==ERROR: \w+Sanitizer|^\S+:\d+:\d+: runtime error: ", re.MULTILINE)


def json_lines(text: str) -> list[Any]:
    return [json.loads(line) for line in text.split("\n") if line]


class Defect(AssertionError):
    """A wrong answer or a crash, which no busy machine excuses."""


@dataclass
class Result:
    """A finished command. `stdout` is text; `output` is the same as bytes."""

    command: str
    status: int
    output: bytes
    stderr: str

    @property
    def stdout(self) -> str:
        return self.output.decode(errors="backslashreplace")

    @property
    def lines(self) -> list[str]:
        return self.stdout.splitlines()

    @property
    def json(self) -> list[Any]:
        """Standard output, read as JSON lines."""
        return json_lines(self.stdout)

    def expect(self, status: Optional[int]) -> "Result":
        """Fails unless the command exited with `status`. None accepts any."""
        if status is not None and self.status != status:
            raise AssertionError(f"{self.command}: status {self.status}, expected {status}\n{self.stderr[-4000:]}")
        return self

    def expect_no_crash(self) -> "Result":
        if _SANITIZER_REPORT.search(self.stderr) or -self.status in (signal.SIGSEGV, signal.SIGBUS, signal.SIGABRT):
            raise Defect(f"{self.command}: crashed with status {self.status}\n{self.stderr[-8000:]}")
        return self


def start(command: Sequence[object], **options: Any) -> "subprocess.Popen[bytes]":
    """Starts a command in a session of its own, so that `stop` reaches its children."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([str(word) for word in command], **{"start_new_session": True, **streams, **options})


def stop(process: "subprocess.Popen[bytes]") -> None:
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
    for stream in (process.stdin, process.stdout, process.stderr):
        if stream:
            with contextlib.suppress(BrokenPipeError):
                stream.close()


def finish(process: "subprocess.Popen[bytes]", input: Optional[bytes] = None,
           timeout: float = DEFAULT_TIMEOUT) -> Result:
    assert isinstance(process.args, list)
    command = shlex.join(process.args)[:500]
    try:
        output, errors = process.communicate(input, timeout)
    except subprocess.TimeoutExpired:
        raise AssertionError(f"{command}: still running after {timeout:g} s") from None
    finally:
        stop(process)
    return Result(command, process.returncode, output or b"", (errors or b"").decode(errors="backslashreplace"))


def run(*command: object, input: Union[str, bytes, None] = None, status: Optional[int] = 0,
        timeout: float = DEFAULT_TIMEOUT, **options: Any) -> Result:
    """Runs a command, which must exit with `status` (None accepts any). Other options go to Popen."""
    if input is not None:
        options["stdin"] = subprocess.PIPE
    data = input.encode() if isinstance(input, str) else input
    return finish(start(command, **options), data, timeout).expect(status)
