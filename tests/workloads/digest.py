"""As digest.c, with asyncio's tasks."""

import asyncio
import sys
import zlib


async def work(seed):
    for _ in range(50):
        seed = zlib.crc32(str(seed).encode() * 200)
        await asyncio.sleep(0)
    return seed


async def digest():
    return sum(await asyncio.gather(*map(work, range(4))))


print("ready", flush=True)
for _ in sys.stdin:
    print(asyncio.run(digest()), flush=True)
