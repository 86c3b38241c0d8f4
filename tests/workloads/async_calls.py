"""async_calls.py [eager|python|busy|crowded]: async functions that are called within one task.

handle   runs 2 ms, waits 10 to 40, and runs 2 more; it is called four times, back to back
block    never pauses
repeat   pauses three times at one line
doomed   is cancelled after 20 ms
hang     is a task that never ends

Each is measured around its call, and from NAME.inside. Its caller blocks for 30 ms before both
`handle` and `block`.

In a `crowded` run, 40 requests of 300 ms overlap, beside a great many calls of `brief`.
"""

import asyncio
import contextlib
import os
import sys
import time

MEASURED = os.open(os.environ.get("MEASURED", os.devnull), os.O_WRONLY | os.O_CREAT | os.O_APPEND)


def note(name, began):
    os.write(MEASURED, f"{name} {time.monotonic_ns() - began}\n".encode())


def work(name, milliseconds):
    began = time.monotonic_ns()
    time.sleep(milliseconds / 1000)
    note(name, began)


async def handle(number):
    began = time.monotonic_ns()
    work("handle.running", 2)
    await asyncio.sleep(0.01 + 0.01 * number)  # the await
    work("handle.running", 2)
    note("handle.inside", began)


async def repeat():
    began = time.monotonic_ns()
    for _ in range(3):
        await asyncio.sleep(0.005)
    note("repeat.inside", began)


async def block():
    work("block.inside", 20)


async def doomed():
    await asyncio.sleep(600)


async def hang():
    await asyncio.sleep(600)


async def brief():
    pass


async def stream():
    for _ in range(3):
        yield await asyncio.sleep(0.001)


class Shop:
    async def fail(self):
        raise ValueError("as planned")


async def serve():
    hung = asyncio.create_task(hang())
    work("before", 30)
    for number in range(4):
        began = time.monotonic_ns()
        await handle(number)
        note("handle", began)
    work("between", 30)
    began = time.monotonic_ns()
    await block()
    note("block", began)
    began = time.monotonic_ns()
    await repeat()
    note("repeat", began)
    began = time.monotonic_ns()
    try:
        async with asyncio.timeout(0.02):
            await doomed()
    except TimeoutError:
        note("doomed", began)
    with contextlib.suppress(ValueError):
        await Shop().fail()
    async for _ in stream():
        pass
    for _ in range(3):
        await asyncio.create_task(brief())
    await asyncio.sleep(0.05)
    # Ending the loop would cancel what hangs.
    os._exit(hung.done())


async def keep_busy():
    async def spin():
        while True:
            await brief()
            await asyncio.sleep(0)

    tasks = [asyncio.create_task(spin())]
    print(flush=True)
    for _ in range(3000):
        tasks.append(asyncio.create_task(hang()))
        await handle(0)


@contextlib.asynccontextmanager
async def framework():
    yield


async def step():
    await asyncio.sleep(0.1)


async def request():
    began = time.monotonic_ns()
    for _ in range(3):
        await step()
    async for _ in stream():
        pass
    note("request.inside", began)


async def crowd():
    tasks = []
    for tick in range(1000):
        if tick % 25 == 0:
            tasks.append(asyncio.create_task(framework()(request)()))
        for _ in range(300):
            await brief()
        await asyncio.sleep(0.001)
    await asyncio.gather(*tasks)


async def main():
    if "eager" in sys.argv:
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    await (keep_busy() if "busy" in sys.argv else crowd() if "crowded" in sys.argv else serve())


if "python" in sys.argv:
    asyncio.Task = asyncio.tasks.Task = asyncio.tasks._PyTask
asyncio.run(main())
