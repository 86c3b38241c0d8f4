"""snakes.py SCENE SECONDS: Python code whose time and memory go to known places."""

import hashlib
import os
import sys
import threading
import time

SECONDS = float(sys.argv[2])
SLEEPERS = int(sys.argv[3]) if sys.argv[3:] else 100


def burn(rounds):
    total = 0
    for i in range(rounds):
        total += i * i
    return total


def sixty(unit):
    return burn(6 * unit)


def thirty(unit):
    return sorted([3 * unit], key=burn)


class Cart:
    def __init__(self, unit):
        self.total = sum(self.ten(unit))

    def ten(self, unit):
        yield burn(unit)


def repeat(work):
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        work()


def split(unit=1000):
    sixty(unit)
    thirty(unit)
    Cart(unit)


def hop():
    """All of its time goes to calls and returns."""
    for _ in range(100):
        _ = sixty(0), thirty(0), Cart(0)


def größe(data=bytes(1 << 20)):
    hashlib.sha256(data).digest()
    os.urandom(1 << 18)


def doze():
    time.sleep(600)


def nap():
    time.sleep(0.01)


def threads():
    """Those that work do so without the GIL, and were started before the many that sleep."""
    workers = [threading.Thread(target=repeat, args=[größe]) for _ in range(2)]
    for thread in workers + [threading.Thread(target=doze, daemon=True) for _ in range(SLEEPERS)]:
        thread.start()
    print("ready", flush=True)
    while any(worker.is_alive() for worker in workers):
        nap()


def descend(depth):
    return descend(depth - 1) if depth else burn(100000)


def even():
    burn(10000)


def odd():
    burn(10000)


def fresh_code():
    """Each function is freed before the next is made, which is then likely to get its address."""
    for number in range(20):
        callee = ("even", "odd")[number % 2]
        made = {}
        exec(f"def to_{callee:_<4}(): {callee}()", globals(), made)
        made.popitem()[1]()


def hoard(kept=[]):  # noqa: B006
    kept.append(bytearray(1 << 20))


def forked():
    if os.fork():
        os.wait()
    else:
        repeat(split)


def waiting():
    print("ready", flush=True)
    doze()


SCENES = {
    "split": lambda: repeat(split),
    "hop": lambda: repeat(hop),
    "threads": threads,
    "waiting": waiting,
    "deep": lambda: repeat(lambda: descend(400)),
    "fresh": lambda: repeat(fresh_code),
    "hoard": lambda: [(hoard(), nap()) for _ in range(20)],
    "forked": forked,
}
SCENES[sys.argv[1]]()
