"""Tasks of Trio that finish, fail and are cancelled."""

import time

import trio


async def blocker():
    await trio.sleep(0)
    time.sleep(0.02)


async def failing():
    raise ValueError("as planned")


async def doomed():
    await trio.sleep_forever()


async def scenes():
    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(blocker)
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(doomed)
            nursery.start_soon(failing)
    except Exception:
        pass


trio.run(scenes)
