"""orders.py N: so many tasks that wait for stock and for prices in turn, beside one that computes.

For each line of input it prints the ns that they have waited for each, and the rounds of work.
"""

import asyncio
import os
import random
import sys
import time

spent, rounds = [0, 0], 0


async def ask_stock():
    await asyncio.sleep(random.uniform(1, 3))


async def ask_price():
    await asyncio.sleep(random.uniform(0.5, 1.5))


async def handle_orders():
    while True:
        for step, ask in enumerate((ask_stock, ask_price)):
            start = time.monotonic_ns()
            await ask()
            spent[step] += time.monotonic_ns() - start


def answer():
    """In the loop, as a thread could wait for the GIL for seconds."""
    if not sys.stdin.readline():
        os._exit(0)
    print(*spent, rounds, flush=True)


async def main():
    global rounds
    tasks = [asyncio.create_task(handle_orders()) for _ in range(int(sys.argv[1]))]
    await asyncio.sleep(0)
    print("ready", len(asyncio.all_tasks()), flush=True)
    asyncio.get_running_loop().add_reader(sys.stdin, answer)
    while tasks:
        sum(range(20_000))
        rounds += 1
        await asyncio.sleep(0)


asyncio.run(main())
