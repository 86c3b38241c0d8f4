"""blockers.py: one task blocks its loop rarely and long, another often and briefly.

With `library`, both do so within the same line of the standard library. With `crowded`, a task
that does next to nothing gives its CPU to a child.
"""

import asyncio
import os
import sys
import threading
import time

sleep = threading.Event().wait if "library" in sys.argv else time.sleep


def rare():
    sleep(0.03)


def frequent():
    sleep(0.012)


async def handle(work):
    work()


async def scenes():
    for work in ([rare] + [frequent] * 6) * 5:
        await asyncio.create_task(handle(work))


async def yielding():
    os.sched_yield()


async def crowded():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    until = time.monotonic() + 0.3
    is_child = not os.fork()
    while time.monotonic() < until:
        if not is_child:
            await asyncio.create_task(yielding())
    os._exit(0)


time.sleep(0.2)
asyncio.run(crowded() if "crowded" in sys.argv else scenes())
