"""usage: calls.py LIBRARY SECONDS MODE...

Each line that calls one of these functions has that function's name, so the source says which stacks can exist.
It prints when it began and ended, and when each function that it made was running.
"""

import asyncio
import ctypes
import json
import multiprocessing
import os
import sys
import threading
import time

DEPTH = 150
library = ctypes.PyDLL(sys.argv[1])
made_log = []


def left_3():
    library.spin_left(500)


def left_2():
    left_3()


def left_1():
    left_2()


def right_3():
    library.spin_right(500)


def right_2():
    right_3()


class Right:
    def right_1(self):
        right_2()


def alternate(until):
    right = Right()
    while time.monotonic() < until:
        for _ in range(20):
            left_1()
            right.right_1()


def bottom():
    library.spin_left(300000)


def descend(depth):
    if depth == 1:
        return bottom()
    if depth % 10 == 0:
        return sum(map(bool, map(descend, [depth - 1])))
    return descend(depth - 1)


def recurse(until):
    while time.monotonic() < until:
        descend(DEPTH)


def numbers():
    for number in range(100):
        left_1()
        yield number


def generate(until):
    while time.monotonic() < until:
        for _ in numbers():
            right_2()


async def left_step():
    for _ in range(50):
        left_1()
    await asyncio.sleep(0)


async def left_task(until):
    while time.monotonic() < until:
        await left_step()


async def right_task(until):
    while time.monotonic() < until:
        for _ in range(50):
            right_2()
        await asyncio.sleep(0)


async def both_tasks(until):
    await asyncio.gather(left_task(until), right_task(until))


def coroutines(until):
    asyncio.run(both_tasks(until))


def run_all(workers):
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def threads(until):
    run_all([threading.Thread(target=target, args=(until,)) for target in (alternate, recurse, generate)])  # any


def forks(until):
    run_all([multiprocessing.get_context("fork").Process(target=alternate, args=(until,))])


def make(until):
    while time.monotonic() < until:
        name = f"made_{len(made_log):06}"
        space = {"library": library}
        exec(f"def {name}():\n    library.spin_right(100000)", space)
        start = time.monotonic()
        space.pop(name)()  # made_
        made_log.append((start, time.monotonic()))


def größe(until):
    while time.monotonic() < until:
        left_1()


def nap():
    time.sleep(0.3)


def wait(until):
    nap()


def die():
    os.abort()


def crash(until):
    threading.Thread(target=wait, args=(until,)).start()
    time.sleep(0.1)
    sorted([1], key=lambda _: die())  # <lambda>


def main():
    start = time.monotonic()
    for mode in sys.argv[3:]:
        globals()[mode](time.monotonic() + float(sys.argv[2]))  # any
    print(json.dumps({"start": start, "end": time.monotonic(), "made": made_log}))


main()
