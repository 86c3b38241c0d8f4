"""tasks.py [eager | ticking]: the scenes of coroutines.h in asyncio, or a task that ticks."""

import asyncio
import os
import sys
import time


def work(milliseconds):
    end = time.monotonic() + milliseconds / 1000
    while time.monotonic() < end:
        pass


async def leaf():
    work(10)
    await asyncio.sleep(0.05)
    work(10)


async def parent():
    work(10)
    await asyncio.create_task(leaf())
    work(10)


async def orphan():
    work(10)


async def spawner():
    work(10)
    return [asyncio.create_task(orphan()) for _ in range(2)]


async def blocker():
    time.sleep(0.08)


async def hog():
    work(60)


async def failing():
    await asyncio.sleep(0)
    raise ValueError("as planned")


async def doomed():
    await asyncio.sleep(600)


async def forever():
    await asyncio.Event().wait()


class Größe:
    async def 測る(self):
        pass


async def scenes():
    kept, victim = asyncio.create_task(forever()), asyncio.create_task(doomed())
    for scene in (parent, parent, spawner, blocker, hog, failing, Größe().測る):
        await asyncio.gather(asyncio.create_task(scene()), return_exceptions=True)
    victim.cancel()
    await asyncio.sleep(0.02)
    os._exit(kept.done())


async def ticker():
    print("ready", flush=True)
    while True:
        await asyncio.sleep(0.01)
        work(5)


loop = asyncio.new_event_loop()
if "eager" in sys.argv:
    loop.set_task_factory(asyncio.eager_task_factory)
loop.run_until_complete(ticker() if "ticking" in sys.argv else scenes())
