"""What `record --off-cpu` costs the programs that switch most, and whether its memory stays flat."""

import contextlib
import re
import signal
import statistics
import subprocess
import time
from pathlib import Path
from typing import Iterator

from bench.harness import SYMVAULT, Bench
from tests.support import process, waits
from tests.support.servers import Postgres

PACKAGES = ["libpq5", "linux-perf"]

RECORDERS: dict[str, list[object]] = {
    "symvault record --off-cpu": [SYMVAULT, "record", "--off-cpu"],
    "symvault record": [SYMVAULT, "record"],
    "perf record -g": ["perf", "record", "-N", "-B", "-g", "-e", "cpu-clock", "-F", 999],
}
WARM_UP_SECONDS = 1
# At the default rate, a thread that keeps a CPU busy gives this many samples in an hour.
HOUR_OF_EVENTS = 3600 * 999


@contextlib.contextmanager
def recording(bench: Bench, *command: object) -> Iterator["subprocess.Popen[bytes]"]:
    """Starts once the files have been copied, which happens only once in a recording."""
    recorder = process.start(command, cwd=bench.tmp, env=bench.env)
    try:
        time.sleep(WARM_UP_SECONDS)
        yield recorder
    finally:
        recorder.send_signal(signal.SIGINT)
        assert process.finish(recorder).status in (0, -signal.SIGINT)


def pgbench(bench: Bench) -> None:
    bench.section("PostgreSQL under pgbench with 4 clients")
    with contextlib.ExitStack() as cleanups:
        bench.tmp.parent.chmod(0o711)  # for the server's user
        server = Postgres(bench.tmp, cleanups.callback, "fsync=off", "autovacuum=off")
        bench.run(*server.client("pgbench"), "-i", "-s", 4, "postgres")
        seconds = 1 if bench.quick else 2

        def rate() -> float:
            log = bench.run(*server.client("pgbench"), "-n", "-c", 4, "-j", 2, "-T", seconds, "postgres").stdout
            return float(re.findall(r"tps = ([\d.]+)", log)[0])

        # Each recorded run is held against the two beside it, since the rate drifts.
        plain = [rate()]
        ratios: dict[str, list[float]] = {label: [] for label in RECORDERS}
        for label in list(RECORDERS) * (1 if bench.quick else 5):
            with recording(bench, *RECORDERS[label], "-p", server.pid):
                recorded = rate()
            plain.append(rate())
            ratios[label].append(recorded / statistics.mean(plain[-2:]))
    bench.figure("transactions a second, unrecorded", statistics.median(plain))
    for label, each in ratios.items():
        bench.figure(f"throughput lost to {label}", 100 * (1 - statistics.median(each)), "%",
                     at_most=5 if "--off-cpu" in label else None)


def rally(bench: Bench) -> None:
    bench.section("two processes that pass a byte to and fro on one CPU")
    command = [waits.program(), "rally", 100000 if bench.quick else 400000]
    ratios = [bench.run(SYMVAULT, "record", "--off-cpu", "--", *command).json[0]["serve"] /
              bench.run(*command).json[0]["serve"]
              for _ in range(1 if bench.quick else 3)]
    bench.figure("time, recorded / unrecorded", statistics.median(ratios), "x", at_most=1.5)


def memory(bench: Bench) -> None:
    events = HOUR_OF_EVENTS // (40 if bench.quick else 1)
    bench.section(f"memory over {events} samples and waits")
    rate = 20000
    loads = [process.start([waits.program(), way, 10**9], cwd=bench.tmp) for way in ("sleeps", "compete", "compete")]
    try:
        with recording(bench, SYMVAULT, "record", "--off-cpu", "-F", rate, "--call-graph", "fp", "-p",
                       ",".join(str(load.pid) for load in loads)) as recorder:
            sizes = []
            for _ in range(10):
                time.sleep(events / (2 * rate) / 10)
                sizes.append(int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{recorder.pid}/status").read_text())[0]) /
                             1000)
    finally:
        for load in loads:
            process.stop(load)
    bench.figure("samples and waits recorded", int(re.findall(r"wall: (\d+)", bench.run(SYMVAULT, "report").stdout)[0]))
    bench.figure("memory at the end", sizes[-1], " MB", at_most=64)
    bench.figure("growth from the first half to the second", max(sizes[5:]) - max(sizes[:5]), " MB", at_most=2)


def run(bench: Bench) -> None:
    pgbench(bench)
    rally(bench)
    memory(bench)
