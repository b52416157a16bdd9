"""The page of a million samples in a browser: its size, and how long drawing, zooming and a new range take."""

import contextlib
import random
import statistics
import time

from bench.harness import SYMVAULT, Bench
from tests.support import compile_program
from tests.support.browser import Browser
from tests.support.made_profile import LOAD_ADDRESS, PID, MadeProfile, symbol_addresses

PACKAGES = ["chromium"]

FUNCTIONS = 3000
DEPTH = 25
PROCESSES = 8
# Gives the milliseconds until the frame after the change has been drawn.
TIMED = """new Promise(done => {{
  const start = performance.now();
  {};
  requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
}})"""


def write_profile(bench: Bench, stack_count: int, sample_count: int) -> None:
    """Each stack branches off an earlier one, as a compiler's do."""
    source = bench.tmp / "many.c"
    source.write_text("".join(f"void function_{i}(void) {{}}\n" for i in range(FUNCTIONS)) + "int main(void) {}")
    program = compile_program(source, flags=["-g", "-fno-asynchronous-unwind-tables", "-nostdlib", "-Wl,-e,main"])
    places = [LOAD_ADDRESS + address + 1 for name, address in symbol_addresses(program).items() if "function_" in name]
    chance = random.Random(1)
    stacks = [chance.choices(places, k=DEPTH)]
    while len(stacks) < stack_count:
        new = chance.randint(1, 4)
        stacks.append(chance.choices(places, k=new) + chance.choice(stacks)[new:])
    made = MadeProfile()
    made.map_file(program)
    for child in range(1, PROCESSES):
        made.fork(PID, PID + child)
    for number in range(sample_count):
        made.sample(stacks[number % stack_count], pid=PID + number % stack_count % PROCESSES)
    made.write(bench.tmp / "perf.data")


def milliseconds(browser: Browser, *changes: str) -> float:
    return statistics.median(
        float(browser.call("Runtime.evaluate", expression=TIMED.format(change), awaitPromise=True)["result"]["value"])
        for change in changes)


def run(bench: Bench) -> None:
    stack_count, sample_count = (30_000, 100_000) if bench.quick else (300_000, 1_000_000)
    bench.section(f"{sample_count:,} samples with {stack_count:,} distinct stacks")
    write_profile(bench, stack_count, sample_count)
    page = bench.tmp / "page.html"
    bench.run(SYMVAULT, "report", "perf.data", "-o", page)
    bench.figure("size of the page", page.stat().st_size / 1e6, " MB", at_most=10)
    with contextlib.closing(Browser(bench.tmp / "browser", height=1000)) as browser:
        loads = []
        for _ in range(3):
            start = time.monotonic()
            browser.open(page)
            milliseconds(browser, "")
            loads.append(time.monotonic() - start)
        bench.figure("until it is drawn", statistics.median(loads), " s", at_most=2)
        press = "document.getElementById('graph').dispatchEvent(new KeyboardEvent('keydown', {{key: '{}'}}))".format
        browser.evaluate("document.getElementById('graph').focus()")
        zoom = milliseconds(browser, *[f"{press('ArrowDown')}; {press('Enter')}"] * 5)
        bench.check("the graph has zoomed", "zoom=" in browser.evaluate("location.hash"))
        bench.figure("a zoom", zoom, " ms", at_most=200)
        browser.press("Escape")
        whole = browser.evaluate("document.getElementById('facts').innerText")
        since = "since.value = {}; since.dispatchEvent(new Event('change'))".format
        ranged = milliseconds(browser, *(since(sample_count * 1e-6 * part / 10) for part in range(1, 6)))
        bench.check("the range has changed", browser.evaluate("document.getElementById('facts').innerText") != whole)
        bench.figure("a new range", ranged, " ms", at_most=200)
        bench.check("the page gave no error", not browser.problems)
