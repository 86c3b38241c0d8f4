"""interpreted.py SECONDS: keeps the interpreter, its C modules and their libraries busy."""

import hashlib
import json
import re
import sys
import time
import zlib


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


print("ready", flush=True)
end = time.process_time() + float(sys.argv[1])
while time.process_time() < end:
    text = json.dumps({f"key{i}": [fibonacci(i % 12), i / 7] for i in range(300)})
    words = sorted(re.findall(r"\w+", text), key=lambda word: word[::-1])
    hashlib.sha512(zlib.compress(" ".join(words).encode()) * 20).digest()
    json.loads(text)
