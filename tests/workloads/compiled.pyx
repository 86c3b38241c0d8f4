"""Coroutines for Cython to compile."""

import time


async def quick():
    time.sleep(0.01)


class Shop:
    async def slow(self):
        time.sleep(0.05)
