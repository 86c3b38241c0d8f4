"""As gaps.c, from 30 Python frames of 30 functions deep."""

import statistics
import sys
import time

SHORTEST_GAP_NS = 1000
LINKS = 27  # the other frames are the module, measure and watch_clock


def watch_clock(seconds):
    clock, gaps = time.perf_counter_ns, []
    before = clock()
    end = before + seconds * 1e9
    while before < end:
        after = clock()
        if after - before > SHORTEST_GAP_NS:
            gaps.append(after - before)
        before = after
    return statistics.median(gaps)


def measure(seconds):
    return globals()[f"link{LINKS}"](seconds)


link0 = watch_clock
for number in range(LINKS):
    exec(f"def link{number + 1}(seconds): return link{number}(seconds)")
print("ready", flush=True)
for line in sys.stdin:
    print(measure(float(line)), flush=True)
