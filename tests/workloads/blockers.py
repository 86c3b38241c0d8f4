"""blockers.py: one task blocks its loop rarely and long, another often and briefly.

With `library`, both do so within the same line of the standard library.
"""

import asyncio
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


time.sleep(0.2)
asyncio.run(scenes())
