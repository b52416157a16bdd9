"""Seeded cuts and byte changes of a small file of each format give an answer or a message, within 1 GB and 10 s."""

import math
import os
import random

from tests.cli.small_inputs import SmallInputs, for_each_format
from tests.support import SOAK, SYMVAULT

SANITIZED = b"__asan_init" in SYMVAULT.read_bytes()
TRIALS_PER_FORMAT = 1000 if SOAK else 12 if SANITIZED else 36
WITHOUT_THREADS_OPTION = {"addr2line", "llvm-symbolizer", "info", "kcore"}
EDGE = 512


def damaged(intact, noise):
    """Half of the changes fall near the ends, where headers and tables are."""
    if noise.random() < 0.2:
        return intact[:noise.randrange(len(intact))]
    data = bytearray(intact)
    for _ in range(noise.choice([1, 1, 2, 4, 16])):
        near_an_end = noise.randrange(-EDGE, EDGE) % len(data)
        at = noise.choice([near_an_end, noise.randrange(len(data))])
        patch = noise.choice([bytes([data[at] ^ 1 << noise.randrange(8)]), noise.randbytes(1), b"\0", b"\x7f",
                              b"\xff" * noise.choice([1, 2, 4, 8])])[:len(data) - at]
        data[at:at + len(patch)] = patch
    return bytes(data)


@for_each_format
class Damage(SmallInputs):
    left_out = ("library_jobs",)

    def run_limited(self, job):
        """AddressSanitizer needs terabytes of address space, and ten times as long to start."""
        threads = [] if job.command[1] in WITHOUT_THREADS_OPTION else ["-j", "2"]
        limit = [] if SANITIZED else ["prlimit", f"--as={1 << 30}"]
        return self.command(*limit, *job.command, *threads, status=None, timeout=60 if SANITIZED else 10)

    def replace(self, path, content):
        """In place and with the old dates, so that the file is still taken for the recorded one."""
        before = path.stat()
        path.chmod(0o600)
        path.write_bytes(content)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def check(self, job):
        intact = job.input.read_bytes()
        clean = self.run_limited(job).expect(0)
        self.assertIn(job.word, (self.tmp / job.output).read_bytes() if job.output else clean.output)
        problems, trials = [], math.ceil(TRIALS_PER_FORMAT / len(self.jobs))
        for seed in range(trials):
            self.replace(job.input, damaged(intact, random.Random(f"{self.jobs.index(job)} {seed}")))
            try:
                result = self.run_limited(job)
                self.assertIn(result.status, (0, 1, 3), result.stderr)
                self.assertTrue(result.status == 0 or result.stderr, "a failure without a message")
                self.assertNotRegex(result.stderr, "(?i)out of memory|cannot allocate")
            except AssertionError as error:
                problems.append(f"seed {seed}: {str(error)[:1000]}")
        self.replace(job.input, intact)
        self.assertFalse(bool(problems), f"{len(problems)} of {trials}:\n" + "\n".join(problems[:5]))
