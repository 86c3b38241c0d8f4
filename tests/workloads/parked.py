"""Parks tasks in every way that asyncio has, prints "ready", their number and its PID, and stays.
With `churn`, as many again keep ending, and each spawns its successor.

usage: parked.py [c|python|uvloop|eager|debug|fork|churn] [CROWD] [SECONDS]
"""

import asyncio
import os
import random
import socket
import sys
import threading
import time
import types

MODE = sys.argv[1] if len(sys.argv) > 1 else "c"
CROWD = int(sys.argv[2]) if len(sys.argv) > 2 else 100
SECONDS = float(sys.argv[3]) if len(sys.argv) > 3 else 120
LONG = 3600
kept = []
visitors = set()


def spawn(coroutine, name=None):
    kept.append(asyncio.create_task(coroutine, name=name))  # spawns
    return kept[-1]


async def read_reply():
    await asyncio.sleep(LONG)  # in read_reply


async def query_stock():
    await read_reply()  # in query_stock


async def handle_order():
    await query_stock()  # in handle_order


async def on_queue():
    await asyncio.Queue().get()  # in on_queue


async def on_lock(lock):
    await lock.acquire()
    async with lock:  # in on_lock
        pass


async def on_event():
    await asyncio.Event().wait()  # in on_event


async def on_future():
    await asyncio.get_running_loop().create_future()  # in on_future


async def on_stream():
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=ours)
    await reader.readline()  # in on_stream
    return theirs, writer


async def on_socket():
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    await asyncio.get_running_loop().sock_recv(ours, 1)  # in on_socket
    return theirs


async def on_thread():
    await asyncio.to_thread(time.sleep, LONG)  # in on_thread


async def child():
    await asyncio.sleep(LONG)  # in child


async def on_task():
    await spawn(child(), "of task")  # in on_task


async def on_gather():
    inner = asyncio.gather(spawn(child(), "of gather"), asyncio.sleep(0))
    await asyncio.gather(spawn(child(), "of gather"), inner)  # in on_gather


async def on_group():
    async with asyncio.TaskGroup() as group:  # in on_group
        group.create_task(child(), name="of group")


async def in_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(child(), name="beside group")
        await asyncio.sleep(LONG)  # in in_group


async def on_wait():
    await asyncio.wait([spawn(child(), "of wait"), spawn(child(), "of wait")])  # in on_wait


async def on_wait_for():
    await asyncio.wait_for(spawn(child(), "of wait_for"), LONG)  # in on_wait_for


async def on_shield():
    await asyncio.shield(spawn(child(), "of shield"))  # in on_shield


async def rows():
    yield 1
    await asyncio.sleep(LONG)  # in rows


async def on_generator():
    async for _ in rows():  # in on_generator
        pass


async def on_anext():
    source = rows()
    await anext(source)
    await anext(source, None)  # in on_anext


async def tidy():
    try:
        yield
    finally:
        await asyncio.sleep(LONG)  # in tidy


async def on_close():
    source = tidy()
    await anext(source)
    await source.aclose()  # in on_close


@types.coroutine
def legacy():
    yield from child()  # in legacy


class Wrapper:
    def __await__(self):
        yield from self.inner().__await__()  # in __await__

    async def inner(self):
        await legacy()  # in inner


async def on_wrapper():
    await Wrapper()  # in on_wrapper


async def deep(levels):
    await (deep(levels - 1) if levels else child())  # in deep


async def blocker(started):
    spawn(child(), "not started")
    started.set()
    time.sleep(LONG)  # in blocker


async def elsewhere(started):
    asyncio.get_running_loop().call_soon(started.set)
    await child()  # in elsewhere


def run(coroutine):
    factory = None
    if MODE == "uvloop":
        import uvloop

        factory = uvloop.new_event_loop
    asyncio.Runner(debug=MODE == "debug", loop_factory=factory).run(coroutine)


def in_thread(function, name):
    started = threading.Event()
    threading.Thread(target=run, args=[function(started)], name=name, daemon=True).start()
    started.wait()


async def visitor():
    await asyncio.sleep(random.uniform(0, 2))
    visitors.add(asyncio.create_task(visitor()))
    visitors.remove(asyncio.current_task())


async def main():
    if MODE == "churn":
        visitors.update(asyncio.create_task(visitor()) for _ in range(CROWD))
    if MODE == "eager":
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    for _ in range(CROWD):
        spawn(handle_order())
    for name, function in list(globals().items()):
        if name.startswith("on_") and function is not on_lock:
            spawn(function())
    spawn(on_lock(asyncio.Lock()))
    spawn(in_group())
    spawn(deep(60))
    await spawn(asyncio.sleep(0))  # it has finished, and is still there
    for _ in range(20):
        await asyncio.sleep(0)
    in_thread(elsewhere, "second loop")
    in_thread(blocker, "blocked loop")
    # The other two loops have three.
    count = len((asyncio.tasks._py_all_tasks if PURE_LISTS else asyncio.all_tasks)()) + 3
    asyncio.get_running_loop().call_soon(lambda: print("ready", count, os.getpid(), flush=True))
    await asyncio.sleep(SECONDS)  # in main
    os._exit(0)


PURE_LISTS = MODE == "python" and sys.version_info >= (3, 14)
if MODE == "python":
    asyncio.tasks.Task = asyncio.Task = asyncio.tasks._PyTask
    asyncio.futures.Future = asyncio.Future = asyncio.futures._PyFuture
    if sys.version_info >= (3, 14):
        asyncio.current_task = asyncio.tasks.current_task = asyncio.tasks._py_current_task
if MODE == "fork" and (worker := os.fork()):
    os.waitpid(worker, 0)
else:
    run(main())
