"""tasks.py [eager] [python] [ticking]: the scenes of coroutines.h, or a task that ticks."""

import asyncio
import os
import sys
import time

MEASURED = os.open(os.environ.get("MEASURED", os.devnull), os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def note_measured(scene, began):
    os.write(MEASURED, f"{scene} {time.monotonic_ns() - began}\n".encode())


def work(scene, milliseconds):
    began = time.monotonic_ns()
    while time.monotonic_ns() < began + milliseconds * 1e6:
        pass
    note_measured(scene, began)


async def leaf():
    work("leaf", 10)
    await asyncio.sleep(0.05)
    work("leaf", 10)


async def parent():
    work("parent", 10)
    await asyncio.create_task(leaf())
    work("parent", 10)


async def orphan():
    work("orphan", 10)


async def spawner():
    work("spawner", 10)
    return [asyncio.create_task(orphan()) for _ in range(2)]


async def blocker():
    began = time.monotonic_ns()
    time.sleep(0.08)
    note_measured("blocker", began)


async def hog():
    work("hog", 60)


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
        work("ticker", 5)


if "python" in sys.argv:
    asyncio.Task = asyncio.tasks.Task = asyncio.tasks._PyTask
loop = asyncio.new_event_loop()
if "eager" in sys.argv:
    loop.set_task_factory(asyncio.create_eager_task_factory(asyncio.Task))
loop.run_until_complete(ticker() if "ticking" in sys.argv else scenes())
